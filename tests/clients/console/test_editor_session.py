"""The editor's session and draft, on a server with logins."""

import pytest
from playwright.sync_api import expect
from protocol.waiting import until
from security.conftest import ADMIN, password_of, secure
from web.api import Api

from .editing import Editor
from .using import button, confirm, go_to, log_in


@pytest.fixture(scope="module")
def admin(skep_binary, tmp_path_factory):
    with secure(skep_binary, tmp_path_factory.mktemp("editor") / "data") as secured:
        api = Api(secured.server, ADMIN, password_of(ADMIN))
        api.sql(
            "CREATE DATABASE shop",
            "CREATE DATABASE payroll",
            "CREATE TABLE shop.jars AS SELECT 3 AS n",
            "GRANT ALL ON DATABASE shop TO USER alice",
        )
        yield api


@pytest.fixture
def editor(open_console, admin):
    page = open_console(admin.server, "/editor")
    log_in(page, "alice")
    return Editor(page)


def session_of(editor, admin):
    return admin.get(f"queries/{editor.query_id()}")["session"]


def until_closed(admin, session):
    until(lambda: admin.call("GET", f"sessions/{session}").status == 404)


def test_a_database_a_setting_and_a_temporary_view_last_until_a_new_session(editor, admin):
    editor.run_all("USE shop; SET hivevar:more=4; CREATE TEMPORARY VIEW v AS SELECT n FROM jars")
    expect(editor.item("v")).to_contain_text("temporary")
    expect(editor.item("payroll")).to_have_count(0)
    expect(editor.page.get_by_role("combobox", name="Database")).to_have_value("shop")
    editor.run("SELECT n + ${more} FROM v")
    editor.expect_cells("7")

    session = session_of(editor, admin)
    button(editor.page, "New session").click()
    confirm(editor.page, "Start a new session")
    until_closed(admin, session)
    expect(editor.item("v")).to_have_count(0)
    editor.run("SELECT '${more}', n FROM jars")
    editor.expect_cells("${more}", "3")


def test_a_statement_is_not_run_without_the_settings_of_a_lost_session(editor, admin):
    editor.run_all(
        "USE shop; SET TIME ZONE 'Asia/Tokyo'; CREATE TEMPORARY VIEW v AS SELECT 1;"
        "SELECT current_timezone()"
    )
    editor.expect_cells("Asia/Tokyo")
    expect(editor.item("v")).to_be_visible()
    admin.delete(f"sessions/{session_of(editor, admin)}")
    editor.run("SELECT current_timezone(), current_database()")
    expect(editor.output.get_by_role("alert")).to_contain_text("The statement was not run")
    expect(editor.page.get_by_text("Its settings and temporary views are gone")).to_be_visible()
    expect(editor.item("v")).to_have_count(0)
    editor.run()
    editor.expect_cells("UTC", "shop")


def test_a_lost_session_that_had_only_a_database_is_replaced_and_the_user_told(editor, admin):
    editor.page.get_by_role("combobox", name="Database").select_option("shop")
    editor.run("SELECT n FROM jars")
    editor.expect_cells("3")
    admin.delete(f"sessions/{session_of(editor, admin)}")
    editor.run("SELECT -n FROM jars")
    editor.expect_cells("-3")
    expect(editor.page.get_by_text("The session was killed")).to_be_visible()


def test_a_reload_keeps_the_draft_and_its_database_and_ends_the_session(editor, admin):
    draft = "USE shop; SET a=b; SELECT n FROM jars"
    editor.run_all(draft)
    editor.expect_cells("3")
    session = session_of(editor, admin)
    go_to(editor.page, "Sessions")
    editor.page.reload()
    until_closed(admin, session)
    go_to(editor.page, "SQL editor")
    expect(editor.sql).to_have_value(draft)
    expect(editor.page.get_by_text("Its settings and temporary views are gone")).to_be_visible()
    editor.sql.press("Control+End")
    editor.run()
    editor.expect_cells("3")


def test_a_logout_ends_the_session_and_leaves_no_draft(editor, admin):
    editor.run("SELECT 'private'")
    editor.expect_cells("private")
    session = session_of(editor, admin)
    button(editor.page, "Log out").click()
    log_in(editor.page, "bob")
    until_closed(admin, session)
    assert "private" not in editor.page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    go_to(editor.page, "SQL editor")
    expect(editor.sql).to_have_value("")


def test_a_draft_is_not_shown_to_another_user_after_a_login_has_expired(editor):
    editor.write("SELECT 'private'")
    editor.page.context.clear_cookies()
    editor.page.reload()
    log_in(editor.page, "bob")
    expect(editor.sql).to_have_value("")
