"""Says how each row is measured, and gives its figures as soon as they are taken.

Every server gets the same calls in the same order. But for `select` and `connect`, which share
one, a row has a new server, so that its figures do not depend on which rows ran before it.
"""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench import (
    catalog,
    fetches,
    gateway,
    isolation,
    latency,
    loads,
    lookups,
    memory,
    recovery,
    spilling,
    suites,
    warehouse,
)
from bench.figures import Figures
from bench.options import FETCH_CLIENTS, Options
from peers import jdbc, skep
from peers.server import Serve

Measured = Iterator[tuple[str, Figures]]
LATENCY_ROWS = ("select", "connect", "start")
# The least that the setting allows.
NO_CACHE = {"warehouse.cache_size": "1KiB"}


def of_duckdb(options: Options) -> Measured:
    for row in options.rows_of("duckdb"):
        announce("duckdb", row)
        if row in ("tpch-tables", "expressions"):
            suite = suites.duckdb_on_tables(row, options)
        else:
            suite = suites.duckdb_on_files(suites.dataset(row, options), options)
        yield row, Figures(suites={row: suite})


def of_server(name: str, serve: Serve, options: Options, binary: Path | None = None) -> Measured:
    """`binary` is Skep's, for the rows that start it in ways of their own."""
    # A JVM for each server, so that none inherits another's warm-up.
    with jdbc.client(options.driver, timeout=3600) as client:
        yield from latency_rows(name, client, serve, options)
        for row in options.rows_of(name):
            if row in LATENCY_ROWS:
                continue
            announce(name, row)
            figures = binary and skep_row(row, client, binary, options)
            yield row, figures or common_row(row, client, serve, options)


def latency_rows(name: str, client: jdbc.Client, serve: Serve, options: Options) -> Measured:
    rows = options.rows_of(name)
    if not any(row in rows for row in LATENCY_ROWS):
        return
    with serve() as server, client.connect(server.url()) as connection:
        if "select" in rows:
            announce(name, "select")
            times = latency.select(connection, options)
            used = {"after `SELECT 1`": memory.current(server)}
            yield "select", Figures(select=times, memory=used)
        if "connect" in rows:
            announce(name, "connect")
            yield "connect", Figures(connect=latency.connect(client, server, options))
        elif "start" in rows:
            sessions = partial(client.time_sessions, server.url(), "SELECT 1")
            latency.warm_up(sessions, options.warm_up)
    # Now that the client is warm and the server's files are in the page cache.
    if "start" in rows:
        announce(name, "start")
        yield "start", Figures(start=latency.start(client, serve, options))


def common_row(row: str, client: jdbc.Client, serve: Serve, options: Options) -> Figures:
    """A row that needs only a server with its usual settings."""
    with serve() as server:
        if row in FETCH_CLIENTS:
            driver = row.removeprefix("fetch-")
            return Figures(fetches={row: fetches.measure(server, driver, options)})
        match row:
            case "lookups" | "lookups-key":
                rates = lookups.measure(client, server, options, keyed=row == "lookups-key")
                return Figures(lookups={row: rates})
            case "tpch" | "tpcds" | "tpch-large":
                data = suites.dataset(row, options)
                return Figures(suites={row: suites.on_files(client, server, data, options)})
            case "sessions":
                return gateway.hold_sessions(client, server, options.sessions)
            case "fetch":
                return gateway.large_fetch(client, server, options.fetch_rows)
            case "users":
                return gateway.new_users(client, server)
            case "catalog":
                with client.connect(server.url()) as connection:
                    return Figures(times=catalog.listing(connection) | catalog.planning(connection))
            case "warehouse":
                with client.connect(server.url()) as connection:
                    return warehouse.measure(connection, options)
    raise ValueError(f"no such row: {row}")


def skep_row(row: str, client: jdbc.Client, binary: Path, options: Options) -> Figures | None:
    """None for a common row."""
    match row:
        case "tpch-uncached":
            data = suites.dataset(row, options)
            with skep.serve(binary, settings=NO_CACHE) as server:
                return Figures(suites={row: suites.on_files(client, server, data, options)})
        case "tpch-tables" | "expressions":
            return Figures(suites={row: suites.on_warehouse_tables(client, binary, row, options)})
        case "load":
            return Figures(loads=list(loads.measure(binary, options)))
        case "joins":
            return Figures(limited=list(spilling.joins(binary, options)))
        case "limited":
            return Figures(limited=[spilling.large_tpch(binary, options)])
        case "isolation":
            return Figures(isolation=list(isolation.measure(binary, options)))
        case "weights":
            return Figures(shares={n: isolation.share(binary, options, n) for n in (1, 2, 4, 8)})
        case "recovery":
            return Figures(recovery=recovery.measure(binary))
    return None


def announce(server: str, row: str) -> None:
    print(f"{server}: {row}", file=sys.stderr)
