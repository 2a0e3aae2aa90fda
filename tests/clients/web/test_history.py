"""The list of queries, and the history behind it."""

import shutil
import signal
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from batch.queueing import group, started
from batch.test_memory import BUDGET, NEEDY, holding
from protocol.client import ENDLESS, HUGE, refused
from protocol.waiting import PATIENCE, until
from security import test_secrets as secrets
from security.conftest import ADMIN, password_of

from peers import postgres

from .api import Api
from .watching import id_of, listed, operators, ran, scrape


@pytest.fixture
def on_sqlite(monkeypatch):
    monkeypatch.delenv(postgres.VARIABLE, raising=False)


@pytest.fixture
def user():
    return f"u{uuid.uuid4().hex}"


@pytest.mark.metastore
def test_a_statement_is_in_the_history_as_soon_as_its_client_knows_of_its_end(api, connect, user):
    query = ran(connect(user), "SELECT id FROM range(700) WHERE id % 7 = 0")
    [shown] = api.get("queries", state="past", user=user)["queries"]
    expected = {"id": query, "user": user, "database": "default", "state": "finished"}
    expected |= {"statement": "SELECT id FROM range(700) WHERE id % 7 = 0", "error": None}
    expected |= {"rows": 100, "rows_read": 700, "progress": 1, "resource_group": "default_wg"}
    assert shown.items() >= expected.items()
    assert shown["created"] <= shown["ended"]
    assert shown["cpu_ms"] > 0
    detail = api.get(f"queries/{query}")
    assert detail.items() >= shown.items()
    assert detail["log"][-1].startswith("Finished in")


def test_each_way_to_end_is_told_apart(api, session, late_failure_query):
    cancelled, closed, late = map(session.start, (ENDLESS, ENDLESS, late_failure_query))
    cancelled.cancel()
    closed.close()
    with refused("stung"):
        late.rows()
    timed_out = session.start(ENDLESS, queryTimeout=1)
    timed_out.wait()
    ends = {
        ran(session, "SELEC 1"): ("failed", "42000"),
        id_of(cancelled): ("cancelled", "HY008"),
        id_of(timed_out): ("timed_out", "HYT00"),
        id_of(closed): ("closed", None),
    }
    for operation in (cancelled, late, timed_out):
        operation.close()
    for query, end in ends.items():
        shown = api.get(f"queries/{query}")
        assert (shown["state"], shown["error"] and shown["error"]["sql_state"]) == end
    shown = api.get(f"queries/{id_of(late)}")
    assert shown["state"] == "failed"
    assert "stung" in shown["error"]["message"]


def test_running_queued_and_streaming_statements_are_listed_as_active(api, connect, user):
    session = connect(user)
    group(session, user, user, concurrency_limit=1)
    streaming = started(session, f"SELECT id, repeat('x', 9000) FROM {HUGE}", "parked")
    streaming.wait()
    running, queued = started(session, ENDLESS), started(session, ENDLESS, "queued", 1)
    active = api.get("queries", state="active", user=user)["queries"]
    assert [(it["id"], it["state"], it["queue_place"], it["resource_group"]) for it in active] == [
        (id_of(queued), "queued", 1, user),
        (id_of(running), "running", None, user),
        (id_of(streaming), "streaming", None, user),
    ]
    assert id_of(running) not in listed(api, state="past", user=user)
    assert listed(api, user=user, search="REPEAT(") == [id_of(streaming)]


def test_a_statement_that_waits_for_memory_is_listed_and_counted_as_suspended(start_skep, connect):
    server = start_skep(settings=BUDGET)
    api, holder = Api(server), holding(connect("ann", to=server))
    needy = started(connect("ben", to=server), NEEDY, "suspended", 1)
    [shown] = api.get("queries", state="active", user="ben")["queries"]
    assert (shown["id"], shown["state"], shown["queue_place"]) == (id_of(needy), "suspended", 1)
    assert scrape(api)["skep_active_statements suspended"] == 1
    holder.cancel()
    shown = api.end_of(id_of(needy))
    assert (shown["state"], shown["queue_place"], shown["rows"]) == ("finished", None, 1)


