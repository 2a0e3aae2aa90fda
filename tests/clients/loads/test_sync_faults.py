"""A sync whose processes die, or that is cancelled, while it writes."""

import pytest
from protocol.waiting import has_ended, kill, until

from .loading import job_worker
from .syncing import SYNCS, Service, partitions

ROWS, DAYS = 50_000, 8
OLD, NEW = [(1, -1)], [(ROWS * DAYS, DAYS * ROWS * (ROWS - 1) // 2)]
SETTINGS = {
    # With so little memory, a sync makes its first files long before it commits.
    "worker.memory_limit": "32MiB",
    "warehouse.lease_timeout": "3s",
    "warehouse.grace_time": "1s",
}


@pytest.fixture
def cluster(start_cluster, tmp_path):
    """All days of its table `views` are the same files."""
    cluster = start_cluster(SETTINGS | {"files.allowed_roots": tmp_path / "lake"})
    place = f"LOCATION '{tmp_path}/lake/day'"
    cluster.connect().run(
        f"CREATE TABLE day STORED AS PARQUET {place} AS SELECT id AS n FROM range({ROWS})",
        "CREATE EXTERNAL TABLE views (n BIGINT) PARTITIONED BY (ds INT) STORED AS PARQUET",
        *(f"ALTER TABLE views ADD PARTITION (ds = {day}) {place}" for day in range(DAYS)),
        "CREATE TABLE copy (n BIGINT, ds INT) PARTITION BY (ds)",
        "INSERT INTO copy VALUES (-1, 0)",
    )
    return cluster


def totals(session):
    return session.rows("SELECT count(*), sum(n) FROM copy")


def writing(cluster, **request):
    """Submits a sync, and returns it with its job worker once that has written a file."""
    before, sync = cluster.files(), Service(cluster.gateway).submit(**request)
    builder = job_worker(cluster.gateway)
    until(lambda: cluster.files() - before)
    return sync, builder


@pytest.mark.metastore
@pytest.mark.parametrize("victim", ["job worker", "gateway"])
def test_a_sync_outlives_a_kill_and_commits_once(cluster, victim):
    sync, builder = writing(cluster)
    if victim == "gateway":
        cluster.gateway.process.kill()
        until(lambda: has_ended(builder))
        cluster.gateway = cluster.start_gateway()
    else:
        kill(builder)
    session = cluster.connect()
    assert totals(session) in (OLD, NEW)

    status = Service(cluster.gateway).end_of(sync)
    assert (status["error"], status["attempts"]) == (None, 2)
    assert (totals(session), status["rows"]["loaded"]) == (NEW, ROWS * DAYS)
    assert len(partitions(session)) == DAYS
    assert session.rows("SHOW TEMPORARY PARTITIONS FROM copy") == []
    cluster.until_tidy(session, "copy")


def test_a_cancelled_sync_leaves_the_old_rows_and_no_files(cluster):
    (sync, _), session = writing(cluster), cluster.connect()
    answer = Service(cluster.gateway).call("DELETE", f"{SYNCS}/{sync}")
    assert answer.body["state"] == "CANCELLED"
    cluster.until_tidy(session, "copy")
    assert totals(session) == OLD


def test_a_row_of_another_day_that_arrives_meanwhile_is_not_lost(cluster):
    session = cluster.connect()
    session.run(
        "CREATE TABLE wide (n BIGINT, ds INT) "
        "PARTITION BY RANGE (ds) (PARTITION all_days VALUES LESS THAN ('100'))"
    )
    sync, _ = writing(cluster, target="wide")
    session.run("INSERT INTO wide VALUES (-1, 99)")
    status = Service(cluster.gateway).end_of(sync)
    assert status["error"] is None or "rows with ds = '99'" in status["error"]["message"]
    assert session.value("SELECT n FROM wide WHERE ds = 99") == -1
