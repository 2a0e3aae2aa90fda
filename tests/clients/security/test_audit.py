"""The audit log."""

import json
import os
import signal
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from protocol.client import ENDLESS, Session, refused
from protocol.waiting import PATIENCE, until
from protocol.wire import Bare

from .callers import audited, id_of, lines, open_for, sasl


@pytest.fixture(scope="module")
def settings():
    return {"proxies.bob.users": "alice"}


@pytest.fixture
def log(secured):
    return secured.data_dir / "audit.log"


def line_of(log, operation):
    [line] = audited(log, operation=id_of(operation.handle.operationId))
    return line


def test_logins_and_their_refusals_are_in_a_private_file(secured, log):
    secured.connect("alice")
    with Bare(secured.server) as socket, refused("Wrong user name"):
        Session(socket, 'mal"\nlory', password="guess")
    assert audited(log, event="login", user="alice", method="password", address="127.0.0.1")
    assert audited(log, event="refusal", user='mal"\nlory', outcome="denied")
    assert stat.S_IMODE(log.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("sql", "text"),
    [
        ("/*${a$b}*/ SELECT 2", None),
        ("/*${hide}*/ SHOW SESSIONS", None),
        ("SELECT '${v${hive.variable.substitute}}'", "SELECT 'wax'"),
        ("SELECT '${hive.local.time.zone} ${DYNAMIC_OVERWRITE}'", "SELECT 'UTC false'"),
    ],
)
def test_the_text_in_the_log_is_the_one_that_ran(secured, log, sql, text):
    overlay = {"hivevar:a$b": "*/ SELECT 1 --", "hivevar:hide": "*/ SELECT 1 --", "vtrue": "wax"}
    operation = secured.connect("alice").execute(sql, confOverlay=overlay)
    assert operation.rows() != [(1,)]
    assert line_of(log, operation)["text"] == (text or sql)


def test_a_secret_variable_in_a_set_means_the_same_to_the_log_and_the_engine(secured, log):
    overlay = {"my.secret": "*/ SELECT 1 AS shown --", "rest": "*/ SELECT 2 AS unseen --"}
    operation = secured.connect("alice").execute("/*${my.secret}${rest}*/ SET", confOverlay=overlay)
    assert operation.rows() == [(1,)]
    assert "AS shown" in line_of(log, operation)["text"]


def test_variables_that_take_too_much_work_are_refused_and_logged_as_written(secured, log):
    overlay = {"a": "${a}", "b": "${a}" * 300, "c": "${b}" * 300}
    with refused("more than the limit of work"):
        secured.connect("alice").execute("SELECT ${c}", confOverlay=overlay)
    assert audited(log, text="SELECT ${c}", outcome="failed")


def test_masking_a_short_secret_leaves_the_trace_that_jdbc_parses(secured):
    with refused(None) as refusal:
        secured.connect("alice").run("CREATE USER u IDENTIFIED BY 1.5hush")
    status = refusal.value.status
    assert "hush" not in status.errorMessage
    assert status.infoMessages == [
        f"*org.apache.hive.service.cli.HiveSQLException:{status.errorMessage}:0:-1"
    ]


def test_a_statements_line_says_who_ran_what_and_where(secured, log):
    session = open_for(sasl(secured, "bob"), "alice")
    session.run("CREATE DATABASE shop", "USE shop", "CREATE TABLE t (n BIGINT)", "SET hivevar:t=t")
    operation = session.execute("INSERT INTO ${t} SELECT id FROM range(2500)")
    line = line_of(log, operation)
    assert line.pop("time").endswith("Z")
    assert line.pop("duration_ms") >= 0
    assert line == {
        "event": "statement",
        "outcome": "ok",
        "user": "alice",
        "login": "bob",
        "address": "127.0.0.1",
        "session": id_of(session.handle.sessionId),
        "operation": id_of(operation.handle.operationId),
        "engine": "native",
        "database": "shop",
        "text": "INSERT INTO t SELECT id FROM range(2500)",
        "rows": 2500,
    }
    for count in (0, 7, 2500):
        operation = session.execute(f"SELECT n FROM t WHERE n < {count}")
        operation.rows()
        assert line_of(log, operation)["rows"] == count
    line = line_of(log, session.operation("GetTables", schemaName="shop"))
    assert (line["event"], line["text"], line["rows"]) == ("metadata", "GetTables", 1)


