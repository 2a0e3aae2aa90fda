"""Which worker serves whom, and for how long."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from .client import ENDLESS, refused
from .waiting import has_ended, kill, until, until_busy


def test_each_user_has_one_worker_that_outlasts_their_sessions(start_skep, connect):
    server = start_skep(settings={"worker.spares": 0})
    seen = set()
    for user, count in [("alice", 1), ("alice", 1), ("bob", 2), ("alice", 2)]:
        session = connect(user, to=server)
        assert session.value("SELECT current_user()") == user
        session.call("CloseSession")
        seen.update(server.workers())
        assert len(seen) == count


def test_sessions_that_start_together_share_one_worker(start_skep, connect):
    server = start_skep(settings={"worker.spares": 0})
    sessions = [connect(to=server) for _ in range(8)]
    with ThreadPoolExecutor(len(sessions)) as pool:
        assert set(pool.map(lambda session: session.value("SELECT 1"), sessions)) == {1}
    assert len(server.workers()) == 1


def test_sessions_of_one_user_see_nothing_of_each_others_state(connect):
    first, second = connect(), connect()
    first.run("CREATE DATABASE mine", "USE mine", "SET a=1", "SET hivevar:b=2")
    first.run("CREATE TEMPORARY VIEW v AS SELECT 'first' AS a")

    assert second.value("SELECT current_database()") == "default"
    assert second.value("SET a") == "a is undefined"
    assert second.value("SET hivevar:b") == "hivevar:b is undefined"
    with refused("Table not found"):
        second.run("SELECT * FROM v")
    second.run("CREATE TEMPORARY VIEW v AS SELECT 'second' AS a")
    assert first.rows("SELECT current_database(), ${a}, ${b}, a FROM v") == [
        ("mine", 1, 2, "first")
    ]


def test_a_busy_worker_still_serves_its_users_other_sessions(server, connect):
    connect().start(ENDLESS)
    until_busy(server)
    assert connect().value("SELECT sum(id) FROM range(5)") == 10


def test_the_spare_takes_the_next_user_and_is_replaced(start_skep, connect):
    server = start_skep(settings={"worker.spares": 1})
    [spare] = until(server.workers)
    connect(to=server).start(ENDLESS)
    assert until_busy(server) == spare
    until(lambda: len(server.workers()) == 2)


def test_a_dead_spare_is_never_given_to_a_user(start_skep, connect):
    server = start_skep(settings={"worker.spares": 1})
    kill(*until(server.workers))
    assert connect(to=server).value("SELECT 1") == 1


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL], ids=repr)
def test_no_worker_outlives_its_gateway(start_skep, connect, ending):
    server = start_skep(settings={"worker.spares": 1, "server.drain_timeout": "1s"})
    connect("alice", to=server).run("SELECT 1")
    connect("bob", to=server).start(ENDLESS)
    until_busy(server)
    workers = until(lambda: len(workers := server.workers()) == 3 and workers)
    server.process.send_signal(ending)
    until(lambda: server.process.poll() is not None and all(map(has_ended, workers)))


def test_a_result_that_was_read_but_never_closed_lets_its_worker_go_idle(start_skep, connect):
    server = start_skep(settings={"worker.spares": 0, "worker.idle_timeout": "1s"})
    operation = connect(to=server).execute("SELECT id FROM range(5000)")
    [worker] = server.workers()
    while operation.fetch(1000).rows:
        pass
    until(lambda: has_ended(worker))


def test_a_trickle_of_statements_does_not_keep_the_threads_of_a_burst(start_skep, connect):
    server = start_skep(settings={"worker.spares": 0})
    session = connect(to=server)
    burst = [session.start(ENDLESS) for _ in range(8)]
    [worker] = server.workers()
    until(lambda: operation_threads(worker) >= len(burst))
    for operation in burst:
        operation.cancel()
    until(lambda: session.value("SELECT 1") == 1 and operation_threads(worker) <= 2)


def operation_threads(worker):
    count = 0
    for name in Path(f"/proc/{worker.pid}/task").glob("*/comm"):
        with suppress(FileNotFoundError, ProcessLookupError):
            count += name.read_text() == "operation\n"
    return count


def test_huge_pages_are_off_so_that_freed_memory_stays_free(start_skep, connect):
    server = start_skep(settings={"worker.spares": 0})
    assert connect(to=server).value("SELECT 1") == 1
    [worker] = server.workers()
    for pid in [server.process.pid, worker.pid]:
        assert "THP_enabled:\t0" in Path(f"/proc/{pid}/status").read_text()
