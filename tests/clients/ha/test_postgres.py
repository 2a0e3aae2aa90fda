"""Gateways that share only a PostgreSQL metastore, as on several hosts."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from loads.loading import builder, finished
from protocol.client import HUGE, Session, refused
from protocol.waiting import until, until_busy
from protocol.wire import Bare

import peers.postgres
from peers.server import free_port


@pytest.fixture(scope="module")
def postgres():
    with peers.postgres.serve() as server:
        yield server


@pytest.fixture
def url(postgres):
    return peers.postgres.database(postgres.url, f"db{uuid.uuid4().hex}")


@pytest.fixture
def start_host(start_skep, url):
    return lambda **options: start_skep(settings={"metastore.url": url}, **options)


def test_hosts_that_start_together_share_the_catalog_and_sessions(start_host, connect, tmp_path):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: start_host(), range(2))
    session = connect("alice", to=first)
    session.run("CREATE DATABASE shop", "USE shop", "SET a=1")
    session.run(f"CREATE TABLE t USING parquet LOCATION '{tmp_path}/t' AS SELECT 1 AS n")
    first.process.kill()
    with Bare(second) as socket:
        moved = Session.without_opening(socket, session.handle)
        moved.run("INSERT INTO t VALUES (2)")
        assert moved.rows("SELECT current_user(), ${a}, sum(n) FROM t") == [("alice", 1, 3)]


def test_no_sqlite_file_is_made(start_host, connect, tmp_path):
    connect(to=start_host(data_dir=tmp_path)).run("CREATE TABLE t AS SELECT 1 AS n")
    assert [path for path in tmp_path.iterdir() if path.suffix == ".db"] == []


def test_a_managed_table_in_another_hosts_folder_is_refused(start_host, connect):
    owner, other = (connect(to=start_host()) for _ in range(2))
    owner.run("CREATE TABLE empty (n INT)", "CREATE TABLE filled AS SELECT 1 AS n")
    for table in ("empty", "filled"):
        for sql in (f"SELECT * FROM {table}", f"INSERT INTO {table} VALUES (2)"):
            with refused("share server.data_dir"):
                other.run(sql)


def test_a_new_host_leaves_another_hosts_running_write_alone(start_host, connect, url, tmp_path):
    first = start_host()
    session = connect(to=first)
    session.run(f"CREATE TABLE t (id BIGINT) USING parquet LOCATION '{tmp_path}'")
    session.start(f"INSERT INTO t SELECT id FROM {HUGE} WHERE id % 1000 = 0")
    until_busy(first)
    staging = until(lambda: list(tmp_path.iterdir()))
    second = start_host()
    for user in ("alice", "bob"):
        assert connect(user, to=second).value("SELECT count(*) FROM t") == 0
    assert list(tmp_path.iterdir()) == staging
    assert peers.postgres.query(url, "SELECT count(*) FROM intents") == ["1"]


def test_a_gateway_says_that_postgres_is_away_and_recovers(start_host, connect, postgres):
    session = connect(to=start_host())
    session.run("CREATE TABLE t AS SELECT 1 AS n", "SET a=2")
    postgres.stop()
    try:
        with refused("metastore is unavailable"):
            session.run("SELECT n FROM t")
    finally:
        postgres.start()
    assert session.rows("SELECT n, ${a} FROM t") == [(1, 2)]


@pytest.mark.parametrize("versions", ["catalog_versions", "sessions_versions"])
def test_a_metastore_from_a_newer_release_is_refused(start_host, command, url, versions):
    start_host()
    columns = "version, description, success, checksum, execution_time"
    peers.postgres.query(url, f"INSERT INTO {versions} ({columns}) VALUES (99, '', true, '', 0)")
    result = command("serve", "--port", "0", "--set", f"metastore.url={url}")
    assert result.returncode != 0
    assert "version 99" in result.stderr


def test_a_bad_url_names_its_fault_and_not_its_password(command, postgres):
    for url, cause in [
        (f"postgres://skep:beeswax@127.0.0.1:{free_port()}/x", "refused"),
        (f"postgres://skep:beeswax@127.0.0.1:{postgres.port}/absent", '"absent" does not exist'),
        ("mysql://skep:beeswax@127.0.0.1/x", "postgres://"),
    ]:
        result = command("serve", "--port", "0", "--set", f"metastore.url={url}")
        assert result.returncode != 0
        assert cause in result.stderr
        assert "beeswax" not in result.stderr + result.stdout


def test_a_job_worker_on_another_host_runs_a_load(start_skep, connect, url, tmp_path):
    settings = {"metastore.url": url, "warehouse.location": tmp_path, "jobs.builder": "false"}
    gateway = start_skep(settings=settings)
    session = connect(to=gateway)
    session.run("CREATE TABLE t (id INT) DUPLICATE KEY (id)", "CREATE VIEW v AS SELECT 7 AS id")
    with builder(gateway, gateway.log.parent / "other host"):
        finished(session, "LOAD LABEL l (DATA FROM TABLE v INTO TABLE t) WITH BROKER")
    assert session.rows("SELECT * FROM t") == [(7,)]
