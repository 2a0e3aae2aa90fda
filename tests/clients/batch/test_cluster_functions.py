"""Functions give on an executor what they give in the worker.

Their arguments are columns, since a call on constants is worked out before the plan is sent.
"""

import re
from contextlib import closing

import pytest
from protocol.client import refused
from protocol.test_sql_limits import ACCEPTED, nested

from differential import expressions, functions, queries
from differential.compare import Outcome, Pair, Verdict
from differential.session import Answer, Session

ROWS = """(
    SELECT id, nullif(id % 4, 2) AS n, concat('t', id % 3) AS t, array(id, 1, NULL) AS a,
        map('k', id, 'l', 2) AS m, bitmap_from_string(concat(id, ',7')) AS b, hll_hash(id) AS h,
        timestamp(1710064800 + id * 1800) AS at, CAST(id AS LARGEINT) AS large,
        CAST(id AS DECIMAL(7,2)) AS d
    FROM range(9)
)"""
# What the calls that `functions` makes up do not reach.
SCALARS = {
    "lambdas": """
        transform(a, (x, i) -> x + i + id), filter(a, x -> x > n), exists(a, x -> x = 3),
        forall(a, x -> x < 4), zip_with(a, a, (x, y) -> x * y), array_sort(a),
        aggregate(a, 0L, (sum, x) -> sum + nvl(x, 0), sum -> concat(sum, t)),
        array_sort(array(id, 4), (x, y) -> int(y - x)), map_filter(m, (k, v) -> v > 2),
        transform_keys(m, (k, v) -> upper(k)), transform_values(m, (k, v) -> round(v / 3, 2)),
        map_zip_with(m, m, (k, x, y) -> x + y)""",
    "lambdas in lambdas": """
        transform(a, x -> transform(a, y -> if(x IN (1, 2) OR t LIKE '%1', y, -x))),
        transform(a, x -> n IS NULL), transform(a, x -> t IS NULL), transform(a, x -> array(1, 2)),
        transform(a, x -> named_struct(concat('x', 1), x)), transform(a, x -> NULL)""",
    "constants that are worked out": f"""
        round(d / 7, 1 + 1), d * 2, d * 2000, d + NULL, from_json(to_json(m), concat('k ', 'INT')),
        to_char(d, repeat('9', 4)), coalesce(n, NULL), coalesce(n, n + 1, large, 5),
        concat(t, '{"x" * 1000}'), t LIKE 't!_%' ESCAPE '!', large > '2.5', large < d,
        concat(t, schema_of_json('[1]'))""",
    "what the binder builds": """
        struct(id, t AS other).other, array(struct(id)).id, arrays_zip(a, a), m['k'], a[0],
        CAST(t AS JSON), CAST(a AS STRING), TRY_CAST(large AS TINYINT), a = array(1L, 1L, NULL),
        n IN (1, 3) AND n IN (0, 3), CASE id % 2 WHEN 0 THEN t END, a IN (a, NULL),
        id BETWEEN (1) AND n, NOT (n = 1), CASE WHEN (n = 1) THEN t END, id DIV (n)""",
    "calls with keywords": "timestampadd(HOUR, id, at), timestampdiff(DAY, at, now())",
    "the session": """
        string(at), date(at), hour(at), at < 'now', at < now(), date(at) < current_date(),
        concat(t, current_user(), current_database(), current_catalog(), current_timezone()),
        concat(t, version()), unix_timestamp(string(at))""",
    "sketches": """
        bitmap_to_string(bitmap_or(to_bitmap(id), bitmap_hash(t))), bitmap_count(bitmap_hash64(t)),
        bitmap_min(bitmap_and(b, b)), bitmap_max(bitmap_xor(b, bitmap_empty())),
        bitmap_to_array(bitmap_andnot(b, array_to_bitmap(a))), bitmap_contains(b, n),
        bitmap_has_any(b, bitmap_remove(b, id)), bitmap_count(bitmap_subset_in_range(b, n, 7)),
        hll_cardinality(if(n = 1, h, hll_empty()))""",
    "chance": """
        rand() < 1, length(uuid()), length(randstr(id)), randn() < 100, sort_array(shuffle(a)),
        monotonically_increasing_id() >= 0, assert_true(id < 9), if(id > 9, raise_error(t), 1),
        string(aes_decrypt(aes_encrypt(t, '0123456789abcdef'), '0123456789abcdef'))""",
}
AGGREGATES = """
    listagg(t, '-') WITHIN GROUP (ORDER BY id DESC), mode() WITHIN GROUP (ORDER BY t DESC),
    percentile_cont(0.3) WITHIN GROUP (ORDER BY id DESC), percentile(id, array(0.1, 1 / 2), 2),
    percentile_disc(0.5) WITHIN GROUP (ORDER BY d), count(DISTINCT n), count(DISTINCT n, t),
    sum(DISTINCT n), sum(large), avg(d) FILTER (WHERE n > 0), max_by(a, id), min(a),
    first(if(id = 4, t, NULL)) IGNORE NULLS, bitmap_count(bitmap_union(b)), bitmap_union_count(b),
    bitmap_count(bitmap_intersect(b)), bitmap_count(bitmap_agg(id)), bitmap_union_int(n),
    intersect_count(b, t, 't1', 't2'), hll_cardinality(hll_union(h)), hll_union_agg(h)"""
