"""Readers, writers, compaction and clean-up in different processes, on the same tables."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from protocol.client import CANCELED, ERROR, FINISHED, HUGE
from protocol.waiting import until

from .cluster import EARLY_FILES, MODELS, total

SHORT_GRACE = {"warehouse.grace_time": "2s"}
HALVES = 'RANGE (p) (PARTITION p0 VALUES [("0"), ("1")), PARTITION p1 VALUES [("1"), ("2")))'
LONG_LOAD_ROWS = 100_000
LONG_LOAD = f"SELECT 0, id, 2 FROM range({LONG_LOAD_ROWS})"


def creation(name, model="DUPLICATE", buckets=2):
    return (
        f"CREATE TABLE {name} (p INT, k BIGINT, v BIGINT {'SUM' * (model == 'AGGREGATE')}) "
        f"{model} KEY (p, k) PARTITION BY {HALVES} DISTRIBUTED BY HASH (k) BUCKETS {buckets}"
    )


def spread_sessions(cluster):
    """Two share a worker, one has another on that gateway, and one is on a second gateway."""
    near = [cluster.connect(user) for user in ("alice", "alice", "bob")]
    return [*near, cluster.connect("carol", to=cluster.start_gateway())]


def together(*tasks, beside=()):
    """Runs each task once, and repeats each of `beside` until they have all ended."""
    done = threading.Event()

    def repeat(task):
        while not done.is_set():
            task()

    with ThreadPoolExecutor(len(tasks) + len(beside)) as pool:
        repeated = [pool.submit(repeat, task) for task in beside]
        try:
            for future in [pool.submit(task) for task in tasks]:
                future.result()
        finally:
            done.set()
        for future in repeated:
            future.result()


def version(number):
    """A row in each of two partitions."""
    return f"VALUES (0, 0, {number}), (1, 1, {number})"


def watch_versions(cluster, writer, count, publish):
    """While `t` goes from version 0 to `count`, every read gives one whole, current version."""
    readers = [cluster.connect("bob"), cluster.connect("carol", to=cluster.start_gateway())]
    first_files, seen = cluster.files(), {reader: [0] for reader in readers}
    acknowledged = 0

    def write():
        nonlocal acknowledged
        for number in range(1, count + 1):
            publish(number)
            acknowledged = number
        until(lambda: not any(file.exists() for file in first_files))

    def read(reader):
        oldest = max(acknowledged, seen[reader][-1])
        rows = sorted(reader.rows("SELECT * FROM t"))
        assert rows, "the table was empty"
        number = rows[0][2]
        assert rows == [(0, 0, number), (1, 1, number)]
        assert oldest <= number <= acknowledged + 1
        seen[reader].append(number)

    together(write, beside=[partial(read, reader) for reader in readers])
    assert all(len(set(numbers)) > count / 10 for numbers in seen.values())
    assert writer.rows("SELECT DISTINCT v FROM t") == [(count,)]


@pytest.mark.parametrize("count", [pytest.param(40, marks=pytest.mark.metastore), 1000])
def test_readers_see_one_whole_version_during_overwrites(start_cluster, count):
    cluster = start_cluster(SHORT_GRACE)
    writer = cluster.connect()
    writer.run(creation("t", buckets=1), f"INSERT INTO t {version(0)}")
    watch_versions(cluster, writer, count, lambda n: writer.run(f"INSERT OVERWRITE t {version(n)}"))
    cluster.until_tidy(writer, "t")


def test_readers_see_one_whole_version_while_partitions_are_replaced(start_cluster):
    cluster = start_cluster(SHORT_GRACE)
    writer = cluster.connect()
    writer.run(creation("t", "PRIMARY"), f"INSERT INTO t {version(0)}")

    def publish(number):
        writer.run(
            'ALTER TABLE t ADD TEMPORARY PARTITION n0 VALUES [("0"), ("1"))',
            'ALTER TABLE t ADD TEMPORARY PARTITION n1 VALUES [("1"), ("2"))',
            f"INSERT INTO t TEMPORARY PARTITION (n0, n1) {version(number)}",
            "ALTER TABLE t REPLACE PARTITION (p0, p1) WITH TEMPORARY PARTITION (n0, n1)",
        )

    watch_versions(cluster, writer, 30, publish)


@pytest.mark.metastore
def test_readers_see_one_whole_version_while_tables_are_swapped(start_cluster):
    cluster = start_cluster(SHORT_GRACE)
    writer = cluster.connect()
    writer.run(creation("t"), f"INSERT INTO t {version(0)}")

    def publish(number):
        writer.run(
            creation("staged", MODELS[number % len(MODELS)]),
            f"INSERT INTO staged {version(number)}",
            "ALTER TABLE t SWAP WITH staged",
            "DROP TABLE staged",
        )

    watch_versions(cluster, writer, 30, publish)


@pytest.mark.parametrize(
    "model", [*MODELS[:-1], pytest.param("PRIMARY", marks=pytest.mark.metastore)]
)
def test_concurrent_writers_lose_no_rows_beside_compaction(start_cluster, model):
    cluster = start_cluster(SHORT_GRACE)
    sessions, compactor = spread_sessions(cluster), cluster.connect("dave")
    compactor.run(creation("t", model, buckets=1))
    loads, size, compactions = 6, 50, 0

    def compact():
        nonlocal compactions
        compactor.run("ALTER TABLE t COMPACT")
        compactions += 1

    def until_compacted():
        """The compaction under way may have begun before the loads, and leaves them."""
        second_from_now = compactions + 2
        until(lambda: compactions >= second_from_now)

    def write(place, session):
        for load in range(loads):
            if load == loads - 1:
                until_compacted()
            first = (load * len(sessions) + place) * size
            # Every load also has the key -1.
            session.run(
                f"INSERT INTO t SELECT id % 2, id, 1 FROM range({first}, {first + size}) "
                "UNION ALL SELECT 0, -1, 1"
            )
            if load % 2:
                session.run(f"DELETE FROM t WHERE k = {first}")

    writers = [partial(write, *each) for each in enumerate(sessions)]
    together(*writers, beside=[compact])

    count = loads * len(sessions)
    deleted = {load * size for load in range(count) if load // len(sessions) % 2}
    shared = {"DUPLICATE": [1] * count, "AGGREGATE": [count]}.get(model, [1])
    expected = [(-1, v) for v in shared] + [(k, 1) for k in range(count * size) if k not in deleted]
    assert compactor.rows("SELECT k, v FROM t ORDER BY k") == expected
    assert total(compactor, "t", "Rowsets") < count
    cluster.check()


@pytest.mark.metastore
def test_concurrent_updates_lose_no_increment(start_cluster):
    cluster = start_cluster(SHORT_GRACE)
    sessions, compactor = spread_sessions(cluster), cluster.connect("dave")
    compactor.run(creation("t", "PRIMARY"), "INSERT INTO t SELECT id % 2, id, 0 FROM range(40)")
    # Every two of them overlap, and none takes all the rows of a file.
    steps, rounds = [2, 3, 4, 5], 6

    def increment(session, step):
        session.run(*[f"UPDATE t SET v = v + 1 WHERE k % {step} = 0"] * rounds)

    updaters = [partial(increment, *each) for each in zip(sessions, steps, strict=True)]
    together(*updaters, beside=[partial(compactor.run, "ALTER TABLE t COMPACT")])
    expected = [(k, rounds * sum(k % step == 0 for step in steps)) for k in range(40)]
    assert compactor.rows("SELECT k, v FROM t ORDER BY k") == expected
    cluster.check()


@pytest.mark.parametrize("model", ["UNIQUE", pytest.param("PRIMARY", marks=pytest.mark.metastore)])
def test_concurrent_upserts_leave_one_row_for_each_key(start_cluster, model):
    cluster = start_cluster(SHORT_GRACE)
    sessions, reader = spread_sessions(cluster), cluster.connect("dave")
    reader.run(creation("t", model, buckets=1), "INSERT INTO t SELECT 0, id, -1 FROM range(200)")
    loads = 8

    def upsert(place, session):
        for load in range(loads):
            # Rows of its own keep each file alive, and so worth compacting.
            stamp = load * len(sessions) + place
            session.run(
                f"INSERT INTO t SELECT 0, if(id < 200, id, 200 + {stamp}), {stamp} FROM range(201)"
            )

    def winner():
        sql = "SELECT v, count(*), count(DISTINCT k) FROM t WHERE k < 200 GROUP BY v"
        [(stamp, *counts)] = reader.rows(sql)
        assert counts == [200, 200]
        return stamp

    compact = partial(cluster.connect("bob").run, "ALTER TABLE t COMPACT")
    together(*(partial(upsert, *each) for each in enumerate(sessions)), beside=[winner, compact])
    assert winner() // len(sessions) == loads - 1
    assert reader.value("SELECT count(*) FROM t") == 200 + loads * len(sessions)
    cluster.check()


@pytest.mark.metastore
def test_a_slow_reader_keeps_its_snapshot_and_the_files_go_afterwards(start_cluster):
    cluster = start_cluster(SHORT_GRACE | {"warehouse.compaction": "false"})
    reader = cluster.connect()
    writer = cluster.connect("bob", to=cluster.start_gateway())
    count = 40_000
    load = f"INSERT INTO t SELECT id % 2, id, 1 FROM range({count})"
    writer.run(creation("t", "AGGREGATE", buckets=8), load, load)
    read_files = cluster.files()
    # Far more than a worker reads ahead of its client.
    result = reader.execute("SELECT k, v, repeat('x', 4000 + v) FROM t")
    rows = [row[:2] for row in result.fetch(10).rows]

    writer.run("ALTER TABLE t COMPACT p0", "INSERT OVERWRITE t PARTITION (p1) VALUES (1, 1, 7)")
    cluster.until_grace_has_passed(writer)
    assert read_files <= cluster.files()
    writer.run("DROP TABLE t")
    cluster.until_grace_has_passed(writer)
    assert read_files <= cluster.files()

    while page := result.fetch().rows:
        rows += [row[:2] for row in page]
    assert sorted(rows) == [(k, 2) for k in range(count)]
    result.close()
    cluster.until_tidy(writer)


@pytest.mark.parametrize(
    ("change", "left"),
    [
        pytest.param(
            "ALTER TABLE t REPLACE PARTITION (p0) WITH TEMPORARY PARTITION (staged)",
            [(0, 9), (1, 1)],
            marks=pytest.mark.metastore,
            id="replaced",
        ),
        pytest.param(
            "INSERT OVERWRITE t PARTITION (p0) VALUES (0, 0, 8)", [(0, 8), (1, 1)], id="overwritten"
        ),
        pytest.param("TRUNCATE TABLE t PARTITION (p0)", [(1, 1)], id="truncated"),
        pytest.param("ALTER TABLE t DROP PARTITION p0", [(1, 1)], id="dropped"),
    ],
)
def test_a_load_fails_if_its_partition_goes_before_it_commits(start_cluster, change, left):
    cluster = start_cluster(EARLY_FILES)
    other = cluster.connect("bob")
    other.run(
        creation("t"),
        f"INSERT INTO t {version(1)}",
        'ALTER TABLE t ADD TEMPORARY PARTITION staged VALUES [("0"), ("1"))',
        "INSERT INTO t TEMPORARY PARTITION (staged) VALUES (0, 0, 9)",
    )
    before = cluster.files()
    with cluster.frozen_in("alice", f"INSERT INTO t {LONG_LOAD}") as load:
        [folder] = {file.parent for file in cluster.files() - before}
        other.run(change)
    status = load.wait()
    assert status.operationState == ERROR
    assert "p0 of default.t was replaced, truncated or dropped" in status.errorMessage
    assert other.rows("SELECT p, v FROM t ORDER BY p") == left
    assert not folder.exists()
    cluster.check()


def test_a_load_is_unharmed_if_another_partition_goes(start_cluster):
    cluster = start_cluster(EARLY_FILES)
    other = cluster.connect("bob")
    other.run(creation("t"), f"INSERT INTO t {version(1)}")
    with cluster.frozen_in("alice", f"INSERT INTO t {LONG_LOAD}") as load:
        other.run("TRUNCATE TABLE t PARTITION (p1)")
        assert other.value("SELECT count(*) FROM t") == 1
    assert load.wait().operationState == FINISHED
    assert other.value("SELECT count(*) FROM t") == LONG_LOAD_ROWS + 1


def test_an_upsert_commits_across_changes_to_the_columns(start_cluster):
    cluster = start_cluster(EARLY_FILES)
    other = cluster.connect("bob")
    other.run("CREATE TABLE t (k INT, old INT) PRIMARY KEY (k) DISTRIBUTED BY HASH (k) BUCKETS 1")
    with cluster.frozen_in("alice", "INSERT INTO t SELECT id, 1 FROM range(120000)") as load:
        other.run(
            "ALTER TABLE t MODIFY COLUMN k BIGINT",
            "ALTER TABLE t ADD COLUMN new INT DEFAULT '7'",
            "ALTER TABLE t DROP COLUMN old",
            f"INSERT INTO t VALUES (0, 0), ({2**32 + 1}, 0)",
        )
    assert load.wait().operationState == FINISHED
    assert other.rows("SELECT count(*), sum(new) FROM t") == [(120001, 120000 * 7)]


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_an_overwrite_from_its_own_table_loses_no_row_written_meanwhile(start_cluster, is_dynamic):
    cluster = start_cluster(EARLY_FILES)
    other = cluster.connect("bob")
    other.run("CREATE TABLE t ENGINE = OLAP AS SELECT id FROM range(200000)")
    settings = {"dynamic_overwrite": str(is_dynamic)}
    with cluster.frozen_in("alice", "INSERT OVERWRITE t SELECT id + 1 FROM t", settings) as load:
        other.run("INSERT INTO t VALUES (-10)")
    assert load.wait().operationState == FINISHED
    assert other.rows("SELECT count(*), min(id) FROM t") == [(200001, -9)]


def test_a_cancelled_overwrite_keeps_the_old_rows_and_leaves_no_files(start_cluster):
    # It is not the lease's expiry that removes the files.
    cluster = start_cluster(EARLY_FILES | {"warehouse.lease_timeout": "1h"})
    session = cluster.connect()
    session.run(creation("t"), f"INSERT INTO t {version(1)}")
    before = cluster.files()
    overwrite = session.start(f"INSERT OVERWRITE t SELECT id % 2, id, 2 FROM {HUGE}")
    until(lambda: cluster.files() - before)
    overwrite.cancel()
    assert overwrite.wait().operationState == CANCELED
    until(lambda: cluster.files() == before)
    assert session.rows("SELECT * FROM t ORDER BY p") == [(0, 0, 1), (1, 1, 1)]
    assert session.rows("SHOW TEMPORARY PARTITIONS FROM t") == []
    cluster.check()


@pytest.mark.parametrize("model", ["UNIQUE", "PRIMARY"])
def test_a_write_much_larger_than_the_memory_limit_succeeds(start_cluster, model):
    cluster = start_cluster(EARLY_FILES | {"warehouse.compaction": "false"})
    session = cluster.connect()
    # 160 MB, in which each key comes twice, far apart.
    keys, width = 40_000, 2000
    session.run(
        f"CREATE TABLE t (k BIGINT, s STRING) {model} KEY (k) DISTRIBUTED BY HASH (k) BUCKETS 2",
        f"INSERT INTO t SELECT id % {keys}, concat(id % {keys}, repeat('x', {width})) "
        f"FROM range({2 * keys})",
    )
    length = sum(len(str(k)) + width for k in range(keys))
    summary = "SELECT count(*), sum(k), sum(octet_length(s)) FROM t"
    assert session.rows(summary) == [(keys, sum(range(keys)), length)]
    session.run("ALTER TABLE t COMPACT")
    assert session.rows(summary) == [(keys, sum(range(keys)), length)]
    assert session.rows("SELECT s FROM t WHERE k = 31234") == [("31234" + "x" * width,)]
