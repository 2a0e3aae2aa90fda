"""Loads and warehouse writes take their memory as statements do."""

import uuid

import pytest
from loads.loading import counts, finished, load
from warehouse.cluster import total

ROWS = 60_000
LOAD = "LOAD LABEL {0} (DATA FROM TABLE source INTO TABLE {0}) WITH BROKER"
INSERT = "INSERT INTO {0} SELECT * FROM source"


@pytest.fixture(scope="module")
def settings():
    return {"worker.memory_limit": "1GiB", "warehouse.compaction": "false"}


@pytest.fixture
def use_group(session):
    name = f"db{uuid.uuid4().hex}"
    session.run(f"CREATE DATABASE {name}", f"USE {name}")
    session.run(f"CREATE VIEW source AS SELECT id, repeat('x', 50) AS v FROM range({ROWS})")
    for table in ("roomy", "tight"):
        session.run(
            f"CREATE TABLE {table} (id BIGINT, v STRING) PRIMARY KEY (id) "
            "DISTRIBUTED BY HASH (id) BUCKETS 1"
        )

    def use_group(properties):
        session.run(
            f"CREATE RESOURCE GROUP {name} TO (user = 'nobody') "
            f"WITH ('cpu_weight' = '1', {properties})",
            f"SET resource_group = '{name}'",
        )

    return use_group


def by_load(session, table):
    assert counts(finished(session, LOAD.format(table))) == (0, 0, ROWS)


def by_insert(session, table):
    session.run(INSERT.format(table))


@pytest.mark.parametrize("write", [by_load, by_insert])
def test_in_a_group_with_little_memory_a_write_makes_more_files(session, use_group, write):
    write(session, "roomy")
    use_group("'mem_limit' = '1%'")
    write(session, "tight")
    assert session.rows("SELECT count(*) FROM tight") == [(ROWS,)]
    assert total(session, "tight", "Segments") > total(session, "roomy", "Segments")


def test_the_buffers_of_a_load_count_towards_its_groups_limit(session, use_group):
    use_group("'mem_limit' = '50%', 'big_query_mem_limit' = '2000000'")
    shown = load(session, LOAD.format("tight"))
    assert (shown["State"], "big_query_mem_limit" in shown["ErrorMsg"]) == ("CANCELLED", True)
