"""A real browser on the console of a real server."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect
from protocol.waiting import PATIENCE

import peers.browser
from peers.server import HOST

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    with peers.browser.launch() as browser:
        yield browser


@pytest.fixture
def open_console(browser):
    """Opens tabs that share no cookie, with the options of Playwright's `new_context`."""
    with ExitStack() as tabs:

        def open_console(server, route="/", *, host=HOST, **options):
            origin = f"http://{host}:{server.port}"
            page = tabs.enter_context(peers.browser.visit(browser, origin, **options))
            page.set_default_timeout(PATIENCE * 1000)
            page.goto(f"/#{route}")
            return page

        yield open_console


@pytest.fixture
def page(open_console, server):
    """The overview of the file's server."""
    return open_console(server)
