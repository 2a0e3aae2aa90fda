"""The overview, and ending sessions, engines and the gateway itself."""

import re

from playwright.sync_api import expect
from protocol.client import refused
from protocol.waiting import PATIENCE, has_ended, until, until_busy

import peers.zookeeper

from .using import button, card, confirm, go_to, row


def test_the_overview_counts_and_draws_queries_as_they_end(start_skep, connect, open_console):
    server = start_skep()
    page = open_console(server)
    latency = card(page, "Latency").locator("path.line").first
    expect(latency).to_have_attribute("d", "")
    expect(card(page, "Gateways in ZooKeeper")).to_contain_text("stands alone")

    session = connect(to=server)
    session.run("SELECT 1", "SELECT 2", "SELECT 3")
    with refused("stung"):
        session.run("SELECT raise_error('stung')")
    for name, figure in [("Finished in 5 min", 3), ("Failed in 5 min", 1), ("Open sessions", 1)]:
        expect(page.get_by_role("link", name=name).locator("strong")).to_have_text(str(figure))
    expect(latency).to_have_attribute("d", re.compile(r"M\d"))
    expect(card(page, "Memory")).to_contain_text(re.compile(r"Resident\s*[\d.]+ [MG]iB"))


def test_a_session_is_killed_once_confirmed(page, connect):
    doomed, spared = connect("doomed"), connect("spared")
    go_to(page, "Sessions")
    button(row(page, "spared"), "Kill").click()
    page.keyboard.press("Escape")
    button(row(page, "doomed"), "Kill").click()
    confirm(page, "Kill the session")
    expect(row(page, "doomed")).to_have_count(0)
    with refused("(?i)session"):
        doomed.run("SELECT 1")
    assert spared.value("SELECT 1") == 1


def test_an_action_that_fails_says_why(page, connect):
    session = connect("leaving")
    go_to(page, "Sessions")
    button(row(page, "leaving"), "Kill").click()
    session.call("CloseSession")
    confirm(page, "Kill the session")
    expect(page.locator(".toast")).to_contain_text("no session")


def test_an_engine_is_killed(page, server, session, endless_query):
    session.start(endless_query)
    worker = until_busy(server)
    go_to(page, "Engines")
    engine = page.get_by_role("row").filter(has=page.get_by_text(str(worker.pid), exact=True))
    button(engine, "Kill").click()
    confirm(page, "Kill the engine")
    expect(engine).to_have_count(0)
    until(lambda: has_ended(worker))


def test_a_drained_gateway_leaves_the_list_in_zookeeper_and_exits_though_it_is_watched(
    start_skep, connect, open_console, endless_query
):
    with peers.zookeeper.serve() as zookeeper:
        # Only the console could then keep the gateway up for longer than the test waits.
        settings = {"zookeeper.hosts": zookeeper.hosts, "server.drain_timeout": "1h"}
        leaving, staying = start_skep(settings=settings), start_skep(settings=settings)
        operation = connect(to=leaving).start(endless_query)
        page, other = open_console(leaving), open_console(staying)
        listed = card(other, "Gateways in ZooKeeper")
        expect(row(listed, f":{staying.port}")).to_contain_text("This gateway")
        expect(row(listed, f":{leaving.port}")).not_to_contain_text("This gateway")

        button(page, "Drain").click()
        confirm(page, "Drain the gateway")
        expect(page.get_by_text("This gateway is draining")).to_be_visible()
        expect(row(listed, f":{leaving.port}")).to_have_count(0)

        operation.close()
        expect(page.get_by_text("The gateway does not answer")).to_be_visible()
        assert leaving.process.wait(PATIENCE) == 0
