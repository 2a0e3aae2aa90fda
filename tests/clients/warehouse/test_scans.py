"""What a scan leaves out, and what it finds in the cache, as EXPLAIN ANALYZE tells it."""

import re
import time

import pytest
from protocol.waiting import until

ROWS = 100_000
BLOCK = 8192
FACTORS = {"": 1, " K": 1e3, " M": 1e6}


@pytest.fixture(scope="module")
def settings():
    return {"warehouse.compaction": "false", "warehouse.cache_size": "16MiB"}


def figures(session, query, table):
    """Those of the table's scan. Large ones are rounded."""
    plan = [line for (line,) in session.rows(f"EXPLAIN ANALYZE {query}")]
    [scan] = [line for line in plan if f"warehouse=default.{table}," in line]
    found = re.findall(r"(\w+)=([\d.]+)( [KM])?[,\]]", scan)
    return {name: round(float(number) * FACTORS[unit]) for name, number, unit in found}


def built_side(session, join):
    """The table from which the join makes its hash table."""
    plan = str(session.rows(f"EXPLAIN SELECT * FROM {join}"))
    return re.search(r"warehouse=default\.(\w+)", plan)[1]


@pytest.fixture
def events(session):
    """Sorted by `id`. `late` follows that order, and `code` has none."""
    session.run(
        "CREATE TABLE IF NOT EXISTS events DUPLICATE KEY (id) PARTITION BY (region, day) "
        "DISTRIBUTED BY HASH (shop) BUCKETS 4 PROPERTIES ('bloom_filter_columns' = 'code') AS "
        "SELECT id, id + 5 AS late, md5(CAST(id AS STRING)) AS code, "
        "IF(id < 100, id % 4, 0) AS shop, IF(id < 100, 'south', 'north') AS region, "
        f"IF(id < 100, id % 2, 0) AS day FROM range({ROWS})",
        "ALTER TABLE events COMPACT",
    )


@pytest.mark.usefixtures("events")
@pytest.mark.parametrize(
    ("condition", "rows", "step", "least"),
    [
        ("region = 'south'", 100, "partitions_pruned", 1),
        ("day = 1", 50, "partitions_pruned", 2),
        ("region = 'south' AND shop IN (1, 3)", 50, "tablets_pruned", 4),
        ("id = 50000", 1, "rows_pruned_by_sort_key", ROWS - 10),
        ("id BETWEEN 20000 AND 20009", 10, "rows_pruned_by_sort_key", ROWS - 20),
        ("id IN (200, 90000) OR id IS NULL", 2, "rows_pruned_by_sort_key", ROWS - 10),
        ("late > 99999", 5, "rows_pruned_by_min_max", ROWS - BLOCK),
        ("late IS NULL", 0, "rows_pruned_by_min_max", ROWS),
        ("code = md5('50000')", 1, "rows_pruned_by_bloom", ROWS - 2 * BLOCK),
    ],
)
def test_each_step_prunes_and_loses_no_row(session, condition, rows, step, least):
    query = f"SELECT * FROM events WHERE {condition}"
    assert len(session.rows(query)) == rows
    scan = figures(session, query, "events")
    assert scan[step] >= least
    assert scan["output_rows"] <= 2 * BLOCK


@pytest.mark.usefixtures("events")
@pytest.mark.parametrize("key_type", ["BIGINT", "INT"])
def test_a_joins_keys_prune_the_other_side(session, key_type):
    session.run(
        f"CREATE OR REPLACE TABLE few (id {key_type}) ENGINE = OLAP",
        "INSERT INTO few VALUES (30000), (30001)",
    )
    query = "SELECT sum(late) FROM events JOIN few USING (id)"
    assert session.value(query) == 60011
    assert figures(session, query, "events")["rows_pruned_by_join"] >= ROWS - BLOCK - 10


def test_a_bitmap_index_skips_the_pages_without_a_value(session):
    session.run(
        "CREATE TABLE tagged (id BIGINT, tag STRING, INDEX by_tag (tag) USING BITMAP) ENGINE=OLAP",
        "INSERT INTO tagged SELECT id, CASE WHEN id = 7 THEN 'm' WHEN id % 2 = 0 THEN 'a' "
        f"ELSE 'z' END FROM range({ROWS})",
    )
    query = "SELECT id FROM tagged WHERE tag = 'm'"
    assert session.value(query) == 7
    assert figures(session, query, "tagged")["blocks"] == 1


