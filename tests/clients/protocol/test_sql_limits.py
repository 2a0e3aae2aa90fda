"""Statements at and past the limits of size and depth."""

import pytest

from .client import refused


def nested(template, times, core):
    for _ in range(times):
        core = template.format(core)
    return core


def chain(step, times):
    steps = (f"t{n + 1} AS ({step.format(f't{n}')})" for n in range(times))
    return f"WITH t0 AS (SELECT * FROM range(50)), {', '.join(steps)} SELECT id FROM t{times}"


DEEP = 20_000
DEPTH = "limit of 1000 levels"
PARTS = "limit of 4000000 parts"
REFUSED = {
    "bytes": (f"SELECT '{'x' * (8 << 20)}'", "limit of 8388608 bytes"),
    "tokens": (f"SELECT {'1,' * 1_000_000}1", "limit of 2000000 tokens"),
    "parentheses": (f"SELECT {'(' * DEEP}1{')' * DEEP}", DEPTH),
    "calls": (f"SELECT {'abs(' * DEEP}1{')' * DEEP}", DEPTH),
    "sums": (f"SELECT 1{' + 1' * DEEP}", DEPTH),
    "negations": (f"SELECT {'NOT ' * DEEP}true", DEPTH),
    "cases": (f"SELECT {'CASE WHEN true THEN ' * DEEP}1{' END' * DEEP}", DEPTH),
    "subqueries": (f"{'SELECT * FROM (' * DEEP}SELECT 1{') t' * DEEP}", DEPTH),
    "unions": (f"SELECT 1{' UNION ALL SELECT 1' * DEEP}", DEPTH),
    "joins": (f"SELECT 1 FROM range(1){' CROSS JOIN range(1)' * DEEP}", DEPTH),
    "types": (f"SELECT cast(NULL AS {'ARRAY<' * DEEP}INT{' >' * DEEP})", "limit of 24"),
    "doubling tables": (chain("SELECT * FROM {0} UNION ALL SELECT * FROM {0}", 40), PARTS),
    "doubling aliases": (
        f"SELECT id a0{''.join(f', a{n} + a{n} a{n + 1}' for n in range(40))} FROM range(1)",
        PARTS,
    ),
    "huge value": ("SELECT repeat('ab', 100000000)", "limit of 134217728"),
}
EVEN = range(0, 20_000, 2)
ACCEPTED = {
    "in list": f"id IN ({', '.join(map(str, EVEN))})",
    "or chain": " OR ".join(f"id = {number}" for number in EVEN),
    "and chain": " AND ".join(f"id <> {number}" for number in EVEN[:2000]),
    "nested coalesce": f"{'coalesce(' * 24}nullif(id, 1){', id)' * 24} % 2 = 0",
    "concat": f"length(concat({'id % 2, ' * 2000}'')) = 2000 AND id < 50",
    "parentheses": f"{'(' * 900}id % 2 = 0{')' * 900}",
    "nested conditions": nested("if({}, id < 100, id > 100)", 60, "id < 50"),
    "long product": f"id{' * (id / id)' * 600} BETWEEN 1 AND 50",
    "chain of tables": f"id IN ({chain('SELECT id FROM {} WHERE id >= 0', 200)})",
    "chain of unions": f"id IN ({' UNION '.join(f'SELECT {n % 50}' for n in range(100))})",
    "nested values": f"id < {nested('(SELECT max(id) FROM range(99) WHERE id <= {})', 30, '50')}",
}


@pytest.fixture(scope="module")
def settings():
    return {"worker.spares": 0}


@pytest.fixture(autouse=True)
def _the_worker_survives(server, session):
    session.run("SELECT 1")
    workers = server.workers()
    yield
    session.run("SELECT 1")
    assert server.workers() == workers


@pytest.mark.parametrize("name", REFUSED)
def test_a_statement_past_a_limit_is_refused_by_name(session, name):
    sql, limit = REFUSED[name]
    with refused(limit):
        session.run(sql)


@pytest.mark.parametrize("name", ACCEPTED)
def test_a_long_condition_within_the_limits_works(session, name):
    sql = f"SELECT count(*) FROM range(100) WHERE {ACCEPTED[name]}"
    assert session.value(sql) == 50


@pytest.mark.parametrize("value", ["${hivevar:a}", "${hivevar:a}" * 10], ids=["loop", "growth"])
def test_a_variable_that_expands_for_ever_is_refused(connect, value):
    with refused("limit"):
        connect(configuration={"set:hivevar:a": value}).run("SELECT '${hivevar:a}'")
