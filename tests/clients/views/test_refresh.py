"""Which partitions a refresh writes, what starts one, and what is recorded of it."""

import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from protocol.client import refused
from protocol.waiting import until

from .refreshing import (
    DAILY,
    DAYS,
    GATED,
    SALES,
    refresh,
    runs,
    states,
    status,
    total,
    until_settled,
    written,
)


@pytest.fixture
def session(connect):
    session, name = connect(), f"db{uuid.uuid4().hex}"
    session.run(f"CREATE DATABASE {name}", f"USE {name}", *SALES)
    session.run("SET enable_materialized_view_rewrite = false")
    yield session
    session.run(f"DROP DATABASE {name} CASCADE")


def create(session, clauses, query=DAILY, name="daily"):
    session.run(f"CREATE MATERIALIZED VIEW {name} {clauses} AS {query}")
    until_settled(session, name)


def test_a_new_view_is_refreshed_once_in_a_batch_for_each_partition(session):
    create(session, "PARTITION BY day REFRESH MANUAL")

    batches = runs(session, "daily")
    assert [run["state"] for run in batches] == ["SUCCESS"] * 3
    assert [run["extra_message"]["mvPartitionsToRefresh"] for run in batches] == [[d] for d in DAYS]
    expected = {
        "refresh_type": "MANUAL",
        "is_active": "true",
        "partition_type": "RANGE",
        "last_refresh_state": "SUCCESS",
        "last_refresh_base_refresh_partitions": f"{{sales=[{', '.join(DAYS)}]}}",
        "rows": 3,
    }
    assert expected.items() <= status(session, "daily").items()

    query_id = session.value("REFRESH MATERIALIZED VIEW daily")
    until_settled(session, "daily")
    last = runs(session, "daily")[-1]
    assert (last["query_id"], last["state"]) == (query_id, "SKIPPED")
    assert refresh(session, "daily", "FORCE") == DAYS


@pytest.mark.parametrize(
    ("change", "stale"),
    [
        ("INSERT INTO sales VALUES ('2025-03-02', 1, 8)", [DAYS[1]]),
        ("DELETE FROM sales WHERE shop = 2", [DAYS[2]]),
        ("TRUNCATE TABLE sales PARTITION (p20250301)", [DAYS[0]]),
        # These two leave the partition at the version that it had.
        ("INSERT OVERWRITE sales PARTITION (p20250301) VALUES ('2025-03-01', 1, 8)", [DAYS[0]]),
        ("ALTER TABLE sales REPLACE PARTITION (p20250301) WITH TEMPORARY PARTITION (t)", [DAYS[0]]),
        ("ALTER TABLE sales ADD PARTITION later VALUES LESS THAN (MAXVALUE)", ["later"]),
        ("ALTER TABLE sales DROP PARTITION p20250301", []),
        ("ALTER TABLE sales COMPACT", []),
        ("ALTER TABLE sales ADD PARTITION IF NOT EXISTS p20250301 VALUES LESS THAN (MAXVALUE)", []),
        ("INSERT INTO sales TEMPORARY PARTITION (t) VALUES ('2025-03-01', 1, 8)", []),
        ("INSERT INTO shops VALUES (2)", DAYS),
    ],
)
def test_only_stale_partitions_are_written(session, change, stale):
    query = (
        "SELECT day, sum(amount) AS total FROM sales "
        "WHERE shop NOT IN (SELECT shop FROM shops) GROUP BY day"
    )
    session.run(
        "CREATE TABLE shops (shop INT) DUPLICATE KEY (shop)",
        "INSERT INTO sales VALUES ('2025-03-03', 2, 32)",
        "ALTER TABLE sales ADD TEMPORARY PARTITION t VALUES [('2025-03-01'), ('2025-03-02'))",
        "INSERT INTO sales TEMPORARY PARTITION (t) VALUES ('2025-03-01', 1, 16)",
    )
    create(session, "PARTITION BY day REFRESH MANUAL", query)
    session.run(change)

    assert refresh(session, "daily") == stale
    assert sorted(session.rows("SELECT * FROM daily")) == sorted(session.rows(query))


