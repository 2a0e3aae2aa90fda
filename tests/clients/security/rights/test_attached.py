"""The tables of an attached Hive Metastore go by grants alone."""

import pytest
from tables.hive_database import SALES, HiveDatabase

import peers.metastore
from peers.server import HOST


@pytest.fixture(scope="module")
def metastore():
    with peers.metastore.serve(peers.metastore.VERSIONS[-1]) as server:
        yield server


@pytest.fixture(scope="module")
def settings(settings, metastore):
    return {**settings, "catalogs.lake": f"thrift://{HOST}:{metastore.port}"}


def test_an_attached_table_needs_a_grant_and_a_view_there_lends_none(apiary, metastore):
    hive = HiveDatabase(metastore, apiary.folder)
    hive.create("sales", SALES)
    hive.create_view("items", {"item": "string"}, f"select item from `{hive.name}`.`sales`")
    lake = f"lake.{hive.name}"
    assert apiary.rows("bob", "SHOW DATABASES IN lake") == [("default",)]
    assert apiary.rows("bob", f"SHOW TABLES IN {lake}") == []
    for sql in ("USE {}", "DESCRIBE {}.sales", "SELECT 1 FROM {}.sales"):
        apiary.refuses("bob", sql.format(lake))

    apiary.grant(f"SELECT ON TABLE {lake}.items")
    assert apiary.rows("bob", f"SHOW TABLES IN {lake}") == [("items",)]
    apiary.refuses("bob", f"SELECT * FROM {lake}.items")
    apiary.grant(f"SELECT (item) ON TABLE {lake}.sales")
    insert = f"INSERT INTO {lake}.sales VALUES (1, 'wax')"
    apiary.refuses("bob", insert)
    assert "id" not in [row[0] for row in apiary.rows("bob", f"DESCRIBE {lake}.sales")]
    apiary.grant(f"INSERT ON DATABASE {lake}")
    apiary.run("bob", insert, f"USE {lake}")
    assert apiary.rows("bob", "SELECT * FROM items") == [("wax",)]
    apiary.run("bob", "USE skep")
