"""What sessions, new users and a large result cost Skep's gateway. Spark has no counterpart."""

import time
from contextlib import ExitStack
from statistics import median

from bench import memory
from bench.figures import Figures
from bench.latency import select_one
from peers import jdbc
from peers.server import Server

NEW_USERS = 15
FETCH_QUERY = "SELECT id, id * 2 AS twice, CAST(id AS STRING) AS label FROM range({rows})"


def hold_sessions(client: jdbc.Client, server: Server, count: int) -> Figures:
    with ExitStack() as sessions:
        for _ in range(count):
            select_one(sessions.enter_context(client.connect(server.url())))
        return Figures(memory={f"with {count:,} open sessions": memory.current(server)})


def large_fetch(client: jdbc.Client, server: Server, rows: int) -> Figures:
    with client.connect(server.url()) as connection:
        select_one(connection)
        memory.reset_peak(server)
        start = time.perf_counter()
        if (fetched := connection.drain(FETCH_QUERY.format(rows=rows))) != rows:
            raise AssertionError(f"the large fetch gave {fetched} rows, expected {rows}")
        return Figures(
            times={f"fetch {rows:,} rows": time.perf_counter() - start},
            memory={f"peak, fetching {rows:,} rows": memory.peak(server)},
        )


def new_users(client: jdbc.Client, server: Server) -> Figures:
    """The median time to a new user's first answer, and the most that their idle workers hold."""
    times = []
    for number in range(NEW_USERS):
        # Far longer than the next spare takes to start.
        time.sleep(0.5)
        start = time.perf_counter()
        with client.connect(server.url(), f"user{number}") as connection:
            select_one(connection)
            times.append(time.perf_counter() - start)
    return Figures(
        times={"a new user's first answer, median": median(times)},
        idle_worker=memory.largest_private(server),
    )
