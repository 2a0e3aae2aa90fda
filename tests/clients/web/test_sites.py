"""Other web sites, which must not be able to use a visitor's browser."""

import http.client
import socket
from contextlib import closing

import pytest
from protocol.client import Session
from protocol.waiting import PATIENCE
from protocol.wire import Http
from security.knocking import until_audited

from peers.server import HOST

from .api import OPERATIONS, Api

REBOUND = {"Host": "rebound.example:10000", "Origin": "http://rebound.example:10000"}
# The address of all interfaces is the only one beyond loopback that every machine has.
OPEN_NETWORK = {"server.bind": "0.0.0.0", "auth.trust_network": "true"}


def status(server, headers, method="GET", path="/api/v1/me"):
    with closing(http.client.HTTPConnection(HOST, server.port, timeout=PATIENCE)) as link:
        link.request(method, path, headers=headers)
        return link.getresponse().status


@pytest.mark.parametrize(
    "origin",
    [
        "http://page.example",
        "null",
        "",
        "http://{host}",
        "http://{host}:1",
        "http://localhost:{port}",
        "http://{host}:{port}.page.example",
        "http://{host}:{port}@page.example",
        "ftp://{host}:{port}",
    ],
)
def test_a_foreign_origin_changes_nothing(server, api, origin):
    headers = {"Origin": origin.format(host=HOST, port=server.port)}
    answer = api.call("POST", "sql", {"sql": "CREATE DATABASE forged"}, headers)
    assert answer.status == 403
    assert "Calls from a web page" in answer.error
    assert ["forged"] not in api.rows("SHOW DATABASES")


@pytest.mark.parametrize("headers", [{"Origin": "http://page.example"}, REBOUND])
def test_every_route_and_thrift_refuse_another_site(server, headers):
    thrift = [("POST", path) for path in ("/", "/cliservice", "/health", "/console/main.js")]
    for method, path in [*OPERATIONS, *thrift, ("GET", "/"), ("OPTIONS", "/api/v1/sql")]:
        assert status(server, headers, method, path) == 403, (method, path)


@pytest.mark.parametrize(
    ("host", "origin"),
    [
        ("127.0.0.1:10000", "http://127.0.0.1:10000"),
        ("LOCALHOST:8080", "http://localhost:8080"),
        ("[::1]:10000", "http://[::1]:10000"),
        ("localhost:443", "https://localhost"),
        (socket.gethostname(), f"http://{socket.gethostname().lower()}"),
    ],
)
def test_the_servers_own_pages_are_answered(server, host, origin):
    assert status(server, {"Host": host, "Origin": origin}) == 200


@pytest.mark.parametrize("host", ["rebound.example", "localhost.example", "10.1.2.3:80", "a b", ""])
def test_a_loopback_server_refuses_a_foreign_host_with_no_origin_too(api, host):
    answer = api.call("GET", "me", headers={"Host": host})
    assert answer.status == 403
    assert "server.allowed_hosts" in answer.error


def test_a_reverse_proxys_name_can_be_allowed(start_skep):
    server = start_skep(settings={"server.allowed_hosts": "Skep.Example, 10.1.2.3"})
    assert status(server, {"Host": "skep.example", "Origin": "https://skep.example"}) == 200
    assert status(server, {"Host": "skep.example", "Origin": "https://skep.example:8443"}) == 403
    assert status(server, REBOUND) == 403
    with Http(server, headers={"Host": "10.1.2.3:443"}) as connection:
        assert Session(connection).value("SELECT 1") == 1


def test_with_no_logins_on_a_network_only_scripts_may_use_any_name(start_skep):
    server = start_skep(settings=OPEN_NETWORK)
    assert status(server, {"Host": REBOUND["Host"]}) == 200
    assert status(server, REBOUND) == 403
    assert status(server, {"Host": "10.1.2.3:80", "Origin": "http://10.1.2.3"}) == 200

    strict = start_skep(settings=OPEN_NETWORK | {"server.allowed_hosts": "skep.example"})
    assert status(strict, {"Host": REBOUND["Host"]}) == 403


def test_a_login_does_not_help_another_site_and_the_refusal_is_audited(secured, login):
    cookie = login("alice").call("POST", "login").headers["Set-Cookie"].split(";")[0]
    assert status(secured.server, {"Cookie": cookie}) == 200
    assert status(secured.server, {"Cookie": cookie, "Origin": "http://page.example"}) == 403
    until_audited(secured.data_dir, "Calls from a web page at http://page.example")


@pytest.mark.parametrize("path", ["/", "/health", "/metrics", "/console/main.js", "/any/path"])
def test_a_post_to_a_page_is_a_thrift_call(server, path):
    with Http(server, path=path) as connection:
        assert Session(connection).value("SELECT 1") == 1


def test_no_answer_may_be_framed_embedded_or_kept(server):
    for answer in (Api(server).call("GET", path) for path in ("me", "nothing")):
        assert "frame-ancestors 'none'" in answer.headers["Content-Security-Policy"]
        assert answer.headers["Cross-Origin-Resource-Policy"] == "same-origin"
        assert answer.headers["X-Content-Type-Options"] == "nosniff"
        assert answer.headers["Cache-Control"] == "no-store"
        assert "Access-Control-Allow-Origin" not in answer.headers
