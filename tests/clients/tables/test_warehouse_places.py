"""Warehouse tables whose files are outside the data folder."""

import uuid

import pytest
from protocol.client import refused
from protocol.files import files_in
from protocol.waiting import until


class Folder:
    """A local folder, with the methods of the remote stores."""

    def __init__(self, path):
        self.uri, self.path = str(path), path

    def files(self, folder):
        found = [file for file in files_in(self.path / folder) if file.suffix == ".parquet"]
        return [str(file.relative_to(self.path / folder)) for file in found]

    def read(self, path):
        return (self.path / path).read_bytes()

    def write(self, path, contents):
        (self.path / path).write_bytes(contents)


@pytest.fixture(params=["s3", "hdfs", "folder"])
def store(request, tmp_path):
    return Folder(tmp_path) if request.param == "folder" else request.getfixturevalue(request.param)


@pytest.fixture
def folder():
    return f"w{uuid.uuid4().hex}"


@pytest.fixture
def settings(store, s3, folder):
    own = {"location": f"{store.uri}/{folder}", "grace_time": "2s", "cache_size": "1KiB"}
    return {**s3.settings, **{f"warehouse.{key}": value for key, value in own.items()}}


@pytest.fixture
def session(start_skep, connect, settings, tmp_path):
    session = connect(to=start_skep(data_dir=tmp_path / "data", settings=settings))
    session.run(
        "CREATE TABLE t PRIMARY KEY (id) DISTRIBUTED BY HASH (id) BUCKETS 1 AS "
        "SELECT id, 1 AS n FROM range(30000) ORDER BY id"
    )
    return session


def test_rows_are_written_changed_compacted_and_removed(session, store, folder):
    session.run(
        "INSERT INTO t VALUES (5, 100), (30000, 1)",
        "UPDATE t SET n = n + 1 WHERE id < 10",
        "DELETE FROM t WHERE id BETWEEN 20000 AND 20099",
    )
    for _ in range(2):
        assert session.rows("SELECT count(*), sum(n) FROM t") == [(29901, 29901 + 99 + 10)]
        assert session.value("SELECT n FROM t WHERE id = 5") == 101
        session.run("ALTER TABLE t COMPACT")
    until(lambda: len(store.files(folder)) == 1)
    session.run("DROP TABLE t")
    until(lambda: not store.files(folder))


@pytest.mark.parametrize("is_cut", [False, True])
def test_damage_is_noticed(session, store, folder, settings, command, tmp_path, is_cut):
    def check():
        flags = [f"--set={key}={value}" for key, value in settings.items()]
        return command("admin", "check", "--data-dir", str(tmp_path / "data"), *flags)

    assert check().returncode == 0
    [path] = [f"{folder}/{file}" for file in store.files(folder)]
    whole = store.read(path)
    store.write(path, whole[:100] if is_cut else whole[:99] + bytes([whole[99] ^ 1]) + whole[100:])
    with refused(f"{path} of default.t is corrupt"):
        session.rows("SELECT sum(id) FROM t")
    assert f"{path} of default.t is corrupt" in check().stdout


def test_sql_cannot_reach_the_files(session, store, folder):
    for location in (f"{store.uri}/{folder}", f"{store.uri}/{folder}/any", store.uri):
        with refused("denied"):
            session.run(f"CREATE TABLE peek USING parquet LOCATION '{location}'")
