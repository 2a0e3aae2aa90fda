"""Connections and REST calls with a login, and the audit lines that they leave."""

import json

from loads.syncing import SYNCS, Service
from protocol.client import Session
from protocol.waiting import until
from protocol.wire import Http, Sasl, basic

from .conftest import password_of

PROXY_USER = "hive.server2.proxy.user"


def sasl(secured, login, **options):
    socket = Sasl(secured.server, login, password=password_of(login), **options)
    return secured.sockets.enter_context(socket)


def http(secured, login, do_as=None, **options):
    path = "/cliservice" + (f"?doAs={do_as}" if do_as else "")
    socket = Http(secured.server, login, password=password_of(login), path=path, **options)
    return secured.sockets.enter_context(socket)


def open_for(connection, user, key=PROXY_USER):
    return Session(connection, "ignored", configuration={key: user})


def rest(secured, login, method, path="", body=None):
    headers = {"Authorization": basic(login, password_of(login))} if login else {}
    return Service(secured.server).call(method, SYNCS + path, body, headers)


def lines(path):
    """The whole lines so far."""
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]


def audited(path, **fields):
    """The lines that have these fields, once there is one."""
    return until(lambda: [line for line in lines(path) if fields.items() <= line.items()])


def id_of(identifier):
    """A handle's id, as SHOW and the audit log give it."""
    text = identifier.guid.hex()
    return "-".join([text[:8], text[8:12], text[12:16], text[16:20], text[20:]])
