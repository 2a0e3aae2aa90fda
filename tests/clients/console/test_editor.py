"""Running statements in the editor, and reading what they give."""

import csv
import re

import pytest
from playwright.sync_api import expect
from protocol.waiting import until
from web.api import Api

from .editing import Editor
from .using import MARKUP, button, expect_markup_as_text, go_to


@pytest.fixture(scope="module")
def settings():
    return {"queue.concurrency_limit": 1}


@pytest.fixture(scope="module")
def api(server):
    return Api(server)


@pytest.fixture
def editor(open_console, server):
    return Editor(open_console(server, "/editor"))


def test_values_are_exact_and_null_is_told_from_text(editor):
    editor.run("SELECT 9007199254740993 AS big, 12345678901234567890.120BD, NULL, 'NULL', ''")
    editor.expect_cells("9007199254740993", "12345678901234567890.120", "NULL", "NULL", "")
    assert [cell.locator(".result-null").count() for cell in editor.cells.all()] == [0, 0, 1, 0, 0]
    expect(editor.output.get_by_role("columnheader", name="big")).to_contain_text("bigint")


def test_the_arrow_keys_reach_a_long_value_which_is_then_shown_whole(editor):
    editor.run("SELECT 1, concat(repeat('x', 500), 'end')")
    editor.cells.first.click()
    editor.keyboard.press("ArrowRight")
    expect(editor.output.locator(".result-value pre")).to_have_text("x" * 500 + "end")


def test_the_statement_at_the_cursor_runs_whatever_semicolons_its_quotes_hold(editor):
    for script, value in [
        ("SELECT 'a'; SELECT ‸'b;c'; SELECT 'd'", "b;c"),
        ("SELECT 'first';‸ SELECT 'second'", "first"),
        ("SELECT 'remark'; -- on it;‸\nSELECT 'next'", "remark"),
        ("SELECT 'above';\n\n‸  SELECT 'below'", "below"),
        (r"‸SELECT 'it\'s;' AS `a;``\`; SELECT 0", "it's;"),
        (r"‸SELECT r'raw\'; SELECT 0", "raw\\"),
        ('‸SELECT /* a /* nested; */ one; */ -- and;\n "it"; SELECT 0', "it"),
    ]:
        editor.run(script)
        editor.expect_cells(value)


def test_a_selection_runs_in_place_of_its_statement(editor):
    editor.write("‸SELECT 12345")
    for _ in "SELECT 12":
        editor.keyboard.press("Shift+ArrowRight")
    button(editor.page, "Run selection").click()
    editor.expect_cells("12")


def test_a_script_runs_in_turn_and_stops_at_its_first_failure(editor, api):
    editor.run_all(
        "CREATE TABLE steps (n INT); INSERT INTO steps VALUES (1), (2); SELECT sum(n) FROM steps;"
        "SELECT missing FROM steps; DROP TABLE steps"
    )
    statements = editor.output.get_by_role("navigation", name="Statements")
    expect(editor.output.get_by_role("alert")).to_contain_text("missing")
    expect(statements).to_contain_text("1 not run")
    expect(editor.item("steps")).to_be_visible()
    statements.get_by_role("button", name="SELECT sum").click()
    editor.expect_cells("3")
    statements.get_by_role("button", name="INSERT").click()
    expect(editor.output).to_contain_text("2 rows changed")
    assert api.rows("SELECT count(*) FROM steps") == [[2]]


def test_an_error_points_at_its_place_in_the_script(editor):
    editor.run("SELECT 1;\n\n-- Counts\nSELECT 1,\n  '🐝', uper('a')")
    expect(editor.output.get_by_role("alert")).to_contain_text("did you mean 'upper'")
    expect(editor.page.locator(".sql-fault")).to_have_text("uper")
    button(editor.output, "Go to line 5, column 8").click()
    editor.keyboard.insert_text("s")
    expect(editor.sql).to_have_value(re.compile(r"'🐝', super\('a'\)$"))
    expect(editor.page.locator(".sql-fault")).to_have_count(0)


def test_an_error_after_a_variable_points_nowhere_rather_than_at_the_wrong_word(editor):
    editor.run_all("SET hivevar:v=1; SELECT ${v}, 1, uper('a')")
    expect(editor.output.get_by_role("alert")).to_contain_text("Invalid function 'uper'")
    expect(editor.output.get_by_role("button", name="Go to line")).to_have_count(0)


