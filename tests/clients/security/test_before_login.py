"""The limits on connections that have not logged in."""

import select
from contextlib import ExitStack

import pytest
from protocol import wire
from protocol.client import Session
from protocol.wire import TRANSPORTS, Bare, Http, Sasl, negotiation

import peers.tls

from .conftest import password_of, secure
from .knocking import OPEN, WHO, connect, sasl_refusal, until_audited, user_of

ELSEWHERE = "127.0.0.2"
LARGE = "x" * 100_000
PATIENT = {"server.stall_timeout": "1h", "auth.login_timeout": "1h"}


def test_messages_are_small_until_the_login(secured):
    with Bare(secured.server) as connection:
        fields = {"username": "alice", "password": password_of("alice")}
        connection.send(wire.request("OpenSession", configuration={"a": LARGE}, **fields))
        assert b"larger than the limit of 65536 bytes" in connection.until_closed()
    with Bare(secured.server) as connection:
        connection.send(negotiation(wire.START, b"PLAIN") + negotiation(wire.OK, LARGE.encode()))
        assert "larger than the limit of 65536 bytes" in sasl_refusal(connection)
    with Http(secured.server, headers={"Cookie": LARGE * 2}) as connection:
        connection.send(OPEN)
        assert connection.response().status == 431
    until_audited(secured.data_dir, "larger than the limit")
    until_audited(secured.data_dir, "headers are malformed or too large")
    assert secured.connect("alice").value(f"SELECT length('{LARGE}')") == len(LARGE)


def test_one_deadline_covers_every_step_to_a_login_and_nothing_after(skep_binary, tmp_path):
    settings = PATIENT | {"auth.login_timeout": "4s"}
    settings |= peers.tls.certificates(tmp_path / "tls").settings()
    starts = [b"", b"\x16\x03\x01", negotiation(wire.START, b"PLAIN"), OPEN[:-1], b"POST / HTTP"]
    with secure(skep_binary, tmp_path, settings, ["alice"]) as secured, ExitStack() as stack:
        known = [stack.enter_context(connect(each, secured.server)) for each in TRANSPORTS]
        sessions = [Session(each, "alice", password=password_of("alice")) for each in known]
        unknown = [stack.enter_context(Bare(secured.server)) for _ in starts]
        for connection, start in zip(unknown, starts, strict=True):
            connection.send(start)
        assert [connection.until_closed() for connection in unknown] == [b""] * len(starts)
        until_audited(secured.data_dir, "auth.login_timeout")
        assert [session.value(WHO) for session in sessions] == ["alice"] * len(sessions)


@pytest.mark.parametrize("limit", [{"auth.max_pending_logins": 4}, {"server.max_connections": 8}])
def test_silent_connections_crowd_out_only_those_of_their_own_address(skep_binary, tmp_path, limit):
    with secure(skep_binary, tmp_path, PATIENT | limit, ["alice"]) as secured, ExitStack() as stack:
        session = secured.connect("alice")
        slow = stack.enter_context(Bare(secured.server, source=ELSEWHERE))
        crowd = [stack.enter_context(Bare(secured.server)) for _ in range(20)]
        assert [connection.until_closed() for connection in crowd[:17]] == [b""] * 17
        assert select.select([connection.socket for connection in crowd[17:]], [], [], 0)[0] == []
        until_audited(secured.data_dir, "auth.max_pending_logins")
        assert user_of(slow) == session.value(WHO) == secured.connect("alice").value(WHO) == "alice"


def test_a_silent_connection_gives_up_the_servers_last_place(skep_binary, tmp_path):
    settings = PATIENT | {"server.max_connections": 4}
    with secure(skep_binary, tmp_path, settings, ["alice"]) as secured, ExitStack() as stack:
        for _ in range(3):
            secured.connect("alice")
        silent = stack.enter_context(Bare(secured.server, source=ELSEWHERE))
        assert user_of(stack.enter_context(connect(Sasl, secured.server))) == "alice"
        assert silent.until_closed() == b""
        assert stack.enter_context(Bare(secured.server)).until_closed() == b""
