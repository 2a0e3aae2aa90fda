"""Drives the headless Chromium that is on PATH, and notes what no page of ours may do."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from playwright.sync_api import Browser, Page, Request, sync_playwright

from peers.server import HOST

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE {HOST}",
]
_REPORT_VIOLATIONS = """
addEventListener("securitypolicyviolation", (event) => {
  reportFault(`${event.effectiveDirective} refused ${event.blockedURI} in ${event.sourceFile}`);
});
"""


@contextmanager
def launch(*flags: str) -> Iterator[Browser]:
    """Runs a browser that can reach only this machine, until the block ends."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        raise FileNotFoundError("chromium is not on PATH; run tests/install")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=[*_FLAGS, *flags]) as browser,
    ):
        yield browser


@contextmanager
def visit(browser: Browser, origin: str, **options: Any) -> Iterator[Page]:
    """A blank tab with a profile of its own, whose relative addresses lead to `origin`.

    The block fails at its end if a script threw, opened one of the browser's own dialogs, broke
    the Content-Security-Policy, or asked for anything from another origin.
    """
    faults: list[str] = []

    def check(request: Request) -> None:
        if not request.url.removeprefix("blob:").startswith(f"{origin}/"):
            faults.append(f"a request to {request.url}")

    with browser.new_context(base_url=origin, **options) as context:
        context.expose_function("reportFault", lambda fault: faults.append(fault))
        context.add_init_script(_REPORT_VIOLATIONS)
        context.on("request", check)
        context.on("weberror", lambda error: faults.append(error.error.stack or str(error.error)))
        context.on("dialog", lambda dialog: faults.append(f"a dialog: {dialog.message}"))
        context.on("dialog", lambda dialog: dialog.dismiss())
        yield context.new_page()
    assert not faults, "\n".join(faults)
