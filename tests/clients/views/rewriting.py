"""Runs a query with rewriting on and off, and tells which views it read."""

import re
from collections import Counter
from dataclasses import dataclass

READS = re.compile(r"Reads the materialized view \w+\.(\w+)(, and its base tables)?")
OFF = {"enable_materialized_view_rewrite": "false"}


@dataclass(frozen=True)
class Answer:
    columns: list
    rows: list
    # Each name has a + after it if stale partitions came from the base tables.
    views: set


def answer(session, sql, **fields):
    operation = session.execute(sql, **fields)
    columns, rows, log = list(operation.columns().items()), operation.rows(), operation.log()
    operation.close()
    views = {name + "+" * bool(rest) for name, rest in READS.findall("\n".join(log))}
    # As text, NaN equals itself and the two zeros differ.
    return Answer(columns, [repr(row) for row in rows], views)


def views_read(session, sql, *, is_ordered=False):
    """Fails unless the answer is the one that the tables give."""
    rewritten, plain = answer(session, sql), answer(session, sql, confOverlay=OFF)
    assert not plain.views, sql
    assert rewritten.columns == plain.columns, sql
    arrange = list if is_ordered else Counter
    assert arrange(rewritten.rows) == arrange(plain.rows), f"{sql} on {rewritten.views}"
    return rewritten.views


def create_view(session, name, query, clauses="", **properties):
    properties = {"partition_refresh_number": "-1"} | properties
    listed = ", ".join(f'"{key}" = "{value}"' for key, value in properties.items())
    session.run(
        f"CREATE MATERIALIZED VIEW {name} REFRESH DEFERRED MANUAL {clauses} "
        f"PROPERTIES ({listed}) AS {query}"
    )
    refresh(session, name)


def refresh(session, name):
    session.run(f"REFRESH MATERIALIZED VIEW {name} WITH SYNC MODE")
