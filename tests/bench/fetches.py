"""A million rows of `lineitem` through each client, with the processor time on both sides."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Any

import psutil
from pyhive import hive  # type: ignore[import-untyped]

from bench.figures import Fetch, Fetches
from bench.options import Options
from bench.suites import attach
from peers import duck, jdbc, references, tpch
from peers.server import HOST, Server

# An order key has one line on average. A LIMIT would leave the server to choose the rows.
LAST_KEY = 1_000_000
EPOCH = date(1970, 1, 1)
# What a value of each type adds to its column's total, as `jdbc.Totals` has it, in DuckDB's SQL.
SUMMANDS = {
    "BIGINT": "{0}",
    "INTEGER": "{0}",
    "DECIMAL(15,2)": "{0} * 100",
    "DATE": f"{{0}} - DATE '{EPOCH}'",
    "VARCHAR": "length({0}) + ascii({0})",
}

# Runs a query, and gives its totals and the client's processor time.
Reader = Callable[[str], tuple[jdbc.Totals, float]]


def measure(server: Server, driver: str, options: Options) -> Fetches:
    """`driver` is a version of hive-jdbc, or `pyhive`."""
    data = tpch.dataset(options.scale)
    source = f"FROM lineitem WHERE l_orderkey <= {round(LAST_KEY * min(options.scale, 1))}"
    expected = expected_totals(data, source)
    with jdbc.client(options.driver) as client, client.connect(server.url()) as connection:
        attach(connection, data)

    with pyhive_reader(server) if driver == "pyhive" else jdbc_reader(server, driver) as read:

        def fetch() -> Fetch:
            before = processor_time(server.process.pid)
            totals, client_cpu = read(f"SELECT * {source}")
            server_cpu = processor_time(server.process.pid) - before
            if [totals.rows, *totals.columns] != expected:
                raise AssertionError(f"the fetch gave {totals}, expected {expected}")
            return Fetch(totals.rows, totals.seconds, server_cpu, client_cpu)

        first = fetch()
        warm = sorted((fetch() for _ in range(options.warm_runs)), key=lambda run: run.seconds)
        return Fetches(first, warm[len(warm) // 2])


def expected_totals(data: tpch.Dataset, source: str) -> list[object]:
    """The number of rows, and then each column's total."""
    with duck.over_parquet(data.folder) as database:
        columns = database.execute("DESCRIBE lineitem").fetchall()
    sums = [f"sum({SUMMANDS[kind].format(name)})::BIGINT" for name, kind, *_ in columns]
    return list(references.answer(data.folder, f"SELECT count(*), {', '.join(sums)} {source}")[0])


def processor_time(pid: int) -> float:
    """Of a process and of all that it has started, those that have ended too."""
    root = psutil.Process(pid)
    times = [process.cpu_times() for process in [root, *root.children(recursive=True)]]
    return sum(own.user + own.system + own.children_user + own.children_system for own in times)


@contextmanager
def jdbc_reader(server: Server, version: str) -> Iterator[Reader]:
    with jdbc.client(version, timeout=3600) as client, client.connect(server.url()) as connection:

        def read(sql: str) -> tuple[jdbc.Totals, float]:
            before = processor_time(client.pid)
            return connection.total(sql), processor_time(client.pid) - before

        yield read


@contextmanager
def pyhive_reader(server: Server) -> Iterator[Reader]:
    with hive.connect(HOST, server.port, username=jdbc.USER) as connection:
        yield partial(read_with_pyhive, connection)


def read_with_pyhive(connection: Any, sql: str) -> tuple[jdbc.Totals, float]:
    """Adding up is slow in Python, so its time is left out: it would flatter the server."""
    seconds = cpu = 0.0

    def timed(call: Callable[..., Any], *arguments: object) -> Any:
        nonlocal seconds, cpu
        start, start_cpu = time.perf_counter(), time.process_time()
        value = call(*arguments)
        seconds += time.perf_counter() - start
        cpu += time.process_time() - start_cpu
        return value

    with closing(connection.cursor()) as cursor:
        timed(cursor.execute, sql)
        kinds = [column[1] for column in cursor.description]
        count, totals = 0, [0] * len(kinds)
        while rows := timed(cursor.fetchmany):
            count += len(rows)
            for index, values in enumerate(zip(*rows, strict=True)):
                totals[index] += column_total(kinds[index], values)
    return jdbc.Totals(count, totals, seconds), cpu


def column_total(kind: str, values: Sequence[Any]) -> int:
    if kind == "DECIMAL_TYPE":
        return int(sum(values, Decimal()) * 100)
    if kind == "DATE_TYPE":
        return sum((date.fromisoformat(text) - EPOCH).days for text in values)
    if kind == "STRING_TYPE":
        return sum(len(text) + ord(text[0]) for text in values)
    return int(sum(values))
