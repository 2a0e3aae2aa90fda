"""Seeded random expressions over a table of awkward values."""

import random

from differential.compare import Pair
from differential.values import values

ROWS = 12
# The kinds of columns in each class, and the forms that give one. `{n}` is any number, and so on.
COLUMNS = {
    "i": "tinyint int bigint small",
    "n": "decimal wide double float numeral",
    "s": "text numeral part",
    "b": "boolean",
    "t": "date timestamp",
    "a": "ints",
}
FORMS = {
    "i": """({i} + {i}); ({i} - {i}); ({i} * {i}); ({i} % {i}); ({i} DIV {i}); pmod({i}, {i});
        (- {i}); ({i} & {i}); ({i} ^ {i}); CAST({n} AS INT); CAST({n} AS TINYINT); length({s});
        CAST({s} AS BIGINT); datediff({t}, {t}); month({t}); size({a}); {a}[1]; abs({i});
        if({b}, {i}, {i}); coalesce({i}, {i}); nullif({i}, {i}); greatest({i}, {i}); hash({i});
        aggregate({a}, 0L, (sum, x) -> sum + x * {i}); TRY_CAST({n} AS SMALLINT)""",
    "n": """{i}; {i}; ({n} + {n}); ({n} - {n}); ({n} * {n}); ({n} / {n}); ({n} % {n}); (- {n});
        round({n}, 2); bround({n}); floor({n}); CAST({n} AS DECIMAL(12,4)); CAST({s} AS DOUBLE);
        CASE WHEN {b} THEN {n} ELSE {n} END; nvl({n}, {n}); abs({n}); 1.5; 0.001; 100""",
    "s": """CAST({n} AS STRING); CAST({t} AS STRING); ({s} || {s}); concat({i}, {b}); upper({s});
        substr({s}, {i} % 5, 3); trim({s}); CASE {i} WHEN 1 THEN {s} WHEN 0 THEN {n} END;
        concat_ws('-', {s}, {s}); replace({s}, {s}, '_'); CAST({a} AS STRING); nvl({s}, {i})""",
    "b": """({n} = {n}); ({n} < {n}); ({n} <=> {n}); ({s} >= {s}); ({s} = {n}); ({t} > {t});
        ({b} AND {b}); ({b} OR {b}); (NOT {b}); ({n} IS NULL); ({b} IS NOT FALSE); ({a} < {a});
        ({n} IN ({n}, {n})); ({i} NOT IN (0, 1, NULL, 7)); ({n} BETWEEN {n} AND {n});
        ({s} LIKE '%a%'); ({t} <= '2024-03-01'); exists({a}, x -> x > {i}); CAST({n} AS BOOLEAN)""",
    "t": """date_add({t}, CAST({i} % 99 AS INT)); ({t} + INTERVAL 1 MONTH); last_day({t});
        ({t} - INTERVAL 36 HOURS); date_trunc('day', {t}); CAST({t} AS DATE); coalesce({t}, {t})""",
    "a": """array(CAST({i} AS INT), 2); filter({a}, x -> x > {n}); sort_array({a});
        transform({a}, (x, i) -> x + i); array_union({a}, {a}); concat({a}, {a})""",
}


class _Blanks(dict[str, str]):
    """Fills each blank of a form with an expression of its own."""

    def __init__(self, rng: random.Random, depth: int) -> None:
        self.rng, self.depth = rng, depth

    def __missing__(self, name: str) -> str:
        return _expression(name, self.rng, self.depth - 1)


def _expression(name: str, rng: random.Random, depth: int) -> str:
    if depth > 0 and rng.random() < 0.85:
        return rng.choice(FORMS[name].split(";")).strip().format_map(_Blanks(rng, depth))
    kind = rng.choice(COLUMNS[name].split())
    return f"a_{kind}" if rng.random() < 0.7 else rng.choice(values(kind))


def run(pair: Pair, seed: int, count: int) -> None:
    rng = random.Random(seed)
    kinds = sorted({kind for kinds in COLUMNS.values() for kind in kinds.split()})
    rows = (", ".join([str(i), *(rng.choice(values(k)) for k in kinds)]) for i in range(ROWS))
    names = ", ".join(f"a_{kind}" for kind in kinds)
    pair.define("awkward", f"i, {names}", [f"({row})" for row in rows])
    for _ in range(0, count, 5):
        expressions = [_expression(rng.choice("innsbbta"), rng, 3) for _ in range(4)]
        pair.check_each(expressions, ", i FROM awkward")
        pair.check(f"SELECT i FROM awkward WHERE {_expression('b', rng, 3)}")
