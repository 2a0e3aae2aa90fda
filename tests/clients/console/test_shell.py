"""What holds on every page: themes, widths, wrong addresses, and when the gateway is asked."""

import signal

from playwright.sync_api import expect

from .using import card, go_to, row, tab_to

SHOW_TAB = """isShown => {
  Object.defineProperty(document, "hidden", { value: !isShown, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""
COUNT_FETCHES = """() => {
  const real = window.fetch;
  window.fetches = 0;
  window.fetch = (...given) => (window.fetches++, real(...given));
}"""
# The ratio of WCAG 2 between two of the theme's colours.
CONTRAST = """names => {
  const probe = document.body.appendChild(document.createElement("i"));
  const [darker, lighter] = names.map((name) => {
    probe.style.color = `color(from var(--${name}) xyz x y z)`;
    return Number(getComputedStyle(probe).color.split(" ")[2]) + 0.05;
  }).sort((a, b) => a - b);
  return lighter / darker;
}"""


def is_dark(page):
    colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
    return int(colour.removeprefix("rgb(").split(",")[0]) < 128


def test_the_theme_follows_the_system_until_the_user_chooses_one(server, open_console):
    page = open_console(server, color_scheme="dark")
    expect(page.get_by_label("System theme")).to_be_checked()
    assert is_dark(page)
    page.emulate_media(color_scheme="light")
    assert not is_dark(page)

    page.get_by_label("Dark theme").check()
    page.reload()
    expect(page.get_by_label("Dark theme")).to_be_checked()
    assert is_dark(page)


def test_text_stands_out_from_its_background_in_both_themes(page):
    inks = ["text", "muted", "accent", "good", "bad", "blue", "violet"]
    pairs = [[ink, paper] for ink in inks for paper in ("page", "surface", "sunken", "hover")]
    pairs += [[tone, f"{tone}-soft"] for tone in ("accent", "good", "bad", "blue")]
    pairs += [["muted", "accent-soft"], ["on-honey", "honey"]]
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert [pair for pair in pairs if not page.evaluate(CONTRAST, pair) >= 4.5] == [], scheme


def test_no_page_is_wider_than_a_phone(server, session, open_console):
    session.run(f"SELECT count(*) AS {'long' * 50} FROM range(9) a JOIN range(9) b USING (id)")
    page = open_console(server, viewport={"width": 360, "height": 700})

    def expect_to_fit(title):
        expect(card(page, title)).to_be_visible()
        for part in (page.get_by_role("banner"), page.get_by_role("main"), page.locator("html")):
            assert part.evaluate("it => it.scrollWidth <= it.clientWidth"), title

    expect_to_fit("Latency")
    titles = {"Jobs": "Newest first", "Sessions": "Open sessions", "Engines": "Pool"}
    for name, title in (titles | {"Queries": "History"}).items():
        go_to(page, name)
        expect_to_fit(title)
    row(page, "longlong").get_by_role("link").click()
    expect_to_fit("Plan")


def test_the_keyboard_moves_between_pages_and_along_a_chart(page):
    chart = page.get_by_role("slider", name="Queue over time")
    tab_to(page, chart)
    expect(chart).not_to_have_attribute("aria-valuemax", "0")
    page.keyboard.press("Home")
    expect(chart).to_have_attribute("aria-valuenow", "0")
    page.keyboard.press("ArrowRight")
    expect(chart).to_have_attribute("aria-valuenow", "1")

    link = page.get_by_role("navigation").get_by_role("link", name="Jobs")
    tab_to(page, link)
    page.keyboard.press("Enter")
    expect(link).to_have_attribute("aria-current", "page")
    expect(page.get_by_role("main")).to_be_focused()
    expect(page).to_have_title("Jobs · Skep")


def test_a_wrong_address_says_what_is_wrong(page):
    page.goto("/#/nowhere")
    expect(page.get_by_text("There is no such page")).to_be_visible()
    page.goto("/#/jobs/987654")
    expect(page.get_by_role("alert")).to_contain_text("987654")


def test_a_hidden_tab_asks_for_nothing(page):
    page.clock.install()
    page.reload()
    expect(card(page, "Latency")).to_be_visible()
    page.evaluate(SHOW_TAB, False)
    page.evaluate(COUNT_FETCHES)
    page.clock.run_for("00:20")
    assert page.evaluate("fetches") == 0
    page.evaluate(SHOW_TAB, True)
    assert page.evaluate("fetches") > 0


def test_a_lost_gateway_is_announced_until_it_is_back(start_skep, connect, open_console):
    server = start_skep()
    connect("alice", to=server)
    page = open_console(server, "/sessions")
    expect(row(page, "alice")).to_be_visible()

    server.process.send_signal(signal.SIGINT)
    server.process.wait()
    expect(page.get_by_role("alert")).to_contain_text("The gateway does not answer")

    connect("bob", to=start_skep(port=server.port))
    expect(row(page, "bob")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
