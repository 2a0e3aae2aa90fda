"""Lists on one column keep three-valued logic, however they are spelled and joined."""

import random

ROWS = [None, *range(10)]
SOURCE = "(SELECT id, n, n AS same, bigint(n) AS wide FROM t)"
OPERANDS = ["n", "n", "same", "wide", "if(1 = 1, n, id)", "double(n)"]


def negated(outcomes):
    return [None if each is None else not each for each in outcomes]


def condition(chance, depth):
    """Its text, and its outcome for each row."""
    if depth == 0:
        operand, low = chance.choice(OPERANDS), chance.choice([0, 5])
        values = range(low, low + chance.choice([2, 4, 5]))
        outcomes = [None if n is None else n in values for n in ROWS]
        listed = f"{operand} IN {tuple(values)}"
        is_any = " OR ".join(f"{operand} = {n}" for n in values)
        is_none = " AND ".join(f"{operand} != {n}" for n in values)
        text = chance.choice([listed, listed, f"1 = 1 AND {listed}", is_any, is_none])
        outcomes = negated(outcomes) if text == is_none else outcomes
    else:
        (left, lefts), (right, rights) = (condition(chance, chance.randrange(depth)) for _ in "lr")
        word, decisive = chance.choice([("AND", False), ("OR", True)])
        text = f"({left}) {word} ({right})"
        outcomes = [
            decisive if decisive in pair else None if None in pair else not decisive
            for pair in zip(lefts, rights, strict=True)
        ]
    return chance.choice([(text, outcomes), (f"NOT ({text})", negated(outcomes))])


def test_lists_give_null_for_null_in_a_filter_and_as_values(session):
    values = ", ".join(f"({id}, {'NULL' if n is None else n})" for id, n in enumerate(ROWS))
    session.run(f"CREATE TEMP VIEW t AS SELECT * FROM VALUES {values} v(id, n)")
    chance = random.Random(1)
    for _ in range(200):
        text, outcomes = condition(chance, chance.randint(1, 3))
        kept = session.rows(f"SELECT id FROM {SOURCE} WHERE {text} ORDER BY id")
        assert kept == [(id,) for id, outcome in enumerate(outcomes) if outcome], text
        given = session.rows(f"SELECT {text} FROM {SOURCE} ORDER BY id")
        assert given == [(outcome,) for outcome in outcomes], text
