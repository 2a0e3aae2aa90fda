"""A bad message closes its own connection and harms no other."""

import random
import socket
from contextlib import ExitStack, suppress

import psutil
import pytest
from thrift.Thrift import TMessageType, TType

from . import wire
from .client import Session
from .wire import Bare, Http, Sasl, field, i32, message, negotiation, sized

LIMIT = 1 << 20
VAST = i32(2**31 - 1)
OPEN = wire.request("OpenSession", username="alice", configuration={"a": "b"})


def opening(wire_type, value):
    return message("OpenSession", field(wire_type, 99, value))


BAD_MESSAGES = {
    "wrong version": b"\x80\x02" + OPEN[2:],
    "compact protocol": b"\x82\x21\x00\x0bOpenSession\x1c\x00\x00",
    "not a call": message("OpenSession", b"", TMessageType.REPLY),
    "vast name": OPEN[:4] + VAST + b"x" * 16,
    "unknown type": opening(99, b""),
    "negative length": opening(TType.STRING, i32(-1)),
    "vast string": opening(TType.STRING, VAST),
    "vast list": opening(TType.LIST, bytes([TType.STRUCT]) + VAST),
    "vast map": opening(TType.MAP, bytes([TType.I64] * 2) + VAST),
    "just too large": opening(TType.STRING, sized(bytes(LIMIT))),
    "deep structs": opening(TType.STRUCT, field(TType.STRUCT, 1, b"") * 50_000 + bytes(50_001)),
    "deep lists": opening(TType.LIST, (bytes([TType.LIST]) + i32(1)) * 50_000 + b"\3" + i32(0)),
}
BAD_FRAMING = {
    "no protocol": (Bare, b"\xff" * 64),
    "framed": (Bare, sized(OPEN)),
    "tls": (Bare, b"\x16\x03\x01\x00\x20" + bytes(32)),
    "vast mechanism": (Bare, bytes([wire.START]) + VAST),
    "vast response": (Bare, negotiation(wire.START, b"PLAIN") + bytes([wire.OK]) + VAST),
    "unknown status": (Bare, negotiation(wire.START, b"PLAIN") + negotiation(9, b"\0a\0b")),
    "vast frame": (Sasl, VAST),
    "negative frame": (Sasl, i32(-1)),
    "bad request line": (Bare, b"POST\0 nonsense\r\n\r\n"),
    "vast header": (Bare, b"POST / HTTP/1.1\r\nX: " + b"x" * 2 * LIMIT),
    "vast body": (Bare, b"POST / HTTP/1.1\r\nContent-Length: 9999999999\r\n\r\n"),
    "vast chunks": (
        Bare,
        b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
        + (b"10000\r\n" + bytes(0x10000) + b"\r\n") * 32,
    ),
}


@pytest.fixture(scope="module")
def settings():
    # So long that no connection here is closed merely for stalling.
    return {"server.max_message_size": "1MiB", "server.stall_timeout": "3600s"}


@pytest.fixture(autouse=True)
def _bystander(server, session):
    operation = session.execute("SELECT 1")
    yield
    assert operation.rows() == [(1,)]
    assert "panicked" not in server.log.read_text()


def assert_closes(connection, data):
    with suppress(ConnectionError):
        connection.socket.sendall(data)
    connection.until_closed()


@pytest.mark.parametrize("name", BAD_MESSAGES)
def test_a_bad_message_closes_its_connection(server, transport, name):
    with transport(server) as connection:
        Session(connection)
        assert_closes(connection, connection.wrap(BAD_MESSAGES[name]))


@pytest.mark.parametrize("name", BAD_FRAMING)
def test_bad_framing_closes_its_connection(server, name):
    transport, data = BAD_FRAMING[name]
    with transport(server) as connection:
        assert_closes(connection, data)


def test_a_post_that_holds_part_of_a_message_closes_its_connection(server):
    with Http(server) as connection:
        assert_closes(connection, connection.wrap(OPEN[:-5]))


def test_a_message_just_within_the_limit_is_served(server, transport):
    with transport(server) as connection:
        connection.send(opening(TType.STRING, sized(bytes(LIMIT - 100))))
        assert connection.reply("OpenSession").sessionHandle


def test_a_declared_size_reserves_no_memory(server, transport):
    gateway = psutil.Process(server.process.pid)
    before = gateway.memory_info().rss
    with ExitStack() as stack:
        for _ in range(100):
            connection = stack.enter_context(transport(server))
            large = connection.wrap(opening(TType.STRING, sized(bytes(LIMIT - 100))))
            connection.socket.sendall(large[:300])
        Session(stack.enter_context(transport(server)))
        assert gateway.memory_info().rss - before < 50 * LIMIT


def test_damaged_messages_are_answered_or_dropped(server, session, transport):
    chance = random.Random(2)
    operation = session.execute("SELECT 1").handle
    originals = [
        OPEN,
        wire.request("ExecuteStatement", sessionHandle=session.handle, statement="SELECT 1"),
        wire.request("GetTables", sessionHandle=session.handle, tableTypes=["VIEW"]),
        wire.request("FetchResults", operationHandle=operation, maxRows=1),
    ]
    for original in originals * 40:
        damaged = bytearray(original)
        damaged[chance.randrange(len(damaged))] = chance.choice([0, 1, 11, 12, 15, 127, 255])
        with transport(server) as connection:
            connection.send(bytes(damaged))
            with suppress(OSError):
                connection.socket.shutdown(socket.SHUT_WR)
            connection.until_closed()
