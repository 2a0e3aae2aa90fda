"""Writes the figures, and what they were measured on, as Markdown."""

import os
import platform
import re
import subprocess
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import psutil

from bench.figures import Figures, Load, WarehouseFigures
from bench.memory import Memory
from bench.options import Options
from peers.spark import TUNING

Row = list[str]
ABSENT = "-"
LOAD_HEADER = ["Load of `lineitem`", "DuckDB", "Skep", "Skep's time", "Job worker's peak memory"]


def render(spark: Figures, skep: Figures, options: Options, binary: Path | None) -> str:
    header = ["Spark Thrift Server", "Skep", "Ratio"]
    sections = [
        table(["Time", *header], list(time_rows(spark, skep, options))),
        table(["Resident memory", *header, "Skep's workers"], memory_rows(spark, skep, options)),
        table(["TPC-H, first run", *header], query_rows(spark.tpch_first, skep.tpch_first)),
        table(["TPC-H, warm", *header], query_rows(spark.tpch_warm, skep.tpch_warm)),
        *(warehouse_tables(skep.warehouse, options) if skep.warehouse else []),
        table(LOAD_HEADER, [load_row(load) for load in skep.loads]),
        "\n".join(f"- {line}" for line in conditions(options, binary)),
    ]
    return "\n\n".join(filter(None, sections))


def warehouse_tables(figures: WarehouseFigures, options: Options) -> list[str]:
    suite = f"TPC-H scale {options.scale:g}"
    rows = [
        time_row(f"{suite}, load and compact", None, figures.tpch_load),
        time_row(f"{suite}, first run", total(figures.files_first), total(figures.tpch_first)),
        time_row(f"{suite}, warm", total(figures.files_warm), total(figures.tpch_warm)),
    ]
    rows += [time_row(row.label, row.baseline, row.seconds) for row in figures.lookups]
    rows += [
        ["workers' memory after TPC-H", ABSENT, size(figures.memory_after_tpch.workers), ABSENT]
    ]
    slowdowns = [
        [
            row.label,
            duration(row.baseline),
            duration(row.seconds),
            f"{row.seconds / row.baseline:.2f}x",
        ]
        for row in figures.small_inserts
    ]
    header = ["Skep on Parquet files", "Skep on warehouse tables", "Ratio"]
    return [
        table(["Warehouse", *header], rows),
        table(["Small inserts", "Loaded at once", "Loaded bit by bit", "Slowdown"], slowdowns),
        table(["TPC-H, warm", *header], query_rows(figures.files_warm, figures.tpch_warm)),
    ]


def load_row(load: Load) -> Row:
    share = f"{load.seconds / load.duckdb:.2f}x"
    return [load.label, duration(load.duckdb), duration(load.seconds), share, size(load.peak)]


def time_rows(spark: Figures, skep: Figures, options: Options) -> Iterator[Row]:
    suite = f"TPC-H scale {options.scale:g}, 22 queries"
    yield time_row("process start to first answer", spark.start, skep.start)
    yield time_row("`SELECT 1`, median", spark.select, skep.select)
    yield time_row("connect, query, close, median", spark.connect, skep.connect)
    yield time_row("a new user's first answer, median", spark.new_user, skep.new_user)
    yield time_row(f"{suite}, first run", total(spark.tpch_first), total(skep.tpch_first))
    yield time_row(f"{suite}, warm", total(spark.tpch_warm), total(skep.tpch_warm))
    yield time_row(f"fetch {options.fetch_rows:,} rows", spark.fetch, skep.fetch)
    for label, seconds in skep.catalog.items():
        yield time_row(label, None, seconds)


def memory_rows(spark: Figures, skep: Figures, options: Options) -> list[Row]:
    return [
        memory_row("after the run", spark.memory_after, skep.memory_after),
        memory_row(f"with {options.sessions:,} open sessions", None, skep.memory_with_sessions),
        memory_row(f"peak, fetching {options.fetch_rows:,} rows", None, skep.memory_during_fetch),
        ["private to one idle worker, largest", ABSENT, ABSENT, ABSENT, size(skep.idle_worker)],
    ]


def query_rows(spark: dict[int, float], skep: dict[int, float]) -> list[Row]:
    return [time_row(f"Q{number}", spark.get(number), skep.get(number)) for number in spark | skep]


def time_row(label: str, spark: float | None, skep: float | None) -> Row:
    return [label, duration(spark), duration(skep), ratio(spark, skep)]


def memory_row(label: str, spark: Memory | None, skep: Memory | None) -> Row:
    jvm = spark.server if spark else None
    gateway, workers = (skep.server, skep.workers) if skep else (None, None)
    return [label, size(jvm), size(gateway), ratio(jvm, gateway), size(workers)]


def conditions(options: Options, binary: Path | None) -> Iterator[str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    yield (
        f"Hardware: {model[1] if model else platform.machine()}, {os.cpu_count()} cores shared by"
        f" client and server, {psutil.virtual_memory().total / 2**30:.0f} GiB,"
        f" Linux {platform.release()}"
    )
    yield f"Client: hive-jdbc {options.driver} on {version_of('java')}, SASL PLAIN over loopback"
    if binary:
        yield (
            f"Skep: {version_of(binary.absolute())}, default settings. Its memory, and that ratio,"
            " are the gateway's alone; its workers are summed in their own column"
        )
    if "spark" in options.servers:
        settings = ", ".join(f"`{key}={value}`" for key, value in TUNING.items())
        yield f"Spark {version('pyspark')}: {settings}"
    yield f"Rows run: {', '.join(options.rows)}. Those from select to fetch share a server"
    yield (
        f"Medians of {options.starts} starts on fresh state, of {options.repeats} rounds after up"
        f" to {options.warm_up:g} s of warm-up, and of {options.warm_runs} warm runs of each query"
    )
    if "tpch" in options.rows:
        yield (
            f"TPC-H: Parquet from tpchgen-cli {version('tpchgen-cli')}; every answer checked"
            f" against DuckDB {version('duckdb')}"
        )


def version_of(program: str | Path) -> str:
    return subprocess.check_output([program, "--version"], text=True).splitlines()[0]


def table(header: Row, rows: list[Row]) -> str:
    """Leaves out rows with no figures, and is empty if none remain."""
    measured = [row for row in rows if set(row[1:]) != {ABSENT}]
    rule = ["---"] + ["---:"] * (len(header) - 1)
    lines = [f"| {' | '.join(row)} |" for row in [header, rule, *measured]]
    return "\n".join(lines) if measured else ""


def total(times: dict[int, float]) -> float | None:
    return sum(times.values()) if times else None


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ABSENT
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def size(count: int | None) -> str:
    return ABSENT if count is None else f"{count / 1e6:,.0f} MB"


def ratio(spark: float | None, skep: float | None) -> str:
    return f"{spark / skep:.1f}x" if spark and skep else ABSENT