def test_a_primary_key_is_found_when_rows_are_sorted_by_other_columns(session):
    session.run(
        "CREATE TABLE by_score PRIMARY KEY (id) DISTRIBUTED BY HASH (id) BUCKETS 1 "
        f"ORDER BY (score) AS SELECT id, hash(id) AS score FROM range({ROWS})"
    )
    query = "SELECT score = hash(id) FROM by_score WHERE id = 4321"
    assert session.value(query) is True
    assert figures(session, query, "by_score")["blocks"] == 1


def test_rows_are_merged_only_where_rowsets_overlap(session):
    session.run(
        "CREATE TABLE sums (id BIGINT, n BIGINT SUM) DISTRIBUTED BY HASH (id) BUCKETS 1",
        f"INSERT INTO sums SELECT id, 1 FROM range({ROWS}) ORDER BY id",
        f"INSERT INTO sums SELECT id, 1 FROM range({ROWS}, {2 * ROWS}) ORDER BY id",
    )
    query = "SELECT count(*), sum(n) FROM sums"
    scan = figures(session, query, "sums")
    assert (scan["rows_merged"], scan["segments"]) == (0, 2)
    assert scan["splits"] > 1

    session.run("INSERT INTO sums VALUES (10, 5), (11, 5)")
    assert session.rows(query) == [(2 * ROWS, 2 * ROWS + 10)]
    assert 0 < figures(session, query, "sums")["rows_merged"] <= 2 * BLOCK


def test_a_count_comes_from_the_catalog(session):
    session.run(
        "CREATE TABLE counted PRIMARY KEY (id) DISTRIBUTED BY HASH (id) AS FROM range(50) SELECT *",
        "DELETE FROM counted WHERE id < 8",
    )
    assert session.value("SELECT count(*) FROM counted") == 42
    assert "warehouse=" not in str(session.rows("EXPLAIN SELECT count(*) FROM counted"))


def test_distinct_counts_decide_which_side_of_a_join_is_built(session):
    """Neither the tables' sizes nor the bounds of strings could tell these two filters apart."""
    session.run(
        "CREATE TABLE words ENGINE = OLAP AS SELECT id, CAST(id % 2 AS STRING) AS common, "
        "CAST(id AS STRING) AS rare FROM range(50000)",
        "CREATE TABLE middling ENGINE = OLAP AS SELECT id FROM range(0, 50000, 10)",
    )

    join = "words JOIN middling USING (id)"
    assert built_side(session, f"{join} WHERE rare = '1'") == "words"
    assert built_side(session, f"{join} WHERE common = '1'") == "middling"


def test_bounds_decide_which_side_of_a_join_is_built(session):
    """The two columns have as many distinct values, and the filter keeps a hundredth or all."""
    session.run(
        "CREATE TABLE spans ENGINE = OLAP AS SELECT id, id + 1 AS high, id - 50000 AS low "
        "FROM range(50000)",
        "CREATE TABLE tenths ENGINE = OLAP AS SELECT id FROM range(0, 50000, 10)",
    )
    join = "spans JOIN tenths USING (id)"
    assert built_side(session, f"{join} WHERE high < 500") == "spans"
    assert built_side(session, f"{join} WHERE low < 500") == "tenths"