def test_a_named_engines_statements_are_kept_with_no_plan_or_figures(start_skep, connect):
    server = start_skep(settings={"engines.old": start_skep().url()})
    session, api = connect(to=server, configuration={"skep.engine": "old"}), Api(server)
    finished = ran(session, "SELECT id FROM range(3)")
    failed = ran(session, secrets.marked("SELECT raise_error('stung, password=@')"))
    cancelled = session.start(ENDLESS)
    until(lambda: listed(api, "state", state="active") == ["running"])
    cancelled.cancel()
    assert api.end_of(id_of(cancelled))["state"] == "cancelled"
    assert listed(api, state="past") == [id_of(cancelled), failed, finished]

    shown = api.get(f"queries/{finished}")
    assert (shown["state"], shown["statement"]) == ("finished", "SELECT id FROM range(3)")
    assert shown["engine_id"] in [engine["id"] for engine in api.get("engines")["engines"]]
    assert {shown[key] for key in ("plan", "rows", "rows_read", "cpu_ms")} == {None}
    answer = api.call("GET", f"queries/{failed}")
    assert (answer.body["state"], bool(answer.body["error"]["message"])) == ("failed", True)
    secrets.assert_clean([(failed, answer.text)])


def test_a_result_that_nobody_reads_is_still_seen_to_finish(api, connect, user):
    operation = connect(user).execute("SELECT id FROM range(500000)")
    until(lambda: listed(api, state="past", user=user) == [id_of(operation)])
    assert listed(api, "rows", user=user) == [500_000]


def test_a_metadata_call_is_no_query(api, connect, user):
    connect(user).operation("GetTables").close()
    assert listed(api, user=user) == []


@pytest.mark.metastore
def test_pages_give_active_and_past_queries_once_each_and_newest_first(api, connect, user):
    session, ids = connect(user), []
    for number in range(70):
        ids.append(id_of(session.start(ENDLESS)) if number == 66 else ran(session, "USE default"))
    found, before = [], {}
    while True:
        page = api.get("queries", user=user, limit=7, **before)
        found += [query["id"] for query in page["queries"]]
        if page["next"] is None:
            break
        before = {"before": page["next"]}
    assert found == ids[::-1]


@pytest.mark.metastore
def test_a_search_takes_its_text_as_it_is(api, connect, user):
    session = connect(user)
    texts = ["50%", "50 Bees", "a_b", "a!b", "a\0b"]
    ids = {text: ran(session, f"SELECT '{text}'") for text in texts}
    for text, query in ids.items():
        assert listed(api, user=user, search=text.lower()) == [query]
    assert listed(api, search=ids["50%"]) == [ids["50%"]]


@pytest.mark.parametrize(
    "parameters", [{"state": "old"}, {"before": "x"}, {"limit": 1001}, {"search": "x" * 5000}]
)
def test_a_wrong_parameter_is_refused_by_name(api, parameters):
    answer = api.call("GET", "queries", **parameters)
    assert answer.status == 400
    assert answer.error.startswith(*parameters)


@pytest.mark.parametrize("query", [uuid.uuid4(), "nonsense"], ids=["unknown", "malformed"])
def test_an_id_that_is_no_querys_is_not_found(api, query):
    assert api.call("GET", f"queries/{query}").status == 404


@pytest.mark.metastore
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_the_history_survives_a_restart_with_what_was_still_running(
    start_skep, connect, tmp_path, ending
):
    first = start_skep(data_dir=tmp_path, settings={"server.drain_timeout": "100ms"})
    session = connect(to=first)
    running, finished = id_of(session.start(ENDLESS)), ran(session, "SELECT 1 FROM range(3)")
    first.process.send_signal(ending)
    assert first.process.wait(PATIENCE) == 0

    api = Api(start_skep(data_dir=tmp_path))
    assert listed(api, state="past") == [finished, running]
    assert api.get(f"queries/{finished}")["plan"]["rows"] == 3
    assert api.get(f"queries/{running}")["state"] in {"closed", "failed"}


@pytest.mark.metastore
def test_gateways_share_one_history_and_its_count(start_skep, connect, tmp_path):
    one, other = (start_skep(data_dir=tmp_path, settings={"history.keep_count": 3}) for _ in "ab")
    sessions = [connect(to=one), connect(to=other)]
    ids = [ran(session, "SELECT 1") for session in sessions * 3]
    until(lambda: listed(Api(one)) == listed(Api(other)) == ids[:2:-1])
    assert Api(one).call("GET", f"queries/{ids[0]}").status == 404


