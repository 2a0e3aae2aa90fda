"""Every scan gives on executors, which have no catalog and no settings, what it gives locally."""

import re
import uuid
from contextlib import contextmanager

import pytest
from protocol.client import refused
from protocol.columns import EVERY_TYPE
from protocol.files import files_in
from protocol.waiting import until
from security.conftest import ADMIN, secure
from tables.hive_database import SALES, HiveDatabase

import peers.hdfs
import peers.metastore
import peers.s3

COMMAS = "ROW FORMAT DELIMITED FIELDS TERMINATED BY ','"
FORMATS = {
    "parquet": "STORED AS PARQUET",
    "orc": "STORED AS ORC",
    "delimited": COMMAS,
    "hive_csv": "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde'",
    "hive_json": "ROW FORMAT SERDE 'org.apache.hive.hcatalog.data.JsonSerDe'",
    "csv": "USING csv OPTIONS (header 'true', sep ';', compression 'gzip')",
    "json": "USING json",
}
MODELS = {
    "duplicate": "(id BIGINT, part INT, n BIGINT) DUPLICATE KEY (id, part)",
    "aggregate": "(id BIGINT, part INT, n BIGINT SUM) AGGREGATE KEY (id, part)",
    "unique": "(id BIGINT, part INT, n BIGINT) UNIQUE KEY (id, part)",
    "primary": "(id BIGINT, part INT, n BIGINT) PRIMARY KEY (id, part)",
}


@pytest.fixture(scope="module", autouse=True)
def s3():
    """A process that is given no keys or no endpoint asks this server too, and no other."""
    with peers.s3.serve() as server, pytest.MonkeyPatch.context() as patch:
        for variable in ("AWS_METADATA_ENDPOINT", "AWS_ENDPOINT"):
            patch.setenv(variable, server.settings["s3.endpoint"])
        yield server


@pytest.fixture(scope="module")
def hdfs():
    with peers.hdfs.serve() as server:
        yield server


@pytest.fixture(scope="module")
def settings(cluster):
    return {"cluster.scheduler": cluster.address, "warehouse.grace_time": "2s"}


@pytest.fixture
def open_session(connect, start_skep, settings):
    """In a new database. With settings, it is on a gateway of its own."""

    def open_session(**own):
        session = connect(to=start_skep(settings=settings | own) if own else None)
        name = f"db{uuid.uuid4().hex}"
        session.run(f"CREATE DATABASE {name}", f"USE {name}", "SET skep.execution=local")
        return session

    return open_session


@pytest.fixture
def session(open_session):
    return open_session()


@contextmanager
def on_cluster(session):
    session.run("SET skep.execution=cluster")
    yield
    session.run("SET skep.execution=local")


@pytest.fixture
def same(cluster):
    """Requires that executors give a query's local rows, and returns them."""

    def tasks():
        return sum(len(executor.finished_tasks()) for executor in cluster.executors)

    def same(session, sql):
        local, before = sorted(session.rows(sql), key=repr), tasks()
        with on_cluster(session):
            assert sorted(session.rows(sql), key=repr) == local, sql
        until(lambda: tasks() > before)
        return local

    return same


@contextmanager
def held_back(cluster, session, sql):
    """Starts a query, of which no task runs before the block ends."""
    for executor in cluster.executors:
        executor.freeze()
    try:
        session.run("SET skep.execution=cluster")
        operation = session.start(sql)
        until(lambda: any("Running on the cluster" in line for line in operation.log()))
        yield operation
    finally:
        for executor in cluster.executors:
            executor.thaw()


def warnings(session, sql):
    operation = session.execute(sql)
    operation.rows()
    return [line.split("Warning: ")[1] for line in operation.log() if "Warning: " in line]


@pytest.mark.parametrize("how", FORMATS.values(), ids=FORMATS)
def test_each_format_is_read_with_partitions_filters_projections_and_limits(session, same, how):
    if how.startswith("USING"):
        table = f"(id INT, word STRING, day DATE, shop STRING) {how} PARTITIONED BY (day, shop)"
    else:
        table = f"(id INT, word STRING) PARTITIONED BY (day DATE, shop STRING) {how}"
    session.run(
        f"CREATE TABLE t {table}",
        "INSERT INTO t SELECT id, concat('ž', id), date_add(DATE '2024-02-28', int(id % 2)), "
        "if(id % 3 = 0, NULL, 'a/b %') FROM range(60)",
    )
    assert len(same(session, "SELECT * FROM t")) == 60
    assert same(session, "SELECT upper(word), shop FROM t WHERE id = 7") == [("Ž7", "a/b %")]
    assert same(session, "SELECT count(*) FROM t WHERE shop IS NULL AND length(word) = 2") == [(4,)]
    assert same(session, "SELECT day FROM t WHERE day > '2024-02-28' LIMIT 1") == [("2024-02-29",)]


