"""The same SQL gets the same values and types from Skep and from a live Spark."""

from contextlib import closing

import pytest

from differential import conditions, examples, expressions, queries
from differential.compare import Pair, Verdict, judge
from differential.session import Session


@pytest.fixture
def pair(skep, spark, create_database):
    with closing(Session(skep.port)) as ours, closing(Session(spark.port)) as theirs:
        ours.column(f"USE {create_database()}")
        pair = Pair(ours, theirs)
        pair.prepare("SET spark.sql.session.timeZone=UTC")
        yield pair


def share_agreed(pair):
    return sum(outcome.verdict is Verdict.SAME for outcome in pair.outcomes) / len(pair.outcomes)


def test_most_of_sparks_own_examples_agree(pair):
    examples.run(pair)
    assert len(pair.outcomes) > 900
    assert share_agreed(pair) > 0.9, "\n".join(map(str, pair.faults()))


@pytest.mark.parametrize("stores_tables", [True, False], ids=["parquet", "constants"])
@pytest.mark.parametrize(("suite", "count"), [(expressions, 200), (conditions, 100), (queries, 30)])
def test_random_sql_agrees(pair, suite, count, stores_tables):
    pair.stores_tables = stores_tables
    suite.run(pair, seed=7, count=count)
    assert list(map(str, pair.faults())) == []
    assert share_agreed(pair) > 0.9


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("1", "2"),
        ("1", "1L"),
        ("1.0", "1.00"),
        ("1D", "1.00001D"),
        ("''", "string(NULL)"),
        ("array(1, 2)", "array(2, 1)"),
        ("explode(array(1, 1))", "explode(array(1))"),
    ],
)
def test_the_runner_notices_a_difference(pair, ours, theirs):
    answers = pair.skep.ask(f"SELECT {ours}"), pair.spark.ask(f"SELECT {theirs}")
    assert judge(*answers, ordered=False) is Verdict.DIFFERENT
