"""From an ORC table that Spark wrote, and a real Hive Metastore lists, into a warehouse table."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pyhive.hive
import pytest
from protocol.waiting import until
from tables.hive_database import ORC, HiveDatabase

import peers.metastore
from peers.server import HOST

from .syncing import Service, partitions

ROWS = 3000
TOTALS = "SELECT ds, country, count(*), sum(shown), count(device), sum(clicks) FROM {} "
TOTALS += "GROUP BY ds, country ORDER BY ds, country"


@pytest.fixture(scope="module")
def metastore():
    with peers.metastore.serve(peers.metastore.VERSIONS[0]) as server:
        yield server


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lake")


@pytest.fixture(scope="module")
def settings(metastore, folder):
    return {"catalogs.lake": metastore.uri, "files.allowed_roots": folder}


@pytest.fixture(scope="module")
def write(spark):
    """Has Spark fill a folder with ORC files whose fields have no names but Hive's placeholders."""
    with pyhive.hive.connect(HOST, spark.port, username="alice") as connection:

        def write(folder, rows, *values):
            fields = ", ".join(f"{value} AS _col{place}" for place, value in enumerate(values))
            query = f"SELECT {fields} FROM range(0, {rows}, 1, 2)"
            connection.cursor().execute(f"INSERT OVERWRITE DIRECTORY '{folder}' USING orc {query}")
            assert len(list(folder.glob("*.orc"))) == 2

        yield write


@pytest.fixture
def hive(metastore, folder):
    return HiveDatabase(metastore, folder)


