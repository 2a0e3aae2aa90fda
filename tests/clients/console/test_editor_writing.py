"""The editor's text area, its completion and its schema browser."""

import re

import pytest
from playwright.sync_api import expect
from web.api import Api

from .editing import Editor
from .using import button


@pytest.fixture(scope="module")
def shop(server):
    Api(server).sql(
        "CREATE DATABASE shop",
        "CREATE TABLE shop.sales (id INT, amount DECIMAL(9, 2) COMMENT 'With tax', `from` STRING, "
        "`unit price` INT) COMMENT 'One row for each jar' STORED AS PARQUET",
        "CREATE TABLE shop.buyers (id INT, nickname STRING)",
        "INSERT INTO shop.buyers VALUES (7, 'Pooh')",
    )
    return server


@pytest.fixture
def editor(open_console, shop):
    return Editor(open_console(shop, "/editor"))


def test_colours_follow_the_lexer(editor):
    editor.write(r"""select abs(1e3), 2nd, 'a\'--', r'\', `b``'` /* c /* d */ e */ ${f} -- 'g""")
    for role, texts in {
        "keyword": ["select"],
        "function": ["abs"],
        "number": ["1e3"],
        "name": ["2nd"],
        "string": [r"'a\'--'", r"r'\'"],
        "quoted": ["`b``'`"],
        "comment": ["/* c /* d */ e */", "-- 'g"],
        "variable": ["${f}"],
    }.items():
        expect(editor.page.locator(f".sql-{role}")).to_have_text(texts)


def test_the_lines_in_view_of_a_long_script_have_their_numbers(editor):
    editor.sql.evaluate(
        "(input, text) => { input.value = text; input.dispatchEvent(new Event('input')) }",
        "\n".join(f"SELECT {n};" for n in range(1, 5001)),
    )
    editor.keyboard.press("Control+Home")
    editor.keyboard.press("Control+End")
    line = editor.page.locator(".code-line", has_text="SELECT 5000;")
    number = editor.page.locator(".code-numbers > :text-is('5000')")
    expect(line).to_be_in_viewport()
    assert line.bounding_box()["y"] == number.bounding_box()["y"]


def test_names_are_completed_from_the_statement_and_quoted_where_needed(editor):
    for text, typed, label, completed in [
        ("", "sel", "SELECT", "select"),
        ("USE ", "sh", "shop", "USE shop"),
        ("DESCRIBE shop", ".b", "buyers", "DESCRIBE shop.buyers"),
        ("SELECT * FROM ", "sal", "shop.sales", "FROM shop.sales"),
        ("SELECT ‸ FROM shop.sales", "am", "amount", "SELECT amount FROM"),
        ("SELECT ‸ FROM shop.sales", "pric", "unit price", "SELECT `unit price` FROM"),
        ("SELECT ‸ FROM shop.sales", "`un", "unit price", "SELECT `unit price` FROM"),
        ("SELECT ‸ FROM shop.sales AS s", "s.f", "from", "SELECT s.`from` FROM"),
        ("SELECT ‸ FROM shop.sales s, shop.buyers b", "b.n", "nickname", "SELECT b.nickname FROM"),
        ("SELECT ‸ FROM shop.sales s JOIN shop.buyers b", "id", "id", "SELECT s.id FROM"),
        ("WITH w AS (SELECT f(1, 2) AS total) SELECT ‸ FROM w", "w.", "total", "w.total FROM"),
        ("SELECT * FROM shop.sales ", "gr", "GROUP BY", "sales group by"),
    ]:
        editor.write(text)
        editor.keyboard.type(typed)
        expect(editor.suggestions.first).to_have_text(label)
        editor.keyboard.press("Tab")
        expect(editor.sql).to_have_value(re.compile(re.escape(completed)))


def test_a_function_is_suggested_with_its_usage(editor):
    editor.write("SELECT ")
    editor.keyboard.type("date_tr")
    expect(editor.page.locator(".completion-help code")).to_contain_text("date_trunc(")
    editor.keyboard.press("Enter")
    expect(editor.sql).to_have_value("SELECT date_trunc(")


def test_enter_after_an_alias_is_a_new_line_with_the_same_indent(editor):
    editor.write("SELECT *\n  FROM shop.sales ")
    editor.keyboard.type("o")
    expect(editor.suggestions.first).to_have_text("OR")
    editor.keyboard.press("Enter")
    expect(editor.sql).to_have_value("SELECT *\n  FROM shop.sales o\n  ")


def test_undo_takes_back_a_completion_and_a_comment(editor):
    editor.sql.press_sequentially("SEL")
    expect(editor.suggestions.first).to_have_text("SELECT")
    for keys, text in [
        ("Tab", "SELECT"),
        ("Control+/", "-- SELECT"),
        ("Control+z", "SELECT"),
        ("Control+z", "SEL"),
        ("Control+Shift+z", "SELECT"),
    ]:
        editor.keyboard.press(keys)
        expect(editor.sql).to_have_value(text)


def test_tab_leaves_the_text_area(editor):
    editor.sql.press_sequentially("SEL")
    expect(editor.suggestions.first).to_be_visible()
    editor.keyboard.press("Escape")
    editor.keyboard.press("Tab")
    expect(editor.page.get_by_role("separator", name="Height of the SQL")).to_be_focused()
    expect(editor.sql).to_have_value("SEL")


def test_the_schema_is_walked_by_keyboard_and_its_names_are_inserted(editor):
    editor.write("SELECT‸ FROM shop.sales")
    editor.item("shop").press("ArrowRight")
    expect(editor.item("sales")).to_contain_text("One row for each jar")
    for key in ["ArrowDown", "ArrowDown", "ArrowRight"]:
        editor.keyboard.press(key)
    expect(editor.item("amount")).to_contain_text("decimal(9,2)")
    expect(editor.item("amount")).to_contain_text("With tax")
    editor.keyboard.press("End")
    editor.keyboard.press("Enter")
    expect(editor.sql).to_have_value("SELECT `unit price` FROM shop.sales")


def test_the_filter_finds_a_table_whose_preview_leaves_the_draft_alone(editor):
    editor.write("SELECT 'mine'")
    editor.page.get_by_role("searchbox").fill("BUY")
    expect(editor.schema.locator(".schema-name")).to_have_text(["shop", "buyers"])
    button(editor.schema, "Preview buyers").click()
    editor.expect_cells("7", "Pooh")
    expect(editor.sql).to_have_value("SELECT 'mine'")
    editor.page.get_by_role("searchbox").fill("wasp")
    expect(editor.page.get_by_text("No name matches")).to_be_visible()


def test_the_demo_database_brings_an_example_that_runs(start_skep, open_console):
    editor = Editor(open_console(start_skep(demo=True), "/editor"))
    editor.write("SELECT 1 -- unfinished")
    button(editor.output, "Run an example").click()
    expect(editor.output).to_contain_text("Rows 1 to 10 of 10")
    expect(editor.sql).to_have_value(re.compile(r"^SELECT 1; -- unfinished\n\n.*LIMIT 10;$", re.S))
