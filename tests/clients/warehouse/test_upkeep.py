"""Compaction and clean-up, with no one asking for them."""

from glob import glob

import pytest
from protocol.waiting import until

pytestmark = pytest.mark.metastore


def found(data, pattern):
    """Unlike `Path.glob`, this puts up with folders that vanish."""
    return glob(pattern, root_dir=data / "tablets")  # noqa: PTH207


def tablet(session):
    [record] = session.records("SHOW TABLETS FROM t")
    return record


def test_small_writes_are_merged_and_their_files_removed(start_skep, connect, tmp_path):
    session = connect(to=start_skep(data_dir=tmp_path, settings={"warehouse.grace_time": "1s"}))
    session.run("CREATE TABLE t (k INT, v INT) PRIMARY KEY (k) DISTRIBUTED BY HASH (k) BUCKETS 1")
    session.run(*(f"INSERT INTO t VALUES ({n}, {n}), ({n + 1}, {n})" for n in range(20)))
    session.run("DELETE FROM t WHERE k = 20")
    until(lambda: (now := tablet(session))["Runs"] == 1 and now["DeletedRows"] == 0)
    assert session.rows("SELECT * FROM t ORDER BY k") == [(n, n) for n in range(20)]
    assert session.records("SHOW PARTITIONS FROM t")[0]["VisibleVersion"] == 22
    until(lambda: len(found(tmp_path, "*/*")) == 1)

    session.run("DROP TABLE t")
    until(lambda: not found(tmp_path, "*"))


def test_a_later_gateway_takes_up_the_queue(start_skep, connect, tmp_path):
    session = connect(to=start_skep(data_dir=tmp_path, settings={"warehouse.compaction": "false"}))
    session.run("CREATE TABLE t (k INT) ENGINE = OLAP", *["INSERT INTO t VALUES (1)"] * 5)
    session.run("ALTER TABLE t CUMULATIVE COMPACT")
    assert tablet(session)["Rowsets"] == 2

    start_skep(data_dir=tmp_path)
    until(lambda: tablet(session)["Rowsets"] == 1)
    assert session.rows("SELECT * FROM t") == [(1,)] * 5


def test_a_result_that_is_left_open_holds_no_files(start_skep, connect, tmp_path):
    session = connect(to=start_skep(data_dir=tmp_path, settings={"warehouse.grace_time": "1s"}))
    session.run("CREATE TABLE t ENGINE = OLAP AS SELECT id FROM range(20000)")
    operation = session.execute("SELECT * FROM t")
    session.run("TRUNCATE TABLE t")
    until(lambda: not found(tmp_path, "*/*"))
    assert len(operation.rows()) == 20000


def test_the_rows_of_an_expired_partition_leave_no_files(start_skep, connect, tmp_path):
    session = connect(to=start_skep(data_dir=tmp_path, settings={"warehouse.grace_time": "1s"}))
    session.run(
        "CREATE TABLE t (d DATE) PARTITION BY date_trunc('year', d) "
        "PROPERTIES ('partition_live_number' = '1')"
    )
    operation = session.execute("INSERT INTO t VALUES ('2001-01-01'), ('2002-01-01')")
    assert "Dropped under partition_live_number: p2001" in "\n".join(operation.log())
    until(lambda: len(found(tmp_path, "*/*/*.parquet")) == 1)
