"""A condition from which the casts are taken off prunes, and keeps its meaning."""

import random
import re

import pytest

from differential import conditions

NAMES = ", ".join(["id", *conditions.COLUMNS])
LAYOUTS = {
    "warehouse": "DUPLICATE KEY (id) DISTRIBUTED BY HASH (n) BUCKETS 8",
    "parquet": "USING parquet",
    "partitions": "USING orc PARTITIONED BY (day, moment)",
}


@pytest.fixture(autouse=True)
def _in_a_new_database(session):
    session.run("DROP DATABASE IF EXISTS own CASCADE", "CREATE DATABASE own", "USE own")


@pytest.mark.parametrize("zone", ["UTC", "America/St_Johns", "America/Sao_Paulo"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_filter_keeps_the_rows_for_which_the_select_list_says_true(session, layout, zone):
    """Nothing is taken off there."""
    rows, chance = conditions.rows(), random.Random(f"{layout} {zone}")
    session.run(
        f"SET TIME ZONE '{zone}'",
        f"CREATE TABLE t {LAYOUTS[layout]} AS SELECT * FROM VALUES {rows[0]} v({NAMES})",
        *(f"INSERT INTO t VALUES {row}" for row in rows[1:]),
    )
    midnights = [f"date(moment) {test} '2006-10-29'" for test in conditions.OPERATORS]
    tests = midnights + [conditions.condition(chance) for _ in range(200)]
    outcomes = session.rows(f"SELECT id, {', '.join(tests)} FROM t ORDER BY id")
    for place, test in enumerate(tests, start=1):
        expected = [(row[0],) for row in outcomes if row[place]]
        query = f"SELECT id FROM t WHERE {test}{chance.choice(conditions.ENDINGS)}"
        assert sorted(session.rows(query)) == expected, query


@pytest.mark.parametrize(
    ("condition", "bounds"),
    [
        ("price = '5'", ["price_min"]),
        ("price < 5D", ["price_min"]),
        ("day >= TIMESTAMP '2019-01-01 10:00:00'", ["day_max"]),
        ("day IN ('2019-01-01', '2019-01-02')", ["day_min", "day_max"]),
        ("to_date(moment) BETWEEN '2019-01-01' AND '2019-01-02'", ["moment_min", "moment_max"]),
    ],
)
def test_parquet_is_pruned_by_the_column_itself(session, condition, bounds):
    source = f"SELECT * FROM VALUES {conditions.rows()[0]} v({NAMES})"
    session.run(f"CREATE TABLE pruned USING parquet AS {source}")
    plan = str(session.rows(f"EXPLAIN SELECT count(*) FROM pruned WHERE {condition}"))
    [predicate] = re.findall("pruning_predicate=.*", plan)
    assert all(bound in predicate for bound in bounds)
