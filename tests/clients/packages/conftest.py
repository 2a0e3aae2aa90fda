"""The servers that the manual and the files in conf/ speak of."""

from contextlib import ExitStack

import pytest
from tables.hive_database import HiveDatabase

import peers.metastore
import peers.tls
import peers.zookeeper

from .deployment import ZOOKEEPERS, Deployment, database
from .stand_ins import HIVE_FILES


@pytest.fixture(scope="package")
def certificates(tmp_path_factory):
    return peers.tls.certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="package")
def hive(tmp_path_factory):
    """Stand-ins for the reader's Hive Metastore and its files."""
    folder = tmp_path_factory.mktemp("hive")
    with peers.metastore.serve(peers.metastore.VERSIONS[-1]) as metastore:
        sales, ods = (HiveDatabase(metastore, folder, name) for name in ("sales", "ods"))
        columns = {"id": "bigint", "day": "date", "region": "string", "total": "decimal(12,2)"}
        sales.create("orders", columns, partitioned_by={"dt": "string"})
        [partition] = sales.add_partitions("orders", ["2024-03-01"])
        (partition / "000000_0").write_text("7,2024-03-01,north,9.50\n8,2024-03-01,south,3.00\n")
        partitions = {"ds": "string", "region": "string"}
        ods.create("views", {"device": "string", "shown": "bigint"}, partitioned_by=partitions)
        yield {"thrift://metastore.example.com:9083": metastore.uri, HIVE_FILES: folder}


@pytest.fixture(scope="package")
def deployment(skep_binary, certificates, hive, tmp_path_factory):
    """The two gateways of docs/production.md."""
    with ExitStack() as running:
        stand_ins = hive | {
            "db.example.com": running.enter_context(database(certificates)),
            ZOOKEEPERS: running.enter_context(peers.zookeeper.serve()).hosts,
        }
        folder = tmp_path_factory.mktemp("deployment")
        yield Deployment(skep_binary.absolute(), folder, certificates, stand_ins, running)
