"""Takes the measurements. Both servers get the same calls in the same order."""

import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from statistics import median

from bench import catalog, memory, warehouse
from bench.figures import Figures, WarehouseFigures
from bench.memory import Memory
from bench.options import Options
from peers import jdbc, tpch
from peers.server import Server

Serve = Callable[[], AbstractContextManager[Server]]

# Past the count at which HotSpot fully compiles a method, and short of running out of local ports.
WARM_UP_ROUNDS = 20_000
NEW_USERS = 15
KEY_MODELS = ["DUPLICATE", "AGGREGATE", "UNIQUE", "PRIMARY"]
FETCH_QUERY = "SELECT id, id * 2 AS twice, CAST(id AS STRING) AS label FROM range({rows})"


def measure(name: str, serve: Serve, options: Options) -> Figures:
    def wanted(row: str) -> bool:
        if row in options.rows:
            print(f"{name}: {row}", file=sys.stderr)
        return row in options.rows

    figures = Figures()
    # A JVM for each server, so that neither inherits the other's warm-up.
    with jdbc.client(options.driver, timeout=3600) as client:
        with serve() as server, client.connect(server.url()) as connection:
            sessions = partial(client.time_sessions, server.url(), "SELECT 1")
            if wanted("select"):
                figures.select = latency(partial(connection.time_queries, "SELECT 1"), options)
            if wanted("connect"):
                figures.connect = latency(sessions, options)
            elif "start" in options.rows:
                warm_up(sessions, options.warm_up)
            if wanted("tpch"):
                data = attached(connection, options)
                figures.tpch_first, figures.tpch_warm = tpch_times(connection, data, options)
            figures.memory_after = memory.current(server)

            # These two are about the gateway, which Spark has no counterpart to.
            if name == "skep" and wanted("sessions"):
                figures.memory_with_sessions = hold_sessions(client, server, options.sessions)
            if name == "skep" and wanted("fetch"):
                memory.reset_peak(server)
                figures.fetch = fetch_time(connection, options.fetch_rows)
                figures.memory_during_fetch = memory.peak(server)

        if name == "skep" and wanted("users"):
            figures.new_user, figures.idle_worker = new_users(client, serve)

        if name == "skep" and wanted("catalog"):
            with serve() as server, client.connect(server.url()) as connection:
                figures.catalog = catalog.listing(connection) | catalog.planning(connection)

        if name == "skep" and wanted("warehouse"):
            figures.warehouse = warehouse_figures(client, serve, options)

        # Last, when the client is warm and the server's files are in the page cache.
        if wanted("start"):
            figures.start = median(start_time(client, serve) for _ in range(options.starts))
    return figures


def latency(run: Callable[[int], list[float]], options: Options) -> float:
    warm_up(run, options.warm_up)
    return median(run(options.repeats))


def warm_up(run: Callable[[int], list[float]], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    rounds = 0
    while rounds < WARM_UP_ROUNDS and time.monotonic() < deadline:
        rounds += len(run(20))


def attached(connection: jdbc.Connection, options: Options) -> tpch.Dataset:
    data = tpch.dataset(options.scale)
    for statement in data.attach_statements():
        connection.query(statement)
    return data


def tpch_times(
    connection: jdbc.Connection, data: tpch.Dataset, options: Options
) -> tuple[dict[int, float], dict[int, float]]:
    """Each query's time in the first run, and its median over the later runs."""
    # Computing the answers reads the files, so neither server meets a cold disk.
    numbers = list(data.answers)

    def checked_time(number: int) -> float:
        result = connection.query(data.queries[number])
        data.check(number, result.rows)
        return result.seconds

    first, *warm = [{n: checked_time(n) for n in numbers} for _ in range(1 + options.warm_runs)]
    return first, {n: median(run[n] for run in warm) for n in numbers}


def warehouse_figures(client: jdbc.Client, serve: Serve, options: Options) -> WarehouseFigures:
    with serve() as server, client.connect(server.url()) as connection:
        data = attached(connection, options)
        files = tpch_times(connection, data, options)
        load = warehouse.load_tpch(connection, data)
        first, warm = tpch_times(connection, data, options)
        used = memory.current(server)
    with serve() as server, client.connect(server.url()) as connection:
        lookups = warehouse.lookups(connection, options)
        inserts = [
            row for model in KEY_MODELS for row in warehouse.small_inserts(connection, model)
        ]
    return WarehouseFigures(load, *files, first, warm, used, lookups, inserts)


def hold_sessions(client: jdbc.Client, server: Server, count: int) -> Memory:
    with ExitStack() as sessions:
        for _ in range(count):
            select_one(sessions.enter_context(client.connect(server.url())))
        return memory.current(server)


def fetch_time(connection: jdbc.Connection, rows: int) -> float:
    start = time.perf_counter()
    fetched = connection.drain(FETCH_QUERY.format(rows=rows))
    if fetched != rows:
        raise AssertionError(f"the large fetch gave {fetched} rows, expected {rows}")
    return time.perf_counter() - start


def new_users(client: jdbc.Client, serve: Serve) -> tuple[float, int]:
    """The median time to a new user's first answer, and the most that their idle workers hold."""
    times = []
    with serve() as server:
        for number in range(NEW_USERS):
            # Far longer than the next spare takes to start.
            time.sleep(0.5)
            start = time.perf_counter()
            with client.connect(server.url(), f"user{number}") as connection:
                select_one(connection)
                times.append(time.perf_counter() - start)
        return median(times), memory.largest_private(server)


def start_time(client: jdbc.Client, serve: Serve) -> float:
    start = time.perf_counter()
    with serve() as server, client.connect(server.url()) as connection:
        select_one(connection)
        return time.perf_counter() - start


def select_one(connection: jdbc.Connection) -> None:
    if (rows := connection.query("SELECT 1").rows) != [[1]]:
        raise AssertionError(f"SELECT 1 gave {rows}")
