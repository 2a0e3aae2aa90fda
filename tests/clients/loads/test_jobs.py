"""Loads as jobs: labels, stages, the queue and its limits."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from batch.queueing import usage
from protocol.client import refused
from protocol.waiting import until, until_idle
from warehouse.cluster import freeze

from .loading import builder, finished, job_worker, load, show, until_state

pytestmark = pytest.mark.metastore

NO_BUILDER = {"jobs.builder": "false"}
SET_UP = [
    "CREATE TABLE t (id BIGINT) DUPLICATE KEY (id)",
    "CREATE VIEW one AS SELECT 1 AS id",
    "CREATE VIEW endless AS SELECT id FROM range(1000000000000000) WHERE id % 1000000 = 0",
]


def of(label, source="one", way="BROKER", **properties):
    pairs = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
    return f"LOAD LABEL {label} (DATA FROM TABLE {source} INTO TABLE t) WITH {way}" + (
        f" PROPERTIES ({pairs})" if pairs else ""
    )


def states(session):
    return {shown["Label"]: shown["State"] for shown in session.records("SHOW LOAD")}


@pytest.fixture
def start(start_cluster):
    def start(settings=None):
        cluster = start_cluster(settings)
        session = cluster.connect()
        session.run(*SET_UP)
        session.run(*(f"CREATE RESOURCE {name} PROPERTIES ('type' = 'spark')" for name in "ab"))
        return cluster, session

    return start


def test_a_label_is_used_once_by_loads_and_inserts_unless_its_load_was_cancelled(start):
    cluster, session = start()
    finished(session, of("First"))
    session.run("INSERT INTO t WITH LABEL second VALUES (2)", of("running", "endless"))
    cluster.gateway.process.kill()
    session = cluster.connect(to=cluster.start_gateway())
    for label in ("First", "second", "running"):
        for statement in (of(label), f"INSERT INTO t WITH LABEL {label} VALUES (9)"):
            with refused(f"The label {label} has already been used in default"):
                session.run(statement)
    session.run("CANCEL LOAD WHERE LABEL = 'running'")
    finished(session, of("running"))
    finished(session, of("first"))
    assert session.value("SELECT sum(id) FROM t") == 5


def test_a_load_that_waits_in_the_queue_outlives_its_gateway(start):
    cluster, session = start({"queue.concurrency_limit": 1})
    cluster.connect("bob").start("SELECT count(*) FROM endless")
    until(lambda: usage(session, "default_wg")["running"] == 1)
    session.run(of("waits"))
    until(lambda: usage(session, "default_wg")["queued"] == 1)
    cluster.gateway.process.kill()
    session = cluster.connect(to=cluster.start_gateway())
    until_state(session, "waits", "FINISHED")
    assert session.value("SELECT count(*) FROM t") == 1


def test_of_many_who_claim_a_label_at_once_one_gets_it(start):
    cluster, session = start()
    other = cluster.start_gateway()
    sessions = [cluster.connect(to=gateway) for gateway in [cluster.gateway, other] * 4]

    def submit(session):
        return session.start(of("l")).wait().errorMessage

    with ThreadPoolExecutor(len(sessions)) as threads:
        refusals = [text for text in threads.map(submit, sessions) if text]
    assert len(refusals) == 7
    assert all("already been used" in text for text in refusals)
    until_state(session, "l", "FINISHED")
    assert session.value("SELECT count(*) FROM t") == 1


def test_show_load_lists_filters_sorts_and_pages(session, tmp_path):
    session.run(*SET_UP, "CREATE RESOURCE pool PROPERTIES ('type' = 'spark')")
    (tmp_path / "rows").write_text("1\n2\n")
    first = finished(
        session, f"LOAD LABEL b_one (DATA INFILE ('{tmp_path}/rows') INTO TABLE t) WITH BROKER x"
    )
    second = finished(session, of("a_two", way="RESOURCE pool", priority="high", timeout=60))
    third = load(session, "LOAD LABEL c (DATA INFILE ('/no/such/*') INTO TABLE t) WITH BROKER")
    session.run("INSERT INTO t WITH LABEL d VALUES (1)")

    times = {key: first.pop(key) for key in list(first) if key.endswith("Time")}
    assert len(times) == 5
    assert list(times.values()) == sorted(times.values())
    assert all(re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", it) for it in times.values())
    details = json.loads(first.pop("JobDetails"))
    assert [details[key] for key in ("ScannedRows", "FileNumber", "FileSize")] == [2, 1, 4]
    assert first == {
        "JobId": second["JobId"] - 1,
        "Label": "b_one",
        "State": "FINISHED",
        "Progress": "ETL:100%; LOAD:100%",
        "Type": "BROKER",
        "Priority": "NORMAL",
        "EtlInfo": "unselected.rows=0; dpp.abnorm.ALL=0; dpp.norm.ALL=2",
        "TaskInfo": "resource:N/A; timeout(s):14400; max_filter_ratio:0.0",
        "ErrorMsg": None,
        "URL": None,
    }
    assert (second["Type"], second["Priority"]) == ("SPARK", "HIGH")
    assert second["TaskInfo"] == "resource:pool; timeout(s):60; max_filter_ratio:0.0"
    assert third["Progress"] == "ETL:N/A; LOAD:N/A"
    assert re.match(r"type:LOAD_RUN_FAIL; msg:.*/no/such", third["ErrorMsg"])
    assert show(session, "d")["Type"] == "INSERT"

    for rest, labels in {
        "": "b_one a_two c d",
        "WHERE LABEL LIKE 'tw'": "a_two",
        "WHERE LABEL LIKE '%o%' AND STATE = 'finished'": "b_one a_two",
        "WHERE LABEL = 'c' STATE = 'FINISHED'": "",
        "WHERE STATE = 'CANCELLED'": "c",
        "ORDER BY Label LIMIT 2": "a_two b_one",
        "ORDER BY JobId DESC LIMIT 1, 2": "c a_two",
        "LIMIT 1 OFFSET 3": "d",
    }.items():
        assert [row[1] for row in session.rows(f"SHOW LOAD {rest}")] == labels.split(), rest
    assert session.rows(
        "SELECT label, sink_rows FROM information_schema.loads "
        "WHERE database_name = current_database() ORDER BY job_id"
    ) == [("b_one", 2), ("a_two", 1), ("c", 0), ("d", 1)]


@pytest.mark.parametrize(
    ("way", "state", "progress"),
    [
        ("RESOURCE a", "ETL", r"ETL:[1-9]\d?%; LOAD:0%"),
        ("BROKER", "LOADING", r"ETL:100%; LOAD:[1-9]\d?%"),
    ],
)
def test_a_running_load_shows_its_progress_and_a_cancel_leaves_nothing(start, way, state, progress):
    cluster, session = start()
    session.run("CREATE VIEW long AS SELECT id FROM range(30000000)")
    session.run(of("l", "long", way, load_mem_limit=1 << 20))
    until(lambda: re.fullmatch(progress, show(session, "l")["Progress"]) and cluster.files())
    assert show(session, "l")["State"] == state
    session.run("CANCEL LOAD FROM default WHERE LABEL = 'l'")
    assert show(session, "l")["ErrorMsg"] == "type:USER_CANCEL; msg:Cancelled by alice"
    until(lambda: not cluster.files())
    until_idle(cluster.gateway)
    assert session.value("SELECT count(*) FROM t") == 0
    with refused("The load l is CANCELLED already"):
        session.run("CANCEL LOAD WHERE LABEL = 'l'")


def test_a_cancel_that_meets_the_commit_tells_which_of_them_won(start):
    cluster, session = start()
    finished(session, of("warm"))
    delay, outcomes = 0.01, []
    while len(outcomes) < 60 or len(set(outcomes)) < 2:
        assert len(outcomes) < 200, outcomes
        label = f"l{len(outcomes)}"
        session.run(of(label))
        time.sleep(delay)
        refusal = session.start(f"CANCEL LOAD WHERE LABEL = '{label}'").wait().errorMessage
        assert not refusal or "is FINISHED already" in refusal
        outcomes.append("FINISHED" if refusal else "CANCELLED")
        # Each try moves towards the moment of the commit.
        delay *= 0.8 if refusal else 1.25
    until_idle(cluster.gateway)
    assert list(states(session).values()) == ["FINISHED", *outcomes]
    assert session.value("SELECT count(*) FROM t") == 1 + outcomes.count("FINISHED")


def test_a_load_whose_partition_is_truncated_under_it_fails(start):
    cluster, session = start()
    session.run("CREATE VIEW long AS SELECT id FROM range(1500000)")
    session.run(of("l", "long", load_mem_limit=1 << 20))
    until(cluster.files)
    session.run("TRUNCATE TABLE t")
    assert "replaced, truncated or dropped" in until_state(session, "l", "CANCELLED")["ErrorMsg"]
    assert session.value("SELECT count(*) FROM t") == 0


def test_a_waiting_load_writes_only_to_what_its_names_meant_when_it_was_submitted(start):
    cluster, session = start(NO_BUILDER)
    definition = "(id INT) DUPLICATE KEY (id) PARTITION BY LIST (id) (PARTITION p VALUES IN (1))"
    for table in ("truncated", "dropped", "renamed"):
        session.run(
            f"CREATE TABLE {table} {definition}",
            f"LOAD LABEL {table} (DATA FROM TABLE one INTO TABLE {table} PARTITION (p)) "
            "WITH BROKER",
        )
    session.run("TRUNCATE TABLE truncated", "DROP TABLE dropped", "ALTER TABLE renamed RENAME kept")
    session.run(*(f"CREATE TABLE {table} {definition}" for table in ("dropped", "renamed")))
    with builder(cluster.gateway):
        assert "truncated" in until_state(session, "truncated", "CANCELLED")["ErrorMsg"]
        assert "was dropped" in until_state(session, "dropped", "CANCELLED")["ErrorMsg"]
        until_state(session, "renamed", "FINISHED")
    tables = ("truncated", "dropped", "renamed", "kept")
    assert [session.value(f"SELECT count(*) FROM {table}") for table in tables] == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("write", "attempt", "rows"),
    [
        ("INSERT INTO p VALUES (-1, 5, 5)", "first", [(-1, 5, 5), (0, 1, 9), (1, 1, None)]),
        ("INSERT INTO p VALUES (0, 5, 5)", "second", [(0, 1, 5), (1, 1, None)]),
        ("INSERT INTO p VALUES (1, 5, 5)", "second", [(0, 1, 9), (1, 1, 5)]),
        ("TRUNCATE TABLE p", "none", []),
    ],
)
def test_a_partial_update_starts_again_only_if_one_of_its_keys_is_written_meanwhile(
    start, write, attempt, rows
):
    cluster, session = start({"warehouse.compaction": "false"})
    session.run(
        "CREATE TABLE p (id INT, a INT, b INT) PRIMARY KEY (id) DISTRIBUTED BY HASH (id) BUCKETS 1",
        "INSERT INTO p VALUES (0, 9, 9)",
        "CREATE VIEW long AS SELECT id, 1 AS a FROM range(200000)",
        "LOAD LABEL l (DATA FROM TABLE long INTO TABLE p) WITH BROKER "
        "PROPERTIES ('partial_update' = 'true', 'load_mem_limit' = '1048576')",
    )
    until(lambda: len(cluster.files()) > 2)
    first = {file for file in cluster.files() if file.suffix == ".parquet"}
    worker = job_worker(cluster.gateway)
    freeze(worker, session)
    try:
        session.run(write)
    finally:
        worker.resume()
    until_state(session, "l", "CANCELLED" if attempt == "none" else "FINISHED")
    assert (first <= cluster.files()) == (attempt == "first")
    assert session.rows("SELECT * FROM p WHERE id < 2 ORDER BY id") == rows


def test_both_timeouts_end_a_load_that_no_job_worker_has_and_it_never_starts(start):
    cluster, session = start(NO_BUILDER)
    session.run(of("waits", way="RESOURCE a", spark_load_submit_timeout=1), of("slow", timeout=1))
    assert until_state(session, "waits", "CANCELLED")["ErrorMsg"].startswith("type:ETL_SUBMIT_FAIL")
    assert until_state(session, "slow", "CANCELLED")["ErrorMsg"].startswith("type:TIMEOUT")
    with builder(cluster.gateway):
        finished(session, of("later"))
        session.run(of("runs", "endless", timeout=2))
        shown = until_state(session, "runs", "CANCELLED")
    assert shown["ErrorMsg"].startswith("type:TIMEOUT")
    assert shown["LoadStartTime"]
    assert session.value("SELECT count(*) FROM t") == 1


def test_waiting_loads_start_by_priority_and_then_in_order(start):
    cluster, session = start(NO_BUILDER | {"jobs.max_running": 1})
    session.run("CREATE TABLE log (id INT, at DATETIME) DUPLICATE KEY (id)")
    for number, priority in enumerate(["LOW", "NORMAL", "HIGHEST", "NORMAL", "LOWEST"]):
        session.run(
            f"LOAD LABEL l{number} (DATA FROM TABLE one INTO TABLE log SET (id = {number}, "
            f"at = now())) WITH BROKER PROPERTIES ('priority' = '{priority}')"
        )
    session.run("ALTER LOAD FOR l4 PROPERTIES ('priority' = 'HIGH')")
    assert set(states(session).values()) == {"PENDING"}
    with builder(cluster.gateway):
        until_state(session, "l0", "FINISHED")
    assert session.rows("SELECT id FROM log ORDER BY at") == [(2,), (4,), (1,), (3,), (0,)]


def test_a_full_queue_refuses_a_load_and_leaves_its_label_free(start):
    _, session = start(NO_BUILDER | {"jobs.max_waiting": 2})
    session.run(of("a"), of("b"))
    with refused("limit of 2 waiting jobs .* Retry later"):
        session.run(of("c"))
    session.run("CANCEL LOAD WHERE LABEL = 'a'", of("c"))


def test_loads_that_wait_for_one_resource_hold_up_none_on_another(start):
    _, session = start({"jobs.max_per_resource": 1})
    session.run(of("runs", "endless", "RESOURCE a"), of("waits", way="RESOURCE a"))
    finished(session, of("passes", way="RESOURCE b"))
    assert states(session) == {"runs": "ETL", "waits": "PENDING", "passes": "FINISHED"}
    session.run("CANCEL LOAD WHERE LABEL = 'runs'")
    until_state(session, "waits", "FINISHED")


@pytest.mark.parametrize("limit", [{"worker.memory_limit": "256MiB"}, {"jobs.max_per_database": 1}])
def test_a_load_waits_while_memory_or_its_database_has_no_room(start, limit):
    _, session = start(limit)
    session.run(of("runs", "endless"))
    until_state(session, "runs", "LOADING")
    shown = load(session, of("waits", way="RESOURCE a", spark_load_submit_timeout=1))
    assert shown["ErrorMsg"].startswith("type:ETL_SUBMIT_FAIL")


def test_an_insert_fails_where_a_load_would_wait_for_its_database(start):
    _, session = start({"jobs.max_per_database": 1})
    session.run(of("runs", "endless"))
    until_state(session, "runs", "LOADING")
    with refused("default is running the limit of 1 jobs"):
        session.run("INSERT INTO t VALUES (1)")


@pytest.mark.parametrize("limit", [{"jobs.keep_count": 1}, {"jobs.keep_time": "1s"}])
def test_an_old_load_is_forgotten_and_its_label_is_free_again(start, limit):
    _, session = start(limit)
    for label in ("old", "new"):
        session.run(of(label))
        until(lambda: set(states(session).values()) <= {"FINISHED"})
    until(lambda: "old" not in states(session))
    session.run(of("old"))
    until(lambda: session.value("SELECT count(*) FROM t") == 3)


def test_a_burst_of_loads_all_finish_while_the_gateway_answers_and_does_not_grow(start, tmp_path):
    cluster, session = start()
    (tmp_path / "rows").write_text("1\n2\n")
    submitters = [cluster.connect() for _ in range(10)]

    def submit(first, last):
        for number in range(first, last):
            source = f"DATA INFILE ('{tmp_path}/rows') INTO TABLE t"
            submitters[first // 100].run(f"LOAD LABEL l{number} ({source}) WITH BROKER")

    finished(session, of("warm"))
    gateway, worker = psutil.Process(cluster.gateway.process.pid), job_worker(cluster.gateway)
    before, sizes, loaded = gateway.memory_info().rss, [], [1]
    with ThreadPoolExecutor(10) as threads:
        submitted = [threads.submit(submit, first, first + 100) for first in range(0, 1000, 100)]
        while loaded[-1] < 2001:
            loaded.append(
                until(
                    lambda: (rows := session.value("SELECT count(*) FROM t")) > loaded[-1] and rows
                )
            )
            sizes.append(gateway.memory_info().rss)
        for one in submitted:
            one.result()
    assert loaded[-1] == 2001
    assert len(loaded) > 10
    assert set(states(session).values()) == {"FINISHED"}
    assert max(sizes) - before < 48 << 20
    assert worker == job_worker(cluster.gateway)
