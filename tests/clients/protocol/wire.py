"""The three transports on plain sockets, so that a test can see and choose every byte."""

import base64
import http.client
import io
import re
import socket
from contextlib import suppress

from TCLIService import TCLIService, ttypes
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.Thrift import TMessageType, TType
from thrift.transport.TTransport import TFileObjectTransport, TMemoryBuffer

from peers.server import HOST

from .waiting import PATIENCE

START, OK, BAD, ERROR, COMPLETE = range(1, 6)
STOP = b"\0"
SEQUENCE_ID = 77


class Bare:
    """A connection that carries Thrift with no framing and no identity."""

    def __init__(self, server, *, tls=None, source=HOST):
        """`tls` is an SSL context, and `source` the loopback address to come from."""
        origin = None if source == HOST else (source, 0)
        self.socket = socket.create_connection((HOST, server.port), PATIENCE, origin)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=HOST)
        self.input = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.input.close()
        self.socket.close()

    def call(self, method, **fields):
        """The reply to a method that PyHive knows, whether it succeeded or not."""
        self.send(request(method, **fields))
        return self.reply(method)

    def reply(self, method):
        result = getattr(TCLIService, f"{method}_result")()
        result.read(self._start_of_reply(method, TMessageType.REPLY))
        status = result.success.status
        # Clients reject the other codes, and hive-jdbc throws on a trace of any other shape.
        assert status.statusCode in (0, 3)
        if status.statusCode != 0 and status.infoMessages is not None:
            assert re.fullmatch(r"(?s)\*[\w.]+:.*:0:-1", status.infoMessages[0])
        return result.success

    def raw_call(self, method, fields, expected=TMessageType.REPLY):
        """Sends encoded fields, and returns the whole reply as dictionaries by field id."""
        self.send(message(method, fields))
        return _read_any(self._start_of_reply(method, expected), TType.STRUCT)

    def send(self, body):
        self.socket.sendall(self.wrap(body))

    def wrap(self, body):
        return body

    def unwrap(self):
        return self.input

    def until_closed(self):
        """Whatever the server still sends. Raises TimeoutError if it keeps the connection."""
        received = b""
        with suppress(ConnectionError):
            while chunk := self.input.read1():
                received += chunk
        return received

    def _start_of_reply(self, method, expected):
        # A page in Arrow is one value, and may be just over the library's own limit.
        transport = TFileObjectTransport(self.unwrap())
        protocol = TBinaryProtocol(transport, strictRead=True, string_length_limit=32 << 20)
        assert protocol.readMessageBegin() == (method, expected, SEQUENCE_ID)
        return protocol


class Sasl(Bare):
    """SASL PLAIN. A reply is decoded from one frame alone, as Node's client does it."""

    def __init__(self, server, user="alice", *, password="x", authzid="", mark=OK, **options):
        super().__init__(server, **options)
        response = f"{authzid}\0{user}\0{password}".encode()
        self.socket.sendall(negotiation(START, b"PLAIN") + negotiation(mark, response))
        assert self.socket.recv(1024) == negotiation(COMPLETE, b"")

    def wrap(self, body):
        return sized(body)

    def unwrap(self):
        return io.BytesIO(self.input.read(int.from_bytes(self.input.read(4))))


class Http(Bare):
    """One POST for each message, all on one socket."""

    def __init__(
        self, server, user="alice", *, password="x", path="/cliservice", headers=None, **options
    ):
        super().__init__(server, **options)
        self.path = path
        self.headers = {"Host": HOST, **(headers or {})}
        if user:
            self.headers["Authorization"] = basic(user, password)

    def head(self, length):
        headers = {**self.headers, "Content-Length": length}
        lines = [f"POST {self.path} HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items()), "", ""]
        return "\r\n".join(lines).encode()

    def wrap(self, body):
        return self.head(len(body)) + body

    def response(self):
        """The next one, which is also kept as `latest`."""
        self.latest = http.client.HTTPResponse(self.socket)
        self.latest.begin()
        return self.latest

    def unwrap(self):
        response = self.response()
        assert response.status == 200
        assert response.getheader("Content-Type") == "application/x-thrift"
        return io.BytesIO(response.read())


TRANSPORTS = [Bare, Sasl, Http]


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def request(method, **fields):
    return message(method, encode(getattr(ttypes, f"T{method}Req")(**fields)).removesuffix(STOP))


def message(method, fields, kind=TMessageType.CALL):
    header = b"\x80\x01\x00" + bytes([kind]) + sized(method.encode()) + i32(SEQUENCE_ID)
    return header + field(TType.STRUCT, 1, fields + STOP) + STOP


def encode(struct):
    buffer = TMemoryBuffer()
    struct.write(TBinaryProtocol(buffer))
    return buffer.getvalue()


def field(wire_type, field_id, value):
    return bytes([wire_type]) + field_id.to_bytes(2) + value


def handle_field(handle):
    return field(TType.STRUCT, 1, encode(handle))


def negotiation(status, payload):
    return bytes([status]) + sized(payload)


def sized(body):
    return i32(len(body)) + body


def i32(number):
    return number.to_bytes(4, signed=True)


def _read_any(protocol, wire_type):
    if wire_type == TType.STRUCT:
        fields = {}
        while (start := protocol.readFieldBegin())[1] != TType.STOP:
            fields[start[2]] = _read_any(protocol, start[1])
        return fields
    readers = {TType.I32: protocol.readI32, TType.I64: protocol.readI64}
    readers[TType.STRING] = protocol.readBinary
    return readers.get(wire_type, lambda: protocol.skip(wire_type))()
