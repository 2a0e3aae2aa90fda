"""Random joins against DuckDB. Skep reorders them, and filters scans by their keys."""

import os
import random
from collections import Counter

import duckdb
import pytest

# Every table has these columns, so that names repeat wherever two meet.
COLUMNS = ("id", "a", "b")
SIZES = {"tiny": 6, "small": 60, "medium": 600, "large": 6000}
JOINS = ["JOIN"] * 6 + ["LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]
SOURCES = [
    *["{table}"] * 4,
    "(SELECT b AS id, id AS a, a AS b FROM {table})",
    "(SELECT * FROM {table} WHERE a % 3 = 0)",
    "(SELECT * FROM {table} WHERE id BETWEEN 3 AND 40)",
    "(SELECT a AS id, min(id) AS a, count(*) AS b FROM {table} GROUP BY a)",
    "(SELECT * FROM {table} ORDER BY id LIMIT 30)",
    "(SELECT * FROM {table} UNION ALL SELECT b, id, a FROM tiny)",
    "(SELECT CAST(id AS INT) AS id, a * 1000003 AS a, b FROM {table})",
]


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    """DuckDB, and the folder of the tables: several row groups each, with NULLs and repeats."""
    folder = tmp_path_factory.mktemp("tables")
    with duckdb.connect() as database:
        # With it, DuckDB now and then gives rows that a subquery's LIMIT should have cut.
        database.execute("PRAGMA disable_optimizer")
        for table, size in SIZES.items():
            values = f"range AS id, nullif(range * 7 % {size // 2}, 2) AS a, {size} - range AS b"
            database.execute(f"CREATE TABLE {table} AS SELECT {values} FROM range({size})")
            (folder / table).mkdir()
            for part in range(3):
                rows = f"SELECT * FROM {table} WHERE id * 3 // {size} = {part}"
                database.execute(f"COPY ({rows}) TO '{folder / table}/{part}.parquet'")
                # Old enough to be cached.
                os.utime(folder / table / f"{part}.parquet", (1e9, 1e9))
        yield database, folder


def random_query(chance):
    def source():
        return chance.choice(SOURCES).format(table=chance.choice(list(SIZES)))

    def column(tables):
        return f"t{chance.choice(tables)}.{chance.choice(COLUMNS)}"

    count = chance.randint(2, 5)
    joined = f"{source()} t0"
    for new in range(1, count):
        conditions = [f"{column(range(new))} = {column([new])}"]
        if chance.random() < 0.3:
            operator = chance.choice(["=", "<=", "<>"])
            conditions.append(f"{column(range(new))} {operator} {column(range(new + 1))}")
        joined += f" {chance.choice(JOINS)} {source()} t{new} ON {' AND '.join(conditions)}"

    one, other = column(range(count)), column(range(count))
    where = chance.choice(
        [
            "true",
            f"{one} < {chance.randint(1, 50)}",
            f"{one} <= {other} OR {other} IS NULL",
            f"{one} IN (SELECT a FROM {source()} s)",
            f"{one} NOT IN (SELECT id FROM {source()} s)",
            f"NOT EXISTS (SELECT 1 FROM tiny s WHERE s.b = {one})",
        ]
    )
    shown = [column(range(count)) for _ in range(3)]
    order = ", ".join(f"{name} DESC NULLS LAST" for name in shown)
    top = chance.choice(["", "", f" ORDER BY {order} LIMIT 5"])
    return f"SELECT {', '.join(shown)} FROM {joined} WHERE {where}{top}"


@pytest.mark.parametrize("seed", range(4))
def test_random_joins_give_duckdbs_rows(session, oracle, seed):
    database, folder = oracle
    for table in SIZES:
        session.run(f"CREATE TABLE IF NOT EXISTS {table} USING parquet LOCATION '{folder / table}'")
    chance = random.Random(seed)
    answered = 0
    for _ in range(60):
        sql = random_query(chance)
        expected = database.execute(sql).fetchall()
        assert Counter(session.rows(sql)) == Counter(expected), sql
        answered += bool(expected)
    assert answered > 15


def test_the_smallest_join_comes_first_whatever_the_querys_order(session, oracle):
    for table in SIZES:
        location = oracle[1] / table
        session.run(f"CREATE TABLE IF NOT EXISTS {table} USING parquet LOCATION '{location}'")
    sql = "SELECT l.b FROM large l JOIN medium m ON l.a = m.id JOIN tiny t ON m.a = t.id"
    scans = [line for (line,) in session.rows(f"EXPLAIN {sql}") if "DataSourceExec" in line]
    tables = [next(table for table in SIZES if f"/{table}/" in scan) for scan in scans]
    assert tables == ["tiny", "medium", "large"]
    assert ["DynamicFilter" in scan for scan in scans] == [False, True, True]


def test_one_year_of_a_long_calendar_is_not_taken_to_leave_few_facts(session):
    facts = "SELECT 30000 + id % 1800 AS day, id % 5000 AS item FROM range(100000)"
    for table, rows in [
        ("facts", facts),
        ("calendar", "SELECT id AS day, id DIV 365 AS year FROM range(73000)"),
        ("items", "SELECT id AS item FROM range(5000)"),
    ]:
        session.run(f"CREATE TABLE {table} STORED AS PARQUET AS {rows}")
    sql = "SELECT count(*) FROM facts JOIN calendar USING (day) JOIN items USING (item)"
    plan = session.rows(f"EXPLAIN {sql} WHERE year = 84")
    # A build side is shown first.
    assert "/facts" in [line for (line,) in plan if "DataSourceExec" in line][-1]


def scan_order(session, folder, tables, sql):
    """Each join's build side comes first. DuckDB counts the values of each row group."""
    for table, rows in tables.items():
        (folder / table).mkdir()
        duckdb.execute(f"COPY ({rows}) TO '{folder / table}/0.parquet' (ROW_GROUP_SIZE 20480)")
        session.run(f"CREATE TABLE {table} USING parquet LOCATION '{folder / table}'")
    scans = [line for (line,) in session.rows(f"EXPLAIN {sql}") if "DataSourceExec" in line]
    return [next(table for table in tables if f"/{table}/" in scan) for scan in scans]


def test_a_sorted_column_has_the_values_of_all_its_row_groups(session, tmp_path):
    tables = {
        "stock": "SELECT range // 2048 AS day FROM range(204800)",
        "holidays": "SELECT range * 2 AS day FROM range(30)",
    }
    sql = "SELECT day FROM (SELECT day FROM stock GROUP BY day) s JOIN holidays USING (day)"
    assert scan_order(session, tmp_path, tables, sql) == ["holidays", "stock"]


def test_a_filter_thins_facts_that_refer_to_only_some_of_its_keys(session, tmp_path):
    tables = {
        "sales": "SELECT range % 1000 * 200 AS buyer, range % 3001 AS item FROM range(100000)",
        "buyers": "SELECT range AS buyer, range % 70 AS kind FROM range(200000)",
        "goods": "SELECT range AS item FROM range(5000)",
    }
    sql = "SELECT count(*) FROM sales JOIN goods USING (item) JOIN buyers USING (buyer)"
    order = scan_order(session, tmp_path, tables, f"{sql} WHERE kind = 10")
    assert order == ["buyers", "sales", "goods"]
