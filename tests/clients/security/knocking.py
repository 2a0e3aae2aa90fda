"""Ways to arrive at the port, and to see how that ended."""

import json

from protocol import wire
from protocol.client import Session
from protocol.waiting import until
from protocol.wire import Bare, Http

from .conftest import password_of

WHO = "SELECT current_user()"
HTTP = "transportMode=http;httpPath=cliservice"
OPEN = wire.request("OpenSession", client_protocol=9)


def connect(transport, server, user="alice", **options):
    """A connection that carries the user's password, unless it is bare."""
    if transport is Bare:
        return Bare(server, **options)
    return transport(server, user, password=password_of(user), **options)


def user_of(connection, user="alice"):
    """Who a new session runs as, if its request names `user`."""
    return Session(connection, user, password=password_of(user)).value(WHO)


def sasl_refusal(connection):
    """The text of the last message of a negotiation, which must be a refusal."""
    answer = connection.until_closed()
    assert answer == wire.negotiation(wire.BAD, answer[5:])
    return answer[5:].decode()


def post(server, headers, **options):
    """The response to an OpenSession over HTTP, with its body as `text`."""
    with Http(server, None, headers=headers, **options) as connection:
        connection.send(OPEN)
        response = connection.response()
        response.text = response.read().decode(errors="replace")
        return response


def audited(data_dir, event):
    """The lines of one kind that are in the audit log so far."""
    lines = (data_dir / "audit.log").read_text().split("\n")[:-1]
    return [entry for entry in map(json.loads, lines) if entry["event"] == event]


def until_audited(data_dir, reason):
    until(lambda: any(reason in entry["error"] for entry in audited(data_dir, "refusal")))