def test_a_hive_partition_is_stale_once_a_files_name_size_or_time_differs(session, tmp_path):
    files = [tmp_path / f"ds={day}" / "rows.txt" for day in (1, 2)]
    for file in files:
        file.parent.mkdir()
        file.write_text("1\n")
    session.run(
        f"CREATE EXTERNAL TABLE logs (n INT) PARTITIONED BY (ds INT) STORED AS TEXTFILE "
        f"LOCATION '{tmp_path}'"
    )
    query = "SELECT ds, sum(n) AS total FROM logs GROUP BY ds"
    create(session, "PARTITION BY ds REFRESH MANUAL", query)
    session.run("ANALYZE TABLE logs COMPUTE STATISTICS")
    assert refresh(session, "daily") == []

    before = files[0].stat().st_mtime_ns
    files[0].write_text("20\n")
    os.utime(files[0], ns=(before, before))
    assert refresh(session, "daily") == ["p1"]
    files[0].write_text("30\n")
    os.utime(files[0], ns=(before, before + 1_000_000))
    assert refresh(session, "daily") == ["p1"]
    files[1].rename(files[1].with_name("other.txt"))
    assert refresh(session, "daily") == ["p2"]
    assert total(session, "daily") == 31

    session.run("ALTER TABLE logs SET TBLPROPERTIES ('skip.header.line.count' = '1')")
    assert refresh(session, "daily") == ["p1", "p2"]


def test_a_commit_refreshes_the_views_that_follow_it_and_theirs(session):
    session.run(
        "CREATE TABLE shops (shop INT) DUPLICATE KEY (shop)", "INSERT INTO shops VALUES (1)"
    )
    query = "SELECT day, sum(amount) AS total FROM sales JOIN shops USING (shop) GROUP BY day"
    clauses = "PARTITION BY day REFRESH ASYNC PROPERTIES ('excluded_trigger_tables' = 'shops')"
    create(session, clauses, query)
    create(session, "REFRESH ASYNC", "SELECT sum(total) AS total FROM daily", "overall")

    session.run("INSERT INTO sales VALUES ('2025-03-01', 1, 8)")
    until(lambda: total(session, "overall") == 11)
    assert written(session, "daily") == DAYS[:1]

    before = len(runs(session, "daily"))
    session.run("ALTER TABLE sales COMPACT", "INSERT INTO shops VALUES (2)")
    assert len(runs(session, "daily")) == before
    assert refresh(session, "daily") == DAYS


def test_an_automatic_refresh_keeps_to_the_latest_partitions(session):
    properties = "'auto_refresh_partitions_limit' = '2', 'partition_refresh_number' = '-1'"
    create(session, f"PARTITION BY day REFRESH DEFERRED ASYNC PROPERTIES ({properties})")
    session.run("INSERT INTO sales VALUES ('2025-03-01', 1, 8)")
    until_settled(session, "daily")

    [run] = runs(session, "daily")
    assert run["extra_message"]["mvPartitionsToRefresh"] == DAYS[1:]
    assert refresh(session, "daily") == DAYS[:1]


def test_a_failed_batch_stops_the_rest_and_leaves_their_rows(session):
    query = "SELECT day, if(amount > 99, raise_error('stung'), amount) AS total FROM sales"
    create(session, "PARTITION BY day REFRESH MANUAL", query)
    session.run(
        "INSERT INTO sales "
        "VALUES ('2025-03-01', 1, 8), ('2025-03-02', 1, 100), ('2025-03-03', 1, 16)"
    )
    with refused("The refresh of .*daily failed.*stung"):
        refresh(session, "daily")

    assert states(session, "daily")[3:] == ["SUCCESS", "FAILED"]
    shown = status(session, "daily")
    assert shown["last_refresh_state"] == "FAILED"
    assert "stung" in shown["last_refresh_error_message"]
    assert total(session, "daily") == 15
    session.run("DELETE FROM sales WHERE amount > 99")
    assert refresh(session, "daily") == DAYS[1:]


def test_one_refresh_runs_at_a_time_and_those_that_wait_are_merged(session):
    session.run(*GATED, "REFRESH MATERIALIZED VIEW gated")
    until(lambda: states(session, "gated") == ["RUNNING"])
    session.run(*["REFRESH MATERIALIZED VIEW gated"] * 2, "REFRESH MATERIALIZED VIEW gated FORCE")
    assert states(session, "gated") == ["RUNNING", "PENDING", "MERGED", "PENDING"]

    waiting = session.start("REFRESH MATERIALIZED VIEW gated WITH SYNC MODE")
    until(lambda: len(runs(session, "gated")) == 5)
    session.run("CANCEL REFRESH MATERIALIZED VIEW gated")
    assert "cancelled by CANCEL REFRESH" in waiting.wait().errorMessage
    assert states(session, "gated") == ["FAILED", "FAILED", "MERGED", "FAILED", "MERGED"]

    session.run("TRUNCATE TABLE gate")
    refresh(session, "gated")
    assert session.value("SELECT n FROM gated") == 0


