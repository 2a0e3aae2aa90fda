"""Random views, and queries that are close to them: some can be answered from them, some not."""

from dataclasses import dataclass, replace

DAYS = ["2025-01-30", "2025-01-31", "2025-02-01", "2025-02-02", "2025-03-01"]

JOINS = {
    "h": [
        "JOIN shops h ON s.shop = h.shop",
        "JOIN shops h ON h.shop = s.shop",
        "LEFT JOIN shops h ON s.shop = h.shop",
        "LEFT JOIN shops h ON s.shop = h.shop AND h.size > 1",
        "RIGHT JOIN shops h ON s.shop = h.shop",
        "FULL JOIN shops h ON s.shop = h.shop",
    ],
    "i": ["JOIN items i ON s.item = i.item", "LEFT JOIN items i ON s.item = i.item"],
}
KEYS = {
    "s": ["s.day", "s.shop", "s.item", "s.tag", "s.qty % 2", "month(s.day)"],
    "h": ["h.shop", "h.region", "h.size"],
    "i": ["i.item", "i.kind"],
}
VALUES = {
    "s": ["s.qty", "s.big", "s.price", "s.wide", "s.ratio", "s.price * s.qty", "s.item"],
    "h": ["h.size"],
    "i": ["i.weight"],
}
CONSTANTS = {
    "s.day": [f"'{day}'" for day in DAYS],
    "s.tag": ["'a'", "'b'", "'bb'", "''"],
    "h.region": ["'north'", "'south'", "'west'"],
    "i.kind": ["'tool'", "'toy'"],
    "s.ratio": ["0", "0.5", "1.25", "-1"],
}
NUMBERS = ["0", "1", "2", "2", "3", "3", "4", "1", "2.5", "3000000000"]
# What a query may ask, and what a view can store for it.
AGGREGATES = {
    "count(*)": ["count(*)"],
    "count({})": ["count({})"],
    "sum({})": ["sum({})"],
    "min({})": ["min({})"],
    "max({})": ["max({})"],
    "avg({})": ["sum({})", "count({})"],
    "sum({}) / count(*)": ["sum({})", "count(*)"],
    "count(DISTINCT s.item)": ["bitmap_union(to_bitmap(s.item))"],
    "ndv(s.id)": ["hll_union(hll_hash(s.id))"],
}
# These need the view's own keys, or a certain one among them.
PARTICULAR = {
    "avg({}) * 2": ["avg({})"],
    "count(DISTINCT {})": ["count(DISTINCT {})"],
    "sum({}) FILTER (WHERE s.shop > 1)": ["sum({})"],
}
AGGREGATES |= PARTICULAR


@dataclass(frozen=True)
class Select:
    joins: dict
    conditions: list
    # Without `measures`, these are only selected.
    keys: list
    # Pairs of a key of AGGREGATES and its argument. None if the rows are not grouped.
    measures: list | None
    having: str | None = None

    def of_tables(self, choices):
        return [one for alias in ["s", *self.joins] for one in choices[alias]]

    def text(self, aggregates):
        items = [f"{item} AS c{place}" for place, item in enumerate(self.keys + aggregates)]
        clauses = [
            ("SELECT", ", ".join(items)),
            ("FROM", " ".join(["sales s", *self.joins.values()])),
            ("WHERE", " AND ".join(self.conditions)),
            ("GROUP BY", ", ".join(self.keys) * (self.measures is not None)),
            ("HAVING", self.having),
        ]
        return " ".join(f"{word} {body}" for word, body in clauses if body)

    def as_view(self):
        pairs = self.measures or []
        stored = [one.format(value) for name, value in pairs for one in AGGREGATES[name]]
        return self.text(list(dict.fromkeys(stored)))

    def as_query(self):
        return self.text([name.format(value) for name, value in self.measures or []])


def some(random, choices, least, most):
    return random.sample(choices, random.randint(min(least, len(choices)), min(most, len(choices))))


def condition(random, subjects, depth=1):
    subject = random.choice(subjects)
    low, high = (random.choice(CONSTANTS.get(subject, NUMBERS)) for _ in range(2))
    forms = [f"{subject} {operator} {low}" for operator in ["=", "<>", "<", "<=", ">", ">="]]
    forms += [
        f"{low} < {subject}",
        f"{subject} BETWEEN {low} AND {high}",
        f"{subject} IN ({low}, {high})",
        f"{subject} NOT IN ({low}, {high})",
        f"{subject} IS NOT NULL",
        random.choice(
            [f"{subject} IS NULL", f"{subject} IN ({low}, NULL)", f"{subject} <=> {low}"]
        ),
    ]
    if depth:
        near = random.choice([[subject], subjects])
        left, right = (condition(random, near, depth - 1) for _ in range(2))
        forms += [f"({left} OR {right})", f"({left} OR {right})", f"NOT ({left} AND {right})"]
    return random.choice(forms)


