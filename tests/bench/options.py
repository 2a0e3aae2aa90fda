"""The benchmark's command line."""

import argparse
from dataclasses import dataclass
from pathlib import Path

from peers import hive

LARGE_FACTOR = 10
FETCH_CLIENTS = {
    "fetch-2.3.10": "hive-jdbc 2.3.10",
    "fetch-4.1.0": "hive-jdbc 4.1.0",
    "fetch-pyhive": "PyHive",
}
SUITES = ["tpch", "tpch-uncached", "tpch-tables", "tpcds", "tpch-large"]
SMALL_QUERIES = ["start", "select", "connect", "lookups"]
TARGET_ROWS = [*SMALL_QUERIES, "lookups-key", *FETCH_CLIENTS, *SUITES]
ROWS = [*TARGET_ROWS, "expressions", "sessions", "fetch", "users", "catalog"]
ROWS += ["warehouse", "load", "joins", "limited", "isolation", "weights", "recovery"]
# The rows that each server has.
SERVERS = {
    "skep": ROWS,
    "spark": [*SMALL_QUERIES, *FETCH_CLIENTS, "tpch", "tpcds"],
    "hive": SMALL_QUERIES,
    "duckdb": ["tpch", "tpch-tables", "tpcds", "tpch-large", "expressions"],
}


@dataclass(frozen=True)
class Options:
    servers: list[str]
    rows: list[str]
    results: Path | None
    render: bool
    chart: Path | None
    skep_bin: Path | None
    driver: str
    scale: float
    starts: int
    repeats: int
    warm_up: float
    window: float
    warm_runs: int
    sessions: int
    fetch_rows: int

    def rows_of(self, server: str) -> list[str]:
        chosen = set(self.rows)
        if "targets" in chosen:
            chosen.update(TARGET_ROWS)
        # What warehouse tables gain shows only beside the files.
        if "warehouse" in chosen and server == "skep":
            chosen.update(["tpch", "tpch-tables"])
        return [row for row in SERVERS[server] if row in chosen]


def parse() -> Options:
    parser = argparse.ArgumentParser(
        prog="tests/bench/run",
        description="Measures Skep beside Spark Thrift Server, HiveServer2 and DuckDB. Linux only.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--servers", nargs="+", choices=SERVERS, default=list(SERVERS), help="what to run")
    add(
        "--rows",
        nargs="+",
        choices=["targets", *ROWS],
        default=ROWS,
        metavar="ROW",
        help=f"what to measure; `targets` stands for those up to {TARGET_ROWS[-1]}",
    )
    add("--results", type=Path, help="a JSON file that keeps each row until it is measured again")
    add("--render", action="store_true", help="measure nothing, and report what --results holds")
    add("--chart", type=Path, help="an SVG file for the chart of the targets")
    add("--skep-bin", type=Path, help="a binary to use instead of building the release profile")
    add("--driver", choices=hive.VERSIONS, default="4.1.0", help="version of hive-jdbc")
    add("--scale", type=float, default=1, help="TPC-H and TPC-DS scale factor")
    add("--starts", type=positive, default=5, help="timed starts of each server")
    add("--repeats", type=positive, default=1000, help="timed rounds of each latency row")
    add("--warm-up", type=float, default=30, help="most seconds to warm up for small queries")
    add("--window", type=positive, default=10, help="seconds over which lookups are counted")
    add("--warm-runs", type=positive, default=3, help="runs of a suite or fetch after the first")
    add("--sessions", type=positive, default=1000, help="sessions to hold open")
    add("--fetch-rows", type=positive, default=20_000_000, help="rows in the row `fetch`")
    options = Options(**vars(parser.parse_args()))
    if options.render and not (options.results and options.results.exists()):
        parser.error("--render needs --results with a file that exists")
    return options


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number
