"""What a user does on every page."""

from playwright.sync_api import expect
from security.conftest import password_of

# As markup, this would make an element and break the Content-Security-Policy.
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def log_in(page, user, password=None):
    page.get_by_label("User", exact=True).fill(user)
    page.get_by_label("Password").fill(password or password_of(user))
    page.keyboard.press("Enter")


def go_to(page, title):
    page.get_by_role("navigation", name="Pages").get_by_role("link", name=title).click()


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def row(scope, text):
    return scope.get_by_role("row").filter(has_text=text)


def fact(page, name):
    return page.locator(f"dt:text-is('{name}') + dd")


def confirm(page, action):
    button(page.get_by_role("dialog"), action).click()


def expect_markup_as_text(scope):
    expect(scope).to_contain_text(MARKUP)
    expect(scope.locator("img, b")).to_have_count(0)


def tab_to(page, target):
    """Presses Tab until the target has the focus."""
    expect(target).to_be_visible()
    for _ in range(100):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {target}")
