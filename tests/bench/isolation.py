"""What a resource group gets while another keeps every core busy."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median, quantiles

import psutil

from bench.figures import Comparison
from bench.latency import warm_up
from bench.options import Options
from bench.suites import attach
from peers import jdbc, skep, tpch
from peers.server import Server

GROUP = "CREATE RESOURCE GROUP {0} TO (user='{0}') WITH ('cpu_weight'='{1}', 'mem_limit'='50%')"
ENDLESS = "SELECT sum(hash(id)) FROM range(1000000000000000)"
LONG_QUERIES = 8
SHARE_SECONDS = 10
# The users who run the long queries in turn. The short ones share a worker with the first.
CROWDS = {"in the same worker": ["dashboards"], "in 4 other workers": ["a", "b", "c", "d"]}


def measure(binary: Path, options: Options) -> Iterator[Comparison]:
    with (
        jdbc.client(options.driver, timeout=3600) as client,
        skep.serve(binary) as server,
        client.connect(server.url(), "dashboards") as session,
    ):
        for name in ("batch", "dashboards"):
            session.query(GROUP.format(name, 8))
        attach(session, data := tpch.dataset(options.scale))
        short = {
            "`SELECT 1`": ("SELECT 1", options.repeats),
            "an aggregate of `customer`": (
                "SELECT c_mktsegment, sum(c_acctbal) FROM customer GROUP BY 1",
                options.repeats,
            ),
            "TPC-H Q6": (data.queries[6], 30),
        }
        warm_up(lambda rounds: session.time_queries("SELECT 1", rounds), options.warm_up)
        for label, (sql, rounds) in short.items():
            session.time_queries(sql, rounds)
            idle = session.time_queries(sql, rounds)
            for place, users in CROWDS.items():
                with saturated(client, server, "batch", users):
                    busy = session.time_queries(sql, rounds)
                yield Comparison(f"{label}, {place}, median", median(idle), median(busy))
                yield Comparison(f"{label}, {place}, 90th percentile", ninth(idle), ninth(busy))


def share(binary: Path, options: Options, weight: int) -> float:
    """How many times the processor time of a group of weight 1 one of this weight gets."""
    with (
        jdbc.client(options.driver) as client,
        skep.serve(binary) as server,
        client.connect(server.url(), "heavy") as session,
    ):
        session.query(GROUP.format("heavy", weight))
        session.query(GROUP.format("light", 1))

        def used() -> Counter[str]:
            result, millis = session.query("SHOW PROCESSLIST"), Counter[str]()
            for *_, group, _, _, _, _, cpu_millis in result.rows:
                millis[str(group)] += int(str(cpu_millis))
            return millis

        with (
            saturated(client, server, "heavy", ["heavy"]),
            saturated(client, server, "light", ["light"]),
        ):
            before = used()
            time.sleep(SHARE_SECONDS)
            spent = used() - before
    return spent["heavy"] / spent["light"]


def ninth(times: list[float]) -> float:
    return quantiles(times, n=10)[-1]


@contextmanager
def saturated(client: jdbc.Client, server: Server, group: str, users: list[str]) -> Iterator[None]:
    with ExitStack() as stack:
        for number in range(LONG_QUERIES):
            url = f"{server.url()}?resource_group={group}"
            session = stack.enter_context(client.connect(url, users[number % len(users)]))
            statement = session.java.createStatement()
            statement.start("execute", ENDLESS)
            stack.callback(statement.cancel)
        time.sleep(3)
        if (busy := psutil.cpu_percent(interval=1)) < 95:
            raise AssertionError(f"the long queries keep only {busy}% of the machine busy")
        yield
