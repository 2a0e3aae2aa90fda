"""Conditions that compare a column with a constant of another type, where the cast is taken off."""

import random

from differential.compare import Pair

WHOLE = "0|1|5|6|-5|-6|127|-128"
FRACTIONS = "0|0.05|0.06|-0.05|0.1|5|5.5|5.49|-5.5"
# Around nights in which clocks went back across midnight, back to it, and forward from it.
MOMENTS = (
    "2006-10-29 02:29:59Z|2006-10-29 02:30:30Z|2006-10-29 03:00:00Z|2006-10-29 03:30:00Z|"
    "2018-02-18 02:00:00Z|2018-02-18 03:00:00Z|2018-11-04 02:59:59.999999Z|2018-11-04 03:00:00Z|"
    "2018-12-31 23:59:59.999999|2019-01-01|1969-12-31 23:59:59.999999|1970-01-01"
)
DAYS = "2006-10-28|2006-10-29|2018-02-17|2018-02-18|2018-11-03|2018-11-04|2019-01-01|1969-12-31"
# The name of each column, its type, and its values.
COLUMNS = {
    "tiny": ("TINYINT", WHOLE),
    "n": ("INT", f"{WHOLE}|16777216|16777217|2147483647|-2147483648"),
    "big": ("BIGINT", f"{WHOLE}|9007199254740992|9007199254740993|9223372036854775807"),
    "price": ("DECIMAL(7, 2)", f"{FRACTIONS}|99999.99|-99999.99"),
    "wide": ("DECIMAL(38, 30)", f"{FRACTIONS}|0.1{'0' * 20}1|4.{'9' * 30}|0.00000001"),
    "single": ("FLOAT", f"{FRACTIONS}|-0.0|NaN|Infinity|-Infinity"),
    "day": ("DATE", f"{DAYS}|0001-01-01|9999-12-31"),
    "moment": ("TIMESTAMP", MOMENTS),
}
NUMBERS = [
    *("0", "5", "-5", "5L", "0.055", "0.1", "5.0", "5.5", "-5.5", "127.5", "99999.995", "1e18BD"),
    *("0D", "-0D", "0.1D", "0.05D", "5D", "5.5D", "0.1F", "16777216F", "9007199254740992D"),
    *("3000000000", "double('NaN')", "double('Infinity')", "double('-Infinity')", "double(NULL)"),
    *("'5'", "'-5'", "'05'", "'5.5'", "'5.50'", "'0.05'", "'1E-8'", "'x'"),
]
TIMES = [
    *(f"{kind}'{day}'" for day in DAYS.split("|") for kind in ("", "DATE ", "TIMESTAMP ")),
    *(f"TIMESTAMP '{moment}'" for moment in MOMENTS.split("|")),
    *("'2019-1-1'", "TIMESTAMP '2019-01-02' - INTERVAL 24 HOURS"),
]
NUMBER_COLUMNS = ["tiny", "n", "big", "price", "wide", "single"]
CASTS = ["DOUBLE", "FLOAT", "INT", "TINYINT", "DECIMAL(4, 1)", "DECIMAL(30, 1)"]
# Operands, and the constants that they meet.
MEETINGS = [
    (NUMBER_COLUMNS, NUMBERS),
    ([f"CAST({name} AS {to})" for name in NUMBER_COLUMNS for to in CASTS], NUMBERS),
    (["day", "CAST(day AS TIMESTAMP)", "to_date(moment)", "timestamp(date(moment))"], TIMES),
    (["year(day)", "year(moment)"], ["1", "1969", "2018", "2019L", "2018.5", "'2019'", "10000"]),
]
OPERATORS = ["=", "!=", "<", "<=", ">", ">=", "<=>"]
# Without an order, the query is a lookup, and meets fewer rules.
ENDINGS = ["", " ORDER BY id"]


def rows() -> list[str]:
    """For VALUES. Each begins with its number, and has NULLs where a column has no more values."""
    columns = [(name, texts.split("|")) for name, texts in COLUMNS.values()]

    def row(number: int) -> str:
        cells = (
            f"CAST({repr(texts[number]) if number < len(texts) else 'NULL'} AS {name})"
            for name, texts in columns
        )
        return f"({number}, {', '.join(cells)})"

    return [row(number) for number in range(1 + max(len(texts) for _, texts in columns))]


def condition(chance: random.Random) -> str:
    """One or two comparisons of one operand."""
    operands, constants = chance.choice(MEETINGS)
    operand = chance.choice(operands)
    terms = [comparison(chance, operand, constants) for _ in range(chance.choice([1, 1, 2]))]
    joined = chance.choice([" AND ", " OR "]).join(terms)
    return chance.choice(["{}", "{}", "NOT ({})", "({}) IS NULL"]).format(joined)


def comparison(chance: random.Random, operand: str, constants: list[str]) -> str:
    operator, first = chance.choice(OPERATORS), chance.choice(constants)
    alike = [other for other in constants if (other[0] == "'") == (first[0] == "'")]
    more = chance.choices(alike, k=chance.choice([1, 4]))
    plain = [f"{operand} {operator} {first}", f"{first} {operator} {operand}"]
    listed = f"{operand} IN ({', '.join([first, *more])})"
    return chance.choice([*plain, *plain, listed, f"{operand} BETWEEN {first} AND {more[0]}"])


def run(pair: Pair, seed: int, count: int) -> None:
    pair.define("compared", ", ".join(["id", *COLUMNS]), rows())
    chance = random.Random(seed)
    for _ in range(count):
        pair.check(f"SELECT id FROM compared WHERE {condition(chance)}{chance.choice(ENDINGS)}")
