"""Each way into the console, the ways out, and what a user who is no admin is shown."""

import pytest
from playwright.sync_api import expect
from security import issuing
from security.conftest import secure

import peers.browser
import peers.kdc

from .using import button, card, go_to, log_in, row


@pytest.fixture(scope="module")
def kdc():
    """Servers and browsers that start from here on know only this KDC, and carol has a ticket."""
    with peers.kdc.serve() as kdc, pytest.MonkeyPatch.context() as patch:
        ticket = kdc.ticket(f"carol@{peers.kdc.REALM}")
        for key, value in (kdc.environment() | {"KRB5CCNAME": str(ticket)}).items():
            patch.setenv(key, value)
        yield kdc


@pytest.fixture(scope="module")
def browser(kdc):
    """It offers its ticket to a gateway under the name localhost, and not under its address."""
    with peers.browser.launch("--auth-server-allowlist=localhost") as browser:
        yield browser


@pytest.fixture(scope="module")
def secured(skep_binary, tmp_path_factory):
    with secure(skep_binary, tmp_path_factory.mktemp("secured") / "data") as secured:
        yield secured


def expect_user(page, name):
    expect(page.get_by_role("banner").get_by_text(name, exact=True)).to_be_visible()


def test_a_password_logs_in_to_the_page_that_was_asked_for_until_the_logout(secured, open_console):
    page = open_console(secured.server, "/engines")
    expect(page.get_by_role("button")).to_have_text(["Log in"])
    log_in(page, "alice", "a wrong one")
    expect(page.get_by_role("alert")).to_contain_text("password")
    log_in(page, "alice")
    expect(page.get_by_role("heading", name="Engines")).to_be_visible()

    page.reload()
    expect_user(page, "alice")
    assert page.evaluate("document.cookie") == ""

    button(page, "Log out").click()
    expect(page.get_by_label("Password")).to_be_visible()
    assert page.request.get("/api/v1/me").status == 401


def test_a_password_need_not_be_ascii(secured, open_console):
    secured.connect("root").run("CREATE USER zoe IDENTIFIED BY 'mël:蜂蜜-and-more'")
    page = open_console(secured.server)
    log_in(page, "zoe", "mël:蜂蜜-and-more")
    expect_user(page, "zoe")


def test_after_an_expired_login_only_the_same_user_finds_the_page_as_it_was(secured, open_console):
    secured.connect("alice").run("SELECT 'of alice'")
    page = open_console(secured.server, "/queries")
    log_in(page, "alice")
    search = page.get_by_label("Search the SQL")
    search.fill("of alice")
    expect(page).to_have_url("/#/queries?search=of%20alice")
    expect(row(page, "of alice")).to_be_visible()
    search.evaluate("input => input.dataset.mark = 'kept'")

    page.context.clear_cookies()
    expect(page.get_by_text("Your login has expired")).to_be_visible()
    expect(search).to_be_hidden()
    log_in(page, "alice")
    expect(search).to_be_visible()
    expect(search).to_have_attribute("data-mark", "kept")

    page.context.clear_cookies()
    expect(page.get_by_text("Your login has expired")).to_be_visible()
    log_in(page, "bob")
    expect_user(page, "bob")
    expect(card(page, "History")).to_contain_text("No query matches")


def test_only_an_admin_sees_the_sessions_of_others_and_can_drain(secured, open_console):
    for user in ("alice", "bob"):
        secured.connect(user)
    for user, is_admin in [("bob", False), ("root", True)]:
        page = open_console(secured.server)
        log_in(page, user)
        expect(card(page, "Latency")).to_be_visible()
        expect(button(page, "Drain")).to_have_count(int(is_admin))
        expect(card(page, "Resource groups")).to_be_visible()
        expect(card(page, "Gateways in ZooKeeper")).to_be_visible()
        go_to(page, "Sessions")
        expect(row(page, "bob").first).to_be_visible()
        expect(row(page, "alice").first).to_be_visible(visible=is_admin)


def test_a_token_logs_in(start_skep, open_console, tmp_path):
    key = issuing.Key(tmp_path, "key", "EdDSA")
    page = open_console(start_skep(settings={**issuing.SETTINGS, "jwt.key_file": key.public}))
    page.get_by_label("Token").fill(key.token(exp=1))
    button(page, "Log in with a token").click()
    expect(page.get_by_role("alert")).to_contain_text("expired")
    page.get_by_label("Token").fill(key.token())
    button(page, "Log in with a token").click()
    expect_user(page, "jo")


def test_a_kerberos_ticket_logs_in_where_the_browser_offers_it(kdc, start_skep, open_console):
    server = start_skep(settings=kdc.settings() | {"auth.methods": "kerberos"})
    page = open_console(server)
    button(page, "Log in with Kerberos").click()
    expect(page.get_by_role("alert")).to_contain_text("kinit")

    page = open_console(server, host="localhost")
    button(page, "Log in with Kerberos").click()
    expect_user(page, "carol")
    button(page, "Log out").click()
    expect(button(page, "Log in with Kerberos")).to_be_visible()