WINDOWS = [
    "lag(n) IGNORE NULLS",
    "lead(n, 2, -1)",
    "first(n) IGNORE NULLS",
    "last(n) IGNORE NULLS",
    "nth_value(n, 2) IGNORE NULLS",
    "sum(id) FILTER (WHERE n > 0)",
    "count(*) FILTER (WHERE n > 0)",
    "collect_list(t) FILTER (WHERE n > 0)",
    "count(DISTINCT n)",
    "avg(1e20 / pow(1e5, id))",
]
QUERIES = {
    **{name: f"SELECT id, {calls} FROM {ROWS}" for name, calls in SCALARS.items()},
    "aggregates": f"SELECT {AGGREGATES} FROM {ROWS}",
    "aggregates of groups": f"SELECT id % 2, {AGGREGATES} FROM {ROWS} GROUP BY 1",
    "grouping sets": f"SELECT n, t, grouping(n), grouping_id() FROM {ROWS} GROUP BY CUBE (n, t)",
    "keys": f"SELECT array(-0D * n), count(*) FROM {ROWS} GROUP BY 1",
    "generators": f"""
        SELECT id, p, x, y, z, host FROM {ROWS}
        LATERAL VIEW OUTER posexplode(slice(a, 1, int(n))) AS p, x
        LATERAL VIEW stack(2, id, n) AS y LATERAL VIEW json_tuple(to_json(m), 'k') AS z
        LATERAL VIEW parse_url_tuple(concat('http://', t), 'HOST') AS host""",
    # Each call is made both ways. To save a sort, DataFusion turns one of the two around.
    "windows": "SELECT id, {} FROM {}".format(
        ", ".join(
            f"{call} OVER (ORDER BY id {way} {frame})"
            for call in WINDOWS
            for way in ("ASC", "DESC")
            for frame in ["" if call.startswith(("lag", "lead")) else "ROWS 2 PRECEDING"]
        ),
        ROWS,
    ),
    "windows that are turned around": f"""
        SELECT id, lag(n) OVER up, lag(n) OVER down, nth_value(n, 2) OVER up,
            nth_value(n, 2) OVER down
        FROM {ROWS} WINDOW up AS (ORDER BY id), down AS (ORDER BY id DESC)""",
    "frames": f"""
        SELECT id, count(*) OVER (ORDER BY at RANGE INTERVAL 1 HOUR PRECEDING),
            sum(id) OVER (PARTITION BY t ORDER BY d RANGE BETWEEN 3.5 PRECEDING AND 3 FOLLOWING)
        FROM {ROWS}""",
    "a value shared at every level": f"SELECT {nested('nullif({} + 1, 7)', 200, 'id')} FROM {ROWS}",
}


class OnColumns(Pair):
    """Its `skep` runs on the cluster and its `spark` in the worker."""

    tries_constants = False

    def compare(self, sql, *, ordered=False):
        """`functions` tries a call on constants first, to leave out the rows on which it fails."""
        if re.search(r" FROM\s", sql):
            return super().compare(sql, ordered=ordered)
        answer = self.spark.ask(sql) if self.tries_constants else Answer([], [])
        verdict = Verdict.SAME if isinstance(answer, Answer) else Verdict.BOTH_REFUSE
        return Outcome("", verdict, answer, answer)


@pytest.fixture(scope="module")
def settings(cluster):
    return {"cluster.scheduler": cluster.address}


