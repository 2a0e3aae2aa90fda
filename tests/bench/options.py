"""The benchmark's command line."""

import argparse
from dataclasses import dataclass
from pathlib import Path

from peers import hive

SERVERS = ["skep", "spark"]
ROWS = ["start", "select", "connect", "tpch", "sessions", "fetch", "users", "catalog"]
ROWS += ["warehouse", "load"]


@dataclass(frozen=True)
class Options:
    servers: list[str]
    rows: list[str]
    skep_bin: Path | None
    driver: str
    scale: float
    starts: int
    repeats: int
    warm_up: float
    warm_runs: int
    sessions: int
    fetch_rows: int


def parse() -> Options:
    parser = argparse.ArgumentParser(
        prog="tests/bench/run",
        description="Measures Skep and Spark Thrift Server through hive-jdbc. Linux only.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--servers", nargs="+", choices=SERVERS, default=SERVERS, help="what to run")
    add("--rows", nargs="+", choices=ROWS, default=ROWS, help="what to measure")
    add("--skep-bin", type=Path, help="a binary to use instead of building the release profile")
    add("--driver", choices=hive.VERSIONS, default="4.1.0", help="version of hive-jdbc")
    add("--scale", type=float, default=1, help="TPC-H scale factor")
    add("--starts", type=positive, default=5, help="timed starts of each server")
    add("--repeats", type=positive, default=300, help="timed rounds of each latency row")
    add("--warm-up", type=float, default=30, help="most seconds to warm up for a latency row")
    add("--warm-runs", type=positive, default=3, help="runs of TPC-H after the first")
    add("--sessions", type=positive, default=1000, help="sessions to hold open")
    add("--fetch-rows", type=positive, default=20_000_000, help="rows in the large fetch")
    return Options(**vars(parser.parse_args()))


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number
