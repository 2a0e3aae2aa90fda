"""Logins with a password that Skep keeps, `skep user`, the cookie, and the slowing of guesses."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import impala.dbapi
import pexpect
import pyhive.hive
import pytest
from protocol.waiting import PATIENCE, until
from protocol.wire import basic

from peers import hive, jdbc
from peers.server import HOST

from .conftest import ADMIN, password_of, secure
from .logging_in import WHO, WRONG, accepts_cookie, manage_user, over_http, who

ALICE = password_of("alice")
THROTTLED = "Too many logins have failed. Try again in a moment"
JDBC_TRANSPORTS = ["", "auth=noSasl", "transportMode=http;httpPath=cliservice"]


@pytest.fixture
def user(skep_binary, secured):
    """Runs `skep user` beside the running server."""
    return lambda *arguments, **options: manage_user(
        skep_binary, secured.data_dir, *arguments, **options
    )


def cookie_of(server, user, password):
    status, _, cookie = over_http(server, Authorization=basic(user, password))
    assert status == 200
    return cookie


@pytest.mark.parametrize("options", JDBC_TRANSPORTS)
def test_beeline_logs_in_with_a_password(secured, options):
    url = secured.server.url(options)
    result = hive.run_beeline("3.1.3", url, "-n", "alice", "-p", ALICE, "-e", WHO)
    assert result.stdout.split() == ["alice"], result.stderr


def test_beeline_is_told_of_a_wrong_password(secured):
    result = hive.run_beeline("2.3.10", secured.server.url(), "-n", "bob", "-p", ALICE, "-e", WHO)
    assert result.returncode != 0
    assert WRONG in result.stderr


@pytest.mark.parametrize("options", [{"auth": "LDAP"}, {"auth": "BASIC", "scheme": "http"}])
def test_pyhive_logs_in_with_a_password(secured, options):
    login = {"username": "alice", "password": ALICE}
    with pyhive.hive.connect(HOST, secured.server.port, **login, **options) as connection:
        cursor = connection.cursor()
        cursor.execute(WHO)
        assert cursor.fetchall() == [("alice",)]


@pytest.mark.parametrize("http", [False, True])
def test_impyla_logs_in_with_a_password(secured, http):
    options = {"auth_mechanism": "LDAP", "use_http_transport": http, "password": ALICE}
    connection = impala.dbapi.connect(HOST, secured.server.port, user="alice", **options)
    with closing(connection), connection.cursor() as cursor:
        cursor.execute(WHO)
        assert cursor.fetchall() == [("alice",)]


def test_only_the_audit_log_tells_why_a_password_was_refused(secured):
    attempts = [
        ("alice", "sting-1", "Wrong password"),
        ("alice", "", "Wrong password"),
        ("Alice", ALICE, "No such user"),
        ("alice ", ALICE, "space"),
        ("ali\0ce", ALICE, "control character"),
        ("public", ALICE, "public"),
        ("a" * 1000, ALICE, "256 bytes"),
    ]
    source = "127.0.0.9"
    for name, password, _ in attempts:
        assert who(secured.server, name, password, source=source) == WRONG
    assert who(secured.server, "alice", ALICE, source=source) == "alice"

    log = secured.data_dir / "audit.log"

    def lines():
        entries = [json.loads(line) for line in log.read_text().split("\n")[:-1]]
        entries = [e for e in entries if e.get("address") == source and e["event"] != "statement"]
        return len(entries) > len(attempts) and entries

    *refusals, login = until(lines)
    for (*_, reason), refusal in zip(attempts, refusals, strict=True):
        assert reason in refusal["error"]
    assert (login["event"], login["user"], login["method"]) == ("login", "alice", "password")
    for secret in (ALICE, "sting-1"):
        assert secret not in log.read_text() + secured.server.log.read_text()


@pytest.mark.metastore
def test_a_password_and_its_cookie_end_when_it_is_changed_or_its_user_is_dropped(secured, user):
    server = secured.server
    assert user("add", "carol", password="first é \n").returncode == 0
    assert "carol" in user("list").stdout.split()
    assert who(server, "carol", "first é ") == "carol"
    first = cookie_of(server, "carol", "first é ")
    assert accepts_cookie(server, first)

    assert user("password", "carol", password="second\r\n").returncode == 0
    assert who(server, "carol", "first é ") == WRONG
    assert not accepts_cookie(server, first)
    second = cookie_of(server, "carol", "second")

    assert user("drop", "carol").returncode == 0
    assert who(server, "carol", "second") == WRONG
    assert not accepts_cookie(server, second)

    secured.connect(ADMIN).run("CREATE USER carol IDENTIFIED BY 'second'")
    assert who(server, "carol", "second") == "carol"
    assert not accepts_cookie(server, second)


def test_skep_user_refuses_what_cannot_work(user, command, tmp_path):
    for arguments, password, message in [
        (["add", "dora"], "\n", "empty"),
        (["add", "public"], "x", "public"),
        (["add", "alice"], "x", "exists already"),
        (["password", "dora"], "x", "no user dora"),
        (["drop", "dora"], "", "no user dora"),
    ]:
        result = user(*arguments, password=password)
        assert result.returncode == 1
        assert message in result.stderr
    assert "there is no catalog" in command("user", "list", "--data-dir", "typo").stderr
    assert not (tmp_path / "typo").exists()


def test_skep_user_add_asks_twice_on_a_terminal(skep_binary, start_skep, tmp_path):
    data_dir = tmp_path / "new"
    arguments = ["user", "add", "eve", "--data-dir", str(data_dir)]
    for again, status in [("nectar-2", 1), ("nectar-1", 0)]:
        with pexpect.spawn(str(skep_binary), arguments, timeout=PATIENCE) as terminal:
            for prompt, answer in [("New password for eve: ", "nectar-1"), ("Once more: ", again)]:
                terminal.expect(prompt)
                assert terminal.waitnoecho()
                terminal.sendline(answer)
            terminal.expect(pexpect.EOF)
        assert terminal.exitstatus == status
    assert data_dir.stat().st_mode & 0o777 == 0o700
    server = start_skep(data_dir=data_dir, settings={"auth.methods": "password"})
    assert who(server, "eve", "nectar-1") == "eve"


def test_a_cookie_holds_on_every_gateway_of_its_deployment_and_nowhere_else(
    secured, start_skep, tmp_path
):
    cookie = cookie_of(secured.server, "alice", ALICE)
    assert cookie.startswith("hive.server2.auth=")
    assert "HttpOnly" in cookie
    assert "Secure" not in cookie
    settings = {"auth.methods": "password"}
    assert accepts_cookie(start_skep(data_dir=secured.data_dir, settings=settings), cookie)
    assert not accepts_cookie(start_skep(settings=settings), cookie)
    # As npm's hive-driver sends it, after an older one.
    assert over_http(secured.server, Cookie=f"hive.server2.auth=old; Path=/; {cookie}")[0] == 200


def test_a_cookie_that_has_been_edited_is_refused(secured):
    name, value = cookie_of(secured.server, "alice", ALICE).split(";")[0].split("=")
    signed = base64.urlsafe_b64decode(value + "==")
    for edited, is_accepted in [
        (signed, True),
        (signed.replace(b'"secs_since_epoch":', b'"secs_since_epoch":1'), False),
        (signed[:20], False),
    ]:
        value = base64.urlsafe_b64encode(edited).decode().rstrip("=")
        assert accepts_cookie(secured.server, f"{name}={value}") == is_accepted


def test_jdbc_goes_on_when_its_cookie_expires(skep_binary, tmp_path):
    with secure(skep_binary, tmp_path / "data", {"auth.cookie_lifetime": "1s"}) as brief:
        url = brief.server.url("transportMode=http;httpPath=cliservice")
        with jdbc.client("3.1.3") as client, client.connect(url, "alice", ALICE) as connection:
            later = cookie_of(brief.server, "alice", ALICE)
            until(lambda: not accepts_cookie(brief.server, later))
            assert connection.query(WHO).rows == [["alice"]]


def test_parallel_guesses_are_cut_short_and_lock_nobody_out(secured):
    server, guesser = secured.server, "127.0.0.7"
    with ThreadPoolExecutor(60) as pool:
        guesses = [pool.submit(who, server, "bob", f"{n}", source=guesser) for n in range(60)]
        assert who(server, "bob", password_of("bob")) == "bob"
        assert who(server, "alice", ALICE, source=guesser) == "alice"
        answers = [guess.result() for guess in guesses]
    assert set(answers) == {WRONG, THROTTLED}
    assert answers.count(WRONG) < 30
    assert who(server, "bob", password_of("bob"), source=guesser) == "bob"


def test_a_pool_may_open_all_of_its_connections_at_once(secured):
    with ThreadPoolExecutor(60) as pool:
        cookies = pool.map(lambda _: cookie_of(secured.server, "alice", ALICE), range(60))
        assert all(cookies)