@pytest.mark.parametrize("how", ["PARQUET", "ORC", "TEXTFILE"])
def test_every_type_is_read_in_the_sessions_time_zone(session, same, how):
    columns = ", ".join(f"{name} {type_name}" for name, type_name, _ in EVERY_TYPE)
    session.run(
        f"CREATE TABLE t ({columns}) STORED AS {how}",
        f"INSERT INTO t SELECT {', '.join(value for *_, value in EVERY_TYPE)}",
        f"INSERT INTO t SELECT {', '.join('NULL' for _ in EVERY_TYPE)}",
        "SET TIME ZONE 'Asia/Kathmandu'",
    )
    assert len(same(session, "SELECT *, a_struct.s FROM t WHERE an_int > 0 OR an_int IS NULL")) == 2


@pytest.mark.parametrize("how", ["PARQUET", "ORC"])
def test_executors_skip_files_by_a_filter(session, how):
    session.run(f"CREATE TABLE t STORED AS {how} AS SELECT id FROM range(100)")
    session.run("INSERT INTO t SELECT id FROM range(100, 107)")
    with on_cluster(session):
        steps = session.rows("EXPLAIN ANALYZE SELECT * FROM t WHERE id > 103 AND id % 2 = 0")
    [scan] = (step for (step,) in steps if "hive=" in step)
    assert re.search(r"output_rows=7\b", scan)


def test_older_files_are_read_under_the_tables_present_columns(session, same):
    session.run(
        "CREATE TABLE t (id INT, old STRING) STORED AS PARQUET",
        "INSERT INTO t VALUES (1, 'wax')",
        "ALTER TABLE t CHANGE old renamed STRING",
        "ALTER TABLE t CHANGE id id BIGINT",
        "ALTER TABLE t ADD COLUMNS (added INT)",
        "INSERT INTO t VALUES (2, 'honey', 3)",
    )
    assert same(session, "SELECT * FROM t WHERE id < 5") == [(1, "wax", None), (2, "honey", 3)]


@pytest.mark.parametrize("how", ["PARQUET", "TEXTFILE"])
def test_a_file_that_tasks_share_gives_each_row_once(session, same, tmp_path, how):
    (tmp_path / "rows").write_text("".join(f"{n},{uuid.uuid4().hex * 12}\n" for n in range(30000)))
    session.run(f"CREATE EXTERNAL TABLE t (id INT, word STRING) {COMMAS} LOCATION '{tmp_path}'")
    if how == "PARQUET":
        session.run("CREATE TABLE p USING parquet OPTIONS (compression 'none') AS SELECT * FROM t")
    query = f"SELECT count(id), sum(id) FROM {'p' if how == 'PARQUET' else 't'}"
    assert same(session, query) == [(30000, sum(range(30000)))]
    with on_cluster(session):
        assert re.search(r"pieces=([2-9]|\d\d)", str(session.rows(f"EXPLAIN {query}")))


def test_temporary_and_linked_tables_are_read(session, same):
    name = session.value("SELECT current_database()")
    session.run(
        "CREATE TEMPORARY TABLE brief STORED AS ORC AS SELECT id FROM range(3)",
        "CREATE TABLE t (id INT, word STRING) PARTITIONED BY (part INT)",
        "INSERT INTO t VALUES (1, 'wax', 7), (5, 'honey', 8)",
        f"CREATE RESOURCE {name} PROPERTIES ('type' = 'hive')",
        "CREATE EXTERNAL TABLE linked (part INT, id INT) ENGINE=HIVE "
        f"PROPERTIES ('resource' = '{name}', 'database' = '{name}', 'table' = 't')",
    )
    assert same(session, "SELECT * FROM linked JOIN brief USING (id)") == [(1, 7)]


def test_an_attached_catalogs_table_is_read(open_session, same, tmp_path):
    with peers.metastore.serve(peers.metastore.VERSIONS[0]) as metastore:
        hive = HiveDatabase(metastore, tmp_path)
        hive.create("sales", SALES)
        (hive.folder / "sales/000000_0").write_text("1,honey\n2,wax\n")
        session = open_session(**{"catalogs.lake": metastore.uri})
        assert same(session, f"SELECT item FROM lake.{hive.name}.sales WHERE id = 2") == [("wax",)]


