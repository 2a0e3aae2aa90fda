"""Joins whose build sides outgrow the worker's memory give DuckDB's answers."""

import re
from contextlib import suppress
from pathlib import Path

import duckdb
import pytest
from protocol.waiting import until

ROWS = 20_000
FILLER = "x" * 150


def table(step, frequent):
    """A tenth of its keys are NULL, and another tenth are `frequent`."""
    key = f"CASE id % 10 WHEN 0 THEN NULL WHEN 1 THEN {frequent} ELSE id * {step} END"
    return (
        f"SELECT id, {key} AS n, 'the key of this row is ' || CAST({key} AS STRING) AS k, "
        f"id % 2500 AS part, CAST(id AS STRING) || '{FILLER}' AS note "
        f"FROM range({ROWS}) AS numbers (id)"
    )


TABLES = {"a": table(2, frequent=6), "b": table(3, frequent=4)}
# These read the long column, so that it is in the build side.
OF_A = "count(*), count(a.k), sum(a.id), max(a.note)"
OF_BOTH = f"{OF_A}, count(b.k), sum(b.id), max(b.note), sum(a.id * b.id % 1000)"
# Its key is long, as nothing else of a subquery's rows is kept.
LONG = f"k || '{FILLER}'"

QUERIES = {
    **{
        kind: f"SELECT {OF_BOTH} FROM a {kind} JOIN b ON a.k = b.k"
        for kind in ("inner", "left", "right", "full")
    },
    "full with a filter": f"SELECT {OF_BOTH} FROM a FULL JOIN "
    "b ON a.k = b.k AND a.id % 7 < b.id % 5",
    "two keys": f"SELECT {OF_BOTH} FROM a LEFT JOIN b ON a.n = b.n AND a.k = b.k",
    "null-safe": f"SELECT {OF_BOTH} FROM a JOIN "
    "b ON a.k IS NOT DISTINCT FROM b.k AND a.part = b.part",
    "three tables": f"SELECT {OF_BOTH}, max(c.note) FROM a JOIN "
    "b ON a.k = b.k JOIN a c ON c.id = b.id",
    "semi": f"SELECT {OF_A} FROM a WHERE {LONG} IN (SELECT {LONG} FROM b)",
    "anti": f"SELECT {OF_A} FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE b.{LONG} = a.{LONG})",
    "not in": f"SELECT {OF_A} FROM a WHERE {LONG} NOT IN "
    f"(SELECT {LONG} FROM b WHERE k IS NOT NULL)",
    "correlated not in": f"SELECT {OF_A} FROM a WHERE {LONG} NOT IN "
    f"(SELECT {LONG} FROM b WHERE b.part = a.part)",
    "in as a value": f"SELECT {OF_A}, count(found), count(CASE WHEN found THEN 1 END) "
    f"FROM (SELECT *, {LONG} IN (SELECT {LONG} FROM b) AS found FROM a) a",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("spill")


@pytest.fixture(scope="module")
def settings(folder):
    return {"worker.memory_limit": "4MiB", "spill.folders": folder}


@pytest.fixture(scope="module")
def duck():
    with duckdb.connect() as connection:
        for name, query in TABLES.items():
            connection.execute(f"CREATE TABLE {name} AS {query}")
        yield connection


@pytest.fixture
def session(connect):
    session = connect()
    for name, query in TABLES.items():
        session.run(f"CREATE TABLE IF NOT EXISTS {name} STORED AS PARQUET AS {query}")
    return session


def joins_of(session, query):
    """Each join's line in EXPLAIN ANALYZE."""
    return [line for (line,) in session.rows(f"EXPLAIN ANALYZE {query}") if "JoinExec" in line]


def has_spilled(joins):
    return any(re.search(r"spill_count=[1-9]", join) for join in joins)


def open_files(server, folder):
    """Spill files have no names, so only the worker's descriptors show them."""
    targets = []
    for worker in server.workers():
        for descriptor in Path(f"/proc/{worker.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                targets.append(descriptor.readlink())
    return [target for target in targets if target.is_relative_to(folder)]


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_a_join_that_spills_gives_the_right_answer(session, duck, query):
    assert session.rows(query) == duck.sql(query).fetchall()
    assert has_spilled(joins_of(session, query))


def test_one_null_in_a_spilled_subquery_leaves_not_in_no_rows(session):
    query = f"SELECT count(*) FROM a WHERE {LONG} NOT IN (SELECT {LONG} FROM b)"
    assert session.value(query) == 0


def test_not_in_does_not_hold_its_rows_to_look_for_nulls(session):
    [loop] = [join for join in joins_of(session, QUERIES["not in"]) if "NestedLoop" in join]
    assert "build_input_rows=1," in loop


def test_not_in_on_two_columns_filters_more_rows_than_fit_in_memory(session):
    # A NULL leaves it open only where the other column is equal.
    pairs = "SELECT NULL, 6 UNION ALL SELECT note, n FROM b WHERE id % 5000 = 2"
    query = f"SELECT count(*), count(n) FROM a WHERE (note, n) NOT IN ({pairs})"
    assert session.rows(query) == [(ROWS * 8 // 10 - 1,) * 2]


def test_rows_that_are_sorted_before_a_join_stay_in_order(session, duck):
    query = (
        "SELECT b.id, length(a.note || b.note) FROM a "
        f"JOIN (SELECT * FROM b ORDER BY id DESC LIMIT {ROWS}) b ON a.id = b.n "
        "WHERE a.id % 4 > 0 ORDER BY b.id DESC"
    )
    assert session.rows(query) == duck.sql(query).fetchall()
    assert has_spilled(joins_of(session, query))


def test_a_join_with_no_equality_spills_too(session, duck):
    # The optimizer takes the filtered `b` for the larger side, and builds from `a`.
    query = (
        f"SELECT {OF_A}, count(b.id) FROM (SELECT * FROM a WHERE length(note) > 0) a "
        "LEFT JOIN (SELECT id FROM b WHERE id % 10000 = 77 OR id % 10000 = 78) b ON a.id < b.id"
    )
    assert session.rows(query) == duck.sql(query).fetchall()
    assert has_spilled(joins_of(session, query))


def test_a_join_that_fits_filters_its_probe_side_and_writes_nothing(session):
    session.run("CREATE TABLE few STORED AS PARQUET AS SELECT id FROM range(5)")
    query = "SELECT max(a.note) FROM a JOIN few ON a.id = few.id"
    plan = "\n".join(line for (line,) in session.rows(f"EXPLAIN ANALYZE {query}"))
    assert re.search(r"DynamicFilter \[ id\S* >= 0 AND id\S* <= 4", plan)
    assert "rows_indexed=5" in plan
    assert not has_spilled(joins_of(session, query))


def test_a_cancel_stops_a_spilled_join_and_removes_its_files(server, session, folder):
    endless = "SELECT max(a.note), max(b.note) FROM a JOIN b ON a.id % 2 = b.id % 2"
    operation = session.start(endless)
    until(lambda: open_files(server, folder))
    operation.cancel()
    until(lambda: not open_files(server, folder))


def test_rows_are_sorted_by_both_sides_of_a_join_that_spills(session):
    query = """
        SELECT p.id AS pid, b.id AS n
        FROM (SELECT id, id % 3000 AS k FROM range(60000) ORDER BY id LIMIT 50000) p
        JOIN (
            SELECT id, id % 3000 + if(id < 9000, 0, 100000) AS k, repeat('x', 200) || id AS pad
            FROM range(30000) ORDER BY id LIMIT 29000
        ) b ON p.k = b.k AND length(b.pad) + p.id > b.id - 100000000
        ORDER BY pid, n
    """
    assert has_spilled(joins_of(session, query))
    assert session.rows(query) == [(p, p % 3000 + n) for p in range(50000) for n in (0, 3000, 6000)]
