"""A query's plan, with the rows and time of each operator."""

import re

import pytest
from batch.clustered import ENDLESS, ON_CLUSTER
from protocol.client import HUGE
from protocol.waiting import until
from security.conftest import ADMIN

import peers.cluster

from .api import Api
from .watching import id_of, operators, ran


@pytest.fixture
def steps(api):
    return lambda query: operators(api.get(f"queries/{query}")["plan"])


@pytest.fixture(scope="module")
def tables(server):
    api = Api(server)
    api.sql(
        "CREATE TABLE bees (id BIGINT, hive BIGINT) DUPLICATE KEY (id)",
        "INSERT INTO bees SELECT id, id % 10 FROM range(1000)",
        "CREATE TABLE hives STORED AS PARQUET AS SELECT id FROM range(4)",
    )


@pytest.mark.usefixtures("tables")
def test_a_plan_has_explains_operators_with_their_rows_and_time(session, steps):
    sql = "SELECT hive, count(*) FROM bees JOIN hives ON hive = hives.id GROUP BY hive ORDER BY 1"
    plan = steps(ran(session, sql))
    lines = session.rows(f"EXPLAIN ANALYZE {sql}")
    explained = [re.match(r" *(\w*)", line)[1] for (line,) in lines]
    assert [step["name"] for step in plan] == explained[1:]
    [join] = [step for step in plan if step["name"] == "HashJoinExec"]
    assert (plan[0]["rows"], join["rows"], len(join["children"])) == (4, 400, 2)
    [scan] = [step for step in plan if "warehouse=default.bees" in step["detail"]]
    assert scan["rows"] == 1000
    assert min(scan["time_ms"], join["time_ms"]) > 0


def test_the_rows_grow_while_a_query_runs_and_stay_when_it_is_cancelled(api, session, steps):
    operation = session.start(ENDLESS)
    query = id_of(operation)
    until(lambda: api.get(f"queries/{query}")["plan"])
    early = until(lambda: steps(query)[-1]["rows"])
    later = until(lambda: (rows := steps(query)[-1]["rows"]) > early and rows)
    operation.cancel()
    operation.close()
    assert steps(query)[-1]["rows"] >= later


def test_a_scan_stops_once_its_limit_is_met_though_the_statement_goes_on(api, session):
    # The filter gives two batches and no more, so nothing tells it that none is wanted.
    rare = f"(SELECT id FROM {HUGE} WHERE id + id % 2 < 16500 LIMIT 1000000)"
    first = f"(SELECT id AS first FROM {rare} WHERE id % 7 < 6 LIMIT 1)"
    sql = f"SELECT max(id + first) FROM {first} CROSS JOIN {HUGE}"
    query = id_of(session.start(sql))
    until(lambda: api.get(f"queries/{query}")["plan"])
    going_at = {}

    def has_stopped():
        plan = operators(api.get(f"queries/{query}")["plan"])
        limited, going = (step["rows"] or 0 for step in plan if step["name"] == "RangeExec")
        return going > going_at.setdefault(limited, going) + 10_000_000

    until(has_stopped)


@pytest.mark.parametrize("kind", ["STORED AS ORC", "DUPLICATE KEY (id)"])
def test_a_write_has_the_plan_of_its_rows(api, session, steps, database, kind):
    session.run(f"CREATE TABLE {database}.t (id BIGINT) {kind}")
    query = ran(session, f"INSERT INTO {database}.t SELECT id FROM range(90) WHERE id % 3 = 0")
    plan = steps(query)
    assert (plan[0]["rows"], plan[-1]["rows"]) == (30, 90)
    assert api.get(f"queries/{query}")["modified_rows"] == 30


def test_a_statement_with_several_plans_has_them_under_one_root(api, session, database):
    session.run(f"USE {database}", "CREATE TABLE a (id BIGINT)", "CREATE TABLE b (id BIGINT)")
    inserts = "INSERT INTO a SELECT id WHERE id % 5 = 0 INSERT INTO b SELECT id"
    plan = api.get(f"queries/{ran(session, f'FROM range(10) {inserts}')}")["plan"]
    assert [child["rows"] for child in plan["children"]] == [2, 10]


def test_temporary_objects_with_no_secret_leave_a_plan_its_details(session, steps):
    session.run(
        "CREATE TEMPORARY TABLE t AS SELECT id FROM range(9)",
        "CREATE TEMPORARY VIEW v AS SELECT id FROM t WHERE id + 4242 > 7",
    )
    assert "4242" in str(steps(ran(session, "SELECT * FROM v")))


def test_a_statement_that_runs_no_operator_has_no_plan(api, session):
    assert api.get(f"queries/{ran(session, 'SHOW TABLES')}")["plan"] is None


def test_a_plan_is_bounded_in_width_depth_and_text(session, steps):
    def depth(step):
        return 1 + max(map(depth, step["children"]), default=0)

    wide = " UNION ALL ".join(f"SELECT id + {number} FROM range(2)" for number in range(160))
    plan = steps(id_of(session.execute(wide)))
    assert (len(plan), plan[-1]["name"]) == (301, "...")

    deep = "SELECT id FROM range(2)"
    for _ in range(30):
        deep = f"SELECT max(id) + 1 AS id FROM ({deep})"
    plan = steps(id_of(session.execute(deep)))
    assert (depth(plan[0]), plan[-1]["name"]) == (50, "...")

    long = steps(ran(session, f"SELECT concat(id, '{'é' * 9000}') FROM range(2)"))[0]["detail"]
    assert long.endswith("é ...")
    assert len(long.encode()) <= 504


def test_a_plan_has_only_names_for_a_user_who_reads_through_a_view(secured, login):
    root = secured.connect(ADMIN)
    root.run(
        "CREATE TABLE pay STORED AS PARQUET AS SELECT id, id * 100 AS salary FROM range(50)",
        "CREATE VIEW staff AS SELECT id FROM pay WHERE salary > 4242",
        "GRANT SELECT ON TABLE staff TO USER alice",
    )

    def shown(user):
        query = ran(secured.connect(user), "SELECT * FROM staff")
        return operators(login(user).get(f"queries/{query}")["plan"])

    whole, veiled = shown(ADMIN), shown("alice")
    assert "4242" in str(whole)
    assert [step["name"] for step in veiled] == [step["name"] for step in whole]
    assert {(it["detail"], it["rows"], it["time_ms"]) for it in veiled} == {("", None, None)}


def test_a_plan_on_a_cluster_has_its_stages(skep_binary, start_skep, connect):
    with peers.cluster.serve(skep_binary, executors=1) as cluster:
        server = start_skep(settings={"cluster.scheduler": cluster.address})
        session, api = connect(to=server), Api(server)
        sql = "SELECT id % 5, count(*) FROM range(100000) GROUP BY 1"
        plan = api.get(f"queries/{ran(session, sql, confOverlay=ON_CLUSTER)}")["plan"]
        last, first = plan["children"]
        assert [step["name"] for step in (plan, last, first)] == ["Cluster", "Stage 2", "Stage 1"]
        assert (last["children"][0]["rows"], operators(first)[-1]["rows"]) == (5, 100_000)

        running = id_of(session.start(ENDLESS, confOverlay=ON_CLUSTER))
        plan = until(lambda: api.get(f"queries/{running}")["plan"])
        assert "AggregateExec" in [step["name"] for step in operators(plan)]
