"""The time to one small answer: on an open session, on a new one, and from a new process."""

import time
from collections.abc import Callable
from statistics import median

from bench.figures import FirstAndWarm
from bench.options import Options
from peers import jdbc
from peers.server import Serve, Server

# Past the count at which HotSpot fully compiles a method, and short of running out of local ports.
WARM_UP_ROUNDS = 20_000


def select(connection: jdbc.Connection, options: Options) -> FirstAndWarm:
    times = rounds(lambda count: connection.time_queries("SELECT 1", count), options)
    select_one(connection)
    return times


def connect(client: jdbc.Client, server: Server, options: Options) -> FirstAndWarm:
    return rounds(lambda count: client.time_sessions(server.url(), "SELECT 1", count), options)


def start(client: jdbc.Client, serve: Serve, options: Options) -> FirstAndWarm:
    def once() -> float:
        begun = time.perf_counter()
        with serve() as server, client.connect(server.url()) as connection:
            select_one(connection)
            return time.perf_counter() - begun

    times = [once() for _ in range(options.starts)]
    return FirstAndWarm(times[0], median(times))


def rounds(run: Callable[[int], list[float]], options: Options) -> FirstAndWarm:
    (first,) = run(1)
    warm_up(run, options.warm_up)
    return FirstAndWarm(first, median(run(options.repeats)))


def warm_up(run: Callable[[int], list[float]], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    done = 0
    while done < WARM_UP_ROUNDS and time.monotonic() < deadline:
        done += len(run(20))


def select_one(connection: jdbc.Connection) -> None:
    if (rows := connection.query("SELECT 1").rows) != [[1]]:
        raise AssertionError(f"SELECT 1 gave {rows}")
