"""Writes are all or nothing, whoever else is reading, writing or dying."""

import os
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
from protocol.client import ERROR, FINISHED, HiveError, refused
from protocol.files import write
from protocol.waiting import kill, until, until_busy

pytestmark = pytest.mark.metastore

PARTITIONS = 150
STATE = "SELECT min(run), max(run), count(*) FROM {}"


@pytest.fixture
def table(session, tmp_path, request):
    """An external table in `tmp_path`, which holds run 0."""
    name = f"t{abs(hash(request.node.name))}"
    session.run(
        f"CREATE EXTERNAL TABLE {name} (run BIGINT) PARTITIONED BY (k BIGINT) "
        f"STORED AS TEXTFILE LOCATION '{tmp_path}'",
        overwrite(name, 0),
    )
    return name


def overwrite(table, run, partitions=PARTITIONS):
    return f"INSERT OVERWRITE TABLE {table} SELECT {run}, id FROM range({partitions})"


def tree(root):
    """Every path below `root`. Unlike `rglob`, it lets a folder be removed while it looks."""
    return {f"{at}/{name}" for at, folders, files in os.walk(root) for name in folders + files}


def staging(folder):
    return list(folder.glob(".skep-staging-*"))


def test_readers_never_see_two_overwrites_mixed(connect, table, tmp_path):
    done = threading.Event()

    def read(session, name):
        session.run(
            "CREATE TEMPORARY VIEW same_folder (run BIGINT) USING csv "
            f"OPTIONS (sep '\\001', path '{tmp_path}')"
        )
        seen = set()
        while not done.is_set():
            try:
                [(low, high, count)] = session.rows(STATE.format(name))
            except HiveError as error:
                assert "replaced while the statement read" in str(error)  # noqa: PT017
            else:
                assert (high, count) == (low, PARTITIONS)
                seen.add(low)
        return seen

    def overwrite_often(session, runs):
        for run in runs:
            session.run(overwrite(table, run))

    with ThreadPoolExecutor(4) as pool:
        readers = [
            pool.submit(read, connect(), table),
            pool.submit(read, connect("bob"), "same_folder"),
        ]
        try:
            writers = connect("alice"), connect("carol")
            list(pool.map(overwrite_often, writers, [range(1, 7), range(7, 13)]))
        finally:
            done.set()
        assert all(reader.result() for reader in readers)
    assert connect().rows(STATE.format(table)) in ([(6, 6, PARTITIONS)], [(12, 12, PARTITIONS)])


def test_a_write_that_is_killed_while_it_stages_leaves_nothing(server, session, table, tmp_path):
    before = tree(tmp_path)
    operation = session.start(f"INSERT OVERWRITE {table} SELECT 1, id % 3 FROM range({10**12})")
    worker = until_busy(server)
    until(lambda: any(any(folder.iterdir()) for folder in staging(tmp_path)))
    kill(worker)
    assert operation.wait().operationState == ERROR
    assert session.rows(STATE.format(table)) == [(0, 0, PARTITIONS)]
    until(lambda: server.workers() and tree(tmp_path) == before)


def test_a_write_that_is_killed_while_it_publishes_is_finished(server, session, table, tmp_path):
    first, halfway = tmp_path / "k=0", 0
    for run in range(1, 6):
        old, workers = set(first.iterdir()), server.workers()
        operation = session.start(overwrite(table, run, 1500))
        with ThreadPoolExecutor(1) as pool:
            ending = pool.submit(operation.wait)
            while set(first.iterdir()) == old and not ending.done():
                pass
            for worker in workers:
                with suppress(psutil.NoSuchProcess):
                    worker.kill()
            halfway += bool(staging(tmp_path))
        assert session.rows(STATE.format(table)) == [(run, run, 1500)]
        if halfway:
            break
    assert halfway
    until(lambda: not staging(tmp_path))
    assert len(list(tmp_path.glob("*/*"))) == 1500


def test_an_overwrite_from_itself_does_not_lose_rows_that_came_meanwhile(connect, table, tmp_path):
    slow, other = connect("alice"), connect("bob")
    for _ in range(5):
        operation = slow.start(
            f"INSERT OVERWRITE {table} SELECT run, k FROM {table} "
            "WHERE run < (SELECT count(*) FROM range(20000000) WHERE id % 7 = 0)"
        )
        before = other.value(f"SELECT count(*) FROM {table}")
        other.run(f"INSERT INTO {table} VALUES (5, 0)")
        status = operation.wait()
        assert other.value(f"SELECT count(*) FROM {table}") == before + 1
        if status.operationState != FINISHED:
            break
    assert "those rows would be lost" in status.errorMessage
    assert not staging(tmp_path)


