"""Where a statement runs, and that it behaves on a cluster as it does in the worker."""

import re

import pytest
from pool.engines import process
from protocol.client import CANCELED, TIMEDOUT, HiveError, refused
from protocol.waiting import kill, until

from peers.server import HOST, free_port

from .clustered import ENDLESS, ON_CLUSTER, job_of, log_of, until_running, until_stopped

# Each number counts for 8 bytes.
SMALL, LARGE = "SELECT sum(id) FROM range(1000)", "SELECT sum(id) FROM range(200000)"
LARGE_ANSWER = 200000 * 199999 // 2


@pytest.fixture(scope="module")
def settings(cluster):
    return {"cluster.scheduler": cluster.address, "cluster.min_input_size": "1MiB"}


@pytest.fixture
def remote(connect):
    return connect(configuration=ON_CLUSTER)


def explained(session, sql):
    return "\n".join(line for (line,) in session.rows(f"EXPLAIN {sql}"))


def log_after(session, sql):
    operation = session.execute(sql)
    operation.rows()
    return log_of(operation)


@pytest.mark.parametrize(
    ("execution", "sql", "verdict"),
    [
        ("auto", SMALL, "local, since it reads less than 1.0 MiB"),
        ("auto", LARGE, "cluster, since it reads at least 1.0 MiB"),
        ("local", LARGE, "local, since skep.execution says so"),
        ("CLUSTER", SMALL, "cluster, since skep.execution says so"),
    ],
)
def test_a_query_runs_where_explain_says(session, execution, sql, verdict):
    session.run(f"SET skep.execution={execution}")
    assert explained(session, sql).startswith(f"Execution: {verdict}\n")
    assert ("Running on the cluster" in log_after(session, sql)) == verdict.startswith("cluster")


@pytest.mark.parametrize("kind", ["STORED AS TEXTFILE", "DISTRIBUTED BY HASH (id)"])
def test_a_first_look_at_a_large_table_stays_in_the_worker(session, kind):
    rows = "SELECT id, sha1(CAST(id AS STRING)) AS s FROM range(60000)"
    session.run("DROP TABLE IF EXISTS wide", f"CREATE TABLE wide {kind} AS {rows}")
    for sql in ("SELECT * FROM wide LIMIT 5", "SELECT upper(s) FROM wide LIMIT 5 OFFSET 2"):
        assert explained(session, sql).startswith("Execution: local")
    for rest in ("", "ORDER BY s LIMIT 5", "WHERE s LIKE '%x%' LIMIT 5"):
        assert explained(session, f"SELECT * FROM wide {rest}").startswith("Execution: cluster")


def test_the_log_names_the_job_and_counts_what_the_executors_have_read(remote, cluster):
    operation = remote.execute(LARGE)
    assert operation.rows() == [(LARGE_ANSWER,)]
    finished = [
        task for one in cluster.executors for task in one.tasks("finished", job_of(operation))
    ]
    assert f"has finished {len(finished)} of {len(finished)} tasks" in log_of(operation)
    assert "read 200000 rows" in log_of(operation)


def test_explain_analyze_shows_each_stages_rows(remote):
    plan = explained(remote, "ANALYZE SELECT id % 10, count(*) FROM range(200000) GROUP BY 1")
    last, first = re.split(r"Stage \d: ", plan)[1:]
    assert "output_rows=200000" in first
    assert "output_rows=10]" in last


def test_a_users_error_keeps_its_text_and_state_and_is_not_retried(connect, remote, cluster):
    sql = "SELECT max(if(id = 150000, raise_error('stung'), id)) FROM range(200000)"
    with pytest.raises(HiveError, match="stung") as local:
        connect(configuration={"skep.execution": "local"}).rows(sql)

    operation = remote.start(sql)
    status = operation.wait()

    assert status.errorMessage == local.value.status.errorMessage
    assert status.sqlState == local.value.status.sqlState
    job = job_of(operation)
    assert sum(len(executor.tasks("failed", job)) for executor in cluster.executors) == 1


