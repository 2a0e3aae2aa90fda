"""Killed and frozen processes, and full disks.

`SKEP_FAULTS=200` makes that many kills. With `-s`, the test prints where they landed.
"""

import itertools
import os
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from random import Random

import psutil
import pytest
from protocol.client import ERROR, HiveError, refused
from protocol.waiting import PATIENCE, has_ended, until
from thrift.transport.TTransport import TTransportException

from .cluster import EARLY_FILES, clusters, is_compacted
from .disk import small_disk
from .ledger import Ledger

KILLS = int(os.environ.get("SKEP_FAULTS", "12"))
SHORT_TIMES = {"warehouse.lease_timeout": "4s", "warehouse.grace_time": "2s"}
WORKLOADS = [
    Ledger.inserts,
    Ledger.overwrites,
    Ledger.compactions,
    Ledger.swaps,
    Ledger.modifications,
    Ledger.replacements,
]
# Odd, so that each meets every workload in time.
VICTIMS = ["worker", "gateway", "worker", "all", "worker"]

CREATION = "CREATE TABLE t (k BIGINT, v BIGINT) PRIMARY KEY (k) DISTRIBUTED BY HASH (k) BUCKETS 2"
LONG_LOAD = "INSERT INTO t SELECT id, 2 FROM range(120000)"
VALUES = "SELECT v, count(*) FROM t GROUP BY v ORDER BY v"
NO_ROOM = "(?i)no space left|disk is full"


class Stream:
    """Runs a workload's statements until one fails, or it is told to stop."""

    def __init__(self, cluster, ledger, workload):
        self.cluster, self.ledger, self.workload = cluster, ledger, workload
        self.session, self.is_struck = cluster.connect(), threading.Event()
        self.acknowledged, self.step, self.files_before = 0, None, cluster.files()

    def run(self):
        """Returns the step that was cut short, if any."""
        while True:
            for step in self.workload(self.ledger):
                if self.is_struck.is_set():
                    return None
                self.files_before, self.step = self.cluster.files(), step
                try:
                    operation = self.session.execute(step.sql)
                except (HiveError, TTransportException, ConnectionError, EOFError):
                    if self.is_struck.is_set():
                        return step
                    raise
                self.ledger.acknowledge(step)
                self.acknowledged += 1
                with suppress(HiveError, TTransportException, ConnectionError, EOFError):
                    operation.close()

    def new_files(self):
        return self.cluster.files() - self.files_before


