"""Which statements run, across the workers of several users."""

import re

import psutil
import pytest
from loads.loading import builder, load, show, until_state
from pool.engines import engine_running, process
from protocol.client import CANCELED, ENDLESS, ERROR, HUGE, TIMEDOUT, refused
from protocol.waiting import until, until_busy

from .queueing import group, log, standing, started, until_logged, until_standing, usage

STREAM = f"SELECT id, repeat('x', 1000) FROM {HUGE}"


@pytest.fixture
def users(start_skep, connect):
    """Starts a server with these settings, and gives the sessions of ann, ben and cat."""

    def users(settings=None):
        server = start_skep(settings=settings)
        return [connect(name, to=server) for name in ("ann", "ben", "cat")]

    return users


def test_a_groups_limit_holds_across_workers_in_order_and_blocks_no_other_group(users):
    ann, ben, cat = users()
    group(cat, "batch", "ann", "ben", concurrency_limit=1)
    first = started(ann, ENDLESS)
    second, third = started(ben, ENDLESS, "queued", 1), started(ann, "SELECT 3", "queued", 2)
    until_logged(third, "place 2 in batch, held back by the concurrency_limit of resource group")
    assert cat.value("SELECT 1") == 1
    assert [usage(cat, "batch")[key] for key in ("running", "queued")] == [1, 2]

    first.cancel()
    until_standing(cat, second, "running")
    until_logged(third, "Queued at place 1 in batch")
    second.cancel()
    assert third.rows() == [(3,)]
    assert "Left the queue after" in log(third)
    assert [usage(cat, "batch")[key] for key in ("running", "granted_bytes")] == [0, 0]


def test_groups_take_turns_under_the_gateways_limit(users):
    ann, ben, cat = users({"queue.concurrency_limit": 1})
    group(cat, "other", "ben")
    first, second = started(ann, ENDLESS), started(ann, ENDLESS, "queued", 1)
    late = started(ben, "SELECT 1", "queued", 1)
    until_logged(late, "queue.concurrency_limit (1)")
    first.cancel()
    assert late.rows() == [(1,)]
    until_standing(cat, second, "running")


def test_one_users_full_worker_does_not_hold_up_the_group(users):
    ann, ben, _ = users({"worker.max_running_statements": 1, "worker.max_per_user": 1})
    started(ann, ENDLESS)
    until_logged(ann.start("SELECT 1"), "worker.max_running_statements (1)")
    assert ben.value("SELECT 2") == 2


def test_a_queued_statement_can_be_cancelled_killed_and_timed_out(users):
    ann, ben, cat = users({"queue.concurrency_limit": 1})
    started(ann, ENDLESS)
    cancelled, killed, last = [started(ben, "SELECT 1", "queued", place) for place in (1, 2, 3)]
    cancelled.cancel()
    cat.run(f"KILL QUERY '{process(cat, killed)['id']}'")
    assert [cancelled.wait().operationState, killed.wait().operationState] == [CANCELED] * 2
    assert ben.start("SELECT 1", queryTimeout=1).wait().operationState == TIMEDOUT
    until_standing(cat, last, "queued", 1)
    until(lambda: usage(cat, "default_wg")["queued"] == 1)


def test_the_queue_has_a_length(users):
    ann, ben, cat = users({"queue.concurrency_limit": 1, "queue.max_length": 1})
    running, waiting = started(ann, ENDLESS), started(ben, "SELECT 1", "queued", 1)
    with refused(r"The queue is full.*queue.max_length"):
        cat.run("SELECT 2")
    running.cancel()
    assert waiting.rows() == [(1,)]


def test_a_statement_times_out_in_the_queue_and_a_job_waits_on(users):
    ann, ben, cat = users({"queue.concurrency_limit": 1, "queue.timeout": "200ms"})
    cat.run("CREATE TABLE source AS SELECT 1 AS n", "CREATE TABLE t (n INT) DISTRIBUTED BY HASH(n)")
    running = started(ann, ENDLESS)
    cat.run("LOAD LABEL l (DATA FROM TABLE source INTO TABLE t) WITH BROKER")
    until(lambda: usage(cat, "default_wg")["queued"] == 1)
    with refused(r"timed out after 200ms in the queue.*place 2.*queue.concurrency_limit"):
        ben.run("SELECT 1")
    assert show(cat, "l")["State"] == "PENDING"
    running.cancel()
    until_state(cat, "l", "FINISHED")
    assert cat.rows("SELECT * FROM t") == [(1,)]