def measure(random, values):
    return random.choice(list(AGGREGATES)), random.choice(values)


def random_view(random, *, is_partitioned):
    """A partitioned one has `s.day` first, and keeps every row of `sales` to its own day."""
    joins = {
        alias: random.choice(forms[: 4 if is_partitioned else None])
        for alias, forms in JOINS.items()
        if random.random() < 0.35
    }
    view = Select(joins, [], [], None)
    keys, values = view.of_tables(KEYS), view.of_tables(VALUES)
    chosen = ["s.day"] * is_partitioned + some(random, keys, 0 if random.random() < 0.1 else 2, 4)
    conditions = [
        condition(random, keys + values[:1]) for _ in range(random.choice([0, 0, 1, 1, 2]))
    ]
    view = replace(view, keys=list(dict.fromkeys(chosen)), conditions=conditions)
    if random.random() < 0.25:
        return replace(view, keys=list(dict.fromkeys(view.keys + some(random, values, 3, 6))))
    having = "count(*) > 1" if random.random() < 0.1 else None
    measures = [("count(*)", ""), *(measure(random, values) for _ in range(7))]
    return replace(view, measures=measures, having=having)


def query_near(random, view):
    def at_times(share=0.08):
        return random.random() < share

    joins = dict(view.joins)
    for alias, forms in JOINS.items():
        if at_times(0.08 if alias in joins else 0.2):
            joins[alias] = random.choice(forms)
    query = replace(view, joins=joins)
    keys, values = query.of_tables(KEYS), query.of_tables(VALUES)
    at_hand = view.keys + [key for alias in joins.keys() - view.joins for key in KEYS[alias]]
    at_hand = keys if at_times() or not at_hand else sorted(at_hand)

    conditions = []
    for own in view.conditions:
        subjects = [key for key in keys + values if key in own]
        conditions.append(condition(random, subjects) if at_times(0.2) else own)
    conditions += [condition(random, at_hand) for _ in range(random.choice([0, 0, 1, 2]))]
    if at_times():
        conditions.append(
            random.choice(
                [
                    "1 = 0",
                    "s.shop = s.item",
                    "s.shop IN (SELECT shop FROM shops WHERE size > 1)",
                    "s.shop NOT IN (SELECT shop FROM shops WHERE size > 2)",
                    "NOT EXISTS (SELECT 1 FROM items WHERE item = s.item)",
                    "s.shop < (SELECT max(size) FROM shops)",
                ]
            )
        )
    random.shuffle(conditions)
    query = replace(query, conditions=conditions)

    # Which of `0.0` and `-0.0` stands for a group is not defined.
    groupable = [key for key in at_hand if key != "s.ratio"]
    keeps_keys = view.measures is not None and at_times(0.8 if view.having else 0.25)
    if view.measures is None:
        if at_times(0.5):
            return replace(query, keys=some(random, at_hand, 1, 4))
        stored = [key for key in view.keys if key in values]
        measures = [measure(random, stored) for _ in range(2)]
    else:
        fitting = [
            one for one in view.measures if keeps_keys or at_times(0.2) or one[0] not in PARTICULAR
        ]
        measures = some(random, fitting or view.measures, 1, 3)
        measures += [measure(random, [*values, "s.shop"])] * at_times()
    having = random.choice([view.having] * 5 + ["count(*) > 2"])
    keys = view.keys if keeps_keys else some(random, groupable, 0, 2)
    return replace(query, keys=keys, measures=measures, having=having)


def sale(random, number, *, is_extreme):
    def one_of(*values):
        return "NULL" if random.random() < 0.12 else str(random.choice(values))

    extreme = is_extreme and random.random() < 0.5
    values = [
        str(number),
        f"'{random.choice(DAYS)}'",
        one_of(*range(5)),
        one_of(*range(5)),
        one_of(*CONSTANTS["s.tag"]),
        one_of(*range(-2, 6), 2**31 - 1),
        # Powers of two add up exactly as doubles, in any order.
        one_of(2**62, -(2**62), 2**62) if is_extreme else one_of(*range(-3, 9)),
        one_of("0.01", "2.50", "-3", "99999999.99"),
        one_of("9" * 36, "-" + "9" * 36) if extreme else random.choice(["0.07", "1", "-4.5"]),
        one_of(0, 0.25, -1.5, 8, 1.25),
    ]
    return f"({', '.join(values)})"
