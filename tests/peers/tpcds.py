"""TPC-DS: Parquet files, queries and answers, all from DuckDB."""

import re
import tempfile
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from peers import references
from peers.answers import Rows, difference
from peers.cache import CACHE
from peers.duck import connect

QUERY_NUMBERS = range(1, 100)


@dataclass(frozen=True)
class Dataset:
    """The tables at one scale, each in its own subfolder."""

    folder: Path

    def attach_statements(self) -> list[str]:
        """What makes the tables known, to Skep or to Spark, in the current database."""
        return [
            f"CREATE TABLE {table.name} USING parquet LOCATION '{table}'"
            for table in sorted(self.folder.iterdir())
        ]

    @cached_property
    def duckdb_queries(self) -> dict[int, str]:
        with connect("tpcds") as database:
            return dict(database.execute("SELECT query_nr, query FROM tpcds_queries()").fetchall())

    def query(self, number: int) -> str:
        """In Hive's spelling, where double quotes make a string and not a name."""
        return re.sub(r'"([^"]*)"', r"`\1`", self.duckdb_queries[number]).strip().removesuffix(";")

    def answer(self, number: int) -> Rows:
        """DuckDB's answer over these same files, with NULL sorted as Spark sorts it."""
        return references.answer(self.folder, self.duckdb_queries[number])

    @cached_property
    def queries(self) -> dict[int, str]:
        return {number: self.query(number) for number in QUERY_NUMBERS}

    @cached_property
    def answers(self) -> dict[int, Rows]:
        return {number: self.answer(number) for number in QUERY_NUMBERS}

    def check(self, number: int, rows: Rows) -> None:
        """Raises AssertionError unless `rows` answer that query."""
        if problem := difference(rows, self.answers[number]):
            raise AssertionError(f"TPC-DS query {number}: {problem}")


def dataset(scale: float) -> Dataset:
    """The data at `scale`, generated into the cache the first time."""
    folder = CACHE / "tpcds" / f"duckdb-{version('duckdb')}-scale-{scale:g}"
    if not folder.exists():
        _generate(scale, folder)
    return Dataset(folder)


def _generate(scale: float, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Renamed into place, so that an interrupted run never leaves half a data set.
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch, connect("tpcds") as database:
        staged = Path(scratch, "tables")
        database.execute(f"CALL dsdgen(sf = {scale})")
        for (table,) in database.execute("SHOW TABLES").fetchall():
            (staged / table).mkdir(parents=True)
            database.table(table).write_parquet(str(staged / table / "data.parquet"))
        staged.rename(folder)
