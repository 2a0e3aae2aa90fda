"""Plans whose partitions would share state in one process give the same rows in several."""

import pytest

from .clustered import ON_CLUSTER

JOINS = ["INNER", "LEFT", "RIGHT", "FULL", "LEFT SEMI", "LEFT ANTI"]
SIDES = [("few", "many"), ("many", "few")]

IN_ANY_ORDER = [
    *(f"SELECT a.* FROM {a} a {kind} JOIN {b} b ON a.k = b.k" for kind in JOINS for a, b in SIDES),
    *(
        f"SELECT a.* FROM {a} a {kind} JOIN {b} b ON a.k > b.k + 280"
        for kind in JOINS
        for a, b in SIDES
    ),
    *(
        f"SELECT id FROM {a} a WHERE {condition}"
        for a, b in SIDES
        for condition in (
            f"k NOT IN (SELECT k FROM {b})",
            f"k NOT IN (SELECT k FROM {b} WHERE k IS NOT NULL)",
            f"id % 2 = 0 OR EXISTS (SELECT 1 FROM {b} b WHERE b.k = a.k)",
            f"k > (SELECT avg(k) FROM {b})",
        )
    ),
    "SELECT count(*), sum(a.id * b.id) FROM few a CROSS JOIN many b",
    "SELECT k FROM few UNION ALL SELECT max(k) FROM many "
    "UNION ALL SELECT k FROM many UNION ALL SELECT 7",
    "SELECT k, count(*) FROM few GROUP BY k UNION ALL SELECT k, count(*) FROM many GROUP BY k",
    "SELECT k, sum(n) FROM (SELECT k, count(*) n FROM few GROUP BY k "
    "UNION ALL SELECT k, count(*) FROM many GROUP BY k) GROUP BY k",
    "SELECT id FROM few UNION ALL (SELECT id FROM many ORDER BY id DESC LIMIT 5) "
    "UNION ALL SELECT a.id FROM many a JOIN few b ON a.k = b.k",
    "SELECT k FROM many INTERSECT SELECT k FROM few",
    "SELECT k FROM many EXCEPT ALL SELECT k FROM few",
    "SELECT count(*) FROM (SELECT * FROM many LIMIT 700)",
    "SELECT count(*) FROM (SELECT * FROM many LIMIT 700 OFFSET 1000)",
    "SELECT count(*) FROM (SELECT DISTINCT k FROM many LIMIT 9)",
    "SELECT count(DISTINCT k), count(DISTINCT id % 9) FROM many",
    "SELECT k % 3, id % 2, count(*) FROM many GROUP BY CUBE (k % 3, id % 2)",
    "SELECT id, sum(id) OVER (PARTITION BY k % 7 ORDER BY id), rank() OVER (ORDER BY k) FROM many",
    "SELECT n, count(*) FROM (SELECT row_number() OVER (ORDER BY id) DIV 50 n FROM many) "
    "GROUP BY n",
    "SELECT id, e FROM few LATERAL VIEW explode(array(id, k)) t AS e",
    "SELECT id FROM many DISTRIBUTE BY k SORT BY id",
    "SELECT * FROM empty a FULL JOIN few b ON a.k = b.k",
    "SELECT k, count(*) FROM empty GROUP BY k",
    "SELECT (SELECT max(k) FROM many), (SELECT k FROM empty), (SELECT count(*) FROM few)",
    "SELECT sum(k - (SELECT min(k) FROM many)) FROM few GROUP BY id % (SELECT 3)",
    "SELECT a.id FROM few a LEFT JOIN many b ON a.k = b.k + (SELECT count(*) FROM few)",
    "SELECT 1",
    " UNION ALL ".join(f"SELECT {n}" for n in range(3)),
]
DEEP = "SELECT id FROM few"
for _ in range(20):
    DEEP = f"SELECT max(id) OVER (PARTITION BY id) + 1 AS id FROM ({DEEP})"
IN_ORDER = [
    "SELECT p.id, b.id FROM (SELECT id DIV 2 AS id, id % 2 AS k FROM many ORDER BY 1 LIMIT 70) p "
    "JOIN (SELECT id, id % 2 AS k FROM few ORDER BY id LIMIT 4) b ON p.k = b.k ORDER BY 1, 2",
    "SELECT id FROM range(100000, -7, -3)",
    "SELECT * FROM many ORDER BY k DESC, id",
    "SELECT * FROM many ORDER BY k, id LIMIT 20 OFFSET 30",
    "SELECT k, count(*) FROM many GROUP BY k ORDER BY 2 DESC, 1",
    "SELECT id + 1 FROM (SELECT * FROM many ORDER BY id DESC LIMIT 100) WHERE k > 9 ORDER BY 1",
    "SELECT k FROM few UNION ALL SELECT k FROM many ORDER BY k",
]


@pytest.fixture(scope="module")
def settings(cluster):
    return {"cluster.scheduler": cluster.address}


@pytest.fixture
def sessions(connect):
    """One that runs queries in the worker, and one on the cluster."""
    local = connect()
    if not local.rows("SHOW TABLES"):
        local.run(
            *(f"CREATE TABLE {name} (id BIGINT, k BIGINT)" for name in ("few", "many", "empty"))
        )
        # A file for each task. Each table has keys that the other lacks, and NULLs.
        for part in range(4):
            local.run(
                f"INSERT INTO few SELECT id, nullif(id * 9, 18) FROM range({part}, 40, 4)",
                f"INSERT INTO many SELECT id, nullif(id % 300, 5) FROM range({part}, 1200, 4)",
            )
    return local, connect(configuration=ON_CLUSTER)


@pytest.mark.parametrize("sql", IN_ANY_ORDER + IN_ORDER)
def test_the_cluster_gives_the_workers_rows(sessions, sql):
    local, remote = (session.rows(sql) for session in sessions)
    if sql in IN_ANY_ORDER:
        local, remote = sorted(local, key=repr), sorted(remote, key=repr)
    assert remote == local


def test_a_deep_plan_travels(sessions):
    _, remote = sessions
    assert sorted(remote.rows(DEEP)) == [(id + 20,) for id in range(40)]


def test_every_task_of_a_join_sees_the_same_random_build_side(sessions):
    _, remote = sessions
    sql = "SELECT count(DISTINCT r), count(*) FROM many CROSS JOIN (SELECT uuid() AS r)"
    assert remote.rows(sql) == [(1, 1200)]


@pytest.mark.parametrize("kind", ["STORED AS PARQUET", "DISTRIBUTED BY HASH (a) BUCKETS 2"])
def test_a_column_that_statistics_show_to_be_constant_is_still_sorted(sessions, kind):
    local, remote = sessions
    local.run(
        "DROP TABLE IF EXISTS small",
        f"CREATE TABLE small (a INT) {kind}",
        "INSERT INTO small SELECT id % 5 FROM range(30)",
    )
    zeros = "(SELECT a FROM small WHERE a < 1 ORDER BY 1 LIMIT 4)"
    window = f"SELECT count(*) OVER (PARTITION BY a % 2 ORDER BY a) FROM {zeros}"
    assert remote.rows(window) == [(4,)] * 4
    assert remote.rows("SELECT a, count(*) FROM small WHERE a < 1 GROUP BY a") == [(0, 6)]
