"""Another HiveServer2 endpoint as an engine. Here it is a second Skep; test_spark has Spark."""

import psutil
import pytest
from protocol.client import CANCELED, ENDLESS, ERROR, FIRST, HUGE, TIMEDOUT, Session, refused
from protocol.waiting import PATIENCE, until, until_busy, until_idle
from protocol.wire import Bare

from peers.server import free_port

OLD = {"skep.engine": "old"}
STATE = "SELECT version(), current_user(), current_database(), '${a}', '${hivevar:b}'"


@pytest.fixture
def start_old(start_skep, tmp_path):
    return lambda port=0: start_skep(
        data_dir=tmp_path / "old", port=port, settings={"server.product_version": "0.9"}
    )


@pytest.fixture
def old(start_old):
    return start_old()


@pytest.fixture
def server(start_skep, old, tmp_path):
    return start_skep(data_dir=tmp_path / "new", settings={"engines.old": old.url()})


def test_a_session_runs_there_as_its_user_with_its_state(connect, old):
    connect(to=old).run("CREATE DATABASE shop", "CREATE TABLE shop.t AS SELECT 1 AS n")
    asked = {"use:database": "shop", "set:hiveconf:a": "1", "set:hivevar:b": "2"}
    session = connect("bob", configuration=OLD | asked)
    assert session.rows(STATE) == [("0.9", "bob", "shop", "1", "2")]
    assert session.value("SELECT '${a}'", confOverlay={"a": "once", "c": "once"}) == "once"
    assert session.rows("SELECT '${a}', '${c}'") == [("1", "${c}")]
    tables = session.operation("GetTables", schemaName="shop").records()
    assert [table["TABLE_NAME"] for table in tables] == ["t"]
    assert connect().rows("SHOW DATABASES") == [("default",)]
    with refused("absent"):
        connect(configuration=OLD | {"use:database": "absent"})


def test_a_session_moves_between_engines_one_statement_at_a_time(session):
    session.run("SET a=1", "SET skep.engine=old", "SET hivevar:b=${a}${a}")
    assert session.rows(STATE) == [("0.9", "alice", "default", "1", "11")]
    session.run("RESET")
    assert session.rows(STATE) == [("0.9", "alice", "default", "${a}", "11")]
    session.run("SET skep.engine=native")
    assert session.value("SELECT version()") != "0.9"
    assert session.value("SELECT version()", confOverlay=OLD) == "0.9"


def test_a_database_that_the_engine_lacks_is_named_until_use_mends_it(session):
    session.run("CREATE DATABASE only_here", "USE only_here", "SET skep.engine=old")
    with refused("database only_here"):
        session.run("SELECT 1")
    session.run("USE default")
    assert session.value("SELECT version()") == "0.9"


@pytest.mark.parametrize("version", [3, 10])
def test_results_logs_and_errors_come_through(connect, version):
    session = connect(configuration=OLD, version=version)
    operation = session.execute("SELECT id FROM range(2500) ORDER BY id")
    assert operation.rows() == [(number,) for number in range(2500)]
    assert operation.fetch(1, FIRST).rows == [(0,)]
    assert any("Planned" in line for line in operation.log())
    assert not session.execute("CREATE TABLE t (n INT)").handle.hasResultSet
    with refused("Table not found absent") as error:
        session.run("SELECT * FROM absent")
    assert error.value.status.sqlState == "42S02"


def test_a_failure_after_the_first_page_never_looks_like_the_end(connect, late_failure_query):
    operation = connect(configuration=OLD).execute(late_failure_query)
    with refused("stung"):
        operation.rows()


def test_cancel_timeout_and_close_reach_the_engine(connect, old):
    session = connect(configuration=OLD)
    operation = session.start(ENDLESS)
    until_busy(old)
    operation.cancel()
    assert operation.wait().operationState == CANCELED
    assert session.start(ENDLESS, queryTimeout=1).wait().operationState == TIMEDOUT
    session.start(ENDLESS)
    session.call("CloseSession")
    until_idle(old)
    watcher = connect(to=old)
    until(lambda: len(watcher.rows("SHOW SESSIONS")) == 1)


def test_statements_past_the_limit_wait_in_the_gateway(start_skep, connect, old):
    server = start_skep(settings={"engines.old": old.url(), "worker.max_running_statements": 1})
    session = connect(to=server, configuration=OLD)
    running, cancelled = session.start(ENDLESS), session.start("CREATE TABLE never (n INT)")
    queued = session.start("CREATE TABLE later (n INT)")
    assert any("Queued" in line for line in cancelled.log())
    cancelled.cancel()
    running.cancel()
    assert queued.rows() == []
    assert session.rows("SHOW TABLES") == [("later",)]