@pytest.fixture
def pair(server):
    with closing(Session(server.port)) as far, closing(Session(server.port)) as near:
        far.column("SET skep.execution=cluster")
        near.column("SET skep.execution=local")
        pair = OnColumns(far, near)
        pair.prepare("SET TIME ZONE 'America/Los_Angeles'")
        yield pair


@pytest.fixture
def session(connect):
    session = connect()
    session.run("SET skep.execution=cluster")
    return session


def differences(pair):
    agreed = (Verdict.SAME, Verdict.BOTH_REFUSE)
    return [str(outcome) for outcome in pair.outcomes if outcome.verdict not in agreed]


def untried(pair, names):
    """Those of which no synonym has been answered yet."""
    tried = [outcome.sql for outcome in pair.outcomes if outcome.verdict is Verdict.SAME]
    called = set(re.findall(r"(\w+) ?\(", " ".join([*tried, *QUERIES.values()]).lower()))
    for name in sorted(set(filter(str.isidentifier, names)) - called):
        description = "\n".join(pair.spark.column(f"DESCRIBE FUNCTION EXTENDED '{name}'"))
        if not called & set(re.findall(r"\w+", "".join(re.findall("Synonyms: (.*)", description)))):
            yield name


def test_every_function_gives_the_same_on_the_cluster(pair):
    names = pair.spark.column("SHOW FUNCTIONS")
    # A call that is made up may have types that its function refuses.
    for seed in range(20):
        if names:
            functions.run(pair, seed, only="|".join(names) if seed else "", variants=1)
            names, pair.tries_constants = list(untried(pair, names)), True
    assert differences(pair) == []
    assert names == [], "add calls of these to QUERIES"


@pytest.mark.parametrize("name", QUERIES)
def test_a_query_gives_the_same_on_the_cluster(pair, name):
    outcome = pair.check(QUERIES[name])
    assert outcome.verdict is Verdict.SAME, str(outcome)


@pytest.mark.parametrize(("suite", "count"), [(expressions, 50), (queries, 15)])
def test_random_sql_gives_the_same_on_the_cluster(pair, suite, count):
    suite.run(pair, seed=7, count=count)
    assert differences(pair) == []


@pytest.mark.parametrize("name", ["in list", "and chain", "nested conditions", "long product"])
def test_a_long_or_deep_condition_reaches_the_cluster(session, name):
    assert session.value(f"SELECT count(*) FROM range(100) WHERE {ACCEPTED[name]}") == 50


def test_a_zone_keeps_its_seconds(pair):
    pair.prepare("SET TIME ZONE '+01:02:03'")
    assert pair.skep.column("SELECT string(timestamp(id)) FROM range(1)") == ["1970-01-01 01:02:03"]


SEVERAL_TASKS = {
    "union": " UNION ALL ".join(f"SELECT * FROM range({n}00, {n + 1}00)" for n in range(1, 5)),
    "groups": "SELECT DISTINCT id % 400 AS id FROM range(200000)",
}


@pytest.mark.parametrize(
    "call",
    [
        "monotonically_increasing_id()",
        "rand(7)",
        "rand()",
        "randstr(20, 7)",
        "uuid()",
        "transform(array(id), x -> rand(7))[0]",
    ],
)
@pytest.mark.parametrize("source", SEVERAL_TASKS.values(), ids=SEVERAL_TASKS)
def test_no_task_repeats_the_values_of_another(session, call, source):
    sql = f"SELECT {call} FROM ({source})"
    assert int(re.search(r"tasks=(\d+)", str(session.rows(f"EXPLAIN {sql}")))[1]) > 1
    assert len(set(map(tuple, session.rows(sql)))) == 400


def test_one_task_draws_from_a_seed_what_the_worker_draws(pair):
    outcome = pair.check("SELECT id, rand(7), monotonically_increasing_id() FROM range(5)")
    assert outcome.verdict is Verdict.SAME, str(outcome)


def test_a_functions_error_reaches_the_client(session):
    with refused("stung 3"):
        session.run("SELECT if(id = 3, raise_error(concat('stung ', id)), 0) FROM range(5)")


def test_an_offset_that_the_encoding_would_cut_is_refused(session):
    with refused("LIMIT or OFFSET over 4294967295"):
        session.run("SELECT * FROM range(5) OFFSET 4294967297")
