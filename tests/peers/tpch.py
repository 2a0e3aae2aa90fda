"""TPC-H: Parquet files from tpchgen, and the queries and their answers from DuckDB."""

import subprocess
import tempfile
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from peers import references
from peers.answers import Rows, difference
from peers.cache import CACHE, SCRIPTS, installed
from peers.duck import connect

TABLES = ("customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier")
QUERY_NUMBERS = range(1, 23)
# Each table's key as the standard gives it. That of lineitem is not its first columns.
KEYS = {
    "customer": ("PRIMARY", "c_custkey"),
    "lineitem": ("DUPLICATE", "l_orderkey"),
    "nation": ("PRIMARY", "n_nationkey"),
    "orders": ("PRIMARY", "o_orderkey"),
    "part": ("PRIMARY", "p_partkey"),
    "partsupp": ("PRIMARY", "ps_partkey, ps_suppkey"),
    "region": ("PRIMARY", "r_regionkey"),
    "supplier": ("PRIMARY", "s_suppkey"),
}


@dataclass(frozen=True)
class Dataset:
    """The tables at one scale, each in its own subfolder."""

    folder: Path

    def attach_statements(self) -> list[str]:
        """What makes the tables known, to Skep or to Spark, in the current database."""
        return [
            f"CREATE TABLE {table} USING parquet LOCATION '{self.folder / table}'"
            for table in TABLES
        ]

    def warehouse_statements(self, attached_in: str) -> list[str]:
        """What copies the tables of another database to warehouse tables in the current one."""
        return [
            f"CREATE TABLE {table} {model} KEY ({key}) DISTRIBUTED BY HASH ({key}) "
            f"AS SELECT * FROM {attached_in}.{table}"
            for table, (model, key) in KEYS.items()
        ]

    @cached_property
    def queries(self) -> dict[int, str]:
        """The text of each query by its number, with no final semicolon."""
        with connect("tpch") as database:
            rows = database.execute("SELECT query_nr, query FROM tpch_queries()").fetchall()
        return {number: text.strip().removesuffix(";") for number, text in rows}

    @cached_property
    def answers(self) -> dict[int, Rows]:
        """DuckDB's answer to each query over these same files."""
        return {n: references.answer(self.folder, sql) for n, sql in self.queries.items()}

    def check(self, number: int, rows: Rows) -> None:
        """Raises AssertionError unless `rows` answer that query."""
        if problem := difference(rows, self.answers[number]):
            raise AssertionError(f"TPC-H query {number}: {problem}")


def dataset(scale: float) -> Dataset:
    """The data at `scale`, generated into the cache the first time."""
    folder = CACHE / "tpch" / f"tpchgen-{version('tpchgen-cli')}-scale-{scale:g}"
    if not folder.exists():
        _generate(scale, folder)
    return Dataset(folder)


def _generate(scale: float, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Renamed into place, so that an interrupted run never leaves half a data set.
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        staged = Path(scratch, "tables")
        # Asking for parts, even one, is what gives each table a folder.
        options = [f"--scale-factor={scale:g}", "--parts=1", f"--output-dir={staged}", "--quiet"]
        subprocess.run([installed(SCRIPTS / "tpchgen-cli"), "parquet", *options], check=True)
        staged.rename(folder)
