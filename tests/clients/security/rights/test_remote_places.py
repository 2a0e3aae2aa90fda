"""Rights on places in S3 and HDFS."""

import pytest
from loads.loading import finished

import peers.hdfs
import peers.s3

from ..conftest import ADMIN
from .apiary import denied


@pytest.fixture(scope="module", params=[peers.s3, peers.hdfs], ids=["s3", "hdfs"])
def store(request):
    with request.param.serve() as store:
        yield store


@pytest.fixture(scope="module")
def settings(store):
    return getattr(store, "settings", {}) | {"files.allowed_roots": f"{store.uri}/lake"}


def test_a_grant_opens_its_folder_for_reading_and_no_neighbour(secured, store):
    root, bob = secured.connect(ADMIN), secured.connect("bob")
    for folder in ("open", "opener"):
        store.write(f"lake/{folder}/rows", b"7\n")
    root.run(f"GRANT SELECT ON URI '{store.uri.replace('s3:', 's3a:')}/lake/open/' TO USER bob")
    attach = "CREATE EXTERNAL TABLE t (n INT) STORED AS TEXTFILE LOCATION '{}/lake/{}'"
    load = "LOAD LABEL l (DATA INFILE ('{}/lake/{}/*') INTO TABLE w) WITH BROKER"
    bob.run("CREATE TABLE w (n INT) DUPLICATE KEY (n)")

    for statement in (attach, load):
        for folder in ("opener", "open*"):
            with denied("bob lacks SELECT"):
                bob.run(statement.format(store.uri, folder))
    bob.run(attach.format(store.uri, "open"))
    finished(bob, load.format(store.uri, "open"))
    assert bob.rows("SELECT * FROM t UNION ALL SELECT * FROM w") == [(7,), (7,)]

    with denied("bob lacks INSERT"):
        bob.run("INSERT OVERWRITE TABLE t VALUES (8)")
    bob.run("DROP TABLE t")
    assert store.files("lake/open") == ["rows"]