def test_another_programs_files_are_seen_by_the_next_statement(connect, tmp_path):
    first, second = connect("alice"), connect("bob")
    file = write(tmp_path / "k=a%2Fb/000000_0", "SELECT 1 AS n")
    first.run(f"CREATE TABLE fresh USING parquet LOCATION '{tmp_path}'")
    assert second.rows("SELECT * FROM fresh") == [(1, "a/b")]
    write(file, "SELECT 2 AS n")
    write(tmp_path / "k=a%2Fb/_SUCCESS", "SELECT 100 AS n")
    write(tmp_path / "k=__HIVE_DEFAULT_PARTITION__/000000_0", "SELECT 3 AS n")
    assert second.rows("SELECT * FROM fresh") == [(2, "a/b")]
    first.run("MSCK REPAIR TABLE fresh")
    shutil.rmtree(file.parent)
    assert second.rows("SELECT * FROM fresh") == [(3, None)]
    first.run("DROP TABLE fresh")
    assert list(tmp_path.glob("*/000000_0"))


def test_a_purge_spares_an_external_tables_files(session, table, tmp_path):
    before = tree(tmp_path)
    session.run(
        f"ALTER TABLE {table} SET TBLPROPERTIES ('external.table.purge' = 'true')",
        f"ALTER TABLE {table} DROP PARTITION (k = 0) PURGE",
        f"DROP TABLE {table} PURGE",
    )
    assert len(list(tmp_path.glob("*/*"))) == PARTITIONS
    assert tree(tmp_path) == before


def test_temporary_tables_files_go_with_their_session_or_gateway(start_skep, connect, tmp_path):
    server = start_skep(data_dir=tmp_path)
    closed, lost = connect(to=server), connect(to=server)

    def files():
        return [path for path in tree(tmp_path) if path.endswith(".parquet")]

    closed.run("CREATE TEMPORARY TABLE t AS SELECT 1 AS a")
    lost.run("CREATE TEMPORARY TABLE t AS SELECT 2 AS a")
    for worker in server.workers():
        kill(worker)
    assert (closed.value("SELECT a FROM t"), lost.value("SELECT a FROM t")) == (1, 2)
    closed.call("CloseSession")
    until(lambda: len(files()) == 1)
    server.process.kill()
    server.process.wait()
    connect(to=start_skep(data_dir=tmp_path)).run("SELECT 1")
    until(lambda: not files())


def test_the_catalog_finds_exactly_the_partitions_that_a_filter_admits(session):
    chance = random.Random(5)
    values = {
        "s": ["NULL", "'a'", "'a b'", "'a/b'", "'ab'", "'B'", "'é'", "'10'", "'9'"],
        "n": ["NULL", "-300", "-1", "0", "9", "10", "256"],
        "d": ["NULL", "DATE '0999-01-01'", "DATE '1969-12-31'", "DATE '2024-02-29'"],
    }
    rows = ", ".join(
        f"({row}, {', '.join(map(chance.choice, values.values()))})" for row in range(200)
    )
    session.run(
        "CREATE TABLE plain (id INT, s STRING, n INT, d DATE)",
        f"INSERT INTO plain VALUES {rows}",
        "CREATE TABLE parted STORED AS TEXTFILE PARTITIONED BY (s, n, d) AS SELECT * FROM plain",
    )

    def condition(column):
        one, other = chance.choices(values[column], k=2)
        operator = chance.choice(["=", "=", "=", "<", "<=", ">", ">=", "<>", "<=>"])
        return chance.choice(
            [
                f"{column} {operator} {one}",
                f"{one} {operator} {column}",
                f"{column} IN ({one}, {other})",
                f"{column} BETWEEN {one} AND {other}",
            ]
        )

    found = 0
    for _ in range(120):
        where = " AND ".join(map(condition, chance.choice(["s", "sn", "snd", "ss", "n", "sd"])))
        expected = session.rows(f"SELECT * FROM plain WHERE {where} ORDER BY id")
        assert session.rows(f"SELECT * FROM parted WHERE {where} ORDER BY id") == expected, where
        found += bool(expected)
    assert found > 40


def test_the_folders_of_an_acid_table_are_neither_read_nor_overwritten(session, tmp_path):
    session.run(f"CREATE TABLE later_acid (a INT) STORED AS PARQUET LOCATION '{tmp_path}'")
    file = write(tmp_path / "delta_0000001_0000001_0000/bucket_00000")
    for statement in ("SELECT * FROM later_acid", "INSERT OVERWRITE later_acid VALUES (1)"):
        with refused("ACID"):
            session.run(statement)
    assert file.exists()


def test_an_overwrite_removes_nothing_through_a_link(session, tmp_path):
    file = write(tmp_path / "other/000000_0")
    (tmp_path / "t").mkdir()
    (tmp_path / "t/linked").symlink_to(file.parent)
    session.run(f"CREATE TABLE linking USING parquet LOCATION '{tmp_path}/t'")
    with refused("t/linked is reached through a link"):
        session.run("INSERT OVERWRITE linking VALUES (2)")
    assert session.rows("SELECT * FROM linking") == [(1,)]


def test_files_outside_any_partition_get_a_warning(session, tmp_path):
    (tmp_path / "README").write_text("logs\n")
    create = f"CREATE EXTERNAL TABLE logs (n INT) PARTITIONED BY (y INT) LOCATION '{tmp_path}'"
    for statement in (create, "MSCK REPAIR TABLE logs"):
        log = "".join(session.execute(statement).log())
        assert f"are not read: 1. The first: {tmp_path}/README is not in a partition's" in log
