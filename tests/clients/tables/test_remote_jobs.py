"""Syncs and materialized views whose Hive table and warehouse are both on S3, or both on HDFS."""

import uuid

import pytest
from loads.syncing import Service, numbers
from views.refreshing import refresh
from views.rewriting import create_view, views_read


@pytest.fixture(scope="module", params=["s3", "hdfs"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def settings(store, s3):
    return s3.settings | {
        "files.allowed_roots": f"{store.uri}/lake",
        "warehouse.location": f"{store.uri}/w{uuid.uuid4().hex}",
    }


@pytest.fixture
def database(session):
    name = f"db{uuid.uuid4().hex}"
    session.run(f"CREATE DATABASE {name}", f"USE {name}")
    return name


@pytest.fixture
def put(session, store, database):
    """Writes a day's file of the table `logs`, as another program would."""

    def put(day, contents):
        store.write(f"lake/{database}/ds={day}/000000_0", contents)

    put(1, b"1\n2\n")
    put(2, b"4\n")
    session.run(
        "CREATE EXTERNAL TABLE logs (n INT) PARTITIONED BY (ds INT) STORED AS TEXTFILE "
        f"LOCATION '{store.uri}/lake/{database}'",
        "MSCK REPAIR TABLE logs",
    )
    return put


def test_a_rerun_of_a_sync_overwrites_its_partition(server, session, database, put):
    service = Service(server, database)
    service.sync("logs", create=True)
    assert numbers(session) == [1, 2, 4]
    put(1, b"8\n")
    put(2, b"16\n")
    service.sync("logs", partitions=["ds=2"])
    assert numbers(session) == [1, 2, 16]


def test_a_file_replaced_by_one_of_its_size_makes_its_partition_stale(session, put):
    create_view(session, "v", "SELECT ds, sum(n) AS n FROM logs GROUP BY ds", "PARTITION BY ds")
    query = "SELECT sum(n) FROM logs"
    assert views_read(session, query) == {"v"}
    put(2, b"8\n")
    assert views_read(session, query) == {"v+"}
    assert refresh(session, "v") == ["p2"]
    assert views_read(session, query) == {"v"}
    assert numbers(session, "v") == [3, 8]
