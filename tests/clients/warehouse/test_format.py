"""What is stored: folders that earlier versions wrote, backups, and the files by themselves."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import pytest
from protocol.client import refused
from protocol.waiting import until

from peers import postgres

FIXTURES = sorted(Path(__file__).parents[2].glob("fixtures/format-*"))
KEEPS_JOBS = {"jobs.keep_time": "100years"}


@pytest.fixture(autouse=True)
def _on_sqlite(monkeypatch):
    monkeypatch.delenv(postgres.VARIABLE, raising=False)


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
def test_a_stored_data_folder_opens_whole(start_skep, connect, command, tmp_path, fixture):
    """A later write must also find the stored keys, which rests on their encoding and hash."""
    data = shutil.copytree(fixture / "data", tmp_path / "data")
    report = command("admin", "check", "--data-dir", str(data))
    assert report.returncode == 0, report.stdout + report.stderr

    session = connect(to=start_skep(data_dir=data, settings=KEEPS_JOBS))

    def rows(step):
        return [list(row) for row in session.rows(step["sql"])]

    for step in json.loads((fixture / "steps.json").read_text()):
        if "waits" in step:
            until(lambda step=step: rows(step) == step["rows"])
        elif "rows" in step:
            assert rows(step) == step["rows"], step["sql"]
        elif "error" in step:
            with refused(step["error"]):
                session.run(step["sql"])
        else:
            session.run(step["sql"])


def test_a_label_of_the_first_format_stays_taken(start_skep, connect, tmp_path):
    data = shutil.copytree(FIXTURES[0] / "data", tmp_path / "data")
    session = connect(to=start_skep(data_dir=data, settings=KEEPS_JOBS))
    [(database, kind)] = session.rows("SELECT database_name, type FROM information_schema.loads")
    assert kind == "INSERT"
    with refused("The label april has already been used"):
        session.run(f"INSERT INTO {database}.events WITH LABEL april VALUES (9, NULL, NULL)")


def test_there_is_a_stored_data_folder():
    assert FIXTURES


def test_a_backup_taken_between_writes_is_whole(start_skep, connect, command, tmp_path):
    data, backup = tmp_path / "data", tmp_path / "backup"
    session = connect(to=start_skep(data_dir=data))
    session.run("CREATE TABLE t PRIMARY KEY (id) DISTRIBUTED BY HASH (id) AS SELECT 1 id, 0 n")

    def copy_files():
        shutil.copytree(data / "tablets", backup / "tablets", dirs_exist_ok=True)

    copy_files()
    session.run("INSERT INTO t VALUES (2, 0)", "UPDATE t SET n = 5 WHERE id = 1")
    with closing(sqlite3.connect(data / "catalog.db")) as catalog:
        catalog.execute("VACUUM INTO ?", [str(backup / "catalog.db")])
    session.run("INSERT OVERWRITE t VALUES (3, 3)")
    copy_files()

    assert command("admin", "check", "--data-dir", str(backup)).returncode == 0
    restored = connect(to=start_skep(data_dir=backup))
    assert restored.rows("SELECT * FROM t ORDER BY id") == [(1, 5), (2, 0)]


def test_changes_to_the_columns_rewrite_no_file(start_cluster):
    cluster = start_cluster({"warehouse.compaction": "false"})
    session = cluster.connect()
    session.run(
        "CREATE TABLE t (id INT, kept STRING, gone INT) PRIMARY KEY (id) DISTRIBUTED BY HASH (id)",
        "INSERT INTO t VALUES (1, 'one', 10), (2, 'two', 20)",
    )
    before = {file: file.read_bytes() for file in cluster.files()}
    assert before
    session.run(
        "ALTER TABLE t DROP COLUMN gone",
        "ALTER TABLE t ADD COLUMN gone INT DEFAULT '7'",
        "ALTER TABLE t RENAME COLUMN kept TO name",
    )
    assert session.rows("SELECT id, name, gone FROM t ORDER BY id") == [
        (1, "one", 7),
        (2, "two", 7),
    ]
    assert {file: file.read_bytes() for file in cluster.files()} == before


@pytest.mark.parametrize("compression", ["LZ4", "ZSTD", "ZLIB", "SNAPPY"])
def test_a_segment_is_a_sorted_parquet_file(start_skep, connect, tmp_path, compression):
    connect(to=start_skep(data_dir=tmp_path)).run(
        f"CREATE TABLE t PROPERTIES ('compression' = '{compression}', 'bloom_filter_columns' = 's')"
        " AS SELECT 9999 - id AS k, CAST(id AS STRING) AS s FROM range(10000) ORDER BY s"
    )
    [file] = map(str, tmp_path.glob("tablets/*/*/*.parquet"))
    assert duckdb.read_parquet(file).fetchall() == [(k, str(9999 - k)) for k in range(10000)]
    used = duckdb.execute("SELECT DISTINCT compression FROM parquet_metadata(?)", [file]).fetchall()
    assert used == [({"LZ4": "LZ4_RAW", "ZLIB": "GZIP"}.get(compression, compression),)]
