"""LOAD LABEL of TPC-H's lineitem, beside DuckDB writing the same sorted table."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import duckdb

from bench import memory
from bench.figures import Load
from bench.options import LARGE_FACTOR, Options
from peers import jdbc, skep, tpch

# The files are sorted by the first, so only the second calls for real sorting.
ORDERS = ["l_orderkey", "l_shipdate, l_orderkey"]
ROUNDS = 3
MEMORY_LIMIT = "1GB"
CHECK = (
    "SELECT CAST(count(*) AS STRING), CAST(sum(l_orderkey) AS STRING), "
    "CAST(sum(l_extendedprice) AS STRING), CAST(sum(length(l_comment)) AS STRING) FROM lineitem"
)


def measure(binary: Path, options: Options) -> Iterator[Load]:
    cases: list[tuple[float, str, str | None, int]]
    cases = [(options.scale, order, None, ROUNDS) for order in ORDERS]
    cases += [(options.scale * LARGE_FACTOR, ORDERS[1], MEMORY_LIMIT, 1)]
    with jdbc.client(options.driver, timeout=3600) as client:
        for scale, order, limit, rounds in cases:
            folder, figures = tpch.dataset(scale).folder / "lineitem", []
            for _ in range(rounds):
                duck_seconds, answer = in_duckdb(folder, order, limit)
                figures.append(
                    (duck_seconds, *in_skep(client, binary, folder, order, limit, answer))
                )
            duck_times, times, peaks = zip(*figures, strict=True)
            label = f"scale {scale:g}, sorted by `{order}`" + (f", in {limit}" if limit else "")
            yield Load(label, median(duck_times), median(times), max(peaks))


def in_duckdb(folder: Path, order: str, limit: str | None) -> tuple[float, list[object]]:
    """The time until the table is on disk, and the answer to `CHECK`."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        duckdb.connect(
            Path(scratch, "tpch.db"), config={"memory_limit": limit} if limit else {}
        ) as database,
    ):
        start = time.perf_counter()
        database.read_parquet(f"{folder}/*.parquet").order(order).create("lineitem")
        database.execute("CHECKPOINT")
        return time.perf_counter() - start, list(database.execute(CHECK).fetchall()[0])


def in_skep(
    client: jdbc.Client,
    binary: Path,
    folder: Path,
    order: str,
    limit: str | None,
    answer: list[object],
) -> tuple[float, int]:
    """The time until SHOW LOAD says FINISHED, and the most memory that the job worker held."""
    settings = {"worker.memory_limit": limit} if limit else {}
    with skep.serve(binary, settings=settings) as server, client.connect(server.url()) as session:
        session.query(f"CREATE TABLE files USING parquet LOCATION '{folder}'")
        session.query(
            "CREATE TABLE lineitem DUPLICATE KEY (l_orderkey) DISTRIBUTED BY HASH (l_orderkey) "
            f"ORDER BY ({order}) AS SELECT * FROM files LIMIT 0"
        )
        start = time.perf_counter()
        session.query(
            f"LOAD LABEL l (DATA INFILE ('{folder}/*.parquet') INTO TABLE lineitem) WITH BROKER"
        )
        while (shown := session.query("SHOW LOAD").rows[0])[2] not in ("FINISHED", "CANCELLED"):
            time.sleep(0.05)
        seconds, peak = time.perf_counter() - start, memory.largest_peak(server)
        if session.query(CHECK).rows != [answer]:
            raise AssertionError(f"the loaded table differs from DuckDB's: {shown}")
        return seconds, peak