def test_a_query_shows_its_place_in_the_queue_then_runs_and_is_cancelled(
    editor, api, endless_query
):
    ahead = api.submit(endless_query)
    until(lambda: api.get(f"queries/{ahead}")["cpu_ms"])
    editor.run_all(f"{endless_query}; SELECT 'never'")
    expect(editor.output).to_contain_text("Number 1 in the queue")
    api.delete(f"queries/{ahead}")
    expect(editor.state).to_have_text("Running")
    button(editor.page, "Cancel").click()
    expect(editor.state).to_have_text("Cancelled")
    expect(editor.output).to_contain_text("1 not run")
    assert api.end_of(editor.query_id())["state"] == "cancelled"


def test_a_result_is_paged_and_downloaded_whole_with_no_formula(editor):
    editor.run("SELECT id - 1 AS `=n`, concat('=1+', id) AS sum FROM range(250) ORDER BY id")
    for turn, first, rows in [
        ("Next page", "99", "Rows 101 to 200"),
        ("Next page", "199", "Rows 201 to 250 of 250"),
        ("Previous page", "99", "Rows 101 to 200"),
    ]:
        button(editor.output, turn).click()
        expect(editor.cells.first).to_have_text(first)
        expect(editor.output).to_contain_text(rows)

    with editor.page.expect_download() as download:
        button(editor.output, "Download CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=n", "sum"]
    assert rows == [[str(n - 1), f"'=1+{n}"] for n in range(250)]


def test_a_failure_after_the_first_page_does_not_pass_for_the_end(editor, distant_failure_query):
    editor.run(distant_failure_query)
    with editor.page.expect_download() as download:
        button(editor.output, "Download CSV").click()
    assert download.value.failure()
    button(editor.output, "Next page").click()
    expect(editor.output.get_by_role("alert")).to_contain_text("stung")


def test_a_result_is_released_by_the_next_run_and_one_that_is_gone_says_so(editor, api):
    editor.run("SELECT id FROM range(150)")
    expect(editor.cells).to_have_count(100)
    session = api.get(f"queries/{editor.query_id()}")["session"]
    editor.run("SELECT -1 FROM range(150)")
    expect(editor.cells.first).to_have_text("-1")
    until(lambda: api.get(f"sessions/{session}")["operations"] == 1)

    as_owner = Api(api.server, api.get(f"sessions/{session}")["user"])
    as_owner.delete(f"queries/{editor.query_id()}")
    button(editor.output, "Next page").click()
    expect(editor.output.get_by_role("alert")).to_contain_text("no longer has this result")


def test_a_result_has_its_log_and_outlasts_a_look_at_its_query(editor, api):
    editor.run("SELECT 'kept'")
    editor.expect_cells("kept")
    query = editor.query_id()
    editor.output.get_by_role("link", name="Plan and details").click()
    expect(editor.page.get_by_role("main")).to_contain_text(query)
    go_to(editor.page, "SQL editor")
    editor.expect_cells("kept")
    button(editor.output, "Log").click()
    expect(editor.output.get_by_role("log")).to_contain_text(api.get(f"queries/{query}")["log"][0])


def test_markup_in_comments_names_values_and_errors_stays_text(api, open_console, server):
    api.sql(
        f"CREATE VIEW marked (`{MARKUP}` COMMENT '{MARKUP}') COMMENT '{MARKUP}' "
        f"AS SELECT '{MARKUP}'"
    )
    editor = Editor(open_console(server, "/editor"))
    expect_markup_as_text(editor.item("marked"))
    editor.item("marked").click()
    expect_markup_as_text(editor.item(MARKUP).locator(".schema-name"))
    expect_markup_as_text(editor.item(MARKUP).locator(".schema-comment"))

    button(editor.schema, "Preview marked").click()
    expect_markup_as_text(editor.output.locator("thead"))
    editor.cells.click()
    expect_markup_as_text(editor.cells)
    expect_markup_as_text(editor.output.locator(".result-value"))

    editor.write("SELECT m‸ FROM marked m")
    editor.keyboard.type(".")
    expect_markup_as_text(editor.page.get_by_role("listbox"))
    expect_markup_as_text(editor.page.locator(".completion-help"))

    editor.run(f"SELECT raise_error('{MARKUP}')")
    expect_markup_as_text(editor.output.get_by_role("alert"))
    expect_markup_as_text(editor.page.locator(".code-view"))