def test_a_refresh_ends_at_its_timeout(session):
    session.run(*GATED, "ALTER MATERIALIZED VIEW gated SET ('session.insert_timeout' = '1')")
    with refused("did not finish within its timeout"):
        refresh(session, "gated")


def test_a_timer_can_be_set_and_taken_away(session):
    create(
        session, "REFRESH DEFERRED ASYNC START ('2999-01-01 00:00:00') EVERY (INTERVAL 1 SECOND)"
    )
    assert runs(session, "daily") == []

    session.run("ALTER MATERIALIZED VIEW daily REFRESH ASYNC EVERY (INTERVAL 1 SECOND)")
    session.run("CANCEL REFRESH MATERIALIZED VIEW daily")
    until(lambda: "SKIPPED" in states(session, "daily"))
    assert total(session, "daily") == 7
    session.run("ALTER MATERIALIZED VIEW daily REFRESH MANUAL")
    assert status(session, "daily")["refresh_type"] == "MANUAL"


def test_a_reader_sees_every_row_once_throughout_refreshes(session, connect):
    query = "SELECT day, count(*) AS total FROM sales GROUP BY day"
    create(session, "PARTITION BY day REFRESH MANUAL", query)
    reader, done = connect("reader"), Event()
    name = session.value("SELECT current_database()")

    def poll():
        seen = {total(reader, f"{name}.daily")}
        while not done.is_set():
            seen.add(total(reader, f"{name}.daily"))
        return seen

    def reshape(old, new):
        """The same rows in other partitions, which the view's must follow."""
        for partition, (start, end) in new.items():
            session.run(
                f"ALTER TABLE sales ADD TEMPORARY PARTITION {partition} "
                f"VALUES [('2025-03-0{start}'), ('2025-03-0{end}'))"
            )
        new = ", ".join(new)
        session.run(
            f"INSERT INTO sales TEMPORARY PARTITION ({new}) SELECT * FROM sales",
            f"ALTER TABLE sales REPLACE PARTITION ({old}) WITH TEMPORARY PARTITION ({new}) "
            "PROPERTIES ('use_temp_partition_name' = 'true')",
        )
        assert ", ".join(refresh(session, "daily")) == new

    with ThreadPoolExecutor() as threads:
        polling = threads.submit(poll)
        try:
            for _ in range(3):
                refresh(session, "daily", "FORCE")
            reshape(", ".join(DAYS), {"whole": (1, 4)})
            reshape("whole", {"a": (1, 2), "b": (2, 4)})
            reshape("a, b", {"c": (1, 3), "d": (3, 4)})
        finally:
            done.set()
    assert polling.result() == {3}


def test_show_create_makes_the_same_view(session):
    session.run("SET TIME ZONE 'Asia/Tokyo'")
    create(
        session,
        "(d, total COMMENT 'it\\'s') PARTITION BY date_trunc('month', d) REFRESH DEFERRED ASYNC "
        "START ('2999-01-01 10:00:00') EVERY (INTERVAL 120 MINUTE) "
        "PROPERTIES ('partition_ttl_number' = '3', 'compression' = 'ZSTD')",
    )
    session.run("SET TIME ZONE 'UTC'")
    text = session.value("SHOW CREATE MATERIALIZED VIEW daily")
    assert 'START("2999-01-01 01:00:00") EVERY(INTERVAL 2 HOUR)' in text
    assert '"session.time_zone" = "Asia/Tokyo"' in text

    session.run("DROP MATERIALIZED VIEW daily", text)
    assert session.value("SHOW CREATE TABLE daily") == text
    assert [view["text"] for view in session.records("SHOW MATERIALIZED VIEWS LIKE 'd_i%'")] == [
        text
    ]
    assert session.rows("SHOW MATERIALIZED VIEWS WHERE NAME LIKE 'x%'") == []