@pytest.mark.usefixtures("on_sqlite")
def test_an_old_entry_is_hidden_and_then_removed(start_skep, connect, tmp_path):
    server = start_skep(data_dir=tmp_path, settings={"history.keep_time": "200ms"})
    session, api = connect(to=server), Api(server)
    old = ran(session, "SELECT 1")
    until(lambda: listed(api) == [])
    assert api.call("GET", f"queries/{old}").status == 404
    ran(session, "SELECT 2")
    listed(api)
    with closing(sqlite3.connect(tmp_path / "history.db")) as history:
        assert (old,) not in history.execute("SELECT id FROM history").fetchall()


def test_a_large_entry_is_cut_and_says_so(start_skep, connect):
    server = start_skep(settings={"history.max_entry_size": "2KiB"})
    union = " UNION ALL ".join(f"SELECT id + {n} AS n FROM range(9)" for n in range(30))
    sql = f"SELECT raise_error(concat(repeat('é', 9000), n)) FROM ({union}) the_end"
    answer = Api(server).call("GET", f"queries/{ran(connect(to=server), sql)}")
    assert len(answer.text.encode()) < 4096
    assert answer.body["statement"].endswith("the_end")
    assert "bytes left out" in answer.body["statement"]
    assert "bytes left out" in answer.body["error"]["message"]
    assert "history.max_entry_size" in operators(answer.body["plan"])[-1]["detail"]


def test_with_a_count_of_zero_nothing_is_kept(start_skep, connect, tmp_path):
    server = start_skep(data_dir=tmp_path, settings={"history.keep_count": 0})
    session, api = connect(to=server), Api(server)
    past, active = ran(session, "SELECT 1"), session.start(ENDLESS)
    assert listed(api) == [id_of(active)]
    assert api.call("GET", f"queries/{past}").status == 404
    assert list(tmp_path.glob("history*")) == []


@pytest.mark.usefixtures("on_sqlite")
def test_a_damaged_history_fails_no_statement_and_catches_up_once_it_is_removed(
    start_skep, connect, tmp_path
):
    (tmp_path / "history.db").write_text("not a database, and long enough to be taken for one")
    server = start_skep(data_dir=tmp_path)
    session, api = connect(to=server), Api(server)
    query = ran(session, "SELECT 1")
    until(lambda: "The history cannot be written" in server.log.read_text())
    answer = api.call("GET", "queries", state="past")
    assert (answer.status, "not a database" in answer.error) == (503, True)
    assert listed(api, state="active") == []

    (tmp_path / "history.db").unlink()
    until(lambda: "The history is written again" in server.log.read_text())
    assert api.get(f"queries/{query}")["state"] == "finished"


@pytest.mark.usefixtures("on_sqlite")
def test_a_locked_history_holds_up_no_write_and_has_a_bounded_queue(start_skep, connect, tmp_path):
    server = start_skep(data_dir=tmp_path)
    session, api = connect(to=server), Api(server)
    listed(api)
    with closing(sqlite3.connect(tmp_path / "history.db", timeout=PATIENCE)) as history:
        history.execute("BEGIN IMMEDIATE")
        session.run("CREATE TABLE t AS SELECT 1 AS a", "SET a.b=c")
        until(lambda: "The history cannot be written" in server.log.read_text())
        # Each takes 8 MiB of the queue's 64, since the setting is in its request and its state.
        for _ in range(9):
            session.rows("SHOW ENGINES", confOverlay={"a.b": "x" * (4 << 20)})
        assert scrape(api)["skep_history_lost_total"] == 2
    until(lambda: "The history is written again" in server.log.read_text())
    assert len(listed(api)) == 2 + 7


@pytest.mark.usefixtures("on_sqlite")
def test_the_historys_file_is_private_and_out_of_sqls_reach(start_skep, connect, tmp_path):
    server = start_skep(data_dir=tmp_path)
    session = connect(to=server)
    listed(Api(server))
    assert {file.stat().st_mode & 0o777 for file in tmp_path.glob("history.*")} == {0o600}
    with refused("own data folder"):
        session.run(f"CREATE EXTERNAL TABLE t (line STRING) LOCATION '{tmp_path}/history.db'")


@pytest.mark.usefixtures("on_sqlite")
def test_a_stored_history_opens(start_skep, tmp_path):
    shutil.copy(Path(__file__).parents[2] / "fixtures/history-1/history.db", tmp_path)
    api = Api(start_skep(data_dir=tmp_path, settings={"history.keep_time": "100years"}))
    failed, finished = (api.get(f"queries/{query}") for query in listed(api))
    assert (failed["statement"], failed["error"]["sql_state"]) == ("SELEC 1", "42000")
    assert [operator["rows"] for operator in operators(finished["plan"])][-1] == 7


