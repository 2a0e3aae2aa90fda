"""Compares Skep with Spark, and prints each statement on which they differ."""

import argparse
import sys
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from differential import coercion, conditions, examples, expressions, functions, queries, slt
from differential.compare import Pair, Verdict
from differential.session import Session
from peers import skep, spark

SUITES = ("examples", "functions", "coercion", "expressions", "conditions", "queries", "sql")


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/differential/run", description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--binary", type=Path, required=True, help="the skep binary")
    parser.add_argument("--spark-port", type=int, help="a running Spark, in place of a new one")
    parser.add_argument("--zone", default="UTC", help="both sessions' time zone")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--count", type=int, default=500, help="of random statements, or of variants"
    )
    parser.add_argument("--parquet", action="store_true", help="run those on tables, not constants")
    parser.add_argument("--only", default="", help="a pattern for the functions to try")
    parser.add_argument("--lenient", action="store_true", help="also print what only Spark refuses")
    parser.add_argument("--record", type=Path, help="write the agreed answers as an .slt file")
    options = parser.parse_args()

    with ExitStack() as stack:
        ports = [
            stack.enter_context(skep.serve(options.binary)).port,
            options.spark_port or stack.enter_context(spark.serve()).port,
        ]
        ours, theirs = (stack.enter_context(closing(Session(port))) for port in ports)
        pair = Pair(ours, theirs, options.parquet)
        pair.prepare(f"SET spark.sql.session.timeZone={options.zone}")
        _run(pair, options)

    if options.record:
        options.record.write_text(slt.script(pair.outcomes, options.zone))
    lenient = [o for o in pair.outcomes if o.verdict is Verdict.SPARK_REFUSES and options.lenient]
    for outcome in pair.faults() + lenient:
        print(outcome)
    counts = Counter(outcome.verdict for outcome in pair.outcomes)
    print(", ".join(f"{counts[verdict]} {verdict.value}" for verdict in Verdict))
    return 1 if pair.faults() else 0


def _run(pair: Pair, options: argparse.Namespace) -> None:
    match options.suite:
        case "examples":
            examples.run(pair)
        case "functions":
            functions.run(pair, options.seed, options.only, options.count)
        case "coercion":
            coercion.run(pair)
        case "expressions":
            expressions.run(pair, options.seed, options.count)
        case "conditions":
            conditions.run(pair, options.seed, options.count)
        case "queries":
            queries.run(pair, options.seed, options.count)
        case _:
            # One statement on each line of standard input.
            for line in filter(None, map(str.strip, sys.stdin)):
                pair.check(line)


if __name__ == "__main__":
    sys.exit(main())