def test_the_cache_is_bounded_and_evicts_in_memory_tables_last(session):
    def create(name, rows, in_memory):
        properties = f"PROPERTIES ('in_memory' = '{in_memory}')"
        # Numbers this far apart are not packed.
        query = f"SELECT id * 10000000 AS id FROM range({rows})"
        session.run(f"CREATE TABLE {name} {properties} AS {query}")

    def pages(name):
        scan = figures(session, f"SELECT sum(id) FROM {name}", name)
        return scan["pages_read"], scan["pages_cached"]

    create("favoured", ROWS, "true")
    create("ordinary", ROWS, "false")
    create("large", 2_500_000, "false")
    for name in ("favoured", "ordinary"):
        read, cached = pages(name)
        assert (read > ROWS // BLOCK, cached) == (True, 0)
        assert pages(name) == (0, read)

    pages("large")
    assert pages("large")[0] > 0
    assert pages("favoured")[0] == 0
    assert pages("ordinary")[0] > ROWS // BLOCK


def test_a_worker_that_stays_drops_the_pages_that_it_no_longer_uses(start_skep, connect, settings):
    idle = 3
    session = connect(to=start_skep(settings=settings | {"worker.idle_timeout": f"{idle}s"}))
    session.run("CREATE TABLE hot DUPLICATE KEY (id) AS SELECT id FROM range(100)")
    session.run("CREATE TABLE cold DUPLICATE KEY (id) AS SELECT id FROM range(100)")

    def is_cached(name):
        return figures(session, f"SELECT sum(id) FROM {name}", name)["pages_read"] == 0

    def has_cold_gone():
        deadline = time.monotonic() + 2 * idle + 1
        while time.monotonic() < deadline:
            assert is_cached("hot")
            time.sleep(0.05)
        return not is_cached("cold")

    until(lambda: is_cached("hot") and is_cached("cold"))
    until(has_cold_gone)


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("n = 5L", 1),
        ("n = '5'", 1),
        ("n IN (5, 6L)", 2),
        ("n IN (5, 5L) OR n IN (6, 6L)", 2),
        ("n < 5.5", 6),
        ("n IN ('5', '6')", 2),
        ("id <= 5.5D", 6),
        ("n IN (5.0, 5.5)", 1),
        ("price < 5", 500),
        ("price < 0.055", 6),
        ("price = '5'", 1),
        ("5D > price", 500),
        ("single < 5.5", 6),
        ("price BETWEEN 0.06 - 0.01 AND 0.06 + 0.01", 3),
        ("weight < 5.5", 6),
        ("day = '1970-01-02'", 10),
        ("day < DATE '1970-01-01' + INTERVAL 1 MONTH", 310),
        ("day < DATE '1970-01-01' + INTERVAL 9 DAY", 90),
        ("day < TIMESTAMP '1970-01-02 00:00:01'", 20),
        ("day IN ('1970-01-02', '1970-01-03')", 20),
        ("day < now() - (now() - TIMESTAMP '1970-01-02 00:00:01')", 20),
        ("year(day) = 1970", 3650),
        ("year(day) IN (1970, 1990) AND day IN (DATE '1970-01-02', DATE '1970-01-03')", 20),
        ("moment < '1970-01-01 00:01:00'", 60),
        ("date(hour) = '1970-01-02'", 24),
        ("year(hour) < 1970.5 AND to_date(hour) < '1970-02-01'", 744),
        ("name LIKE '0001_7%'", 10),
    ],
)
def test_a_literal_of_another_type_still_prunes(session, condition, rows):
    session.run(
        "CREATE TABLE IF NOT EXISTS typed DUPLICATE KEY (id) DISTRIBUTED BY HASH (id) BUCKETS 1 AS "
        "SELECT id, CAST(id AS INT) AS n, CAST(id / 100 AS DECIMAL(15, 2)) AS price, "
        "CAST(id AS DOUBLE) AS weight, date_add(DATE '1970-01-01', CAST(id / 10 AS INT)) AS day, "
        "CAST(id AS FLOAT) AS single, lpad(id, 6, '0') AS name, timestamp_seconds(id) AS moment, "
        f"timestamp_seconds(id * 3600) AS hour FROM range({ROWS})",
        "ALTER TABLE typed COMPACT",
    )
    query = f"SELECT id FROM typed WHERE {condition}"
    assert len(session.rows(query)) == rows
    assert figures(session, query, "typed")["blocks"] == 1
    # Which is no lookup, and has the condition above a projection.
    counting = f"SELECT count(*) FROM (SELECT *, id + 1 AS next FROM typed) WHERE {condition}"
    assert session.value(counting) == rows
    assert figures(session, counting, "typed")["blocks"] == 1
