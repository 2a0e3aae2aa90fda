"""Every function of Skep's, on awkward values, as constants and as columns.

The names of a function's parameters, which DESCRIBE FUNCTION gives, say what to pass it.
"""

import random
import re

from differential.compare import Pair, Verdict
from differential.examples import NOT_DETERMINISTIC
from differential.values import KINDS, values

NUMBERS = "tinyint int bigint float double decimal wide numeral"
ANYTHING = f"{NUMBERS} boolean text bytes date timestamp ints months"
KINDS_OF_PARAMETERS = {
    "x y a b low high value fallback then otherwise present absent key": ANYTHING,
    "radians degrees base": "double int",
    "count length n index position start places limit days months group rows buckets": "small",
    "year years month day hour hours minute minutes weeks code": "small",
    "seconds second millis micros": "small decimal bigint",
    "text word list message": "text",
    "part separator padding characters old new from to for_null between_pairs in_pair": "part",
    "upper lower digit other": "part",
    "condition rounded ascending ignore_nulls deterministic": "boolean",
    "bytes": "bytes text",
    "digits": "coded",
    "date end time": "date timestamp moment",
    "timestamp": "timestamp date moment",
    "array collection keys values": "ints texts doubles",
    "structs": "pairs",
}
# Where a function's parameters mean something else, each variant's kinds in turn.
KINDS_OF_FUNCTIONS = {
    "like ilike": ["text like"],
    "unbase64 unhex url_decode try_url_decode to_binary try_to_binary": ["coded"],
    "conv": ["coded base base"],
    "datediff": ["date moment", "timestamp date"],
    "months_between": ["timestamp date", "date date boolean", "moment timestamp"],
    "to_date to_timestamp": ["moment", "moment pattern", "timestamp"],
    "unix_timestamp": ["moment", "moment pattern", "date"],
    "date_add": ["date small", "moment tinyint", "timestamp small"],
    "convert_timezone": ["zone zone timestamp"],
    "parse_url": ["url url_part"] * 4 + ["url url_part part"],
    "to_number try_to_number": ["numeral number_format"] * 6,
    "to_char": ["decimal number_format"] * 8 + ["date pattern"],
    "format_string": ["printf text", "printf double", "printf decimal"],
    "extract": ["field timestamp", "field date", "field moment", "field months", "field span"],
    "decode": ["bytes charset", "small small text small text text"],
    "sequence": ["small small", "small small small", "date date months"],
    "array_contains array_position array_remove array_append array_prepend": [
        "ints small",
        "texts part",
        "doubles double",
    ],
    "array_insert": ["ints small small"],
    "array_union array_intersect array_except arrays_overlap": ["ints ints", "doubles doubles"],
    "element_at map_contains_key": ["map part", "texts small"],
    "concat": ["text text int", "ints ints", "bytes bytes", "date double decimal"],
    "concat_ws": ["part text texts int"],
    "array struct hash xxhash64": [f"{kind} {kind}" for kind in ANYTHING.split()],
    "map named_struct": ["part small"],
    "map_concat": ["map map"],
    "bitmap_count": ["bytes", "text"],
    "to_json": ["map", "pairs", "doubles"],
    "json_tuple": ["json part part"],
    "levenshtein jaro_winkler_similarity": ["text text"],
    "shiftleft shiftright shiftrightunsigned bit_get": ["int small", "bigint small"],
    "aes_encrypt aes_decrypt try_aes_decrypt hmac": ["bytes text"],
}
# Spark wants these the same in every row.
CONSTANT = {"field", "schema", "number_format", "fraction", "printf"}
CONSTANT_PARAMETERS = {"places", "ascending", "ignore_nulls", "deterministic", "rows", "buckets"}
CALLS = 8
VARIANTS = 8


