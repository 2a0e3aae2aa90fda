"""Warehouse tables, each beside the same rows in Parquet files or in a table loaded at once."""

import random
import time
from collections.abc import Callable
from statistics import median

from bench.figures import Comparison, Figures
from bench.options import Options
from peers import jdbc, tpch

LOOKUP_ROWS = 10_000_000
LOOKUPS = 5_000
BASE_ROWS = 1_000_000
SMALL_INSERTS, ROWS_PER_INSERT = 1_000, 10
KEY_MODELS = ["DUPLICATE", "AGGREGATE", "UNIQUE", "PRIMARY"]
READS = 101
SETTLING_SECONDS = 600


def measure(connection: jdbc.Connection, options: Options) -> Figures:
    return Figures(
        warehouse_lookups=lookups(connection, options),
        small_inserts=[row for model in KEY_MODELS for row in small_inserts(connection, model)],
    )


def load_tpch(connection: jdbc.Connection, data: tpch.Dataset) -> float:
    """Copies the tables of the current database to a new one, which becomes current."""
    start = time.perf_counter()
    for statement in ("CREATE DATABASE warehouse", "USE warehouse"):
        connection.query(statement)
    for statement in data.warehouse_statements("default"):
        connection.query(statement)
    for table in tpch.TABLES:
        connection.query(f"ALTER TABLE {table} COMPACT")
    return time.perf_counter() - start


def lookups(connection: jdbc.Connection, options: Options) -> list[Comparison]:
    rows = (
        "SELECT id, concat('customer ', id) AS name, CAST(id * 7 % 1000 AS INT) AS score, "
        f"date_add('2020-01-01', CAST(id % 2000 AS INT)) AS joined FROM range({LOOKUP_ROWS})"
    )
    connection.query(f"CREATE TABLE in_files STORED AS PARQUET AS {rows}")
    connection.query(f"CREATE TABLE by_key PRIMARY KEY (id) DISTRIBUTED BY HASH (id) AS {rows}")
    connection.query("ALTER TABLE by_key COMPACT")
    chance = random.Random(1)

    def lookup(table: str) -> float:
        key = chance.randrange(LOOKUP_ROWS)
        result = connection.query(f"SELECT * FROM {table} WHERE id = {key}")
        if [row[:3] for row in result.rows] != [[key, f"customer {key}", key * 7 % 1000]]:
            raise AssertionError(f"the lookup of {key} gave {result.rows}")
        return result.seconds

    # Warms the client, and no cache of the server's.
    connection.time_queries("SELECT 1, 'one', DATE '2020-01-01'", 20_000)
    in_files = [lookup("in_files") for _ in range(options.repeats)]
    by_key = [lookup("by_key") for _ in range(LOOKUPS)]
    label = f"lookup among {LOOKUP_ROWS:,} rows"
    return [
        Comparison(
            f"{label}, median of the first 100", median(in_files[:100]), median(by_key[:100])
        ),
        Comparison(f"{label}, median", median(in_files), median(by_key)),
        Comparison(f"{label}, 99th percentile", percentile(in_files), percentile(by_key)),
    ]


def percentile(times: list[float]) -> float:
    return sorted(times)[len(times) * 99 // 100]


def small_inserts(connection: jdbc.Connection, model: str) -> list[Comparison]:
    """Two tables get the same rows, one at once and one bit by bit. Only the server compacts."""
    value = "BIGINT SUM" if model == "AGGREGATE" else "BIGINT"
    chance = random.Random(1)
    keys = chance.sample(range(BASE_ROWS), SMALL_INSERTS * ROWS_PER_INSERT)
    tables = [f"{model}_at_once", f"{model}_bit_by_bit"]
    for table, step in zip(tables, (len(keys), ROWS_PER_INSERT), strict=True):
        connection.query(
            f"CREATE TABLE {table} (id BIGINT, amount {value}) {model} KEY (id) "
            "DISTRIBUTED BY HASH (id)"
        )
        connection.query(f"INSERT INTO {table} SELECT id, id % 100 FROM range({BASE_ROWS})")
        for first in range(0, len(keys), step):
            rows = ", ".join(f"({key}, 1000)" for key in keys[first : first + step])
            connection.query(f"INSERT INTO {table} VALUES {rows}")
        if step == len(keys):
            connection.query(f"ALTER TABLE {table} COMPACT")

    def read() -> list[float]:
        sql = "SELECT count(*), sum(amount), max(id) FROM {} WHERE amount % 3 < 2"
        rounds = [[connection.query(sql.format(table)) for table in tables] for _ in range(READS)]
        if any(first.rows != second.rows for first, second in rounds):
            raise AssertionError(f"the two {model} KEY tables differ")
        return [
            median(result.seconds for result in results) for results in zip(*rounds, strict=True)
        ]

    straight_after = read()
    until(lambda: not connection.drain(f"SHOW TABLETS FROM {tables[1]} WHERE Runs > 1"))
    label = f"{model} KEY, read after {SMALL_INSERTS:,} small inserts"
    return [
        Comparison(f"{label}, straight away", *straight_after),
        Comparison(f"{label}, once compacted", *read()),
    ]


def until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + SETTLING_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError("the table was never compacted")
        time.sleep(0.2)
