"""The lists of queries, and a query's page with its plan."""

import itertools
import re

from playwright.sync_api import expect
from protocol.client import refused

from .using import MARKUP, button, card, confirm, expect_markup_as_text, fact, go_to, row, tab_to

JOIN = "SELECT sum(a.id) FROM range(5000) a JOIN range(300) b ON a.id = b.id"


def open_query(page, text):
    go_to(page, "Queries")
    row(card(page, "History"), text).first.get_by_role("link").click()


def test_a_query_is_cancelled_by_keyboard_and_only_once_confirmed(page, session, endless_query):
    operation = session.start(f"{endless_query} AS by_keyboard")
    go_to(page, "Queries")
    running = row(card(page, "Running and queued"), "by_keyboard")
    cancel = button(running, "Cancel")
    tab_to(page, cancel)
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("by_keyboard")
    page.keyboard.press("Enter")
    expect(cancel).to_be_focused()
    expect(running).not_to_have_text(running.text_content())
    expect(running).to_contain_text("Running")

    page.keyboard.press("Enter")
    tab_to(page, button(page, "Cancel the query"))
    page.keyboard.press("Enter")
    expect(row(card(page, "History"), "by_keyboard")).to_contain_text("Cancelled")
    with refused("(?i)cancel"):
        operation.fetch()


def test_a_queued_query_shows_its_place_and_runs_when_its_turn_comes(page, connect, endless_query):
    session = connect("etl")
    session.run(
        "CREATE RESOURCE GROUP narrow TO (user = 'etl') "
        "WITH ('cpu_weight' = '1', 'mem_limit' = '50%', 'concurrency_limit' = '1')"
    )
    session.start(f"{endless_query} AS ahead")
    running, queued = (
        row(card(page, "Resource groups"), "narrow").locator("td").nth(n) for n in (1, 2)
    )
    expect(running).to_have_text("1")
    connect("etl").start("SELECT sum(id) AS behind FROM range(10)")
    expect(queued).to_have_text("1")
    expect(card(page, "Queue")).to_contain_text(re.compile(r"Running\s*1\s*Queued\s*1"))
    expect(row(page, "behind")).to_contain_text("Queued, no. 1")

    row(page, "ahead").get_by_role("link").click()
    expect(fact(page, "Resource group")).to_have_text("narrow")
    button(page, "Cancel").click()
    confirm(page, "Cancel the query")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Cancelled")
    go_to(page, "Queries")
    expect(row(page, "behind")).to_contain_text("Finished")


def test_a_refresh_keeps_the_focus_and_the_selection(page, connect):
    connect().run("SELECT 'held'")
    go_to(page, "Queries")
    link = row(card(page, "History"), "'held'").get_by_role("link")
    link.focus()
    link.evaluate("link => getSelection().selectAllChildren(link)")
    connect().run("SELECT 'pushes it down'")
    expect(row(card(page, "History"), "pushes it down")).to_be_visible()
    expect(link).to_be_focused()
    assert page.evaluate("getSelection().toString()") == "SELECT 'held'"


def test_the_history_is_filtered_and_paged(page, connect):
    connect("pat").run(*(f"SELECT 'paged & {number}'" for number in range(52)))
    connect("quinn").run("SELECT 'paged & too'", "SELECT 'paged not'")
    go_to(page, "Queries")
    statements = card(page, "History").get_by_role("link")
    page.get_by_label("Search the SQL").fill("paged &")
    expect(statements.first).to_have_text("SELECT 'paged & too'")
    expect(statements).to_have_count(50)
    button(page, "Older").click()
    expect(statements).to_have_text([f"SELECT 'paged & {number}'" for number in (2, 1, 0)])

    page.get_by_label("User name").fill("quinn")
    expect(statements).to_have_text(["SELECT 'paged & too'"])
    page.reload()
    expect(statements).to_have_text(["SELECT 'paged & too'"])


def test_a_plan_is_drawn_as_a_tree_with_rows_and_times(page, session):
    session.run(JOIN)
    open_query(page, JOIN)
    operators = page.get_by_role("treeitem")
    join = operators.filter(has_text="Join")
    expect(join).to_contain_text(re.compile(r"Inner: id = id.*300 rows.*\d m?s"))
    expect(fact(page, "Rows returned")).to_have_text("1")
    expect(card(page, "Log").locator("pre")).not_to_be_empty()

    # The costliest is chosen at first, and no box hides another.
    costliest = page.get_by_role("complementary").get_by_role("button").first
    expect(costliest).to_have_attribute("aria-pressed", "true")
    boxes = [operator.bounding_box() for operator in operators.all()]
    for a, b in itertools.combinations(boxes, 2):
        assert abs(a["x"] - b["x"]) > a["width"] or abs(a["y"] - b["y"]) > a["height"]

    join.click()
    expect(fact(page, "Rows out")).to_have_text("300")
    chosen = page.get_by_role("treeitem", selected=True)
    places = []
    for key in ("ArrowDown", "ArrowRight", "ArrowUp"):
        page.keyboard.press(key)
        expect(chosen).to_be_focused()
        places.append(chosen.evaluate("box => [box.offsetLeft, box.offsetTop]"))
    left, right, parent = places
    assert left[0] < parent[0] < right[0]
    assert left[1] == right[1] > parent[1]
    expect(join).to_be_focused()


def test_markup_in_sql_names_errors_and_plans_stays_text(page, connect):
    session = connect(MARKUP)
    session.run(f"SELECT id AS sound FROM range(9) WHERE concat(id, 'x') <> '{MARKUP}'")
    with refused("bold"):
        session.run(f"SELECT raise_error('{MARKUP}') AS broken")

    open_query(page, "AS broken")
    for part in (page.get_by_role("alert"), card(page, "Statement"), fact(page, "User")):
        expect_markup_as_text(part)
    open_query(page, "AS sound")
    page.get_by_role("treeitem").filter(has_text="Filter").click()
    expect_markup_as_text(card(page, "Plan").locator("pre"))
    expect_markup_as_text(page.get_by_role("tree"))
    go_to(page, "Queries")
    expect_markup_as_text(row(page, "AS broken"))
    go_to(page, "Sessions")
    button(row(page, MARKUP), "Kill").click()
    expect_markup_as_text(page.get_by_role("dialog"))