@pytest.mark.parametrize(
    "compacts",
    [pytest.param(False, marks=pytest.mark.metastore, id="manual"), pytest.param(True, id="busy")],
)
def test_kills_lose_no_commit_and_leave_no_part_of_another(start_cluster, compacts):
    cluster = start_cluster(SHORT_TIMES | {"warehouse.compaction": str(compacts).lower()})
    random = Random(f"kills {compacts}")
    ledger, figures, orphans = Ledger(random), Counter(), set()
    session = cluster.connect()
    session.run(*ledger.creations())
    for name in ledger.tables:
        session.run((step := ledger.load(name, "INTO", [0, 1])).sql)
        ledger.acknowledge(step)

    plan = zip(itertools.cycle(WORKLOADS), itertools.cycle(VICTIMS), range(KILLS // 2))
    for workload, victim, number in plan:
        stream = Stream(cluster, ledger, workload)
        # Chance alone might never strike between a write's first file and its commit.
        is_aimed = workload != Ledger.swaps and (number < 2 or random.random() < 0.3)
        doubtful = strike(cluster, stream, victim, Random(random.random()), is_aimed)
        left = stream.new_files()
        if victim != "worker":
            cluster.gateway = cluster.start_gateway()
        session = cluster.connect()
        is_lost = ledger.settle(session, doubtful)
        cluster.check()
        for name in ledger.tables:
            for _, partition, *_ in session.rows(f"SHOW TEMPORARY PARTITIONS FROM {name}"):
                session.run(f"ALTER TABLE {name} DROP TEMPORARY PARTITION {partition}")

        figures.update({f"kills of {victim}": 1, "acknowledged": stream.acknowledged})
        if doubtful:
            figures[f"cut short in {workload.__name__}"] += 1
            figures["cut short and lost" if is_lost else "cut short, done or of no effect"] += 1
        # With compaction in the background, new files need not be the statement's.
        if is_lost and left and not compacts:
            figures["kills that left orphans"] += 1
            orphans |= left

    print(f"\n{len(orphans)} orphans, {dict(sorted(figures.items()))}")
    assert figures["cut short and lost"]
    assert orphans or compacts
    if compacts:
        until(lambda: all(is_compacted(session, name) for name in ledger.tables))
    cluster.until_tidy(session, *ledger.tables)
    assert not orphans & cluster.files()
    ledger.settle(session, None)


def strike(cluster, stream, victim, random, is_aimed):
    """Kills while the stream runs. Returns the step that was cut short, if any."""
    worker, workers = cluster.worker_of("alice"), cluster.gateway.workers()
    gateway = psutil.Process(cluster.gateway.process.pid)
    victims = {"worker": [worker], "gateway": [gateway], "all": [gateway, *workers]}[victim]
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(stream.run)
        try:
            # This picks the moment of the kill; nothing is waited for.
            time.sleep(random.uniform(0, 0.6))
            deadline = time.monotonic() + PATIENCE
            # Without a pause, as a write's files are there only briefly before it commits.
            while is_aimed and not outcome.done() and len(stream.new_files()) not in (1, 2):
                assert time.monotonic() < deadline, "no write made a file"
        finally:
            stream.is_struck.set()
        for process in victims:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        # A worker that has lost its gateway may commit until it has ended.
        until(lambda: all(map(has_ended, [worker] if victim == "worker" else workers)))
        return outcome.result()


@pytest.mark.parametrize(
    "model", [pytest.param("DUPLICATE", marks=pytest.mark.metastore), "PRIMARY"]
)
def test_a_worker_that_was_frozen_past_its_lease_cannot_commit(start_cluster, model):
    cluster = start_cluster(SHORT_TIMES | EARLY_FILES | {"warehouse.compaction": "false"})
    other = cluster.connect("bob")
    other.run(CREATION.replace("PRIMARY", model), "INSERT INTO t SELECT id, 1 FROM range(100)")
    before = cluster.files()
    with cluster.frozen_in("alice", LONG_LOAD) as load:
        until(lambda: cluster.files() == before)
        other.run("INSERT INTO t VALUES (100, 3)")
    status = load.wait()
    assert status.operationState == ERROR
    assert "warehouse.lease_timeout" in status.errorMessage
    assert other.rows(VALUES) == [(1, 100), (3, 1)]
    cluster.until_tidy(other, "t")

    cluster.connect().run("INSERT INTO t VALUES (101, 3)")
    assert other.rows(VALUES) == [(1, 100), (3, 2)]


@pytest.fixture(params=["segments", "catalog", "both"])
def on_small_disk(request, skep_binary, connect, tmp_path):
    """A disk, and a cluster that keeps on it what the parameter says."""
    data_dir, settings = tmp_path / "data", SHORT_TIMES | EARLY_FILES
    tablets = tmp_path / "elsewhere" if request.param == "catalog" else data_dir / "tablets"
    if request.param == "catalog":
        settings["warehouse.location"] = tablets
    with ExitStack() as stack:
        folder = tablets if request.param == "segments" else data_dir
        disk = stack.enter_context(small_disk(folder, skep_binary, tmp_path))
        start = stack.enter_context(clusters(disk.binary, data_dir, connect))
        yield disk, start(settings, tablets=disk.reach(tablets))


def test_writes_fail_on_a_full_disk_and_work_again_when_there_is_room(on_small_disk):
    disk, cluster = on_small_disk
    session = cluster.connect()
    session.run(CREATION, "INSERT INTO t SELECT id, 1 FROM range(100)")
    disk.fill()
    for write in [
        "INSERT INTO t SELECT id, 2 FROM range(200)",
        "INSERT OVERWRITE t VALUES (0, 2)",
        "UPDATE t SET v = 2 WHERE k < 50",
    ]:
        with refused(NO_ROOM):
            session.run(write)
        assert session.rows(VALUES) == [(1, 100)]
    disk.make_room()
    assert_recovers(cluster, session)


def test_a_disk_that_fills_during_a_write_fails_it_and_damages_nothing(on_small_disk):
    disk, cluster = on_small_disk
    session = cluster.connect()
    session.run(CREATION, "INSERT INTO t SELECT id, 1 FROM range(100)")
    with cluster.frozen_in("alice", LONG_LOAD) as load:
        disk.fill()
    status = load.wait()
    assert status.operationState == ERROR
    assert re.search(NO_ROOM, status.errorMessage)
    assert session.rows(VALUES) == [(1, 100)]
    disk.make_room()
    assert_recovers(cluster, session)


def assert_recovers(cluster, session):
    cluster.check()
    session.run("INSERT INTO t SELECT id, 3 FROM range(90, 110)", "ALTER TABLE t COMPACT")
    assert session.rows(VALUES) == [(1, 90), (3, 20)]
    cluster.until_tidy(session, "t")
    assert cluster.connect(to=cluster.start_gateway()).rows(VALUES) == [(1, 90), (3, 20)]
