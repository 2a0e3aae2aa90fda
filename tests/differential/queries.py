"""Seeded random queries with joins, subqueries, grouping, windows and set operations."""

import random

from differential.compare import Pair

TABLES = ("r", "s", "u")
AGGREGATES = ("count(*)", "count({})", "sum({})", "max({})", "min({})", "count(DISTINCT {})")
JOINS = ("JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN", "LEFT SEMI JOIN", "LEFT ANTI JOIN")
FRAMES = (
    "",
    "RANGE BETWEEN 1 PRECEDING AND 1 FOLLOWING",
    "RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
    "RANGE BETWEEN 2 PRECEDING AND 1 PRECEDING",
)


class Writer:
    """Every table and query has the two whole-number columns `a` and `b`."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.aliases = 0

    def query(self, depth: int) -> str:
        pick = self.rng.choice
        if depth > 0 and self.rng.random() < 0.15:
            operator = f"{pick(['UNION', 'INTERSECT', 'EXCEPT'])} {pick(['', 'ALL'])}"
            return f"({self.query(depth - 1)}) {operator} ({self.query(depth - 1)})"
        source, columns = self.source(depth)
        if self.rng.random() < 0.6:
            source += f" WHERE {self.condition(columns, depth)}"
        key, other = pick(columns), pick(columns)
        aggregate = pick(AGGREGATES).format(other)
        order = f"ORDER BY {pick(columns)} {pick(['', 'DESC', 'NULLS LAST'])}"
        window = f"OVER (PARTITION BY {pick(columns)} % 2 {order} {pick(FRAMES)})"
        value = self.value(columns, depth)
        return pick(
            [
                f"SELECT {key} a, {value} b FROM {source}",
                f"SELECT {value} a, count(*) b FROM {source} GROUP BY 1",
                f"SELECT DISTINCT {key} a, {value} b FROM {source}",
                f"SELECT {key} a, {value} b FROM {source} ORDER BY 1, 2 DESC LIMIT 4",
                f"SELECT {key} a, if({self.condition(columns, depth)}, 1, 0) b FROM {source}",
                f"SELECT {key} a, {aggregate} b FROM {source} GROUP BY 1 HAVING count(*) < 4",
                f"SELECT {key} a, {aggregate} b FROM {source} GROUP BY CUBE({key}, {other} + 1)",
                f"SELECT {key} a, {aggregate.replace('DISTINCT', '')} {window} b FROM {source}",
            ]
        )

    def table(self, depth: int) -> tuple[str, list[str]]:
        self.aliases += 1
        alias = f"t{self.aliases}"
        is_nested = depth > 0 and self.rng.random() < 0.4
        table = f"({self.query(depth - 1)})" if is_nested else self.rng.choice(TABLES)
        return f"{table} {alias}", [f"{alias}.a", f"{alias}.b"]

    def source(self, depth: int) -> tuple[str, list[str]]:
        left, columns = self.table(depth)
        if self.rng.random() < 0.6:
            return left, columns
        (right, others), join = self.table(depth), self.rng.choice(JOINS)
        source = f"{left} {join} {right} ON {self.link(columns, others)}"
        return source, columns if "SEMI" in join or "ANTI" in join else columns + others

    def link(self, left: list[str], right: list[str]) -> str:
        pick = self.rng.choice
        test = f"{pick(left)} {pick(['=', '=', '=', '<', '<=>', '<>'])} {pick(right)}"
        if self.rng.random() < 0.3:
            return f"({test} {pick(['AND', 'AND', 'OR'])} {self.condition(left + right, 0)})"
        return test

    def subquery(self, outer: list[str], depth: int, *, is_single: bool) -> str:
        pick = self.rng.choice
        source, columns = self.source(depth - 1)
        tests = [self.link(columns, outer)] if self.rng.random() < 0.75 else []
        tests += [self.condition(columns, depth - 1)] if self.rng.random() < 0.4 else []
        source += f" WHERE {' AND '.join(tests)}" if tests else ""
        column = pick(columns)
        aggregate = pick(AGGREGATES).format(column)
        single = [
            f"{aggregate} FROM {source}",
            f"{aggregate} + 1 FROM {source} HAVING count(*) <> 1",
            f"{column} FROM {source} ORDER BY 1 DESC LIMIT 1",
        ]
        several = [f"{column} FROM {source}"] * 4 + [f"{aggregate} FROM {source} GROUP BY {column}"]
        return f"(SELECT {pick(single if is_single else single + several)})"

    def value(self, columns: list[str], depth: int) -> str:
        if depth > 0 and self.rng.random() < 0.3:
            return self.subquery(columns, depth, is_single=True)
        column = self.rng.choice(columns)
        return self.rng.choice([column, column, f"{column} + 1", f"nvl({column}, 2)", "1"])

    def condition(self, columns: list[str], depth: int) -> str:
        pick, chance = self.rng.choice, self.rng.random()
        if chance < 0.2:
            terms = (self.condition(columns, depth), self.condition(columns, 0))
            return f"{pick(['', 'NOT'])} ({terms[0]} {pick(['AND', 'OR'])} {terms[1]})"
        if depth > 0 and chance < 0.7:
            test = pick(["EXISTS", "NOT EXISTS", f"{pick(columns)} IN", f"{pick(columns)} NOT IN"])
            return f"{test} {self.subquery(columns, depth, is_single=False)}"
        if chance > 0.9:
            return f"{pick(columns)} IS {pick(['', 'NOT'])} NULL"
        return f"{pick(columns)} {pick(['=', '<', '>=', '<>'])} {self.value(columns, depth)}"


def run(pair: Pair, seed: int, count: int) -> None:
    rng = random.Random(seed)
    for table in TABLES:
        cells = [rng.choice(["NULL", "0", "1", "1", "2", "3", "4"]) for _ in range(14)]
        rows = [f"({a}, {b})" for a, b in zip(cells[::2], cells[1::2], strict=True)]
        pair.define(table, "a, b", rows, partitioned_by="b" if table == "u" else "")
    for _ in range(count):
        pair.check(Writer(rng).query(2))
