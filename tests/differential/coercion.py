"""Each cast, and each way in which two types can meet, on every pair of awkward values."""

from itertools import product

from differential.compare import Pair
from differential.values import KINDS, values

SCALARS = "boolean tinyint int bigint float double decimal wide numeral moment bytes date timestamp"
MEETINGS = (
    *(f"a {operator} b" for operator in ("+", "-", "*", "/", "%", "DIV", "=", "<", "<=>")),
    "a IN (b, b)",
    "a BETWEEN b AND b",
    "coalesce(a, b)",
    "greatest(a, b)",
    "array(a, b)",
)


def run(pair: Pair) -> None:
    for left in [*SCALARS.split(), "months", "span", "ints"]:
        ours = f"VALUES {', '.join(f'({value})' for value in values(left))} l(a)"
        targets = dict.fromkeys(KINDS[kind][0] for kind in SCALARS.split())
        for cast, target in product(("CAST", "TRY_CAST"), targets):
            pair.check(f"SELECT a, {cast}(a AS {target}) FROM {ours}")
        for right in [*SCALARS.split(), "months", "span"]:
            theirs = f"VALUES {', '.join(f'({value})' for value in values(right))} r(b)"
            pair.check_each(list(MEETINGS), f", a, b FROM {ours}, {theirs}")
