"""Which queries are answered from which views. Each answer is compared with that of the tables."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from protocol.client import refused

from .rewriting import OFF, answer, create_view, refresh, views_read

TABLES = [
    "CREATE TABLE sales (day DATE, shop INT, item INT, tag STRING, qty INT, big BIGINT, "
    "price DECIMAL(10,2), ratio DOUBLE, seen DATETIME) DUPLICATE KEY (day) "
    "PARTITION BY date_trunc('day', day) DISTRIBUTED BY RANDOM BUCKETS 1",
    """INSERT INTO sales VALUES
        ('2025-01-01', 1, 1, '1', 1, 10, 1.10, 0.5, '2025-01-01 23:30:00'),
        ('2025-01-01', 1, 2, '01', 2, 20, 2.25, -0.5, '2025-01-01 01:00:00'),
        ('2025-01-01', 2, 1, NULL, NULL, NULL, NULL, NULL, NULL),
        ('2025-01-02', 1, 1, 'a', 4, 40, 4.00, 2, '2025-01-02 12:00:00'),
        ('2025-01-02', 3, 3, 'a', 7, -5, 0.01, 'NaN', '2025-01-02 20:00:00'),
        ('2025-01-03', NULL, NULL, 'b', 5, 7, 9.99, 4, '2025-01-03 00:00:00')""",
    "CREATE TABLE shops (shop INT, region STRING) DUPLICATE KEY (shop)",
    "INSERT INTO shops VALUES (1, 'north'), (1, 'south'), (2, 'north'), (4, NULL)",
]
JOINED = "FROM sales s JOIN shops h ON s.shop = h.shop"
LEFT = "FROM sales s LEFT JOIN shops h ON s.shop = h.shop"
BY_DAY = "SELECT day, sum(qty) AS total, count(*) AS n FROM sales GROUP BY day"

# A definition, the queries that must read it, and those that must not.
CASES = {
    "filters": (
        "SELECT day, shop, tag, qty, qty * 2 + item AS score FROM sales "
        "WHERE qty > 1 AND day < '2025-01-03' AND shop IN (1, 2, 3)",
        [
            "SELECT tag FROM sales WHERE shop IN (3, 2, 1) AND 1 < qty AND day < '2025-01-03'",
            "SELECT tag FROM sales WHERE qty >= 2 AND day <= DATE '2025-01-02' AND shop = 1",
            "SELECT upper(tag), (qty * 2 + item) / 2 FROM sales WHERE qty BETWEEN 1.5 AND 5 "
            "AND day = '2025-01-02' AND (shop = 1 OR shop = 3) ORDER BY 1 LIMIT 5",
            "SELECT shop, avg(qty) FROM sales WHERE NOT (qty <= 1) AND day < '2025-01-02' "
            "AND shop BETWEEN 1 AND 3 GROUP BY shop",
            "SELECT qty FROM sales WHERE day = '2025-01-01' "
            "AND (qty = 2 AND shop = 1 OR qty = 7 AND shop = 3)",
        ],
        [
            "SELECT tag FROM sales",
            "SELECT tag FROM sales WHERE qty >= 1 AND day < '2025-01-03' AND shop = 1",
            "SELECT tag FROM sales WHERE qty > 1 AND day <= '2025-01-03' AND shop = 1",
            "SELECT tag FROM sales WHERE qty > 1 AND day < '2025-01-03' AND shop IN (1, 4)",
            "SELECT tag FROM sales WHERE (qty > 1 OR qty IS NULL) AND day < '2025-01-03' "
            "AND shop = 2",
            "SELECT item FROM sales WHERE qty > 1 AND day < '2025-01-03' AND shop = 1",
            "SELECT tag FROM sales WHERE qty > 1 AND day < '2025-01-03' AND shop = 1 AND item = 1",
        ],
    ),
    "roll-ups": (
        "SELECT day, shop, sum(qty) a, count(qty) b, count(*) c, min(tag) d, max(ratio) e, "
        "sum(price) f, count(price) g, sum(big) h, count(big) i, sum(ratio) j, count(ratio) k, "
        "bitmap_union(to_bitmap(item)) l, hll_union(hll_hash(tag)) m FROM sales GROUP BY day, shop",
        [
            "SELECT shop, day, sum(qty), count(1), max(ratio) FROM sales GROUP BY shop, day",
            "SELECT shop, sum(qty), count(qty), count(*), min(tag), max(ratio), sum(price) "
            "FROM sales GROUP BY shop",
            "SELECT day, avg(qty), avg(price), avg(big), avg(ratio) FROM sales GROUP BY day",
            "SELECT day, count(DISTINCT item), ndv(tag) FROM sales GROUP BY day",
            "SELECT count(*), sum(qty), avg(qty), avg(price), count(DISTINCT item), ndv(tag) "
            "FROM sales WHERE shop = 99",
            "SELECT month(day), sum(qty) / count(*) FROM sales GROUP BY 1 HAVING count(qty) > 1",
            "SELECT count(DISTINCT shop), max(day), count(shop) FROM sales",
            "SELECT sum(qty) FILTER (WHERE shop = 1) FROM sales",
            "SELECT DISTINCT shop FROM sales WHERE day < current_date",
            f"SELECT region, sum(qty), count(*), max(region) {JOINED} GROUP BY region",
            f"SELECT region, count(*), count(region) {LEFT} GROUP BY region",
            "SELECT count(*) FROM sales WHERE shop IN (SELECT shop FROM shops)",
            "SELECT region FROM shops WHERE shop < (SELECT count(*) FROM sales WHERE shop = 1)",
            "WITH t AS (SELECT shop, sum(qty) q FROM sales GROUP BY shop) "
            "SELECT * FROM t a JOIN t b ON a.q < b.q",
            "SELECT sum(qty) FROM sales UNION ALL SELECT count(*) FROM sales",
        ],
        [
            "SELECT day, shop FROM sales",
            "SELECT item, sum(qty) FROM sales GROUP BY item",
            "SELECT sum(qty) FROM sales WHERE qty > 1",
            "SELECT max(qty) FROM sales",
            "SELECT sum(shop) FROM sales",
            "SELECT sum(DISTINCT qty) FROM sales",
            "SELECT count(DISTINCT tag) FROM sales",
            "SELECT sum(qty) FILTER (WHERE item = 1) FROM sales",
            f"SELECT sum(h.shop) {JOINED}",
            "SELECT count(*) FROM sales s JOIN shops h ON s.item = h.shop",
            "SELECT sum(qty) FROM sales PARTITION (p20250101)",
            "SELECT sum(qty) FROM sales WHERE rand() < 2",
            "SELECT shop, rank() OVER (ORDER BY sum(qty)) FROM sales GROUP BY shop",
        ],
    ),
    "other types": (
        "SELECT day, shop, sum(CAST(big AS LARGEINT)) a, min(array(tag)) b, bool_or(qty > 4) c, "
        "max(CAST(ratio AS FLOAT)) d, count_if(qty > 1) e, bitmap_agg(item) f, min(seen) g, "
        "sum(qty) FILTER (WHERE item = 1) h FROM sales WHERE big IS NOT NULL GROUP BY day, shop",
        [
            f"SELECT shop, {call} FROM sales WHERE big IS NOT NULL GROUP BY shop"
            for call in [
                "sum(CAST(big AS LARGEINT)), min(array(tag)), bool_or(qty > 4), min(seen)",
                "max(CAST(ratio AS FLOAT)), count_if(qty > 1), count(DISTINCT item)",
                "sum(qty) FILTER (WHERE item = 1)",
            ]
        ],
        ["SELECT sum(qty) FROM sales WHERE big IS NOT NULL"],
    ),
    "subqueries": (
        "SELECT shop, qty FROM sales WHERE shop IN (SELECT shop FROM shops WHERE region > 'a')",
        [
            f"{start} WHERE s.shop IN (SELECT shop FROM shops WHERE region > 'a')"
            for start in [
                "SELECT qty FROM sales s",
                "SELECT sum(qty + (SELECT max(shop) FROM shops)) FROM sales s",
                f"SELECT region {LEFT} AND qty < (SELECT max(shop) FROM shops)",
                "SELECT (SELECT count(*) FROM shops WHERE shop = s.shop) FROM sales s",
            ]
        ],
        ["SELECT qty FROM sales WHERE shop IN (SELECT shop FROM shops)"],
    ),
    "what does not roll up": (
        "SELECT day, shop, avg(qty) a, count(DISTINCT item) b, bitmap_union(bitmap_hash(tag)) c, "
        "sum(price) d, count(*) e FROM sales GROUP BY day, shop",
        [
            "SELECT -avg(qty), count(DISTINCT item) FROM sales WHERE shop = 1 GROUP BY day, shop",
            "SELECT bitmap_union_count(bitmap_hash(tag)) FROM sales",
        ],
        [
            "SELECT day, avg(qty) FROM sales GROUP BY day",
            "SELECT day, count(DISTINCT item) FROM sales GROUP BY day",
            "SELECT count(DISTINCT tag) FROM sales",
            "SELECT avg(price) FROM sales",
        ],
    ),
    "a bitmap of text": (
        "SELECT day, bitmap_union(to_bitmap(tag)) tags FROM sales WHERE tag < 'a' GROUP BY day",
        [],
        ["SELECT count(DISTINCT tag) FROM sales WHERE tag < 'a'"],
    ),
    "no keys": (
        "SELECT count(*) n, max(qty) most FROM sales WHERE qty > 100",
        [
            "SELECT max(qty), count(*) + 1 FROM sales WHERE qty > 100",
            "SELECT count(*) FROM sales WHERE qty > 100 AND 1 = 0",
        ],
        [
            "SELECT 'all', count(*) FROM sales WHERE qty > 100 GROUP BY 1",
            "SELECT max(5) FROM sales WHERE qty > 100",
            "SELECT region, count(*) FROM sales, shops WHERE qty > 100 GROUP BY region",
        ],
    ),
    "having": (
        f"{BY_DAY} HAVING count(*) > 1",
        ["SELECT sum(qty) FROM sales GROUP BY day HAVING count(*) > 2"],
        [BY_DAY, "SELECT sum(qty) FROM sales HAVING count(*) > 1"],
    ),
    "inner joins": (
        f"SELECT s.shop, region, item, qty {JOINED}",
        [
            "SELECT h.shop, qty FROM shops h, sales s WHERE h.shop = s.shop AND region = 'north'",
            "SELECT region, sum(qty) FROM sales JOIN shops USING (shop) GROUP BY region",
            f"SELECT h.region, o.region {JOINED} JOIN shops o ON o.shop = s.item",
            "SELECT qty FROM shops o, shops h, sales s WHERE s.shop = o.shop AND o.shop = h.shop",
        ],
        [
            "SELECT qty FROM sales",
            f"SELECT qty {LEFT}",
            "SELECT qty FROM sales s JOIN shops h ON s.item = h.shop",
            "SELECT qty FROM sales s JOIN shops h ON s.shop <=> h.shop",
            "SELECT qty FROM sales, shops",
        ],
    ),
    "outer joins": (
        f"SELECT s.shop, region, qty {LEFT}",
        [
            f"SELECT qty {LEFT} WHERE region IS NULL",
            "SELECT region, qty FROM shops h RIGHT JOIN sales s ON h.shop = s.shop",
        ],
        [
            f"SELECT h.shop {LEFT}",
            f"SELECT qty {LEFT} AND region = 'north'",
            "SELECT qty FROM sales s RIGHT JOIN shops h ON s.shop = h.shop",
            "SELECT one FROM sales LEFT JOIN (SELECT shop, 1 one FROM shops) h USING (shop)",
        ],
    ),
    "limit": (
        "SELECT shop, qty FROM sales ORDER BY qty DESC LIMIT 3",
        ["select shop, qty\nfrom sales order by qty desc limit 3"],
        ["SELECT shop, qty FROM sales", "SELECT shop, qty FROM sales ORDER BY qty DESC LIMIT 2"],
    ),
    "an order by what is not stored": (
        "SELECT shop FROM sales ORDER BY qty",
        [],
        ["SELECT shop FROM sales ORDER BY qty"],
    ),
    "windows": (
        "SELECT qty, rank() OVER (ORDER BY qty) r FROM sales",
        ["SELECT qty, rank() OVER (ORDER BY qty) r FROM sales"],
        [
            "SELECT qty, rank() OVER (ORDER BY qty) r FROM sales WHERE qty > 2",
            "SELECT qty, rank() OVER (ORDER BY qty) r FROM sales PARTITION (p20250101)",
        ],
    ),
    "set operations": (
        "SELECT shop FROM sales UNION SELECT shop FROM shops",
        ["SELECT shop FROM sales UNION SELECT shop FROM shops"],
        ["SELECT DISTINCT shop FROM sales"],
    ),
    "grouping sets": (
        "SELECT shop, count(*) n FROM sales GROUP BY ROLLUP (shop)",
        ["SELECT shop, count(*) n FROM sales GROUP BY ROLLUP (shop)"],
        ["SELECT shop, count(*) n FROM sales GROUP BY shop"],
    ),
    **{
        condition: (query := f"SELECT qty FROM sales WHERE {condition}", [], [query])
        for condition in [
            "rand() < 2",
            "day < current_date",
            "day < 'today'",
            "big < unix_timestamp()",
            "tag <> current_user()",
        ]
    },
}


def new_database(session):
    name = f"db{uuid.uuid4().hex}"
    session.run(f"CREATE DATABASE {name}", f"USE {name}", *TABLES)
    return name


@pytest.fixture
def database(session):
    return new_database(session)


@pytest.mark.parametrize(("definition", "fitting", "others"), CASES.values(), ids=CASES)
def test_a_view_answers_the_queries_that_fit_it(session, database, definition, fitting, others):
    create_view(session, "v", definition)
    expected = {query: {"v"} for query in fitting} | {query: set() for query in others}
    assert {query: views_read(session, query) for query in expected} == expected


def test_explain_names_the_view_unless_the_session_has_turned_rewriting_off(session, database):
    create_view(session, "v", BY_DAY)
    plan = session.rows("EXPLAIN SELECT sum(qty) FROM sales")
    assert (f"Reads the materialized view {database}.v",) in plan
    assert "sales" not in str(plan)

    session.run("SET ENABLE_MATERIALIZED_VIEW_REWRITE = off")
    plan = str(session.rows("EXPLAIN SELECT sum(qty) FROM sales"))
    assert "sales" in plan
    assert "materialized" not in plan
    with refused("must be true or false"):
        session.run("SET enable_materialized_view_rewrite = perhaps")


def test_the_rows_of_an_ordered_definition_come_in_order(session, database):
    query = "SELECT tag, qty, ratio FROM sales ORDER BY ratio DESC NULLS FIRST LIMIT 5"
    create_view(session, "v", query, "ORDER BY (qty)")
    assert views_read(session, query, is_ordered=True) == {"v"}


@pytest.mark.metastore
def test_stale_and_missing_partitions_come_from_the_base_table(session, database):
    create_view(session, "v", BY_DAY, "PARTITION BY day")
    total = "SELECT sum(qty), count(*) FROM sales"
    for change in [
        "INSERT INTO sales (day, qty) VALUES ('2025-01-02', 100)",
        "INSERT INTO sales (day, qty) VALUES ('2025-02-01', 1000)",
        "TRUNCATE TABLE sales PARTITION (p20250101)",
        "ALTER TABLE sales DROP PARTITION p20250102",
    ]:
        assert views_read(session, total) == {"v"}
        session.run(change)
        assert views_read(session, total) == views_read(session, BY_DAY) == {"v+"}
        refresh(session, "v")
    session.run("TRUNCATE TABLE sales")
    assert views_read(session, total) == set()


def test_a_reader_sees_each_write_whole_while_the_view_refreshes(session, connect, database):
    create_view(session, "v", BY_DAY, "PARTITION BY day", partition_refresh_number="1")
    writer, written = connect(), [0]
    writer.run(f"USE {database}")
    query = "SELECT sum(qty), count(*) FROM sales"
    [(total, first)] = session.rows(query)

    def write():
        for step in range(1, 7):
            # The two rows cancel out, and each batch of the refresh takes in one of them.
            rows = f"('2025-01-01', {step}), ('2025-01-02', -{step})"
            writer.run(f"INSERT INTO sales (day, qty) VALUES {rows}")
            written[0] = 2 * step
            refresh(writer, "v")

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        while not writing.done():
            least = first + written[0]
            [(seen, count)] = session.rows(query)
            assert seen == total
            assert count >= least
        writing.result()
    assert views_read(session, query) == {"v"}


def test_a_view_of_a_hive_table_is_used_while_its_files_are_the_same(session, database):
    session.run(
        "CREATE TABLE hits (page CHAR(4), n INT) PARTITIONED BY (day DATE) STORED AS ORC",
        "INSERT INTO hits VALUES ('a', 1, DATE '2025-01-01'), ('b', 2, DATE '2025-01-02')",
    )
    definition = "SELECT day, page, sum(n) n FROM hits GROUP BY day, page"
    create_view(session, "v", definition, "PARTITION BY day")
    query = "SELECT page, sum(n) FROM hits WHERE page <> 'b  ' GROUP BY page"
    assert views_read(session, query) == {"v"}
    session.run("INSERT INTO hits VALUES ('a', 4, DATE '2025-01-02')")
    assert views_read(session, query) == {"v+"}


def test_views_are_followed_three_levels_deep_while_each_is_fresh(session, database):
    keys, source, value = ["shop", "item", "tag", "day"], "sales", "qty"
    for level in range(1, 5):
        listed = ", ".join(keys[: 5 - level])
        query = f"SELECT {listed}, sum({value}) total FROM {source} GROUP BY {listed}"
        create_view(session, source := f"v{level}", query)
        value = "total"
    query = "SELECT shop, sum(qty) FROM sales GROUP BY shop"
    assert views_read(session, query) == {"v3"}
    session.run("INSERT INTO sales (day, shop, qty) VALUES ('2025-01-01', 1, 50)")
    assert views_read(session, query) == set()
    for name in ["v1", "v2", "v3"]:
        refresh(session, name)
        assert views_read(session, query) == {name}


def test_a_view_on_a_partly_stale_view_is_not_used(session, database):
    create_view(session, "days", BY_DAY, "PARTITION BY day")
    create_view(session, "whole", "SELECT sum(total) total FROM days")
    assert views_read(session, "SELECT sum(qty) FROM sales") == {"whole"}
    session.run("INSERT INTO sales (day, qty) VALUES ('2025-01-01', 50)")
    assert views_read(session, "SELECT sum(qty) FROM sales") == {"days+"}
    assert views_read(session, "SELECT sum(total) FROM days") == {"whole"}


def test_the_smallest_view_that_fits_is_chosen(session, database):
    create_view(session, "a_copy", "SELECT * FROM sales")
    create_view(session, "by_both", "SELECT day, qty, count(*) n FROM sales GROUP BY day, qty")
    create_view(session, "by_day", BY_DAY)
    assert views_read(session, "SELECT count(*) FROM sales") == {"by_day"}
    assert views_read(session, "SELECT max(qty) FROM sales") == {"by_both"}
    assert views_read(session, "SELECT max(tag) FROM sales") == {"a_copy"}


def test_sums_that_may_have_overflowed_are_not_rolled_up(session, database):
    session.run("CREATE TABLE t (k INT, big BIGINT, wide DECIMAL(38,0)) DUPLICATE KEY (k)")
    session.run("INSERT INTO t VALUES (1, 5, 5), (2, 8, 8)")
    create_view(session, "v", "SELECT k, sum(big) a, sum(wide) b, count(*) n FROM t GROUP BY k")
    queries = [f"SELECT {call} FROM t" for call in ["avg(big)", "sum(wide)", "avg(wide)"]]
    assert [views_read(session, query) for query in queries] == [{"v"}] * 3

    row = f"(3, {2**62}, {'9' * 38})"
    session.run(f"INSERT INTO t VALUES {row}, {row}, {row}")
    refresh(session, "v")
    assert [views_read(session, query) for query in queries] == [set()] * 3
    assert views_read(session, "SELECT sum(big) FROM t") == {"v"}
    assert views_read(session, "SELECT k, sum(wide) FROM t GROUP BY k") == {"v"}


def test_ndv_gives_one_estimate_from_rows_and_from_sketches(session, database):
    session.run("CREATE TABLE t DUPLICATE KEY (id) AS SELECT id, id % 7 AS k FROM range(20000)")
    create_view(session, "v", "SELECT k, hll_union(hll_hash(id)) ids FROM t GROUP BY k")
    assert views_read(session, "SELECT ndv(id), approx_count_distinct(id) FROM t") == {"v"}
    assert session.value("SELECT ndv(id) FROM t") == pytest.approx(20000, rel=0.03)
    assert session.value("SELECT approx_count_distinct(id, 0.05) FROM t") == 20000


def test_a_view_that_reads_the_time_zone_serves_only_sessions_in_that_zone(session, database):
    by_date = "SELECT to_date(seen) d, count(*) n FROM sales GROUP BY to_date(seen)"
    create_view(session, "dates", by_date)
    create_view(session, "latest", "SELECT shop, max(seen) seen FROM sales GROUP BY shop")
    assert views_read(session, by_date) == {"dates"}
    session.run("SET TIME ZONE 'Asia/Shanghai'")
    assert views_read(session, by_date) == set()
    assert views_read(session, "SELECT hour(max(seen)) FROM sales") == {"latest"}


def test_a_name_that_means_another_table_is_not_rewritten(session, database):
    create_view(session, "v", BY_DAY)
    session.run("CREATE VIEW plain AS SELECT day AS d, qty FROM sales")
    assert views_read(session, "SELECT d, sum(qty) FROM plain GROUP BY d") == {"v"}
    session.run("CREATE TEMPORARY VIEW sales AS SELECT DATE '2020-01-01' AS day, 1 AS qty")
    assert views_read(session, BY_DAY) == set()
    assert views_read(session, f"SELECT sum(qty) FROM {database}.sales") == {"v"}

    session.run("DROP VIEW sales", "CREATE TEMPORARY TABLE sales (day DATE, qty INT)")
    assert views_read(session, BY_DAY) == set()
    session.run("DROP TABLE sales")
    new_database(session)
    assert views_read(session, BY_DAY) == set()


def test_temporary_partitions_are_not_rewritten(session, database):
    session.run(
        "CREATE TABLE t (k INT) DUPLICATE KEY (k) "
        "PARTITION BY RANGE (k) (PARTITION p VALUES LESS THAN ('9'))",
        "ALTER TABLE t ADD TEMPORARY PARTITION q VALUES LESS THAN ('9')",
        "INSERT INTO t VALUES (1)",
        "INSERT INTO t TEMPORARY PARTITION (q) VALUES (2)",
    )
    create_view(session, "v", "SELECT sum(k) total FROM t")
    assert views_read(session, "SELECT sum(k) total FROM t") == {"v"}
    assert views_read(session, "SELECT sum(k) total FROM t TEMPORARY PARTITION (q)") == set()


def test_a_view_of_a_star_still_fits_when_its_table_gains_a_column(session, database):
    create_view(session, "v", "SELECT * FROM shops WHERE shop > 1")
    session.run("ALTER TABLE shops ADD COLUMN size INT DEFAULT '3'")
    refresh(session, "v")
    assert views_read(session, "SELECT region FROM shops WHERE shop > 1") == {"v"}
    assert views_read(session, "SELECT * FROM shops WHERE shop > 1") == set()


def test_writes_and_key_lookups_read_the_table_even_beside_a_loose_view(session, database):
    session.run("CREATE TABLE t (k INT, n INT) PRIMARY KEY (k) DISTRIBUTED BY HASH (k)")
    session.run("INSERT INTO t VALUES (1, 1), (2, 2)")
    create_view(session, "v", "SELECT k, n FROM t", query_rewrite_consistency="loose")
    session.run(
        "UPDATE t SET n = n + 10 WHERE true",
        "DELETE FROM t WHERE n = 12",
        "INSERT OVERWRITE t SELECT k, n * 2 FROM t",
    )
    assert session.rows("SELECT * FROM t", confOverlay=OFF) == [(1, 22)]
    assert session.rows("SELECT * FROM t WHERE k = 1") == [(1, 22)]
    assert answer(session, "SELECT * FROM t ORDER BY k").rows == ["(1, 1)", "(2, 2)"]


def test_a_query_with_huge_expressions_is_still_answered(session, database):
    create_view(session, "v", "SELECT shop, qty FROM sales WHERE shop IS NOT NULL")
    listed = ", ".join(map(str, range(0, 20000, 2)))
    assert views_read(session, f"SELECT qty FROM sales WHERE shop IN ({listed})") == {"v"}
    doubled = "SELECT qty AS x FROM sales WHERE shop = 1"
    for _ in range(40):
        doubled = f"SELECT x + x AS x FROM ({doubled}) t"
    views_read(session, doubled)
