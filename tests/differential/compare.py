"""Judges whether two answers agree, allowing for what Hive and Spark merely write differently."""

import math
import re
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum

from differential.session import Answer, Cell, Refusal, Session

# So few that a filter can skip files by their statistics.
ROWS_PER_FILE = 2
NESTED = {"array", "map", "struct"}
_NUMBER = re.compile(r"-?\d+\.\d+(E-?\d+)?|0E-\d+")
_JSON_ESCAPES = {"\\n": "\n", "\\t": "\t", "\\r": "\r", "\\u0000": "\0"}


class Verdict(Enum):
    SAME = "agree"
    BOTH_REFUSE = "are refused by both"
    SPARK_REFUSES = "are refused by Spark alone"
    SKEP_REFUSES = "are refused by Skep alone"
    DIFFERENT = "differ"


@dataclass(frozen=True)
class Outcome:
    sql: str
    verdict: Verdict
    skep: Answer | Refusal
    spark: Answer | Refusal

    def __str__(self) -> str:
        sides = [_summary(self.skep, self.spark), _summary(self.spark, self.skep)]
        return f"{self.verdict.name}: {self.sql}\n    Skep:  {sides[0]}\n    Spark: {sides[1]}"


@dataclass
class Pair:
    """A session on each server, and all that they have been asked."""

    skep: Session
    spark: Session
    stores_tables: bool = False
    outcomes: list[Outcome] = field(default_factory=list)

    def prepare(self, sql: str) -> None:
        self.skep.column(sql)
        self.spark.column(sql)

    def define(self, name: str, columns: str, rows: list[str], partitioned_by: str = "") -> None:
        """Makes the rows a view of constants, or with `stores_tables` several Parquet files."""
        if not self.stores_tables:
            source = f"VALUES {', '.join(rows)} t({columns})"
            self.prepare(f"CREATE OR REPLACE TEMP VIEW {name} AS SELECT * FROM {source}")
            return
        layout = f"USING parquet PARTITIONED BY ({partitioned_by})".removesuffix(
            "PARTITIONED BY ()"
        )
        self.prepare(f"DROP TABLE IF EXISTS {name}")
        typed = f"SELECT * FROM VALUES {', '.join(rows)} t({columns}) WHERE false"
        self.prepare(f"CREATE TABLE {name} {layout} AS {typed}")
        for first in range(0, len(rows), ROWS_PER_FILE):
            some = ", ".join(rows[first : first + ROWS_PER_FILE])
            self.prepare(f"INSERT INTO {name} VALUES {some}")

    def compare(self, sql: str, *, ordered: bool = False) -> Outcome:
        skep, spark = self.skep.ask(sql), self.spark.ask(sql)
        return Outcome(sql, judge(skep, spark, ordered=ordered), skep, spark)

    def check(self, sql: str, *, ordered: bool = False) -> Outcome:
        self.outcomes.append(self.compare(sql, ordered=ordered))
        return self.outcomes[-1]

    def check_each(self, expressions: list[str], source: str = "") -> list[bool]:
        """Says which agree. They are asked together, since Spark is slow, and apart if need be."""
        outcome = self.compare(f"SELECT {', '.join(expressions)}{source}")
        if outcome.verdict is Verdict.SAME or len(expressions) == 1:
            self.outcomes.append(outcome)
            return [outcome.verdict is Verdict.SAME] * len(expressions)
        return [self.check_each([one], source)[0] for one in expressions]

    def faults(self) -> list[Outcome]:
        """Spark refusing what Skep answers breaks no query that works today."""
        faulty = (Verdict.DIFFERENT, Verdict.SKEP_REFUSES)
        return [outcome for outcome in self.outcomes if outcome.verdict in faulty]


def judge(skep: Answer | Refusal, spark: Answer | Refusal, *, ordered: bool) -> Verdict:
    if isinstance(skep, Refusal):
        if "Internal error" in skep.message:
            return Verdict.DIFFERENT
        return Verdict.BOTH_REFUSE if isinstance(spark, Refusal) else Verdict.SKEP_REFUSES
    if isinstance(spark, Refusal):
        return Verdict.SPARK_REFUSES
    if skep.types != spark.types or len(skep.rows) != len(spark.rows):
        return Verdict.DIFFERENT
    sides = [[_pieces(row, skep.types) for row in side.rows] for side in (skep, spark)]
    ours, theirs = sides if ordered else (sorted(rows, key=_rough) for rows in sides)
    return Verdict.SAME if all(map(_are_alike, ours, theirs)) else Verdict.DIFFERENT


def _pieces(row: tuple[Cell, ...], types: list[str]) -> list[Cell]:
    """The row's values, with each nested one taken apart."""
    pieces: list[Cell] = []
    for cell, name in zip(row, types, strict=True):
        if isinstance(cell, str) and name in NESTED:
            pieces += _nested_pieces(cell)
        elif isinstance(cell, float) and name == "float":
            pieces.append(float(f"{cell:.6e}"))
        elif isinstance(cell, str) and name.startswith("decimal") and "E" in cell:
            pieces.append(f"{Decimal(cell):f}")
        else:
            pieces.append(cell)
    return pieces


def _nested_pieces(text: str) -> list[Cell]:
    # Hive escapes strings, and quotes times and bytes. Spark does neither.
    bare = re.sub(r"\\u0000|\\.", lambda found: _JSON_ESCAPES.get(found[0], found[0][1]), text)
    words = re.split(r"([\[\]{},:])", bare.replace('"', ""))
    return [float(word) if _NUMBER.fullmatch(word) else word for word in words]


def _rough(row: list[Cell]) -> list[str]:
    return [f"{cell + 0.0:.5e}" if isinstance(cell, float) else repr(cell) for cell in row]


def _are_alike(ours: list[Cell], theirs: list[Cell]) -> bool:
    def is_alike(a: Cell, b: Cell) -> bool:
        if isinstance(a, float) and isinstance(b, float):
            return math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-300) or repr(a) == repr(b)
        return a == b

    return len(ours) == len(theirs) and all(map(is_alike, ours, theirs))


def _summary(own: Answer | Refusal, other: Answer | Refusal) -> str:
    if isinstance(own, Refusal):
        return own.message.splitlines()[0][:400]
    shared = other.rows if isinstance(other, Answer) else []
    rows = [row for row in own.rows if row not in shared] or own.rows
    return f"{', '.join(own.types)}: {len(own.rows)} rows, {rows[:6]}"[:600]
