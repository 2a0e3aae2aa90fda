"""Writes answers on which both servers agree as records for tests/sql, which need no Spark."""

import math

from differential.compare import Outcome, Verdict
from differential.session import Answer, Cell


def script(outcomes: list[Outcome], zone: str) -> str:
    records = [
        "# Recorded by tests/differential/run. Spark gave each of these answers too.\n",
        f"statement ok\nSET TIME ZONE '{zone}'\n",
    ]
    for outcome in outcomes:
        if outcome.verdict is Verdict.SAME and isinstance(outcome.skep, Answer):
            rows = sorted(" | ".join(map(_text, row)) for row in outcome.skep.rows)
            records.append("\n".join(["query T rowsort", outcome.sql, "----", *rows, ""]))
    return "\n".join(records)


def _text(cell: Cell) -> str:
    """As tests/sql/main.rs prints it."""
    match cell:
        case None:
            return "NULL"
        case bool():
            return str(cell).lower()
        case float() if math.isnan(cell):
            return "NaN"
        case float() if "e" in repr(cell):
            digits, exponent = repr(cell).split("e")
            return f"{digits}e{int(exponent)}"
        case bytes():
            return str(list(cell))
        case str() if not cell or cell.endswith(" "):
            return f"'{cell}'"
        case _:
            return str(cell).replace("\n", "\\n")