@pytest.mark.metastore
def test_a_user_sees_only_their_own_queries_and_an_admin_all(secured, login):
    session = secured.connect("alice")
    past, active = ran(session, "SELECT 1"), session.start(ENDLESS)
    ids = [id_of(active), past]
    assert listed(login("alice")) == listed(login(ADMIN), user="alice") == ids
    assert listed(login("bob")) == listed(login("bob"), user="alice") == []
    for query in ids:
        assert listed(login("bob"), search=query) == []
        assert login("bob").call("GET", f"queries/{query}").status == 404
        assert login(ADMIN).get(f"queries/{query}")["user"] == "alice"
    active.close()


@pytest.mark.metastore
def test_a_dropped_users_queries_do_not_pass_to_a_later_user_of_the_name(secured, login):
    root, create = secured.connect(ADMIN), f"CREATE USER eve IDENTIFIED BY '{password_of('eve')}'"
    root.run(create)
    session = secured.connect("eve")
    ids = [id_of(session.execute("SELECT 1")), ran(session, "SELECT 2")]
    assert listed(login("eve")) == ids[::-1]
    root.run("DROP USER eve", create)
    assert listed(login("eve")) == []
    assert [login("eve").call("GET", f"queries/{query}").status for query in ids] == [404, 404]
    assert listed(login(ADMIN), user="eve") == ids[::-1]


def test_no_secret_is_shown_or_stored(secured, login):
    in_plans = [
        "SELECT id FROM range(3) WHERE CAST(id AS STRING) = concat('a', '${opened.secret}')",
        "SELECT id FROM range(3) WHERE CAST(id AS STRING) = reverse('${hivevar:backwards_pw}')",
        "SELECT aes_encrypt(CAST(id AS STRING), '@-is-long') AS sealed FROM range(3)",
        "CREATE TEMPORARY VIEW logins AS SELECT CAST(id AS STRING) AS password FROM range(3)",
        "CREATE TEMPORARY VIEW one AS SELECT * FROM (SELECT * FROM logins LIMIT 2) "
        "WHERE password = '@-of-a-view'",
        "SELECT * FROM one",
    ]
    backwards = {"set:hivevar:backwards_pw": secrets.MARK[::-1]}
    session = secured.connect(ADMIN, configuration=secrets.CONFIGURATION | backwards)
    plain, other = secured.connect(ADMIN), secured.connect(ADMIN)
    runs = [(session, sql) for sql in secrets.STATEMENTS + in_plans]
    runs += [(plain, sql) for sql in in_plans[2:]]
    runs += [(other, f"CREATE VIEW sealed AS {in_plans[2]}"), (other, "SELECT * FROM sealed")]
    ids = [ran(one, secrets.marked(sql)) for one, sql in runs]
    api = login(ADMIN)
    secrets.assert_clean([(query, api.call("GET", f"queries/{query}").text) for query in ids])
    assert all(api.get(f"queries/{query}")["plan"] for query in (ids[-1], ids[-3], ids[-6]))
    assert listed(api, search=secrets.MARK) == []
    files = secured.data_dir.glob("history.db*")
    assert [file for file in files if secrets.MARK.encode() in file.read_bytes().lower()] == []


def test_with_no_logins_a_secret_variable_is_not_in_a_plan_either(api, connect):
    session = connect(configuration={"set:hivevar:pw": secrets.MARK[::-1]})
    query = ran(session, "SELECT concat(id, reverse('${pw}')) FROM range(3)")
    assert {step["detail"] for step in operators(api.get(f"queries/{query}")["plan"])} == {""}


@pytest.mark.parametrize(
    ("variable", "sql"),
    [
        ("fs.s3a.secret.key", "ALTER TABLE absent SET TBLPROPERTIES ('${v}' = '@')"),
        ("aes_encrypt", "SELECT ${v}(CAST(id AS STRING), '@-is-long') FROM range(3)"),
        ("@", "SELECT aes_encrypt('a', raise_error('${v}'))"),
    ],
)
def test_with_no_logins_a_secret_that_only_a_variable_marks_is_masked(api, connect, variable, sql):
    session = connect(configuration={"set:hivevar:v": secrets.marked(variable)})
    query = ran(session, secrets.marked(sql))
    secrets.assert_clean([(query, api.call("GET", f"queries/{query}").text)])
