"""Kills job workers and gateways under a load."""

import json
import os

import pytest
from protocol.waiting import has_ended, kill, until
from warehouse.cluster import freeze

from .loading import ENDED, builder, job_worker, show, until_state

pytestmark = pytest.mark.metastore

ROWS = 200_000
QUICK = {"warehouse.lease_timeout": "2s", "warehouse.grace_time": "1s"}
# A key's rows are summed, so a load that applied twice would show.
SET_UP = [
    "CREATE TABLE t (id INT, n INT SUM) AGGREGATE KEY (id) DISTRIBUTED BY HASH (id) BUCKETS 1",
    f"CREATE VIEW source AS SELECT id * 7919 % {ROWS} AS id, 1 AS n FROM range({ROWS})",
    "CREATE RESOURCE r PROPERTIES ('type' = 'spark')",
]
# With so little memory each batch is a run, and merging those makes LOADING about as long as ETL.
LOAD = (
    "LOAD LABEL l (DATA FROM TABLE source INTO TABLE t) WITH RESOURCE r "
    "PROPERTIES ('load_mem_limit' = '1048576')"
)


def attempts(shown):
    return json.loads(shown["JobDetails"])["Attempts"]


def applied(session):
    return session.rows("SELECT count(*), coalesce(sum(n), 0) FROM t")[0]


@pytest.fixture
def start(start_cluster):
    def start(settings=None):
        cluster = start_cluster(QUICK | {"worker.memory_limit": "16MiB"} | (settings or {}))
        session = cluster.connect()
        session.run(*SET_UP)
        return cluster, session

    return start


@pytest.mark.parametrize("victim", ["job worker", "gateway"])
@pytest.mark.parametrize("state", ["PENDING", "ETL", "LOADING", "FINISHED"])
@pytest.mark.parametrize("repeat", range(int(os.environ.get("SKEP_SEEDS", 1))))
def test_a_kill_in_any_state_leaves_the_load_applied_once(start, state, victim, repeat):
    cluster, session = start()
    if state == "PENDING":
        # The job worker has room for one.
        session.run(
            "CREATE VIEW endless AS SELECT id, 1 AS n FROM range(1000000000000000) "
            "WHERE id % 7 = 9",
            "LOAD LABEL ahead (DATA FROM TABLE endless INTO TABLE t) WITH BROKER",
        )
        until_state(session, "ahead", "LOADING")
    session.run(LOAD)
    worker = job_worker(cluster.gateway)
    if state == "ETL":
        until(cluster.files)
    until_state(session, "l", state)
    if victim == "gateway":
        cluster.gateway.process.kill()
        until(lambda: has_ended(worker))
        session = cluster.connect(to=cluster.start_gateway())
    else:
        kill(worker)
    if state == "PENDING":
        session.run("CANCEL LOAD WHERE LABEL = 'ahead'")

    def has_finished():
        assert applied(session) in [(0, 0), (ROWS, ROWS)]
        return show(session, "l")["State"] in ENDED

    until(has_finished)
    shown = show(session, "l")
    assert (shown["State"], applied(session)) == ("FINISHED", (ROWS, ROWS))
    assert shown["EtlInfo"].endswith(f"dpp.norm.ALL={ROWS}")
    assert attempts(shown) in {"ETL": [2], "LOADING": [1, 2]}.get(state, [1])
    cluster.until_tidy(session, "t")


def test_a_silent_job_worker_loses_its_load_and_commits_nothing_when_it_wakes(start):
    cluster, session = start({"jobs.builder": "false"})
    session.run(LOAD)
    with builder(cluster.gateway) as first:
        until(cluster.files)
        freeze(first, session)
        try:
            until_state(session, "l", "PENDING")
            with builder(cluster.gateway):
                assert attempts(until_state(session, "l", "FINISHED")) == 2
        finally:
            first.resume()
        # It has room for one load, so it has done with the old one when this has finished.
        session.run("LOAD LABEL next (DATA FROM TABLE source INTO TABLE t WHERE false) WITH BROKER")
        until_state(session, "next", "FINISHED")
        assert applied(session) == (ROWS, ROWS)
        cluster.until_tidy(session, "t")


def test_a_load_that_takes_down_every_job_worker_is_given_up(start):
    cluster, session = start()
    session.run(
        "CREATE VIEW endless AS SELECT id, 1 AS n FROM range(1000000000000000) WHERE id % 7 = 9",
        "LOAD LABEL l (DATA FROM TABLE endless INTO TABLE t) WITH BROKER",
    )
    for attempt in range(1, 11):
        until(lambda attempt=attempt: attempts(show(session, "l")) == attempt)
        kill(job_worker(cluster.gateway))
    assert "Each of the 10 job workers" in until_state(session, "l", "CANCELLED")["ErrorMsg"]
