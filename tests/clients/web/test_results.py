"""Submitted queries: their pages, their downloads and their ends."""

import csv
import http.client
import io
import json
import re
import socket
from contextlib import closing

import psutil
import pytest
from protocol.waiting import PATIENCE, until

from peers.server import HOST

from .api import Api

COUNT = 25_000
NUMBERS = f"SELECT id FROM range({COUNT}) ORDER BY id"
ENDLESS_ROWS = "SELECT id FROM range(1000000000000)"


def page(api, query, **parameters):
    found = api.get(f"queries/{query}/rows", **parameters)
    return [row[0] for row in found["rows"]], found["next"]


def records(api, query):
    return list(csv.reader(io.StringIO(api.get(f"queries/{query}/result"), newline="")))


def sessions(api):
    return [session["id"] for session in api.get("sessions")["sessions"]]


def test_following_next_gives_every_row_once_and_no_empty_page(api):
    answer = api.call("POST", "queries", {"sql": NUMBERS})
    query, rows, offset = answer.body["id"], [], 0
    assert (answer.status, answer.headers["Location"]) == (202, f"/api/v1/queries/{query}")
    while offset is not None:
        numbers, offset = page(api, query, offset=offset, limit=5000)
        assert len(numbers) == 5000
        rows += numbers
    assert rows == list(range(COUNT))
    assert api.end_of(query)["rows"] == COUNT