def test_a_raised_limit_reaches_statements_that_wait(users):
    ann, ben, cat = users()
    group(cat, "batch", "ann", "ben", concurrency_limit=1)
    started(ann, ENDLESS)
    waiting = started(ben, "SELECT 1", "queued", 1)
    cat.run("ALTER RESOURCE GROUP batch WITH ('concurrency_limit' = '2')")
    assert waiting.rows() == [(1,)]


def test_a_workers_death_frees_what_it_held(users):
    ann, ben, cat = users({"queue.concurrency_limit": 1})
    write = started(ann, f"CREATE TABLE t AS SELECT sum(id % 7) AS n FROM {HUGE}")
    waiting = started(ben, "SELECT 1", "queued", 1)
    psutil.Process(engine_running(cat, write)["pid"]).kill()
    assert waiting.rows() == [(1,)]
    assert write.wait().operationState == ERROR
    assert usage(cat, "default_wg")["granted_bytes"] == 0


def test_a_result_has_a_turn_while_it_computes_and_none_while_its_client_is_behind(users):
    ann, ben, cat = users({"queue.concurrency_limit": 1})
    computing = ann.execute(f"SELECT id FROM {HUGE} WHERE id % 100000000000 < 20000")
    assert len(computing.fetch(5).rows) == 5
    waiting = started(ben, "SELECT 1", "queued", 1)
    computing.cancel()
    assert waiting.rows() == [(1,)]

    unread = started(ann, STREAM, "parked")
    running, rows = started(ben, ENDLESS), []
    while standing(cat, unread) != ("queued", 1):
        assert len(rows) < 30_000
        rows += unread.fetch(2000).rows
    running.cancel()
    while len(rows) < 60_000:
        rows += unread.fetch(10_000).rows
    assert [row[0] for row in rows] == list(range(len(rows)))


def test_a_running_statement_shows_its_memory_and_processor_time(server, session):
    join = f"SELECT count(*) FROM range(300000) a JOIN {HUGE} b ON a.id = b.id % 300000"
    operation = session.start(join)
    until_busy(server)
    row = until(lambda: (row := process(session, operation))["cpu_millis"] > 300 and row)
    assert row["resource_group"] == "default_wg"
    assert row["peak_memory_bytes"] >= row["memory_bytes"] > 300_000 * 8
    until(lambda: usage(session, "default_wg")["cpu_percent"] > 0)
    operation.cancel()
    last = log(operation).splitlines()[-1]
    memory, seconds = re.search(r"peak memory ([\d.]+) MiB, CPU time ([\d.]+) s", last).groups()
    assert float(memory) > 2
    assert float(seconds) > 0.3


@pytest.mark.parametrize(
    ("limit", "value", "sql"),
    [
        ("big_query_cpu_second_limit", 1, ENDLESS),
        (
            "big_query_cpu_second_limit",
            1,
            f"SELECT * FROM range(9999) a, {HUGE} b WHERE a.id + b.id < 0",
        ),
        ("big_query_scan_rows_limit", 1000, "SELECT sum(id % 7) FROM range(1001)"),
        ("big_query_mem_limit", 4 << 20, "SELECT count(DISTINCT id) FROM range(1000000)"),
    ],
)
def test_a_big_query_fails_by_name(connect, request, limit, value, sql):
    name = f"big{request.node.callspec.indices['sql']}"
    session = connect(name)
    group(session, name, name, **{limit: value})
    assert (
        len(session.rows("SELECT id % 7 AS n, count(*) FROM range(1000) GROUP BY 1 ORDER BY n"))
        == 7
    )
    with refused(rf"{limit} of resource group {name} allows \({value}\)"):
        session.rows(sql)


def test_a_builder_with_no_gateway_holds_its_jobs_to_their_groups_limits(start_skep, connect):
    server = start_skep(settings={"jobs.builder": "false"})
    session = connect(to=server)
    group(session, "small", "alice", big_query_cpu_second_limit=1)
    session.run(f"CREATE VIEW endless AS SELECT id FROM {HUGE} WHERE id % 7 = 7")
    session.run("CREATE TABLE t (id BIGINT) DISTRIBUTED BY HASH(id)")
    with builder(server):
        shown = load(session, "LOAD LABEL l (DATA FROM TABLE endless INTO TABLE t) WITH BROKER")
    assert "big_query_cpu_second_limit of resource group small" in shown["ErrorMsg"]
