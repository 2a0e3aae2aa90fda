"""Materialized views over the tables of a Hive Metastore, which tells Skep of no change."""

import pytest
from protocol.client import refused
from views.refreshing import refresh, status

from .hive_database import SALES, fill


@pytest.fixture(scope="module")
def settings(lake_settings):
    return lake_settings


def test_a_view_follows_the_partitions_and_columns_of_an_attached_table(session, hive):
    hive.create("t", SALES, partitioned_by={"month": "int"})
    fill(hive.add_partitions("t", ["07"], ["8"]))
    query = f"SELECT month, sum(id) AS total FROM lake.{hive.name}.t GROUP BY month"
    session.run(
        "USE skep.default",
        f"CREATE MATERIALIZED VIEW monthly PARTITION BY month REFRESH DEFERRED AS {query}",
    )

    def is_used():
        return "monthly" in str(session.rows(f"EXPLAIN {query}"))

    assert refresh(session, "monthly") == ["p7", "p8"]
    fill(hive.add_partitions("t", ["9"]))
    session.run(f"INSERT INTO lake.{hive.name}.t VALUES (5, 'wax', 7)")
    assert refresh(session, "monthly") == ["p7", "p9"]
    assert session.rows("SELECT * FROM monthly ORDER BY month") == [(7, 5), (8, 1), (9, 0)]
    assert is_used()

    table = hive.table("t")
    table.getSd().getCols()[0].setType("double")
    hive.alter(table)
    assert not is_used()
    with refused("became inactive. The column id"):
        refresh(session, "monthly")
    assert status(session, "monthly")["is_active"] == "false"