@pytest.mark.parametrize("way", ["cancel", "kill", "close", "timeout", "death of the worker"])
def test_the_job_stops_with_its_statement(remote, server, cluster, way):
    operation = remote.start(ENDLESS, queryTimeout=4 if way == "timeout" else 0)
    job = job_of(operation)
    until_running(cluster, job)

    if way == "death of the worker":
        for worker in server.workers():
            kill(worker)
    elif way == "close":
        operation.close()
    else:
        if way == "cancel":
            operation.cancel()
        elif way == "kill":
            remote.run(f"KILL QUERY '{process(remote, operation)['id']}'")
        assert operation.wait().operationState == (TIMEDOUT if way == "timeout" else CANCELED)

    until_stopped(cluster, job)
    if way == "death of the worker":
        operation.close()
    assert remote.value(LARGE) == LARGE_ANSWER


def test_a_groups_scan_limit_stops_a_job_whose_tasks_never_end(connect, session, cluster):
    session.run(
        "CREATE RESOURCE GROUP nibblers TO (user = 'nibbler') WITH "
        "('cpu_weight' = '1', 'mem_limit' = '50%', 'big_query_scan_rows_limit' = '100000')"
    )
    operation = connect("nibbler").start(ENDLESS)
    assert "big_query_scan_rows_limit" in operation.wait().errorMessage
    until_stopped(cluster, job_of(operation))


def test_stage_outputs_are_private_and_go_when_the_rows_have_been_read(remote, cluster):
    operation = remote.execute("SELECT id, repeat('x', 1000) FROM range(100000)")
    files = cluster.stage_files()
    assert files
    folders = [folder for folder in files[0].parents if cluster.work_dir in folder.parents]
    assert folders[-1].stat().st_mode & 0o077 == 0

    operation.close()

    until(lambda: not list(folders[-3].iterdir()))


@pytest.mark.parametrize("kind", ["STORED AS PARQUET", "DISTRIBUTED BY HASH (id) BUCKETS 2"])
def test_writes_take_their_rows_from_the_cluster(remote, kind):
    table = f"written_{len(kind)}"
    for sql in (
        f"CREATE TABLE {table} {kind} AS SELECT id FROM range(50000)",
        f"INSERT INTO {table} SELECT id + 50000 FROM {table}",
    ):
        assert job_of(remote.execute(sql))
    assert remote.rows(f"SELECT count(*), count(DISTINCT id), max(id) FROM {table}") == [
        (100000, 100000, 99999)
    ]


def test_a_view_is_refreshed_on_the_cluster(remote, connect, cluster):
    remote.run(
        "CREATE TABLE hives DISTRIBUTED BY HASH (id) AS SELECT id FROM range(1000)",
        "CREATE MATERIALIZED VIEW tens REFRESH DEFERRED MANUAL "
        "PROPERTIES ('session.skep.execution' = 'cluster') "
        "AS SELECT id % 10 AS ten, count(*) AS n FROM hives GROUP BY id % 10",
    )
    jobs = cluster.scheduler.log().count("has started")

    remote.run("REFRESH MATERIALIZED VIEW tens WITH SYNC MODE")

    assert cluster.scheduler.log().count("has started") > jobs
    assert connect().rows("SELECT count(*), sum(n) FROM tens") == [(10, 1000)]


def test_without_a_cluster_explain_is_silent_and_asking_for_one_is_an_error(skep, connect):
    session = connect(to=skep)
    assert explained(session, LARGE).startswith("== Physical Plan ==")
    session.run("SET skep.execution=cluster")
    with refused("cluster.scheduler is empty"):
        session.rows(SMALL)


@pytest.mark.parametrize("cause", ["cannot be reached", "has no executor"])
def test_an_unusable_cluster_is_passed_over_unless_it_is_demanded(
    start_skep, start_cluster, connect, cause
):
    address = f"{HOST}:{free_port()}" if "reached" in cause else start_cluster(0).address
    settings = {"cluster.scheduler": address, "cluster.min_input_size": "1MiB"}
    session = connect(to=start_skep(settings=settings))

    assert cause not in log_after(session, SMALL)
    assert f"Running in the worker, since the scheduler at {address} {cause}" in log_after(
        session, LARGE
    )
    session.run("SET skep.execution=cluster")
    with refused(f"Cannot run on the cluster: the scheduler at {address} {cause}"):
        session.rows(SMALL)