@pytest.mark.parametrize("table", MODELS.values(), ids=MODELS)
def test_each_key_model_is_pruned_and_merged_without_its_deleted_rows(session, same, table):
    session.run(
        f"CREATE TABLE t {table} PARTITION BY (part) DISTRIBUTED BY HASH (id) BUCKETS 2",
        "INSERT INTO t SELECT id, id % 2, 1 FROM range(20000)",
        "INSERT INTO t SELECT id, id % 2, 10 FROM range(0, 20000, 7)",
        "DELETE FROM t WHERE id BETWEEN 100 AND 199",
        "ALTER TABLE t ADD COLUMN added INT " + ("MAX " * ("SUM" in table)) + "DEFAULT '4'",
    )
    assert same(session, "SELECT count(DISTINCT id), max(added) FROM t") == [(19900, 4)]
    assert same(session, "SELECT part, count(n), sum(n * id) FROM t GROUP BY part")
    assert same(session, "SELECT * FROM t WHERE id IN (14, 150, 19999) AND n > 0")
    assert same(session, "SELECT count(*) FROM t WHERE part = 1 AND id < 300") != [(0,)]
    assert same(session, "SELECT * FROM t WHERE part = 5") == []


def test_one_tablet_is_merged_by_several_tasks(session, same):
    session.run(
        "CREATE TABLE t (id BIGINT, n BIGINT SUM) DISTRIBUTED BY HASH (id) BUCKETS 1",
        "INSERT INTO t SELECT id, 1 FROM range(180000)",
        "INSERT INTO t SELECT id, 1 FROM range(0, 180000, 100)",
    )
    query = "SELECT n, count(*) FROM t GROUP BY n"
    assert same(session, query) == [(1, 178200), (2, 1800)]
    with on_cluster(session):
        assert re.search(r"pieces=([2-9]|\d\d)", str(session.rows(f"EXPLAIN {query}")))


def test_a_materialized_view_is_read(session, same):
    session.run(
        "CREATE TABLE t ENGINE=OLAP AS SELECT id FROM range(10)",
        "CREATE MATERIALIZED VIEW v REFRESH DEFERRED MANUAL AS "
        "SELECT id % 2 AS odd, sum(id) AS total FROM t GROUP BY id % 2",
        "REFRESH MATERIALIZED VIEW v WITH SYNC MODE",
    )
    assert same(session, "SELECT * FROM v") == [(0, 20), (1, 25)]


def test_rows_that_come_from_no_file_are_given_once(session, same):
    session.run("CREATE TABLE nothing (id BIGINT)")
    query = """
        SELECT id FROM range(10, 0, -4) UNION ALL SELECT count(*) FROM range(7) WHERE rand() < 2
        UNION ALL (SELECT * FROM VALUES (20), (20), (20) LIMIT 2) UNION ALL SELECT 30
        UNION ALL SELECT id FROM nothing
        UNION ALL SELECT 39 + count(*) FROM information_schema.tables
        WHERE table_schema = current_database()"""
    assert sorted(same(session, query)) == [(n,) for n in (2, 6, 7, 10, 20, 20, 30, 40)]


@pytest.mark.parametrize("store", ["s3", "hdfs"])
def test_remote_stores_are_reached_with_the_gateways_settings(
    request, open_session, same, cluster, s3, store
):
    own, root = s3.settings, s3.uri
    if store == "hdfs":
        # With no host in a location, only the setting says where the name node is.
        own, root = {"hdfs.fs.defaultFS": request.getfixturevalue("hdfs").uri}, "hdfs://"
    places = {"warehouse.location": f"{root}/tablets", "files.allowed_roots": root}
    session = open_session(**own, **places)
    tables = {name: f"{FORMATS[name]} LOCATION '{root}/{name}'" for name in ("parquet", "orc")}
    tables |= {
        "lines": f"LOCATION '{root}/lines'",
        "keyed": "UNIQUE KEY (id) DISTRIBUTED BY HASH (id)",
    }
    for name, how in tables.items():
        session.run(f"CREATE TABLE {name} {how} AS SELECT id FROM range(5)")
    query = " UNION ALL ".join(f"SELECT id FROM {name} WHERE id > 3" for name in tables)
    assert same(session, query) == [(4,)] * 4

    with on_cluster(session):
        shown = [str(session.rows(f"{verb} {query}")) for verb in ("EXPLAIN", "EXPLAIN ANALYZE")]
    shown += [process.log() for process in (cluster.scheduler, *cluster.executors)]
    assert not any(peers.s3.SECRET_KEY in text for text in shown)