@pytest.mark.parametrize("count", [5, COUNT])
def test_pages_come_in_any_order_and_again_and_around_a_download(api, count):
    query = api.submit(f"SELECT id FROM range({count}) ORDER BY id")
    for _ in range(2):
        for offset in (2, 2, count - 1, 0, count, 2**64 - 1, count // 2):
            following = offset + 2 if offset + 2 < count else None
            expected = list(range(count)[offset : offset + 2])
            assert page(api, query, offset=offset, limit=2) == (expected, following)
        assert records(api, query) == [["id"], *([str(n)] for n in range(count))]


def test_a_page_of_large_rows_is_short_and_says_where_to_go_on(api):
    query = api.submit("SELECT id, repeat('x', 100000) FROM range(400) ORDER BY id")
    numbers, following = page(api, query)
    assert numbers == list(range(following))
    assert page(api, query, offset=following, limit=1)[0] == [following]
    api.delete(f"queries/{query}")


def test_a_client_that_hangs_up_on_a_page_costs_no_rows(api):
    query = api.submit("SELECT id FROM range(300000) ORDER BY id")
    for offset in range(0, 300_000, 30_000):
        api.send("GET", f"queries/{query}/rows", offset=offset, limit=10_000).close()
        assert page(api, query, offset=offset + 20_000, limit=1)[0] == [offset + 20_000]


def test_a_statement_with_no_result_has_an_empty_page_and_download(api, database):
    query = api.submit("CREATE TABLE t (n INT)", database=database)
    assert api.get(f"queries/{query}/rows") == {"columns": [], "rows": [], "next": None}
    assert records(api, query) == []


@pytest.mark.parametrize(
    ("route", "parameter"),
    [("rows", {"limit": 0}), ("rows", {"offset": -1}), ("result", {"format": "xlsx"})],
)
def test_a_wrong_parameter_is_named(api, route, parameter):
    answer = api.call("GET", f"queries/{api.submit('SELECT 1')}/{route}", **parameter)
    assert (answer.status, answer.error.split()[0]) == (400, *parameter)


def test_csv_has_no_formula_in_a_value_or_a_header_and_keeps_negative_numbers(api):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", "\r=1", " =1", "\uff1d1", "-inf"]
    plain = ["-5", "  -5", "a=b", 'say "a, b"\nthen', ""]
    values = ", ".join(f"'{text}'" for text in formulas + plain)
    sql = f"SELECT -1 AS `=cmd`, -2.50, -1e-7, double('-inf'), NULL, {values}"
    header, row = records(api, api.submit(sql))
    assert header[0] == "'=cmd"
    assert row == ["-1", "-2.50", "-1e-7", "'-Infinity", "", *(f"'{it}" for it in formulas), *plain]


def test_each_line_of_jsonl_is_an_object_that_keeps_a_repeated_name(api):
    query = api.submit("SELECT id AS n, '=a\\nb' AS n FROM range(2) ORDER BY id")
    answer = api.call("GET", f"queries/{query}/result", format="jsonl")
    assert answer.headers["Content-Disposition"] == f'attachment; filename="{query}.jsonl"'
    lines = [json.loads(line) for line in answer.text.splitlines()]
    assert lines == [{"n": 0, "n_2": "=a\nb"}, {"n": 1, "n_2": "=a\nb"}]


def test_a_download_that_fails_midway_does_not_look_whole(api):
    query = api.submit(ENDLESS_ROWS)
    with closing(api.send("GET", f"queries/{query}/result")) as link:
        response = link.getresponse()
        assert response.status == 200
        api.post(f"queries/{query}/cancel")
        with pytest.raises(http.client.IncompleteRead) as broken:
            response.read()
    assert broken.value.partial.startswith(b"id\n")


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_a_download_whose_query_fails_breaks_after_some_of_its_rows(
    api, distant_failure_query, form
):
    query = api.submit(distant_failure_query)
    with closing(api.send("GET", f"queries/{query}/result", format=form)) as link:
        response = link.getresponse()
        assert response.status == 200
        with pytest.raises(http.client.IncompleteRead) as broken:
            response.read()
    # The last line may be the cause, which a slow client does not get.
    lines = broken.value.partial.splitlines()[form == "csv" : -1]
    numbers = [int(re.search(rb"(\d+),", line)[1]) for line in lines]
    assert 0 < len(numbers) == len(set(numbers))
    assert "stung" in api.end_of(query)["error"]["message"]
    api.delete(f"queries/{query}")


def test_downloaded_results_do_not_pile_up_in_the_gateway(start_skep):
    api = Api(start_skep())

    def resident_after_downloads(count):
        for _ in range(count):
            query = api.submit("SELECT repeat('x', 1000) FROM range(9000)")
            assert len(api.get(f"queries/{query}/result")) > 9_000_000
        return psutil.Process(api.server.process.pid).memory_info().rss

    before = resident_after_downloads(3)
    # They come to 270 MB.
    assert resident_after_downloads(30) - before < 135_000_000


def test_a_download_is_refused_where_a_break_would_look_like_its_end(api):
    with socket.create_connection((HOST, api.server.port), PATIENCE) as link:
        link.sendall(
            f"GET /api/v1/queries/{api.submit('SELECT 1')}/result HTTP/1.0\r\n\r\n".encode()
        )
        assert b"A download needs HTTP/1.1" in link.makefile("rb").read()


def test_a_failure_after_the_first_page_fails_a_later_one(api, late_failure_query):
    query = api.submit(late_failure_query)
    answer = api.call("GET", f"queries/{query}/rows", offset=19_999)
    assert (answer.status, "stung" in answer.error, answer.body["query"]) == (400, True, query)


def test_a_statement_that_fails_at_once_is_accepted_and_its_rows_say_why(api):
    query = api.submit("SELEC 1")
    assert api.end_of(query)["state"] == "failed"
    for route in ("rows", "result"):
        answer = api.call("GET", f"queries/{query}/{route}")
        assert (answer.status, "SELEC" in answer.error) == (400, True)


def test_a_cancel_ends_the_wait_for_rows(api, endless_query):
    query = api.submit(endless_query)
    with closing(api.send("GET", f"queries/{query}/rows")) as waiting:
        api.post(f"queries/{query}/cancel")
        assert waiting.getresponse().status == 409
    assert api.end_of(query)["state"] == "cancelled"


def test_deleting_a_query_ends_it_and_its_session(api, endless_query):
    detail = api.post("queries", {"sql": endless_query})
    assert detail["session"] in sessions(api)
    api.delete(f"queries/{detail['id']}")
    assert api.end_of(detail["id"])["state"] == "cancelled"
    until(lambda: detail["session"] not in sessions(api))
    assert api.call("GET", f"queries/{detail['id']}/rows").status == 404


def test_abandoned_queries_expire_with_their_sessions(start_skep, endless_query):
    limits = {"rest.idle_timeout": "1s", "session.operation_idle_timeout": "2s"}
    api = Api(start_skep(settings=limits))
    queries = [api.submit(sql) for sql in ("SELECT 1", ENDLESS_ROWS, endless_query)]
    until(lambda: not sessions(api))
    assert api.get("queries", state="active")["queries"] == []
    assert {api.call("GET", f"queries/{query}/rows").status for query in queries} == {404}


def test_at_a_users_limit_only_a_query_that_has_been_read_makes_way(start_skep):
    server = start_skep(settings={"rest.max_queries_per_user": 2})
    api = Api(server)
    unread, read = api.submit("SELECT 1"), api.submit("SELECT 2")
    assert api.call("POST", "queries", {"sql": "SELECT 3"}).status == 429
    Api(server, "bob").submit("SELECT 3")
    assert page(api, read) == ([2], None)
    api.submit("SELECT 3")
    assert api.call("GET", f"queries/{read}/rows").status == 404
    assert page(api, unread) == ([1], None)


def test_a_query_that_is_partly_read_makes_way_only_once_it_is_cancelled(start_skep):
    api = Api(start_skep(settings={"rest.max_queries_per_user": 1}))
    short = api.submit("SELECT id FROM range(3) ORDER BY id")
    assert page(api, short, limit=2) == ([0, 1], 2)
    assert api.call("POST", "queries", {"sql": "SELECT 1"}).status == 429
    assert page(api, short, offset=2) == ([2], None)
    endless = api.submit(ENDLESS_ROWS)
    assert page(api, endless, limit=1)[1] == 1
    api.post(f"queries/{endless}/cancel")
    assert api.end_of(endless)["state"] == "cancelled"
    api.submit("SELECT 1")


def test_a_setting_that_asks_for_arrow_changes_nothing(api):
    settings = {"kyuubi.operation.result.format": "arrow"}
    assert api.rows("SELECT 1, 'a'", settings=settings) == [[1, "a"]]
    session = api.post("sessions", {})["id"]
    api.sql("SET kyuubi.operation.result.format=arrow", session=session)
    assert page(api, api.submit(NUMBERS, session=session), offset=20_000, limit=1)[0] == [20_000]
    api.delete(f"sessions/{session}")
