"""What a warehouse table should hold, kept in a list, and random SQL with its meaning in Python.

A row is a dictionary by `Column`, so it is unaffected when a column is renamed.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass

COMPARISONS = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def _skipping_nulls(combine):
    return lambda old, new: new if old is None else old if new is None else combine(old, new)


AGGREGATIONS = {
    "SUM": _skipping_nulls(operator.add),
    "MIN": _skipping_nulls(min),
    "MAX": _skipping_nulls(max),
    "REPLACE": lambda _, new: new,
    "REPLACE_IF_NOT_NULL": _skipping_nulls(lambda _, new: new),
    "BITMAP_UNION": operator.or_,
}
# They sort by bytes, and some begin with others.
GROUPS = ["", "a", "ab", "b", "é"]
TEXT = "VARCHAR(20)"


@dataclass(eq=False)
class Column:
    name: str
    type: str
    aggregation: str = ""
    default: int | None = None

    def declaration(self):
        default = "" if self.default is None else f'DEFAULT "{self.default}"'
        return f"{self.name} {self.type} {self.aggregation} {default}".strip()

    def literal(self, value):
        if value is None:
            return "NULL"
        if self.type == "BITMAP":
            return f"bitmap_from_string('{self.shown(value)}')"
        return f"DATE '{value}'" if self.type == "DATE" else repr(value)

    def selected(self):
        return f"bitmap_to_string({self.name})" if self.type == "BITMAP" else self.name

    def shown(self, value):
        return ",".join(map(str, sorted(value))) if self.type == "BITMAP" else value

    def value(self, number):
        """The value that stands for a number. One in seven is NULL."""
        if self.type == "BITMAP":
            return frozenset([number % 50])
        if number % 7 == 0:
            return None
        return f"s{number}" if self.type == TEXT else number - 40

    def formula(self, number):
        """`value`, in SQL."""
        if self.type == "BITMAP":
            return f"to_bitmap({number} % 50)"
        value = f"concat('s', {number})" if self.type == TEXT else f"{number} - 40"
        return f"if({number} % 7 = 0, NULL, {value})"


@dataclass(frozen=True)
class Partition:
    name: str
    # As they follow VALUES. None if they cannot be declared.
    bounds: str | None
    values: tuple


def partitioning(scheme, is_nullable):
    """The type of the column `p`, the clause, and the partitions."""
    null = (None,) if is_nullable else ()
    if scheme == "expression":
        partitions = [
            Partition(
                f"p20240{month}",
                f'[("2024-0{month}-01"), ("2024-0{month + 1}-01"))',
                (f"2024-0{month}-01", f"2024-0{month}-{last}"),
            )
            for month, last in [(1, 31), (2, 29), (3, 31)]
        ]
        partitions += [Partition("pnull", None, null)] * is_nullable
        return "DATE", "date_trunc('month', p)", partitions
    if scheme == "range":
        column_type = "INT"
        partitions = [
            Partition("low", 'LESS THAN ("0")', (-(2**31), -1, *null)),
            Partition("middle", '[("0"), ("10"))', (0, 9)),
            Partition("high", '[("10"), ("300"))', (10, 256, 299)),
        ]
    else:
        column_type = TEXT
        partitions = [
            Partition("outer_ones", f'IN ("a", "z"{", NULL" * is_nullable})', ("a", "z", *null)),
            Partition("inner_ones", 'IN ("ab", "m")', ("ab", "m")),
            Partition("single", 'IN ("n")', ("n",)),
        ]
    declared = ", ".join(f"PARTITION {one.name} VALUES {one.bounds}" for one in partitions)
    return column_type, f"{scheme.upper()} (p) ({declared})", partitions


@dataclass(frozen=True)
class Predicate:
    sql: str
    # True, False or None.
    test: Callable

    def filter(self, rows):
        return [row for row in rows if self.test(row)]


EVERYTHING = Predicate("true", lambda _: True)


class Table:
    """Keyed by `k`, `g` and the partition column `p`, in a random order."""

    def __init__(self, random, name, kind, scheme, buckets):
        self.random, self.name, self.model = random, name, kind.split("-")[0]
        self.is_nullable = self.model != "PRIMARY"
        self.makes_partitions = scheme == "expression"
        p_type, clause, self.partitions = partitioning(scheme, self.is_nullable)
        self.existing = set() if self.makes_partitions else set(self.partitions)
        self.k, self.g, self.p = Column("k", "INT"), Column("g", TEXT), Column("p", p_type)
        self.key = random.sample([self.k, self.g, self.p], 3)
        self.groups = GROUPS + [None] * self.is_nullable
        values = [
            Column("total", "BIGINT", "SUM"),
            Column("least_one", "INT", "MIN", default=5),
            Column("greatest_one", TEXT, "MAX"),
            Column("latest", TEXT, "REPLACE"),
            Column("known", "INT", "REPLACE_IF_NOT_NULL"),
        ]
        if self.model == "AGGREGATE":
            values.append(Column("members", "BITMAP", "BITMAP_UNION"))
        else:
            values = [Column(one.name, one.type, default=one.default) for one in values]
        self.columns, self.rows = self.key + values, []

        order = []
        if kind == "PRIMARY-ordered" or (self.model == "DUPLICATE" and random.random() < 0.5):
            order = [random.choice(values), random.choice(self.key)]
        elif self.model in ("AGGREGATE", "UNIQUE") and random.random() < 0.5:
            order = random.sample(self.key, 3)
        spreads = [[self.k], [self.g], [self.g, self.k]]
        spread = random.choice(spreads + [[], values[:1]] * (self.model == "DUPLICATE"))
        self.fixed = self.key + order + spread
        self.creation = (
            f"CREATE TABLE {name} ({', '.join(one.declaration() for one in self.columns)}) "
            f"{self.model} KEY ({names(self.key)}) PARTITION BY {clause} "
            f"DISTRIBUTED BY {f'HASH ({names(spread)})' if spread else 'RANDOM'} BUCKETS {buckets}"
            + (f" ORDER BY ({names(order)})" if order else "")
            + random.choice(["", ' PROPERTIES ("bloom_filter_columns" = "k, g")'])
        )

    @property
    def values(self):
        return [column for column in self.columns if column not in self.key]

    @property
    def comparable(self):
        return [column for column in self.columns if column.type != "BITMAP"]

    def holding(self, rows):
        """The partitions of these rows."""
        present = {row[self.p] for row in rows}
        return [one for one in self.partitions if present.intersection(one.values)]

    def within(self, partitions):
        values = {value for one in partitions for value in one.values}
        return [row for row in self.rows if row[self.p] in values]

    def empty(self, partitions):
        self.rows = self.within(set(self.partitions) - set(partitions))

    def add(self, rows):
        self.existing.update(self.holding(rows))
        self.rows = self.merged(self.rows + rows)

    def merged(self, rows):
        if self.model == "DUPLICATE":
            return rows
        by_key, key_of, values = {}, operator.itemgetter(*self.key), self.values
        for row in rows:
            old = by_key.get(key_of(row))
            if old and self.model == "AGGREGATE":
                row = row | {
                    one: AGGREGATIONS[one.aggregation](old[one], row[one]) for one in values
                }
            by_key[key_of(row)] = row
        return list(by_key.values())

    def listed_rows(self, partitions):
        """What follows the table's name in an INSERT, and its rows. Many keys are taken."""
        random, old, rows = self.random, self.within(partitions), []
        given = [one for one in self.values if one.type == "BITMAP" or random.random() < 0.85]
        columns = random.sample(self.key + given, len(self.key + given))
        for _ in range(random.randint(1, 12)):
            row = {
                self.k: random.choice([*range(-3, 20), *[None] * 3 * self.is_nullable]),
                self.g: random.choice(self.groups),
                self.p: random.choice(random.choice(partitions).values),
            }
            if taken := random.choice([old, old, rows, []]):
                row = dict(random.choice(taken))
            row |= {one: one.default for one in self.values}
            rows.append(row | {one: one.value(random.randrange(100)) for one in given})
        tuples = (", ".join(one.literal(row[one]) for one in columns) for row in rows)
        return f"({names(columns)}) VALUES ({'), ('.join(tuples)})", rows

    def computed_rows(self, partitions, count):
        """The same for a query. Its keys differ, as the order of a query's rows is open."""
        random = self.random
        first, step = random.randrange(count // 2), random.choice([1, 1, 2])
        cycles = {self.g: self.groups, self.p: [p for one in partitions for p in one.values]}
        # Neighbours share a value, so that several cycles of one length stay independent.
        widths = {self.g: 1, self.p: 7}
        formulas = {self.k: "id"}
        rows = [{self.k: k} for k in range(first, first + count * step, step)]
        for column, cycle in cycles.items():
            cases = " ".join(f"WHEN {n} THEN {column.literal(one)}" for n, one in enumerate(cycle))
            formulas[column] = f"CASE (id DIV {widths[column]}) % {len(cycle)} {cases} END"
            for row in rows:
                row[column] = cycle[row[self.k] // widths[column] % len(cycle)]
        for column in self.values:
            # Some values grow with the key, so that blocks differ in their least and greatest.
            factor, modulus = random.choice([(1, 10**6), (37, 101), (7919, 10007)])
            offset = random.randrange(100)
            formulas[column] = column.formula(f"((id * {factor} + {offset}) % {modulus})")
            for row in rows:
                row[column] = column.value((row[self.k] * factor + offset) % modulus)
        selected = ", ".join(formulas[column] for column in self.columns)
        return f"SELECT {selected} FROM range({first}, {first + count * step}, {step})", rows

    def predicate(self, columns, depth=2):
        random = self.random
        shape = random.choice(["AND", "AND", "OR", "NOT", "", "", ""]) if depth else ""
        if not shape:
            return self.comparison(random.choice(columns))
        left = self.predicate(columns, depth - 1)
        if shape == "NOT":
            return Predicate(
                f"NOT ({left.sql})", lambda row: None if (it := left.test(row)) is None else not it
            )
        right, decisive = self.predicate(columns, depth - 1), shape == "OR"

        def test(row):
            both = (left.test(row), right.test(row))
            return decisive if decisive in both else None if None in both else not decisive

        return Predicate(f"({left.sql}) {shape} ({right.sql})", test)

    def point(self):
        """Fixes the first columns of the key, as a look-up does, and tests the next one."""
        row, length = self.random.choice(self.rows), self.random.randint(1, 3)
        fixed = self.key[:length]
        rest = self.comparison(self.key[length]) if length < 3 else EVERYTHING
        terms = [
            f"{one.name} IS NULL" if row[one] is None else f"{one.name} = {one.literal(row[one])}"
            for one in fixed
        ]
        return Predicate(
            " AND ".join([*terms, rest.sql]),
            lambda other: all(other[one] == row[one] for one in fixed) and rest.test(other),
        )

    def comparison(self, column):
        random, name = self.random, column.name
        a, b, c = (self.constant(column) for _ in range(3))
        low, high = sorted([a, b])
        listed = ", ".join(map(column.literal, (a, b, c)))
        sign, compare = random.choice(list(COMPARISONS.items()))
        if random.random() < 0.15:
            return random.choice(
                [
                    Predicate(f"{name} IS NULL", lambda row: row[column] is None),
                    Predicate(f"{name} IS NOT NULL", lambda row: row[column] is not None),
                    Predicate(f"{name} <=> {column.literal(a)}", lambda row: row[column] == a),
                ]
            )
        forms = [
            (f"{name} = {column.literal(a)}", lambda it: it == a),
            (f"{name} {sign} {column.literal(a)}", lambda it: compare(it, a)),
            (f"{column.literal(a)} {sign} {name}", lambda it: compare(a, it)),
            (f"{name} IN ({listed})", lambda it: it in (a, b, c)),
            (f"{name} IN ({listed}, NULL)", lambda it: it in (a, b, c) or None),
            (f"{name} NOT IN ({listed})", lambda it: it not in (a, b, c)),
            (
                f"{name} BETWEEN {column.literal(low)} AND {column.literal(high)}",
                lambda it: low <= it <= high,
            ),
        ]
        if column.type == TEXT:
            forms.append((f"{name} LIKE '{a[:2]}%'", lambda it: it.startswith(a[:2])))
        sql, test = random.choice(forms)
        return Predicate(sql, lambda row: None if row[column] is None else test(row[column]))

    def constant(self, column):
        """Mostly a value that is there, or is next to one."""
        value = self.random.choice(self.rows)[column] if self.rows else None
        if value is None:
            return {"DATE": "2024-02-15", TEXT: "b"}.get(column.type, 3)
        return value + self.random.choice([0, 0, 0, 1, -1]) if isinstance(value, int) else value


def names(columns):
    return ", ".join(column.name for column in columns)
