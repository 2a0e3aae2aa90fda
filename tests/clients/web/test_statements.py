"""POST /sql, and the sessions in which it runs."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from protocol.columns import EVERY_TYPE
from protocol.waiting import until
from security.callers import id_of

from .api import Api

EVERY_VALUE = "SELECT " + ", ".join(
    f"CAST({value} AS {kind}) AS {name}" for name, kind, value in EVERY_TYPE
)
TEXTS = [
    *("true", "-128", "-32768", "2147483647", "9223372036854775807", "0.1", "-2.5e100"),
    *("12345678901234567890123456.7891", "žluť 🐝", "comb", "wax", "0x00ff80", "2024-02-29"),
    *("2024-02-29 03:04:05.123456", "[1,null]", '{"a":1}', '{"n":1,"s":"x"}'),
]


@pytest.fixture(scope="module")
def settings():
    return {"rest.max_result_size": "1MiB", "server.max_message_size": "1MiB"}


def test_a_statement_gives_its_columns_and_rows_or_the_rows_that_it_changed(api, database):
    created = api.sql("CREATE TABLE combs (n INT, s VARCHAR(9))", database=database)
    assert (created["columns"], created["rows"], created["modified_rows"]) == ([], [], None)
    inserted = api.sql(f"INSERT INTO {database}.combs VALUES (1, 'a'), (2, NULL)")
    assert inserted["modified_rows"] == 2
    result = api.sql("SELECT *, n * 1.5 AS n FROM combs ORDER BY 1", database=database)
    assert [(column["name"], column["type"]) for column in result["columns"]] == [
        ("n", "int"),
        ("s", "varchar(9)"),
        ("n", "decimal(13,1)"),
    ]
    assert result["rows"] == [[1, "a", 1.5], [2, None, 3]]
    assert api.sql("SELECT 1 AS n WHERE false")["columns"] == [{"name": "n", "type": "int"}]


def test_no_value_is_rounded_or_widened(api):
    [row] = api.call("POST", "sql", {"sql": EVERY_VALUE}).exact["rows"]
    assert row[0] is True
    assert row[1:] == [*map(int, TEXTS[1:5]), *map(Decimal, TEXTS[5:8]), *TEXTS[8:]]
    assert api.post("sql", {"sql": EVERY_VALUE}, values="text")["rows"] == [TEXTS]


def test_what_json_has_no_number_for_is_a_string_and_text_stays_text(api):
    sql = "SELECT double('NaN'), float('inf'), double('-inf'), '12', 'null', map(1, 2), NULL"
    expected = [["NaN", "Infinity", "-Infinity", "12", "null", "{1:2}", None]]
    assert api.rows(sql) == expected
    assert api.post("sql", {"sql": sql}, values="text")["rows"] == expected


def test_a_result_of_many_pages_is_whole_and_one_over_the_limit_is_refused(api):
    assert api.rows("SELECT id FROM range(25000) ORDER BY id") == [[n] for n in range(25000)]
    answer = api.call("POST", "sql", {"sql": "SELECT id FROM range(1000000000000)"})
    assert (answer.status, "/api/v1/queries" in answer.error) == (422, True)
    assert api.end_of(answer.body["query"])["ended"]


def test_a_failure_has_its_sql_state_and_names_its_query(api, endless_query):
    answer = api.call("POST", "sql", {"sql": "SELECT amout FROM range(1)"})
    assert (answer.status, answer.body["sql_state"][:2]) == (400, "42")
    assert api.end_of(answer.body["query"])["error"]["message"] == answer.error
    late = api.call("POST", "sql", {"sql": endless_query, "timeout_seconds": 1})
    assert (late.status, late.body["sql_state"]) == (504, "HYT00")


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ("SELECT 1", 400, "expected value"),
        ({}, 400, "missing field `sql`"),
        ({"sql": "SELECT 1", "db": "x"}, 400, "unknown field `db`"),
        ({"sql": "SELECT 1", "timeout_seconds": 0}, 400, "timeout_seconds"),
        ({"sql": "SELECT 1", "settings": {"a": None}}, 400, "The setting a is null"),
        ({"sql": "SELECT 1", "settings": {"skep.engine": "steam"}}, 400, "steam"),
        ({"sql": "SELECT 1", "settings": {"hive.server2.proxy.user": "bob"}}, 400, "doAs"),
        ({"sql": "SELECT 1", "database": "nowhere"}, 400, "nowhere"),
        ({"sql": "SELECT 1", "session": "none"}, 404, "There is no session"),
    ],
)
def test_a_wrong_request_is_told_what_is_wrong_and_leaves_no_session(api, body, status, words):
    before = api.get("sessions")["sessions"]
    answer = api.call("POST", "sql", body)
    assert (answer.status, words in answer.error) == (status, True), answer.text
    assert {one["id"] for one in api.get("sessions")["sessions"]} <= {one["id"] for one in before}


def test_a_body_over_the_limit_is_refused_unread(api):
    assert api.call("POST", "sql", headers={"Content-Length": str(2 << 20)}).status == 413


def test_hanging_up_cancels_the_statement_and_ends_its_session(api, endless_query):
    link = api.send("POST", "sql", {"sql": endless_query})
    [query] = until(lambda: api.get("queries", state="active", search="% 7")["queries"])
    assert api.get(f"sessions/{query['session']}")["operations"] == 1
    link.close()
    assert api.end_of(query["id"])["state"] == "cancelled"
    until(lambda: api.call("GET", f"sessions/{query['session']}").status == 404)


def test_a_queued_write_never_runs_once_it_is_given_up(start_skep, endless_query):
    server = start_skep(settings={"queue.concurrency_limit": 1})
    alice, bob = Api(server), Api(server, "bob")
    alice.sql("CREATE TABLE t (n INT)")
    hog = alice.submit(endless_query)
    until(lambda: alice.get(f"queries/{hog}")["rows_read"])
    link = bob.send("POST", "sql", {"sql": "INSERT INTO t VALUES (1)"})
    [hung_up] = until(lambda: bob.get("queries", user="bob")["queries"])
    link.close()
    cancelled = bob.submit("INSERT INTO t VALUES (2)")
    bob.post(f"queries/{cancelled}/cancel")
    assert {bob.end_of(query)["state"] for query in (hung_up["id"], cancelled)} == {"cancelled"}
    alice.delete(f"queries/{hog}")
    assert bob.rows("SELECT * FROM t") == []


def test_a_session_keeps_its_state_but_not_one_statements_settings(api, database):
    session = api.post("sessions", {"database": database, "settings": {"hivevar:n": 7}})["id"]
    api.sql("CREATE TEMPORARY VIEW v AS SELECT ${n} AS n", "SET hivevar:m=1", session=session)
    sql = "SELECT n, ${m}, current_database() FROM v"
    assert api.rows(sql, session=session, settings={"hivevar:m": 2}) == [[7, 2, database]]
    assert api.rows(sql, session=session, database="default") == [[7, 1, "default"]]
    described = api.get(f"sessions/{session}")
    assert (described["database"], described["operations"]) == ("default", 0)
    api.delete(f"sessions/{session}")
    answer = api.call("POST", "queries", {"sql": "SELECT 1", "session": session})
    assert (answer.status, answer.body["sql_state"]) == (404, "08003")


def test_statements_that_share_a_session_each_run_in_the_database_that_they_name(api, database):
    session, named = api.post("sessions")["id"], [database, "default"] * 20

    def used(name):
        return api.rows("SELECT current_database()", session=session, database=name)[0][0]

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(used, named)) == named


def test_an_id_opens_neither_a_thrift_session_nor_another_users(api, server, connect):
    bobs = Api(server, "bob").post("sessions")["id"]
    for session in (id_of(connect("alice").handle.sessionId), bobs, str(uuid.uuid4())):
        assert api.call("POST", "sql", {"sql": "SELECT 1", "session": session}).status == 404


@pytest.mark.metastore
def test_any_gateway_serves_a_session_and_ends_it(start_skep, tmp_path):
    one, other = (Api(start_skep(data_dir=tmp_path)) for _ in range(2))
    kept, ended = (one.post("sessions", {"settings": {"hivevar:n": 3}})["id"] for _ in range(2))
    assert other.rows("SELECT ${n}", session=kept) == [[3]]
    other.delete(f"sessions/{ended}")
    assert one.call("POST", "sql", {"sql": "SELECT 1", "session": ended}).status == 404


def test_statements_and_the_catalog_follow_a_session_to_another_engine(api, database, start_skep):
    api.sql(f"CREATE TABLE {database}.far AS SELECT id FROM range(2500)")
    front = Api(start_skep(settings={"engines.old": api.server.url()}))
    old = {"database": database, "settings": {"skep.engine": "old"}}
    query = front.submit("SELECT id FROM far ORDER BY id", **old)
    for offset, expected in [(2499, None), (1, 2)]:
        page = front.get(f"queries/{query}/rows", offset=offset, limit=1)
        assert (page["rows"], page["next"]) == ([[offset]], expected)
    session = front.post("sessions", old)["id"]
    table = front.get(f"databases/{database}/tables/far", session=session)
    assert table["columns"] == [{"name": "id", "type": "bigint", "comment": None}]
    assert front.call("GET", f"databases/{database}/tables").status == 404


def test_the_limits_on_sessions_and_operations_ask_for_another_try(start_skep):
    api = Api(start_skep(settings={"session.max_per_user": 1, "session.max_operations": 1}))
    session = api.post("sessions")["id"]
    query = api.submit("SELECT 1", session=session)
    for fields, setting in [({}, "max_per_user"), ({"session": session}, "max_operations")]:
        answer = api.call("POST", "sql", {"sql": "SELECT 2", **fields})
        assert (answer.status, answer.headers["Retry-After"]) == (429, "1")
        assert setting in answer.error
    api.delete(f"queries/{query}")
    until(lambda: api.get(f"sessions/{session}")["operations"] == 0)
    assert api.rows("SELECT 2", session=session) == [[2]]
