"""TPC-H and TPC-DS on any engine: a first run, warm runs, and every answer checked."""

import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from statistics import median

import duckdb

from bench import expressions, memory, warehouse
from bench.figures import Suite
from bench.options import LARGE_FACTOR, Options
from peers import duck, jdbc, skep, tpcds, tpch
from peers.answers import Rows
from peers.server import Server

Dataset = tpch.Dataset | tpcds.Dataset
# Runs a query, and gives its rows and its time.
Ask = Callable[[str], tuple[Rows, float]]


def dataset(row: str, options: Options) -> Dataset:
    """With its answers known and its files in the kernel's cache, so no run meets a cold disk."""
    data: Dataset
    if row == "tpcds":
        data = tpcds.dataset(options.scale)
    else:
        data = tpch.dataset(options.scale * (LARGE_FACTOR if row == "tpch-large" else 1))
    _ = data.answers
    for path in data.folder.glob("*/*.parquet"):
        with path.open("rb") as file:
            while file.read(2**24):
                pass
    return data


def attach(connection: jdbc.Connection, data: Dataset) -> None:
    for statement in data.attach_statements():
        connection.query(statement)


def on_files(client: jdbc.Client, server: Server, data: Dataset, options: Options) -> Suite:
    with client.connect(server.url()) as connection:
        attach(connection, data)
        return through_jdbc(connection, server, data, options)


def to_load(row: str, options: Options) -> tpch.Dataset:
    data = tpch.dataset(options.scale)
    return expressions.Dataset(data.folder) if row == "expressions" else data


def on_warehouse_tables(client: jdbc.Client, binary: Path, row: str, options: Options) -> Suite:
    """A new server reads the tables, so that the first run finds nothing that the load cached."""
    data = to_load(row, options)
    with tempfile.TemporaryDirectory() as folder:
        with (
            skep.serve(binary, data_dir=Path(folder, "data")) as server,
            client.connect(server.url()) as connection,
        ):
            attach(connection, data)
            load = warehouse.load_tpch(connection, data)
        with (
            skep.serve(binary, data_dir=Path(folder, "data")) as server,
            client.connect(server.url(database="warehouse")) as connection,
        ):
            return replace(through_jdbc(connection, server, data, options), load=load)


def through_jdbc(
    connection: jdbc.Connection, server: Server, data: Dataset, options: Options
) -> Suite:
    def ask(sql: str) -> tuple[Rows, float]:
        result = connection.query(sql)
        return result.rows, result.seconds

    return replace(run(ask, data.queries, data, options), memory=memory.current(server))


def duckdb_on_files(data: Dataset, options: Options) -> Suite:
    with duck.over_parquet(data.folder) as database:
        return in_duckdb(database, data, options)


def duckdb_on_tables(row: str, options: Options) -> Suite:
    """The database is opened again after the load, as Skep is started again."""
    data = to_load(row, options)
    with tempfile.TemporaryDirectory() as folder:
        with duck.connect(file=Path(folder, "tpch.db")) as database:
            start = time.perf_counter()
            for table in tpch.TABLES:
                database.read_parquet(f"{data.folder / table}/*.parquet").create(table)
            database.execute("CHECKPOINT")
            load = time.perf_counter() - start
        with duck.connect(file=Path(folder, "tpch.db")) as database:
            return replace(in_duckdb(database, data, options), load=load)


def in_duckdb(database: duckdb.DuckDBPyConnection, data: Dataset, options: Options) -> Suite:
    def ask(sql: str) -> tuple[Rows, float]:
        start = time.perf_counter()
        return database.execute(sql).fetchall(), time.perf_counter() - start

    queries = data.duckdb_queries if isinstance(data, tpcds.Dataset) else data.queries
    return run(ask, queries, data, options)


def run(ask: Ask, queries: Mapping[int, str], data: Dataset, options: Options) -> Suite:
    """A query that fails or is wrong is noted, and the others go on: a run can take minutes."""
    times: dict[int, list[float]] = {number: [] for number in queries}
    problems: dict[int, str] = {}

    def note(number: int, problem: Exception) -> None:
        problems[number] = " ".join(str(problem).split())[:400]
        print(f"  Q{number}: {problems[number]}", file=sys.stderr)

    for _ in range(1 + options.warm_runs):
        for number in list(times):
            try:
                rows, seconds = ask(queries[number])
                times[number].append(seconds)
                data.check(number, rows)
            except AssertionError as wrong:
                note(number, wrong)
            except (jdbc.SqlError, duckdb.Error) as error:
                note(number, error)
                del times[number]
    first = {number: runs[0] for number, runs in times.items()}
    return Suite(first, {number: median(runs[1:]) for number, runs in times.items()}, problems)
