"""The speeds that Skep aims for, and how each compares with what was measured. All are warm."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from bench.figures import Figures, FirstAndWarm, Suite
from bench.lookups import CLIENTS
from bench.markdown import ABSENT, duration, factor, rate, ratio
from bench.options import FETCH_CLIENTS, LARGE_FACTOR
from bench.results import Results

UNMEASURED = Suite({}, {}, {})


@dataclass(frozen=True)
class Goal:
    """The least by which Skep is faster, or with `at_most` the most that it takes."""

    bound: float
    at_most: bool = False

    def __str__(self) -> str:
        return f"{'at most' if self.at_most else 'at least'} {self.bound:g}x"


@dataclass(frozen=True)
class Target:
    work: str
    # What the ratio compares Skep with.
    base: str
    peer: str
    skep: str
    ratio: float | None
    goal: Goal
    # Skep failed a query or answered it wrongly, which no speed makes up for.
    wrong: bool = False

    @property
    def met(self) -> bool | None:
        if self.wrong:
            return False
        if self.ratio is None:
            return None
        return self.ratio <= self.goal.bound if self.goal.at_most else self.ratio >= self.goal.bound


def targets(results: Results) -> list[Target]:
    skep, spark, duckdb = map(results.figures, ("skep", "spark", "duckdb"))
    return [
        *small_queries(skep, spark),
        *fetches(skep, spark),
        *suites(skep, spark, duckdb, results.scale),
    ]


def small_queries(skep: Figures, spark: Figures) -> Iterator[Target]:
    def warm(runs: FirstAndWarm | None) -> float | None:
        return runs.warm if runs else None

    for work, theirs, ours, bound in [
        ("process start to first answer", spark.start, skep.start, 50),
        ("`SELECT 1`", spark.select, skep.select, 40),
        ("connect, query, close", spark.connect, skep.connect, 20),
    ]:
        yield timed(work, "Spark", warm(theirs), warm(ours), Goal(bound))
    on_parquet = warm(spark.lookups.get("lookups"))
    for row, place in [("lookups", "on Parquet"), ("lookups-key", "PRIMARY KEY table")]:
        work = f"lookups from {CLIENTS} clients, {place}"
        yield rated(work, on_parquet, warm(skep.lookups.get(row)), Goal(100))


def fetches(skep: Figures, spark: Figures) -> Iterator[Target]:
    def rows_a_second(figures: Figures) -> float | None:
        runs = figures.fetches.get("fetch-2.3.10")
        return runs.warm.rows / runs.warm.seconds if runs else None

    work = "rows of `lineitem`, hive-jdbc 2.3.10"
    yield rated(work, rows_a_second(spark), rows_a_second(skep), Goal(2))
    for row in ("fetch-4.1.0", "fetch-pyhive"):
        runs = skep.fetches.get(row)
        client, server = (runs.warm.client_cpu, runs.warm.server_cpu) if runs else (None, None)
        work = f"CPU time of that fetch, {FETCH_CLIENTS[row]}"
        yield timed(work, "client", client, server, Goal(0.25, at_most=True))


def suites(skep: Figures, spark: Figures, duckdb: Figures, scale: float) -> Iterator[Target]:
    def against(name: str, peer: Figures, row: str, work: str, goal: Goal) -> Target:
        ours, theirs = skep.suites.get(row, UNMEASURED), peer.suites.get(row, UNMEASURED)
        target = timed(work, name, total(theirs, ours), total(ours, theirs), goal)
        return replace(target, wrong=bool(ours.problems))

    tpch, tpcds, level = f"TPC-H scale {scale:g}", f"TPC-DS scale {scale:g}", Goal(1.3, True)
    yield against("Spark", spark, "tpch", f"{tpch} on Parquet", Goal(20))
    yield against("DuckDB", duckdb, "tpch", f"{tpch} on Parquet", level)
    yield against("DuckDB", duckdb, "tpch-tables", f"{tpch} on own tables", level)
    yield against("DuckDB", duckdb, "tpcds", f"{tpcds}, all queries", Goal(2, at_most=True))
    yield closest_query(tpcds, *(side.suites.get("tpcds", UNMEASURED) for side in (skep, spark)))
    yield growth(f"TPC-H scale {scale * LARGE_FACTOR:g} against {scale:g}", skep, duckdb)


def closest_query(suite: str, skep: Suite, spark: Suite) -> Target:
    both = skep.warm.keys() & spark.warm.keys()
    number = min(both, key=lambda number: spark.warm[number] / skep.warm[number], default=0)
    work = f"{suite}, Skep's worst query" + (f" (Q{number})" if both else "")
    target = timed(work, "Spark", spark.warm.get(number), skep.warm.get(number), Goal(1))
    return replace(target, wrong=bool(skep.problems))


def growth(work: str, skep: Figures, duckdb: Figures) -> Target:
    def pair(figures: Figures) -> list[Suite]:
        return [figures.suites.get(row, UNMEASURED) for row in ("tpch-large", "tpch")]

    def grown(large: Suite, small: Suite) -> float | None:
        return ratio(total(large, small), total(small, large))

    large, small = pair(skep)
    ours = grown(large, small)
    times = f"{duration(total(large, small))} against {duration(total(small, large))}"
    peer = named("DuckDB", grown(*pair(duckdb)), factor)
    wrong = bool(large.problems or small.problems)
    return Target(
        work, "itself", peer, times if ours else ABSENT, ours, Goal(12, at_most=True), wrong
    )


def total(suite: Suite, beside: Suite) -> float | None:
    """Leaves out the queries that failed in the other suite, so that both sums are of the same."""
    failed = beside.problems.keys() - beside.warm.keys()
    return sum(seconds for number, seconds in suite.warm.items() if number not in failed) or None


def timed(work: str, name: str, peer: float | None, skep: float | None, goal: Goal) -> Target:
    value = ratio(skep, peer) if goal.at_most else ratio(peer, skep)
    return Target(work, name, named(name, peer, duration), duration(skep), value, goal)


def rated(work: str, spark: float | None, skep: float | None, goal: Goal) -> Target:
    return Target(work, "Spark", named("Spark", spark, rate), rate(skep), ratio(skep, spark), goal)


def named(name: str, value: float | None, text: Callable[[float], str]) -> str:
    return name if value is None else f"{name} {text(value)}"
