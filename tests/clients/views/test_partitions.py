"""However a view's partitions derive from its table's, a refresh makes it equal to its query."""

import random
import uuid
from datetime import datetime, timedelta

import pytest

from .refreshing import refresh

ROUNDS = 3
# The clocks of New York go back on 2 November, and the year ends in the middle of a week.
STARTS = [datetime(2025, 10, 31), datetime(2025, 12, 29)]
COLUMNS = "(at DATETIME, region STRING, amount INT) DUPLICATE KEY (at)"
TABLES = {
    "ranges": f"{COLUMNS} PARTITION BY RANGE (at) "
    "(PARTITION a VALUES LESS THAN ('2025-11-01 07:00:00'), "
    "PARTITION b VALUES LESS THAN ('2025-11-02 06:00:00'), PARTITION c VALUES LESS THAN "
    "('2026-01-01'), PARTITION d VALUES LESS THAN (MAXVALUE))",
    "slices": f"{COLUMNS} PARTITION BY time_slice(at, INTERVAL 7 HOUR)",
    "values": f"{COLUMNS} PARTITION BY (region, at)",
    "hive": "(amount INT) PARTITIONED BY (region STRING, at TIMESTAMP) STORED AS PARQUET",
}
# The view's column, and its PARTITION BY.
KEYS = [
    ("at", "k"),
    ("at", "date_trunc('day', k)"),
    ("to_date(at)", "k"),
    ("date_trunc('hour', at)", "k"),
    ("date_trunc('week', at)", "date_trunc('month', k)"),
    ("trunc(at, 'month')", "date_trunc('week', k)"),
]


def change(chance):
    def row():
        time = chance.choice(STARTS) + timedelta(hours=chance.randrange(96), minutes=30)
        at = "NULL" if chance.random() < 0.1 else f"TIMESTAMP '{time}'"
        return f"({at}, '{chance.choice('ab')}', {chance.randrange(100)})"

    rows = ", ".join(row() for _ in range(5))
    how = "OVERWRITE TABLE" if chance.random() < 0.3 else "INTO"
    return f"INSERT {how} facts (at, region, amount) VALUES {rows}"


@pytest.mark.parametrize("table", TABLES)
def test_a_refreshed_view_equals_its_query(connect, table):
    session, name, chance = connect(), f"db{uuid.uuid4().hex}", random.Random(table)
    session.run(f"CREATE DATABASE {name}", f"USE {name}", f"CREATE TABLE facts {TABLES[table]}")
    session.run("SET enable_materialized_view_rewrite = false")
    queries = {}
    for number, (column, partitioning) in enumerate(KEYS):
        zone = ["Asia/Kolkata", "America/New_York"][number % 2]
        query = f"SELECT {column} AS k, sum(amount), count(DISTINCT region) FROM facts GROUP BY 1"
        queries[f"v{number}"] = zone, query
        session.run(
            f"SET TIME ZONE '{zone}'",
            f"CREATE MATERIALIZED VIEW v{number} PARTITION BY {partitioning} REFRESH DEFERRED "
            f"PROPERTIES ('partition_refresh_number' = '4') AS {query}",
        )

    for _ in range(ROUNDS):
        session.run("SET TIME ZONE 'UTC'", change(chance))
        for view, (zone, query) in queries.items():
            refresh(session, view)
            session.run(f"SET TIME ZONE '{zone}'")
            stored = sorted(session.rows(f"SELECT * FROM {view}"), key=str)
            assert stored == sorted(session.rows(query), key=str), view
    assert [refresh(session, view) for view in queries] == [[]] * len(queries)