def test_a_table_is_synced_twice_while_a_reader_never_sees_a_gap(
    server, connect, session, hive, write
):
    columns, keys = {"device": "string", "shown": "bigint"}, {"ds": "date", "country": "string"}
    hive.create("views", columns, partitioned_by=keys, stored=ORC)
    [oldest] = hive.add_partitions("views", ["2025-03-14", "PT"], stored=ORC)
    write(oldest, ROWS, "if(id % 3 = 0, NULL, 'phone')", "1L")
    altered = hive.describe("views", columns | {"clicks": "int"}, keys, ORC, {})
    table = hive.table("views")
    table.getSd().setCols(altered.getSd().getCols())
    hive.alter(table)
    later = hive.add_partitions("views", ["2025-03-14", "ES"], ["2025-03-15", "PT"], stored=ORC)
    for each in later:
        write(each, ROWS, "'tv'", "2L", "5")

    session.run(
        "CREATE TABLE views (ds DATE, country VARCHAR(2), device STRING, shown BIGINT, clicks INT) "
        "DUPLICATE KEY (ds, country) PARTITION BY LIST (ds, country) "
        "(PARTITION kept VALUES IN (('2025-03-13', 'PT')), "
        "PARTITION stale VALUES IN (('2025-03-14', 'PT'))) DISTRIBUTED BY HASH (device) BUCKETS 3",
        "INSERT INTO views VALUES ('2025-03-13', 'PT', 'a', 1, 1), ('2025-03-14', 'PT', 'b', 9, 9)",
    )
    kept = ("2025-03-13", "PT", 1, 1, 1, 1)
    first = [
        kept,
        ("2025-03-14", "ES", ROWS, 2 * ROWS, ROWS, 5 * ROWS),
        ("2025-03-14", "PT", ROWS, ROWS, ROWS * 2 // 3, None),
        ("2025-03-15", "PT", ROWS, 2 * ROWS, ROWS, 5 * ROWS),
    ]
    changed = [(ds, country, 100, 300, 100, 700) for ds, country, *_ in (first[1], first[3])]
    second = [kept, changed[0], first[2], changed[1]]

    service = Service(server, session.value("SELECT current_database()"))
    seen, done, reader = [], threading.Event(), connect("dashboard")

    def poll():
        while not done.is_set():
            if (rows := reader.rows(TOTALS.format(f"{service.database}.views"))) not in seen[-1:]:
                seen.append(rows)

    def sync():
        days = [{"ds": "2025-03-14"}, {"ds": "2025-03-15"}]
        before = len(seen)
        status = service.sync(f"lake.{hive.name}.views", "views", partitions=days)
        until(lambda: len(seen) > before or polling.done())
        return status["rows"]["loaded"]

    with ThreadPoolExecutor() as threads:
        polling = threads.submit(poll)
        try:
            until(lambda: seen or polling.done())
            assert sync() == 3 * ROWS
            for each in later:
                write(each, 100, "'watch'", "3L", "7")
            assert sync() == ROWS + 200
        finally:
            done.set()
        polling.result()
    assert seen == [[kept, ("2025-03-14", "PT", 1, 9, 1, 9)], first, second]
    assert list(partitions(session, "views")) == ["kept", "p20250314_ES", "stale", "p20250315_PT"]


def test_a_load_reads_a_table_with_engine_hive(session, metastore, hive, write):
    columns = {"is_member": "string", "unused": "int", "device": "string", "shown": "bigint"}
    hive.create("views", columns, partitioned_by={"ds": "string", "region": "string"}, stored=ORC)
    wanted, other = hive.add_partitions(
        "views", ["2025-03-14", "PT"], ["2025-03-14", "ES"], stored=ORC
    )
    write(wanted, 4, "'yes'", "0", "if(id = 0, 'null', 'tv')", "id")
    (other / "000000_0").write_text("Reading this would fail the load")
    session.run(
        "CREATE DATABASE mart",
        "USE mart",
        'CREATE EXTERNAL RESOURCE "etl_pool" PROPERTIES ("type" = "spark")',
        'CREATE EXTERNAL RESOURCE "hive0" '
        f'PROPERTIES ("type" = "hive", "hive.metastore.uris" = "{metastore.uri}")',
        "CREATE EXTERNAL TABLE ods_views (ds varchar(65533), region varchar(65533), "
        "shown bigint(20), device varchar(65533), is_member varchar(65533)) ENGINE=HIVE "
        f'PROPERTIES ("resource" = "hive0", "database" = "{hive.name}", "table" = "views")',
        """CREATE TABLE mart.screen_views (is_member varchar(65533), region varchar(65533),
        ds varchar(65533), device varchar(65533), shown bigint(20)
        ) ENGINE=OLAP DUPLICATE KEY(is_member, region, ds) COMMENT "views by screen"
        PARTITION BY LIST(region,ds)(PARTITION pPT_20250314 VALUES IN (('PT', '2025-03-14')))
        DISTRIBUTED BY HASH(device) BUCKETS 48""",
        "ALTER TABLE screen_views "
        "ADD TEMPORARY PARTITION tp_pt_0314 VALUES IN (('PT', '2025-03-14'))",
        """LOAD LABEL mart.views_pt_0314_b (DATA FROM TABLE ods_views
        INTO TABLE screen_views TEMPORARY PARTITION(tp_pt_0314)
        SET (device = if(device is null or device = "null", null, device))
        WHERE (ds = '2025-03-14' AND region = 'PT')
        )WITH RESOURCE 'etl_pool' ("spark.executor.cores" = "1", "spark.speculation" = "false")
        PROPERTIES ("timeout" = "36000");""",
    )
    query = "SELECT * FROM ods_views WHERE region = 'PT' AND shown = 3"
    assert session.rows(query) == [("2025-03-14", "PT", 3, "tv", "yes")]

    def ended():
        [load] = session.records("SHOW LOAD")
        return load["State"] in ("FINISHED", "CANCELLED") and load

    assert until(ended)["ErrorMsg"] is None
    query = "SELECT * FROM screen_views TEMPORARY PARTITION (tp_pt_0314) ORDER BY shown"
    assert session.rows(query) == [
        ("yes", "PT", "2025-03-14", "tv" if n else None, n) for n in range(4)
    ]
