"""What each row was measured on, and how."""

import hashlib
import os
import platform
import re
import subprocess
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import psutil

from bench.figures import Figures
from bench.options import FETCH_CLIENTS, SUITES, Options
from bench.results import Entry, Results
from peers import hiveserver2, spark


def entry(figures: Figures, row: str, software: str, options: Options) -> Entry:
    now = datetime.now(UTC).strftime("%Y-%m-%d %H:%M")
    return Entry(figures, now, software, machine(), method(row, options))


def skep_software(binary: Path) -> str:
    # A version alone would not tell one build from the next.
    with binary.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:8]
    return f"{version_of(binary.absolute())} (SHA-256 {digest}), default settings"


def peer_software(server: str) -> str:
    return {
        "spark": f"Spark Thrift Server {version('pyspark')} with {settings(spark.TUNING)}",
        "hive": f"HiveServer2 {hiveserver2.VERSION} with {settings(hiveserver2.TUNING)}",
        "duckdb": f"DuckDB {version('duckdb')} in process, default settings",
    }[server]


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores shared by"
        f" client and server, {psutil.virtual_memory().total / 2**30:.0f} GiB,"
        f" Linux {platform.release()}, {version_of('java')}"
    )


def method(row: str, options: Options) -> str:
    warmed = f"after up to {options.warm_up:g} s of warm-up"
    if row == "start":
        return f"median of {options.starts} on fresh state"
    if row in ("select", "connect"):
        return f"median of {options.repeats} rounds {warmed}"
    if row in ("lookups", "lookups-key"):
        return f"the first {options.window:g} s, and as long {warmed}"
    if row in (*SUITES, "expressions", *FETCH_CLIENTS):
        return f"a first run, and the median of {options.warm_runs} more"
    return ""


def render(results: Results) -> str:
    """Rows from different builds or machines are listed apart, so that a mixture shows."""
    groups = defaultdict[tuple[str, str], dict[str, Entry]](dict)
    for rows in results.entries.values():
        for row, taken in rows.items():
            groups[taken.machine, taken.software][row] = taken
    lines = [
        f"- Client: hive-jdbc {results.driver} where no other is named, SASL PLAIN over loopback",
        "- Every answer of TPC-H and TPC-DS is checked against DuckDB's on the same Parquet files",
        "- Skep's memory, and that ratio, are the gateway's alone; its workers are summed apart",
    ]
    for hardware in dict.fromkeys(hardware for hardware, _ in groups):
        lines.append(f"- On {hardware}:")
        for (place, software), rows in groups.items():
            if place == hardware:
                lines += software_lines(software, rows)
    return "\n".join(lines)


def software_lines(software: str, rows: Mapping[str, Entry]) -> list[str]:
    times = [taken.taken for taken in rows.values()]
    by_method = defaultdict[str, list[str]](list)
    for row, taken in rows.items():
        by_method[taken.method].append(row)
    return [
        f"  - {software}, from {min(times)} to {max(times)} UTC",
        *(f"    - {', '.join(names)}{how and ': '}{how}" for how, names in by_method.items()),
    ]


def settings(values: Mapping[str, str]) -> str:
    return ", ".join(f"`{key}={value}`" for key, value in values.items())


def version_of(program: str | Path) -> str:
    return subprocess.check_output([program, "--version"], text=True).splitlines()[0]