def test_a_restart_of_the_engine_fails_only_what_it_must(connect, old, start_old):
    plain, temporary = (connect(configuration=OLD) for _ in range(2))
    plain.run("CREATE DATABASE shop", "USE shop", "SET a=1", "SET hivevar:b=2")
    temporary.run("CREATE TEMPORARY VIEW v AS SELECT 1")
    running = plain.start(f"CREATE TABLE t AS SELECT id FROM {HUGE} WHERE id % 1000 = 0")
    until_busy(old)
    old.process.kill()
    old.process.wait(PATIENCE)
    assert running.wait().operationState == ERROR

    start_old(old.port)
    assert plain.rows(STATE) == [("0.9", "alice", "shop", "1", "2")]
    with refused("Invalid SessionHandle.*temporary"):
        temporary.run("SELECT 1")


def test_another_gateway_restores_what_the_engine_was_told(start_skep, connect, old, tmp_path):
    plain, temporary = (connect(configuration=OLD) for _ in range(2))
    plain.run("CREATE DATABASE shop", "USE shop", "SET a=1", "SET hivevar:b=2")
    temporary.run("CREATE TEMPORARY VIEW v AS SELECT 1")
    with Bare(start_skep(data_dir=tmp_path / "new", settings={"engines.old": old.url()})) as socket:
        moved = Session.without_opening(socket, plain.handle)
        assert moved.rows(STATE) == [("0.9", "alice", "shop", "1", "2")]
        with refused("Invalid SessionHandle"):
            Session.without_opening(socket, temporary.handle).run("SELECT 1")


def test_a_temporary_object_that_was_never_made_binds_nothing(start_skep, connect, old, tmp_path):
    session = connect(configuration=OLD)
    with refused("absent"):
        session.run("CREATE TEMPORARY VIEW v AS SELECT * FROM absent")
    with Bare(start_skep(data_dir=tmp_path / "new", settings={"engines.old": old.url()})) as socket:
        assert Session.without_opening(socket, session.handle).value("SELECT version()") == "0.9"


def test_a_statement_on_an_endpoint_that_falls_silent_fails(start_skep, connect, old):
    server = start_skep(settings={"engines.old": old.url(), "worker.health_timeout": "2s"})
    session = connect(to=server, configuration=OLD)
    operation = session.start(ENDLESS)
    until_busy(old)
    endpoint = psutil.Process(old.process.pid)
    endpoint.suspend()
    try:
        assert "stopped answering" in operation.wait().errorMessage
    finally:
        endpoint.resume()
    assert session.value("SELECT version()") == "0.9"


def test_an_account_in_the_url_acts_for_the_user(start_skep, connect, old):
    server = start_skep(settings={"engines.old": old.url("user=service;password=x")})
    assert connect("bob", to=server, configuration=OLD).value("SELECT current_user()") == "bob"


def test_an_endpoint_that_is_down_is_named(start_skep, connect):
    address = f"127.0.0.1:{free_port()}"
    session = connect(to=start_skep(settings={"engines.old": address}), configuration=OLD)
    with refused(f"unavailable.*{address}"):
        session.run("SELECT 1")


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("engines.old=jdbc:hive2://127.0.0.1:1/;transportMode=http", "transportMode"),
        ("engines.old=jdbc:hive2://127.0.0.1:1/;principal=hive/_HOST@X", "principal"),
        ("engines.old=jdbc:hive2://127.0.0.1:1/sales;password=beeswax", "database sales"),
        ("engines.spark=127.0.0.1:1", "spark"),
        ("spark.home=absent", "spark.home"),
    ],
)
def test_an_engine_that_cannot_work_stops_the_start(command, setting, named):
    result = command("serve", "--port", "0", "--set", setting)
    assert result.returncode != 0
    assert named in result.stderr
    assert "beeswax" not in result.stderr


def test_a_session_that_asks_for_arrow_gets_the_engines_rows_in_thrift(connect):
    key = "kyuubi.operation.result.format"
    session = connect(configuration=OLD | {key: "arrow"})
    assert session.rows("SELECT version(), 1") == [("0.9", 1)]
    session.run(f"SET {key}=arrow")
    operation = session.execute("SELECT version(), 1")
    hints = operation.call("GetResultSetMetadata").status.infoMessages
    assert "__kyuubi_operation_result_format__=thrift" in hints
    assert operation.rows() == [("0.9", 1)]
    session.run("RESET")
    assert session.value(f"SET {key}") == f"{key} is undefined"


def test_an_engine_that_sends_arrow_unasked_is_named_as_the_cause(start_skep, old, connect):
    url = f"{old.url()}?kyuubi.operation.result.format=arrow"
    session = connect(to=start_skep(settings={"engines.old": url}), configuration=OLD)
    with refused("sends its results as Arrow"):
        session.rows("SELECT 1")
