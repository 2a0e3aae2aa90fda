"""Writes the figures as Markdown: the targets first, and then the detail."""

from collections.abc import Iterator, Mapping

from bench import conditions, expressions
from bench.figures import Comparison, Figures, Limited, Load, Suite
from bench.markdown import ABSENT, Row, duration, factor, rate, ratio, size, table
from bench.memory import Memory
from bench.options import FETCH_CLIENTS, LARGE_FACTOR
from bench.results import Results
from bench.targets import Target, targets

NAMES = {"skep": "Skep", "spark": "Spark", "hive": "HiveServer2", "duckdb": "DuckDB"}
LATENCIES = {
    "start": "process start to first answer",
    "select": "`SELECT 1`",
    "connect": "connect, query, close",
}
LOOKUPS = {"lookups": "lookups on Parquet", "lookups-key": "lookups in a PRIMARY KEY table"}
FETCH_HEADER = ["Rows", "Time", "Rows a second", "Server's CPU", "Client's CPU", "Server to client"]
LOAD_HEADER = ["Load of `lineitem`", "DuckDB", "Skep", "Skep's time", "Job worker's peak memory"]
LIMITED_HEADER = ["Skep, no limit", "Skep", "Slowdown", "DuckDB", "Worker's peak memory"]

Servers = Mapping[str, Figures]


def render(results: Results) -> str:
    servers = {name: results.figures(server) for server, name in NAMES.items()}
    skep, spark, labels = servers["Skep"], servers["Spark"], suite_labels(results.scale)
    sections = [
        table(
            ["Work", "Peer", "Skep", "Ratio", "Target", "Met"], [*map(target_row, targets(results))]
        ),
        "\n".join(f"- {line}" for line in problems(servers, labels)),
        table(
            [
                "First and warm",
                *(f"{name}, {run}" for name in servers for run in ("first", "warm")),
            ],
            list(first_and_warm_rows(servers, labels)),
            drop_empty_columns=True,
        ),
        table(["Fetch of `lineitem`", *FETCH_HEADER], list(fetch_rows(servers))),
        table(["Time", "Skep"], [[label, duration(time)] for label, time in skep.times.items()]),
        table(
            ["Resident memory", "Spark", "Skep", "Ratio", "Skep's workers"],
            memory_rows(spark, skep, labels),
        ),
        *warehouse_tables(servers, labels),
        table(LOAD_HEADER, [load_row(load) for load in skep.loads]),
        table(["Under a limit", *LIMITED_HEADER], [*map(limited_row, skep.limited)]),
        *(limited_queries(suite) for suite in skep.limited if len(suite.seconds) > 1),
        table(["Short query", "Idle", "Saturated", "Slowdown"], [*map(slowdown, skep.isolation)]),
        table(
            ["Weights", "Processor time"],
            [[f"{weight} to 1", f"{share:.2f} to 1"] for weight, share in skep.shares.items()],
        ),
        table(
            ["An executor is", "The scheduler logs its loss after"],
            [[fate, duration(seconds)] for fate, seconds in skep.recovery.items()],
        ),
        *(by_query(row, label, suites_of(servers, row)) for row, label in labels.items()),
        conditions.render(results),
    ]
    return "\n\n".join(filter(None, sections))


def suite_labels(scale: float) -> dict[str, str]:
    return {
        "tpch": f"TPC-H scale {scale:g} on Parquet",
        "tpch-uncached": f"TPC-H scale {scale:g} on Parquet, 1 KiB of cache",
        "tpch-tables": f"TPC-H scale {scale:g} on own tables",
        "tpcds": f"TPC-DS scale {scale:g} on Parquet",
        "tpch-large": f"TPC-H scale {scale * LARGE_FACTOR:g} on Parquet",
        "expressions": "expressions over `lineitem`",
    }


def suites_of(servers: Servers, row: str) -> dict[str, Suite]:
    return {name: figures.suites[row] for name, figures in servers.items() if row in figures.suites}


def target_row(target: Target) -> Row:
    met = {True: "yes", False: "no", None: "not measured"}[target.met]
    if target.wrong:
        met += ": wrong or failed queries"
    return [target.work, target.peer, target.skep, factor(target.ratio), str(target.goal), met]


def problems(servers: Servers, labels: Mapping[str, str]) -> Iterator[str]:
    for row, label in labels.items():
        for name, suite in suites_of(servers, row).items():
            for number, problem in suite.problems.items():
                yield f"**{name}, {label}, Q{number}**: {problem}"


