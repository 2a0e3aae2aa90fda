"""A browser's login, and the little that is served without one."""

import http.client
from contextlib import closing
from pathlib import Path

import pytest
from protocol.waiting import PATIENCE

from peers.server import HOST

from .api import Api

CONSOLE = Path(__file__).parents[3] / "console"
FROM_CONSOLE = {"X-Requested-With": "skep-console"}


def fetch(server, path, method="GET"):
    with closing(http.client.HTTPConnection(HOST, server.port, timeout=PATIENCE)) as link:
        link.request(method, path)
        response = link.getresponse()
        return response, response.read()


def test_with_no_logins_a_visitor_is_an_anonymous_admin(server):
    api = Api(server, None)
    assert api.get("login") == {"methods": []}
    me = api.get("me")
    assert (me["user"], me["admin"], me["logins"]) == ("anonymous", True, False)


def test_a_login_gives_a_cookie_and_a_logout_takes_it_back(secured, login):
    assert login(None).get("login") == {"methods": ["password"]}
    answer = login("alice").call("POST", "login")
    assert (answer.body["user"], answer.body["admin"]) == ("alice", False)
    cookie, *attributes = answer.headers["Set-Cookie"].split("; ")
    assert {"HttpOnly", "SameSite=Strict"} <= set(attributes)

    browser = Api(secured.server, None, headers={"Cookie": cookie})
    assert browser.get("me") == answer.body
    removal = browser.call("POST", "logout").headers["Set-Cookie"].split("; ")
    assert {"hive.server2.auth=", "Path=/", "Max-Age=0"} <= set(removal)


def test_only_the_console_is_spared_the_challenge_that_opens_a_dialog(login):
    assert login(None).call("GET", "me").headers["WWW-Authenticate"].startswith("Basic")
    answer = login(None).call("GET", "me", headers=FROM_CONSOLE)
    assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, None)


def test_every_file_of_the_console_is_served_without_a_login(secured):
    assert fetch(secured.server, "/?logged-out")[1] == (CONSOLE / "index.html").read_bytes()
    for file in CONSOLE.rglob("*.*"):
        response, body = fetch(secured.server, f"/console/{file.relative_to(CONSOLE)}")
        assert (response.status, body) == (200, file.read_bytes())
        # It would otherwise wait in the lobby, and be audited as a failure to log in.
        assert response.getheader("Connection") == "close"


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("POST", "/", 401),
        ("POST", "/health", 401),
        ("POST", "/console/main.js", 401),
        ("POST", "/api/v1/login", 401),
        ("GET", "/metrics", 401),
        ("GET", "/console/", 404),
        ("GET", "/console/../Cargo.toml", 404),
        ("GET", "/console/../api/v1/me", 404),
    ],
)
def test_nothing_else_is(secured, method, path, status):
    assert fetch(secured.server, path, method)[0].status == status
