"""Following loads, syncs and refreshes."""

import pytest
from loads import syncing
from loads.loading import builder, show
from playwright.sync_api import expect

from .using import MARKUP, button, card, confirm, expect_markup_as_text, fact, go_to, row


def load_of(path, label, property_):
    return (
        f"LOAD LABEL {label} (DATA INFILE ('{path}') INTO TABLE hives COLUMNS TERMINATED BY ',') "
        f"WITH BROKER PROPERTIES ('strict_mode' = 'true', {property_})"
    )


@pytest.fixture
def hives(tmp_path):
    path = tmp_path / "hives.csv"
    path.write_text(f"1,10\n2,{MARKUP}\n3,30\n4,40\n")
    return path


def test_a_load_is_followed_from_the_queue_to_its_rejected_rows(
    start_skep, connect, open_console, hives
):
    server = start_skep(settings={"jobs.builder": "false"})
    page = open_console(server, "/jobs")
    expect(page.get_by_text("No jobs")).to_be_visible()
    session = connect(to=server)
    session.run("CREATE TABLE hives (id INT, bees INT) DUPLICATE KEY (id)")
    session.run(
        load_of(hives, "lenient", "'max_filter_ratio' = '0.5'"),
        load_of(hives, "strict", "'log_rejected_record_num' = '10'"),
    )
    expect(row(page, "lenient")).to_contain_text("Pending")
    row(page, "lenient").get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Load of default.hives Pending")

    with builder(server):
        expect(page.get_by_role("heading", level=1)).to_contain_text("Finished")
        for name, figure in [("Progress", "100%"), ("Rows loaded", "3"), ("Rows rejected", "1")]:
            expect(fact(page, name)).to_have_text(figure)
        rejected = row(card(page, "Rejected rows"), "hives.csv, line 2")
        expect(rejected).to_contain_text("not a valid int")
        expect_markup_as_text(rejected)
        expect(card(page, "Rejected rows")).to_contain_text("log_rejected_record_num")

        go_to(page, "Jobs")
        expect(row(page, "strict")).to_contain_text("Failed")
        row(page, "strict").get_by_role("link").click()
        expect(page.get_by_role("alert")).to_contain_text("ETL_QUALITY_UNSATISFIED")
        expect(fact(page, "Rows loaded")).to_have_text("0")
        expect(rejected.locator("pre")).to_have_text(f"2,{MARKUP}")


def test_a_running_load_is_cancelled(page, session):
    session.run(
        "CREATE TABLE sink (id BIGINT) DUPLICATE KEY (id)",
        "CREATE VIEW source AS SELECT id FROM range(1000000000000000) WHERE id % 1000000 = 0",
        "LOAD LABEL endless (DATA FROM TABLE source INTO TABLE sink) WITH BROKER",
    )
    go_to(page, "Jobs")
    expect(row(page, "endless")).to_contain_text("Loading")
    button(row(page, "endless"), "Cancel").click()
    confirm(page, "Cancel the load")
    expect(row(page, "endless")).to_contain_text("Cancelled")
    assert "USER_CANCEL" in show(session, "endless")["ErrorMsg"]


def test_syncs_and_refreshes_are_listed_by_kind(page, server, session):
    session.run(*syncing.VIEWS)
    syncing.Service(server).sync(create=True)
    session.run(
        "CREATE MATERIALIZED VIEW total REFRESH DEFERRED MANUAL AS SELECT sum(n) AS n FROM copy",
        "REFRESH MATERIALIZED VIEW total WITH SYNC MODE",
    )
    go_to(page, "Jobs")
    jobs = page.locator("tbody tr")
    for kind, text in [
        ("Syncs", "Sync of default.copy"),
        ("Refreshes", "Refresh of default.total"),
    ]:
        page.get_by_label(kind).check()
        expect(jobs).to_have_count(1)
        expect(jobs).to_contain_text([text])
        expect(jobs).to_contain_text("Finished")
    jobs.get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Refresh of default.total Finished")
