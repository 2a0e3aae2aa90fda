"""Each transport's way to a login, and the cookie that stands for one."""

import http.client
from contextlib import ExitStack

import pytest
from protocol import wire
from protocol.client import Session, refused
from protocol.waiting import PATIENCE, until
from protocol.wire import TRANSPORTS, Bare, Http, Sasl, basic, negotiation
from thrift.Thrift import TMessageType

from peers.server import HOST

from .conftest import password_of, secure
from .knocking import HTTP, OPEN, WHO, audited, connect, post, sasl_refusal, until_audited, user_of

ALICE, BOB = ({"Authorization": basic(user, password_of(user))} for user in ("alice", "bob"))


def cookie_of(server, headers):
    return {"Cookie": post(server, headers).getheader("Set-Cookie").split(";")[0]}


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_connection_stays_its_logins_whoever_a_later_session_names(secured, transport):
    with connect(transport, secured.server) as connection:
        assert user_of(connection) == "alice"
        assert user_of(connection, "bob") == "alice"


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ("\0alice\0wrong", "Wrong user name or password"),
        ("\0bob\0", "Wrong user name or password"),
        (f"root\0alice\0{password_of('alice')}", "hive.server2.proxy.user"),
    ],
)
def test_sasl_refuses_a_wrong_password_and_another_authorization_id(secured, message, reason):
    with Bare(secured.server) as connection:
        connection.send(negotiation(wire.START, b"PLAIN") + negotiation(wire.OK, message.encode()))
        assert reason in sasl_refusal(connection)


def test_sasl_takes_the_users_own_name_as_authorization_id_as_node_sends_it(secured):
    with connect(Sasl, secured.server, authzid="alice") as connection:
        assert user_of(connection) == "alice"


@pytest.mark.parametrize(("password", "reason"), [("wrong", "Wrong"), (None, "needs a login")])
def test_bare_thrift_ends_after_a_session_without_the_password(secured, password, reason):
    with Bare(secured.server) as connection:
        with refused(reason) as refusal:
            Session(connection, "alice", password=password)
        assert refusal.value.status.sqlState == "28000"
        assert connection.until_closed() == b""


@pytest.mark.parametrize("method", ["SkepDrain", "CloseSession", "GetLog"])
def test_bare_thrift_takes_no_other_first_call_even_with_a_good_handle(secured, method):
    session = secured.connect("alice")
    with Bare(secured.server) as connection:
        reply = connection.raw_call(
            method, wire.handle_field(session.handle), TMessageType.EXCEPTION
        )
        assert b"the first call must be OpenSession" in reply[1]
        assert connection.until_closed() == b""
    until_audited(secured.data_dir, "the first call must be OpenSession")
    assert session.value(WHO) == secured.connect("alice").value(WHO) == "alice"


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Authorization": basic("nobody", "wrong")},
        {"Authorization": "Basic !"},
        {"Authorization": "Bearer a.b.c"},
        {"Authorization": "Negotiate AAAA"},
        {"Cookie": "hive.server2.auth=AAAA"},
    ],
)
def test_http_is_challenged_before_its_body_is_read(secured, headers):
    for path in ("/cliservice", "/api/v1/syncs"):
        with Http(secured.server, None, path=path, headers=headers) as connection:
            connection.socket.sendall(connection.head(1000))
            response = connection.response()
            assert response.status == 401
            assert response.getheader("WWW-Authenticate") == 'Basic realm="skep", charset="UTF-8"'
            assert response.getheader("Set-Cookie") is None


def test_a_client_that_sends_all_of_a_large_body_first_still_reads_its_challenge(secured):
    with Http(secured.server, None) as connection:
        connection.send(bytes(4 << 20))
        assert connection.response().status == 401


def test_http_says_when_to_try_again_after_many_failures(secured):
    guess = {"Authorization": basic("mallory", "wrong")}
    with ExitStack() as stack:
        crowd = [
            stack.enter_context(Http(secured.server, None, headers=guess, source="127.0.0.3"))
            for _ in range(25)
        ]
        for connection in crowd:
            connection.send(OPEN)
        responses = [connection.response() for connection in crowd]
    answers = {(response.status, response.getheader("Retry-After")) for response in responses}
    assert answers == {(401, None), (429, "1")}


def test_each_request_on_a_connection_needs_its_own_login(secured):
    client = http.client.HTTPConnection(HOST, secured.server.port, timeout=PATIENCE)
    for headers, status in [(ALICE, 200), (cookie_of(secured.server, BOB), 200), ({}, 401)]:
        client.request("GET", "/api/v1/syncs", headers=headers)
        response = client.getresponse()
        assert response.status == status, response.read()
        response.read()


def test_the_cookie_is_set_once_and_credentials_win_over_it(secured):
    server = secured.server
    cookie = cookie_of(server, ALICE)
    for headers, user, is_set in [
        (cookie, "alice", False),
        (cookie | ALICE, "alice", False),
        (cookie | BOB, "bob", True),
        ({"Cookie": cookie["Cookie"][:-4]} | BOB, "bob", True),
    ]:
        with Http(server, None, headers=headers) as connection:
            assert user_of(connection) == user
            assert (connection.latest.getheader("Set-Cookie") is not None) == is_set
    assert post(server, cookie | {"Authorization": basic("bob", "wrong")}).status == 401


@pytest.mark.metastore
def test_the_cookie_holds_on_every_gateway_of_its_deployment_only(secured, start_skep):
    cookie, settings = cookie_of(secured.server, ALICE), {"auth.methods": "password"}
    second = start_skep(data_dir=secured.data_dir, settings=settings)
    with Http(second, None, headers=cookie) as connection:
        assert user_of(connection) == "alice"
    assert post(start_skep(settings=settings), cookie).status == 401


def test_jdbc_logs_in_on_each_transport(secured, jdbc_client):
    for options in ("", "auth=noSasl", HTTP):
        with jdbc_client.connect(secured.server.url(options), "bob", password_of("bob")) as jdbc:
            assert jdbc.query(WHO).rows == [["bob"]]


def test_jdbc_lives_on_its_cookie_and_logs_in_again_when_that_stops_holding(
    skep_binary, jdbc_client, tmp_path
):
    def logins():
        return sum(entry["user"] == "bob" for entry in audited(tmp_path, "login"))

    with (
        secure(skep_binary, tmp_path, users=["bob"]) as secured,
        jdbc_client.connect(secured.server.url(HTTP), "bob", password_of("bob")) as jdbc,
    ):
        assert jdbc.query(WHO).rows == [["bob"]]
        until(lambda: audited(tmp_path, "statement"))
        assert logins() == 1
        secured.connect("root").run(f"ALTER USER bob IDENTIFIED BY '{password_of('bob')}'")
        assert jdbc.query(WHO).rows == [["bob"]]
        until(lambda: logins() == 2)