def run(pair: Pair, seed: int, only: str, variants: int) -> None:
    done: set[str] = set()
    for name in pair.skep.column(f"SHOW FUNCTIONS LIKE '{only or '*'}'"):
        description = "\n".join(pair.skep.column(f"DESCRIBE FUNCTION EXTENDED '{name}'"))
        synonyms = re.findall(r"Synonyms: (.*)", description)
        names = {name, *(synonyms[0].split(", ") if synonyms else ())}
        if done & names or NOT_DETERMINISTIC.search(f"{name} ") or "lambda" in description:
            continue
        done |= names
        rng = random.Random(f"{seed} {name}")
        for kinds in _variants(names, description, rng)[:variants]:
            _check(pair, name, description, kinds, rng)


def _variants(names: set[str], description: str, rng: random.Random) -> list[list[str]]:
    """Lists of kinds. One that must be a constant ends in `!`."""
    for known, variants in KINDS_OF_FUNCTIONS.items():
        if names & set(known.split()):
            return [variant.split() for variant in variants]
    usage = re.match(r"\w+\((.*?)\) - ", description)
    written = usage[1] if usage else "x" if description.startswith(("~", "!")) else "a, b"
    written = re.sub(r" = ('[^']*'|[^\[\]]*)", "", written)
    needed = len(re.findall(r"\w+", re.sub(r"\[.*\]", "", written)))
    parameters = re.findall(r"\w+", written)
    variants = []
    for _ in range(VARIANTS):
        # Half of the variants give one kind to all parameters that can take it.
        favourite = rng.choice(ANYTHING.split()) if rng.random() < 0.5 else ""
        chosen = parameters[: rng.randint(needed, len(parameters))]
        variants.append(" ".join(_kind(parameter, favourite, rng) for parameter in chosen))
    return [variant.split() for variant in dict.fromkeys(variants)]


def _kind(parameter: str, favourite: str, rng: random.Random) -> str:
    known = (kinds for names, kinds in KINDS_OF_PARAMETERS.items() if parameter in names.split())
    choices = next(known, parameter if parameter in KINDS else "small").split()
    kind = favourite if favourite in choices else rng.choice(choices)
    return f"{kind}!" if parameter in CONSTANT_PARAMETERS else kind


def _check(pair: Pair, name: str, description: str, kinds: list[str], rng: random.Random) -> None:
    fixed = [kind.endswith("!") or kind in CONSTANT for kind in kinds]
    pools = [values(kind.removesuffix("!")) for kind in kinds]
    pools = [[rng.choice(p[:-1])] if same else p for p, same in zip(pools, fixed, strict=True)]
    rows = list(dict.fromkeys(tuple(map(rng.choice, pools)) for _ in range(CALLS)))
    columns = _call(name, [pools[n][0] if same else f"c{n}" for n, same in enumerate(fixed)])

    if "kind:Scalar" in description:
        typed = pair.check(f"SELECT typeof({_call(name, list(rows[0]))})")
        if typed.verdict in (Verdict.BOTH_REFUSE, Verdict.SPARK_REFUSES):
            return
        agreed = pair.check_each([_call(name, list(row)) for row in rows])
        rows = [row for row, agrees in zip(rows, agreed, strict=True) if agrees]
    if not rows:
        return
    cells = ", ".join(f"({', '.join([str(i), *row])})" for i, row in enumerate(rows))
    source = f" FROM VALUES {cells} t({', '.join(['i', *(f'c{n}' for n in range(len(kinds)))])})"
    if "kind:Window" in description:
        pair.check(f"SELECT i, {columns} OVER (PARTITION BY i % 2 ORDER BY i){source}")
    elif "kind:Aggregate" in description:
        columns = f"sort_array({columns})" if name == "collect_set" else columns
        if pair.check(f"SELECT i % 3, {columns}{source} GROUP BY 1").verdict is Verdict.SAME:
            pair.check(f"SELECT {columns}{source} WHERE i < 0")
            pair.check(f"SELECT i, {columns} OVER (ORDER BY i ROWS 2 PRECEDING){source}")
    else:
        pair.check(f"SELECT i, {columns}{source}")


def _call(name: str, arguments: list[str]) -> str:
    if name[0].isalpha():
        return f"{name}({', '.join(arguments)})"
    return f"({f' {name} '.join(arguments)})" if len(arguments) > 1 else f"{name}({arguments[0]})"
