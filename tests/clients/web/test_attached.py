"""An attached Hive Metastore in the routes behind the schema browser."""

import pytest
from security.conftest import ADMIN
from tables.hive_database import SALES, HiveDatabase

import peers.metastore
from peers.server import HOST


@pytest.fixture(scope="module")
def metastore():
    with peers.metastore.serve(peers.metastore.VERSIONS[-1]) as server:
        yield server


@pytest.fixture(scope="module")
def settings(metastore):
    return {"catalogs.lake": f"thrift://{HOST}:{metastore.port}"}


def names(api, path, key, **parameters):
    return [one["name"] for one in api.get(path, **parameters)[key]]


def test_a_user_browses_what_is_granted_in_an_attached_catalog(login, metastore, tmp_path):
    admin, bob, hive = login(ADMIN), login("bob"), HiveDatabase(metastore, tmp_path)
    hive.create("sales", SALES)
    hive.create("costs", SALES)
    lake = f"lake.{hive.name}"
    tables = f"databases/{lake}/tables"
    admin.sql(f"CREATE DATABASE {hive.name}", f"CREATE TABLE {hive.name}.own (n INT)")
    assert admin.get("databases")["catalogs"] == ["lake"]
    assert lake in names(admin, "databases", "databases", catalog="lake")
    assert names(admin, tables, "tables") == ["costs", "sales"]
    assert names(admin, f"databases/{hive.name}/tables", "tables") == ["own"]
    assert names(admin, f"{tables}/sales", "columns") == list(SALES)

    assert lake not in names(bob, "databases", "databases", catalog="lake")
    assert bob.call("GET", tables).status == 404
    admin.sql(f"GRANT SELECT (item) ON TABLE {lake}.sales TO USER bob")
    assert names(bob, tables, "tables") == ["sales"]
    assert names(bob, f"{tables}/sales", "columns") == ["item"]
    assert bob.call("GET", f"{tables}/costs").status == 404
