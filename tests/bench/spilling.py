"""Joins and TPC-H under a memory limit, beside the same with none, and DuckDB with the limit."""

import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb

from bench import memory
from bench.figures import Limited
from bench.loads import MEMORY_LIMIT
from bench.options import LARGE_FACTOR, Options
from peers import jdbc, skep, tpch
from peers.answers import Rows, difference

JOIN_LIMIT = "256MB"
JOIN_ROWS = 10_000_000
# A twentieth of the keys are NULL, and a quarter are one key, which the other table has once.
# The tables' other keys overlap by about half.
JOIN_TABLE = """
    SELECT id, 'a note on row number ' || id AS note,
        'customer/region/' || CASE
            WHEN id % 20 = {nulls} THEN NULL
            WHEN id % 4 = 0 THEN {frequent}
            ELSE id * 7919 % {rows} + {shift}
        END AS key
    FROM range({rows}) AS numbers(id)
    UNION ALL SELECT -1, 'the match of a frequent key', 'customer/region/' || {rare}
"""
SUMS = "count(*), count({0}.key), sum({0}.id), sum(length({0}.note))"
BOTH = f"SELECT {SUMS.format('a')}, {SUMS.format('b')} FROM a"
LEFT = f"SELECT {SUMS.format('a')} FROM a"
JOINS = {
    "inner join": f"{BOTH} JOIN b ON a.key = b.key",
    "left join": f"{BOTH} LEFT JOIN b ON a.key = b.key",
    "right join": f"{BOTH} RIGHT JOIN b ON a.key = b.key",
    "full join": f"{BOTH} FULL JOIN b ON a.key = b.key",
    "semi join": f"{LEFT} WHERE EXISTS (SELECT 1 FROM b WHERE a.key = b.key)",
    "anti join": f"{LEFT} WHERE NOT EXISTS (SELECT 1 FROM b WHERE a.key = b.key)",
    "`NOT IN` a list with NULLs": f"{LEFT} WHERE key NOT IN (SELECT key FROM b)",
    "`NOT IN` one without": f"{LEFT} WHERE key NOT IN (SELECT key FROM b WHERE key IS NOT NULL)",
}


def joins(binary: Path, options: Options) -> Iterator[Limited]:
    rows = round(JOIN_ROWS * options.scale)
    with tempfile.TemporaryDirectory() as scratch, jdbc.client(options.driver, timeout=3600) as jvm:
        tables = {
            Path(scratch, "a"): {"nulls": 1, "frequent": -1, "rare": -2, "shift": 0},
            Path(scratch, "b"): {"nulls": 2, "frequent": -2, "rare": -1, "shift": rows // 2},
        }
        for folder, shape in tables.items():
            folder.mkdir()
            duckdb.sql(JOIN_TABLE.format(rows=rows, **shape)).to_parquet(f"{folder}/rows.parquet")
        for kind, sql in JOINS.items():
            yield compare(kind, jvm, binary, list(tables), [sql], JOIN_LIMIT)


def large_tpch(binary: Path, options: Options) -> Limited:
    data = tpch.dataset(scale := options.scale * LARGE_FACTOR)
    folders, queries = [data.folder / table for table in tpch.TABLES], list(data.queries.values())
    with jdbc.client(options.driver, timeout=3600) as jvm:
        return compare(f"TPC-H scale {scale:g}", jvm, binary, folders, queries, MEMORY_LIMIT)


def compare(
    label: str,
    client: jdbc.Client,
    binary: Path,
    tables: Sequence[Path],
    queries: Sequence[str],
    limit: str,
) -> Limited:
    # Computing the answers reads the files, so no run meets a cold disk.
    with in_duckdb(tables, None) as database:
        answers = {sql: database.execute(sql).fetchall() for sql in queries}
    free, _ = in_skep(client, binary, tables, answers, None)
    limited, peak = in_skep(client, binary, tables, answers, limit)
    with in_duckdb(tables, limit) as database:
        return Limited(label, limit, free, limited, peak, [timed(database, sql) for sql in queries])


def in_skep(
    client: jdbc.Client,
    binary: Path,
    tables: Sequence[Path],
    answers: Mapping[str, Rows],
    limit: str | None,
) -> tuple[list[float], int]:
    """Each query's time on a new server, and the most memory that its worker held."""
    settings, times = {"worker.memory_limit": limit} if limit else {}, []
    with skep.serve(binary, settings=settings) as server, client.connect(server.url()) as session:
        for folder in tables:
            session.query(f"CREATE TABLE {folder.name} USING parquet LOCATION '{folder}'")
        for sql, answer in answers.items():
            result = session.query(sql)
            if problem := difference(result.rows, answer):
                raise AssertionError(f"with the limit {limit}, {problem}: {sql}")
            times.append(result.seconds)
        return times, memory.largest_peak(server)


@contextmanager
def in_duckdb(tables: Sequence[Path], limit: str | None) -> Iterator[duckdb.DuckDBPyConnection]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        duckdb.connect(
            config={"temp_directory": scratch, **({"memory_limit": limit} if limit else {})}
        ) as database,
    ):
        for folder in tables:
            database.read_parquet(f"{folder}/*.parquet").create_view(folder.name)
        yield database


def timed(database: duckdb.DuckDBPyConnection, sql: str) -> float | None:
    """None if DuckDB runs out of memory."""
    start = time.perf_counter()
    try:
        database.execute(sql).fetchall()
    except duckdb.OutOfMemoryException:
        return None
    return time.perf_counter() - start