def test_each_gateway_reads_through_its_own_access_to_a_bucket(open_session, same, s3, monkeypatch):
    with peers.s3.serve() as other:
        first = open_session(**s3.settings, **{"files.allowed_roots": s3.uri})
        # This one has its keys from its environment, which the executors do not share.
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", peers.s3.ACCESS_KEY)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", peers.s3.SECRET_KEY)
        own = {"s3.endpoint": other.settings["s3.endpoint"], "files.allowed_roots": other.uri}
        second = open_session(**own)
        for session, store, number in ((first, s3, 1), (second, other, 2)):
            store.write("twin/rows", b"%d\n" % number)
            session.run(f"CREATE EXTERNAL TABLE t (id INT) LOCATION '{store.uri}/twin'")
        answers = [same(session, "SELECT * FROM t") for session in (first, second, first)]
        assert answers == [[(1,)], [(2,)], [(1,)]]


def test_the_log_counts_what_executors_read_as_null(session, tmp_path):
    for name in ("a", "b"):
        (tmp_path / name).write_text("1\nwasp\n3\nwasp\n")
    session.run(f"CREATE EXTERNAL TABLE t (id INT) LOCATION '{tmp_path}'")
    with on_cluster(session):
        [warning] = warnings(session, "SELECT sum(id) FROM t")
    assert re.match(rf"Values .* read as NULL: 4\. The first: .*{tmp_path}.*wasp", warning)


def test_a_damaged_file_is_named(session, tmp_path):
    (tmp_path / "rows").write_text("1\nwasp\n")
    session.run(
        f"CREATE TABLE t (id INT) USING csv OPTIONS (mode 'FAILFAST') LOCATION '{tmp_path}'"
    )
    with refused(f"{tmp_path}/rows") as locally:
        session.rows("SELECT * FROM t")
    with on_cluster(session), refused(re.escape(str(locally.value))):
        session.rows("SELECT * FROM t")


def test_executors_quote_no_record_to_a_user_who_may_read_only_some_columns(
    skep_binary, settings, tmp_path
):
    (folder := tmp_path / "t").mkdir()
    (folder / "rows").write_text("wasp,1\n")
    own = settings | {"files.allowed_roots": folder}
    with secure(skep_binary, tmp_path / "data", own, users=["bob"]) as secured:
        secured.connect(ADMIN).run(
            f"CREATE TABLE t (a INT, b INT) USING csv OPTIONS (mode 'FAILFAST') "
            f"LOCATION '{folder}'",
            "GRANT SELECT (a) ON t TO USER bob",
        )
        with (
            on_cluster(bob := secured.connect("bob")),
            refused("malformed record. It is shown only"),
        ):
            bob.rows("SELECT a FROM t")


def test_a_file_that_is_replaced_by_one_of_its_size_starts_the_query_again(
    session, cluster, tmp_path
):
    for name, number in (("t", 1), ("other", 2)):
        place = f"LOCATION '{tmp_path / name}'"
        session.run(f"CREATE TABLE {name} STORED AS PARQUET {place} AS SELECT {number} AS id")
    [old], [new] = (list((tmp_path / name).glob("*.parquet")) for name in ("t", "other"))
    assert old.stat().st_size == new.stat().st_size
    with held_back(cluster, session, "SELECT id FROM t") as operation:
        old.write_bytes(new.read_bytes())
        (old.parent / "more.parquet").write_bytes(new.read_bytes())
    operation.wait()
    assert any("Starting again" in line for line in operation.log())
    # One row would be the new file under the old listing.
    assert operation.rows() == [(2,), (2,)]


def test_a_snapshots_files_stay_while_its_job_waits(open_session, cluster, tmp_path):
    session = open_session(**{"warehouse.location": tmp_path})
    session.run("CREATE TABLE witness ENGINE=OLAP AS SELECT 1 AS id")
    [witness] = (file for file in files_in(tmp_path) if file.suffix == ".parquet")
    session.run("CREATE TABLE t ENGINE=OLAP AS SELECT 1 AS id")
    with held_back(cluster, session, "SELECT id FROM t") as operation:
        session.run("SET skep.execution=local")
        session.run("INSERT OVERWRITE t SELECT 2", "INSERT OVERWRITE witness SELECT 2")
        until(lambda: not witness.exists())
    operation.wait()
    assert operation.rows() == [(1,)]