def test_each_way_of_ending_has_one_line(secured, log):
    secured.connect("alice").run("CREATE TABLE private (n INT)")
    bob = secured.connect("bob")
    operations = {
        "failed": bob.start("SELECT raise_error('stung')"),
        "denied": bob.start("SELECT n FROM private"),
        "timed_out": bob.start(ENDLESS, queryTimeout=1),
        "cancelled": bob.start(ENDLESS),
        "closed": bob.start(ENDLESS),
    }
    operations["cancelled"].cancel()
    for outcome, operation in operations.items():
        if outcome != "closed":
            operation.wait()
        operation.close()
    line_of(log, bob.execute("SELECT 'last'"))
    assert [line_of(log, one)["outcome"] for one in operations.values()] == list(operations)
    assert "stung" in line_of(log, operations["failed"])["error"]


def test_a_failure_after_the_first_page_is_a_failure(secured, log, late_failure_query):
    operation = secured.connect("bob").execute(late_failure_query)
    with refused("stung"):
        operation.rows()
    line = line_of(log, operation)
    assert (line["outcome"], "stung" in line["error"]) == ("failed", True)


def test_any_text_stays_one_bounded_line(secured, log):
    session = secured.connect("alice")
    sql = 'SELECT \'"}\n{"event":"login"}\r\x00\x1b[2J\x85\u2028\\\\ 🐝\' AS a'
    assert line_of(log, session.execute(sql))["text"] == sql
    long = line_of(log, session.execute(f"SELECT length('{'é' * 500_000}') FROM range(1)"))["text"]
    assert len(long.encode()) < 33_000
    assert "bytes left out" in long
    assert long.endswith("FROM range(1)")
    assert len(log.read_text().splitlines()) == len(lines(log))


def test_a_variable_with_a_secrets_name_does_not_hide_what_was_run(secured, log):
    session = secured.connect("alice")
    session.run("SET hivevar:password=SELECT id, 'wax' FROM range(3)")
    assert (
        line_of(log, session.execute("${password}"))["text"]
        == "SELECT id, '******' FROM range(******)"
    )


def test_it_is_off_without_logins_unless_it_is_asked_for(start_skep, connect, tmp_path):
    for name, settings in [("off", {}), ("on", {"audit.enabled": "true"})]:
        server = start_skep(data_dir=tmp_path / name, settings=settings)
        connect(to=server).start(ENDLESS)
        server.process.send_signal(signal.SIGINT)
        server.process.wait(PATIENCE)
    assert not (tmp_path / "off/audit.log").exists()
    assert [line["text"] for line in lines(tmp_path / "on/audit.log")] == [ENDLESS]


def test_gateways_share_a_file_that_is_rotated_under_them(start_skep, connect, tmp_path):
    log, rotated = tmp_path / "audit.log", tmp_path / "audit.log.1"
    log.touch(0o644)
    sessions = [connect(to=start_skep(settings={"audit.file": log})) for _ in range(2)]

    def run_on_both(name):
        def run(session):
            session.run(*(f"SET a.{name}={number}{'x' * 9000}" for number in range(40)))

        with ThreadPoolExecutor() as threads:
            list(threads.map(run, sessions))
        until(lambda: log.exists() and len(lines(log)) == 80)

    run_on_both("before")
    log.rename(rotated)
    run_on_both("after")
    assert len(lines(rotated)) == 80
    assert {stat.S_IMODE(path.stat().st_mode) for path in (log, rotated)} == {0o600}


def test_lines_wait_while_the_disk_is_full(start_skep, connect, tmp_path):
    (log := tmp_path / "audit.log").symlink_to("/dev/full")
    server = start_skep(settings={"audit.file": log})
    connect(to=server).run("SELECT 1", "SELECT 2")
    until(lambda: "Cannot write the audit log" in server.log.read_text())
    log.unlink()
    until(lambda: log.exists() and len(lines(log)) == 2)
    assert [line["text"] for line in lines(log)] == ["SELECT 1", "SELECT 2"]


def test_a_stuck_disk_stalls_no_query_and_what_is_lost_is_counted(start_skep, connect, tmp_path):
    os.mkfifo(pipe := tmp_path / "audit.pipe")
    with os.fdopen(os.open(pipe, os.O_RDWR), "rb") as reader:
        server = start_skep(settings={"audit.file": pipe})
        session, count = connect(to=server), 200
        # Each takes about 190 KB as JSON.
        session.run(*[f"SHOW SESSIONS /* {chr(1) * 32_000} */"] * count)
        assert "losing lines" in server.log.read_text()
        kept = lost = 0
        while kept + lost < count:
            line = json.loads(reader.readline())
            kept, lost = kept + (line["event"] == "statement"), lost + line.get("lines", 0)
    assert (kept + lost, lost > 0) == (count, True)


def test_a_file_that_cannot_be_opened_stops_the_start(command, tmp_path):
    result = command("serve", "--port", "0", "--set", f"audit.file={tmp_path}/absent/audit.log")
    assert "Cannot open the audit log" in result.stderr
