"""The real servers that hold tables and their files."""

import pytest

import peers.hdfs
import peers.metastore
import peers.s3
from peers.server import HOST, free_port

from .hive_database import SALES, HiveDatabase
from .relay import Relay


@pytest.fixture(scope="package")
def s3():
    with peers.s3.serve() as server:
        yield server


@pytest.fixture(scope="package")
def hdfs():
    with peers.hdfs.serve() as cluster:
        yield cluster


@pytest.fixture(scope="package", params=peers.metastore.VERSIONS)
def metastore(request):
    with peers.metastore.serve(request.param) as server:
        yield server


@pytest.fixture(scope="module")
def relay(metastore):
    """Stands between Skep and the metastore."""
    with Relay(metastore.port) as relay:
        yield relay


@pytest.fixture(scope="module")
def lake_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@pytest.fixture(scope="module")
def lake_settings(relay, lake_folder, hdfs):
    """For a server that has the metastore as the catalog `lake`."""
    live, dead = f"thrift://{HOST}:{relay.port}", f"thrift://{HOST}:{free_port()}"
    return {
        "catalogs.lake": live,
        # The same again, behind a server that is down.
        "catalogs.pair": f"{dead},{live}",
        "files.allowed_roots": f"{lake_folder},{hdfs.uri}",
    }


@pytest.fixture
def hive(metastore, lake_folder, session):
    """A new database, which is the session's current one."""
    database = HiveDatabase(metastore, lake_folder)
    session.run(f"USE lake.{database.name}")
    return database


@pytest.fixture
def sales(hive):
    hive.create("sales", SALES, comment="What was sold")
    (hive.folder / "sales/000000_0").write_text("1,honey\n2,wax\n")
