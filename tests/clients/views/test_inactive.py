"""What makes a view inactive, and what ACTIVE does."""

import uuid

import pytest
from protocol.client import refused
from protocol.waiting import until

from .refreshing import DAYS, SALES, refresh, runs, status, total, until_settled


@pytest.fixture
def session(connect):
    """`overall` reads `daily`, which reads `sales` through a plain view."""
    session, name = connect(), f"db{uuid.uuid4().hex}"
    session.run(
        f"CREATE DATABASE {name}",
        f"USE {name}",
        "SET enable_materialized_view_rewrite = false",
        SALES[0].replace("amount INT", "amount INT, note STRING"),
        SALES[1].replace("sales", "sales (day, shop, amount)"),
        "CREATE TABLE twin LIKE sales",
        "CREATE VIEW plain AS SELECT day, amount FROM sales WHERE shop > 0",
        "CREATE MATERIALIZED VIEW daily PARTITION BY day REFRESH ASYNC "
        "AS SELECT day, sum(amount) AS total FROM plain GROUP BY day",
        "CREATE MATERIALIZED VIEW overall REFRESH DEFERRED AS SELECT sum(total) FROM daily",
    )
    until_settled(session, "daily")
    return session


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("ALTER MATERIALIZED VIEW daily INACTIVE", "by ALTER MATERIALIZED VIEW"),
        ("DROP TABLE sales", "sales was dropped"),
        ("CREATE OR REPLACE TABLE sales (day DATE) DUPLICATE KEY (day)", "dropped or replaced"),
        ("ALTER TABLE sales RENAME TO others", "sales was renamed"),
        ("ALTER TABLE twin SWAP WITH sales", "sales was renamed or swapped"),
        ("ALTER TABLE sales MODIFY COLUMN amount BIGINT", "column amount"),
        ("ALTER TABLE sales DROP COLUMN shop", "column shop"),
        ("ALTER TABLE sales ADD COLUMN total INT", "new column total"),
        ("ALTER VIEW plain AS SELECT day, amount FROM twin", "base view"),
    ],
)
def test_a_view_and_those_over_it_become_inactive_and_stay_readable(session, change, reason):
    session.run(change)

    daily, overall = status(session, "daily"), status(session, "overall")
    assert (daily["is_active"], overall["is_active"]) == ("false", "false")
    assert reason in daily["inactive_reason"]
    assert "daily is inactive" in overall["inactive_reason"]
    assert total(session, "daily") == 7
    with refused("daily is inactive"):
        refresh(session, "daily")


def test_columns_that_are_not_in_use_may_change(session):
    session.run("ALTER TABLE sales DROP COLUMN note", "ALTER TABLE sales ADD COLUMN more INT")
    assert refresh(session, "daily") == []


def test_a_refresh_finds_that_a_plain_view_has_lost_a_column(session):
    session.run(
        "CREATE VIEW everything AS SELECT * FROM sales",
        "CREATE MATERIALIZED VIEW days REFRESH DEFERRED AS SELECT day FROM everything",
        "ALTER TABLE sales DROP COLUMN note",
    )
    with refused("became inactive.*note"):
        refresh(session, "days")
    assert status(session, "days")["is_active"] == "false"


def test_an_inactive_view_follows_no_commit_and_catches_up_once_it_is_active(session):
    before = len(runs(session, "daily"))
    session.run("ALTER MATERIALIZED VIEW daily INACTIVE")
    session.run("INSERT INTO sales VALUES ('2025-03-02', 1, 8, NULL)")
    assert len(runs(session, "daily")) == before
    with refused("overall cannot be made active.*daily is inactive"):
        session.run("ALTER MATERIALIZED VIEW overall ACTIVE")

    session.run("ALTER MATERIALIZED VIEW daily ACTIVE", "ALTER MATERIALIZED VIEW overall ACTIVE")
    until(lambda: total(session, "daily") == 15)
    assert len(runs(session, "daily")) == before + 1


def test_active_takes_what_has_the_names_now_if_it_fits(session):
    session.run(
        "ALTER MATERIALIZED VIEW daily REFRESH MANUAL",
        "ALTER VIEW plain AS SELECT day, CAST(amount AS DOUBLE) AS amount FROM sales",
    )
    with refused("no longer gives the same columns"):
        session.run("ALTER MATERIALIZED VIEW daily ACTIVE")

    # No base partition has changed, and still all rows have.
    session.run("ALTER VIEW plain AS SELECT day, amount * 2 AS amount FROM sales")
    session.run("ALTER MATERIALIZED VIEW daily ACTIVE")
    assert refresh(session, "daily") == DAYS
    assert total(session, "daily") == 14


def test_a_view_that_is_swapped_with_its_base_cannot_come_to_read_itself(session):
    session.run("ALTER MATERIALIZED VIEW daily SWAP WITH overall")
    assert status(session, "overall")["is_active"] == "true"
    with refused("daily cannot be made active"):
        session.run("ALTER MATERIALIZED VIEW daily ACTIVE")