def first_and_warm_rows(servers: Servers, labels: Mapping[str, str]) -> Iterator[Row]:
    for row, label in LATENCIES.items():
        cells = [label]
        for figures in servers.values():
            runs = getattr(figures, row)
            cells += [duration(runs.first), duration(runs.warm)] if runs else [ABSENT] * 2
        yield cells
    for row, label in LOOKUPS.items():
        cells = [label]
        for figures in servers.values():
            runs = figures.lookups.get(row)
            cells += [rate(runs.first), rate(runs.warm)] if runs else [ABSENT] * 2
        yield cells
    for row, label in labels.items():
        cells = [label]
        for figures in servers.values():
            suite = figures.suites.get(row, Suite({}, {}, {}))
            cells += [duration(sum(run.values()) or None) for run in (suite.first, suite.warm)]
        yield cells


def fetch_rows(servers: Servers) -> Iterator[Row]:
    for name, figures in servers.items():
        for row, runs in figures.fetches.items():
            for run, fetch in (("first", runs.first), ("warm", runs.warm)):
                yield [
                    f"{name}, {FETCH_CLIENTS[row]}, {run}",
                    f"{fetch.rows:,}",
                    duration(fetch.seconds),
                    f"{fetch.rows / fetch.seconds:,.0f}",
                    duration(fetch.server_cpu),
                    duration(fetch.client_cpu),
                    factor(ratio(fetch.server_cpu, fetch.client_cpu)),
                ]


def memory_rows(spark: Figures, skep: Figures, labels: Mapping[str, str]) -> list[Row]:
    def by_label(figures: Figures) -> dict[str, Memory | None]:
        after = {f"after {labels[row]}": suite.memory for row, suite in figures.suites.items()}
        return {**figures.memory, **after}

    def row(label: str, spark: Memory | None, skep: Memory | None) -> Row:
        jvm = spark.server if spark else None
        gateway, workers = (skep.server, skep.workers) if skep else (None, None)
        return [label, size(jvm), size(gateway), factor(ratio(jvm, gateway)), size(workers)]

    ours, theirs = by_label(skep), by_label(spark)
    return [
        *(row(label, theirs.get(label), ours.get(label)) for label in ours | theirs),
        ["private to one idle worker, largest", ABSENT, ABSENT, ABSENT, size(skep.idle_worker)],
    ]


def warehouse_tables(servers: Servers, labels: Mapping[str, str]) -> list[str]:
    skep, loaded = servers["Skep"], suites_of(servers, "tpch-tables")
    lookups = [
        [
            row.label,
            duration(row.baseline),
            duration(row.seconds),
            factor(row.baseline / row.seconds),
        ]
        for row in skep.warehouse_lookups
    ]
    return [
        table(
            [labels["tpch-tables"], "Load"],
            [[name, duration(suite.load)] for name, suite in loaded.items()],
        ),
        table(["Warehouse", "Skep on Parquet files", "Skep on warehouse tables", "Ratio"], lookups),
        table(
            ["Small inserts", "Loaded at once", "Loaded bit by bit", "Slowdown"],
            [*map(slowdown, skep.small_inserts)],
        ),
    ]


def by_query(row: str, label: str, suites: Mapping[str, Suite]) -> str:
    """The ratios are of warm times, each the way round that its target has it."""

    def warm(name: str, number: int) -> float | None:
        return suites[name].warm.get(number) if name in suites else None

    header = [label, *(f"{name}, {run}" for name in suites for run in ("first", "warm"))]
    runs = [run for suite in suites.values() for run in (suite.first, suite.warm)]
    rows = [
        [
            expressions.LABELS[number] if row == "expressions" else f"Q{number}",
            *(duration(run.get(number)) for run in runs),
            factor(ratio(warm("Spark", number), warm("Skep", number))),
            factor(ratio(warm("Skep", number), warm("DuckDB", number))),
        ]
        for number in sorted({number for run in runs for number in run})
    ]
    return table([*header, "Spark to Skep", "Skep to DuckDB"], rows, drop_empty_columns=True)


def slowdown(row: Comparison) -> Row:
    slower = f"{row.seconds / row.baseline:.2f}x"
    return [row.label, duration(row.baseline), duration(row.seconds), slower]


def limited_row(run: Limited) -> Row:
    finished = [seconds for seconds in run.duckdb if seconds is not None]
    duck = duration(sum(finished)) if finished else "out of memory"
    if 0 < len(finished) < len(run.duckdb):
        duck += f" for the {len(finished)} that it finished"
    both = Comparison(f"{run.label}, in {run.limit}", sum(run.unlimited), sum(run.seconds))
    return [*slowdown(both), duck, size(run.peak)]


def limited_queries(run: Limited) -> str:
    times = enumerate(zip(run.unlimited, run.seconds, run.duckdb, strict=True), start=1)
    rows = [
        [*slowdown(Comparison(f"Q{number}", free, limited)), duration(duck)]
        for number, (free, limited, duck) in times
    ]
    return table([f"{run.label}, in {run.limit}", *LIMITED_HEADER[:-1]], rows)


def load_row(load: Load) -> Row:
    share = f"{load.seconds / load.duckdb:.2f}x"
    return [load.label, duration(load.duckdb), duration(load.seconds), share, size(load.peak)]
