"""The settings that bound connections, sessions, operations and workers."""

from contextlib import suppress

import pytest

from .client import CANCELED, ENDLESS, HUGE, HiveError, Session, refused
from .waiting import until, until_busy, until_idle
from .wire import Bare


@pytest.fixture
def limited(start_skep):
    return lambda key, value: start_skep(settings={"worker.spares": 0, key: value})


def can_open(server):
    with Bare(server) as connection, suppress(ConnectionError, EOFError, HiveError):
        return Session(connection)


def test_connections_past_the_limit_are_refused_until_one_closes(limited):
    server = limited("server.max_connections", 1)
    with Bare(server) as first:
        session = Session(first)
        assert not can_open(server)
        assert session.value("SELECT 1") == 1
    until(lambda: can_open(server))


def test_sessions_past_the_limit_are_refused_until_one_closes(limited, connect):
    server = limited("session.max_count", 1)
    with refused("absent"):
        connect(to=server, configuration={"use:database": "absent"})
    first = connect(to=server)
    with refused("session.max_count"):
        connect(to=server)
    first.call("CloseSession")
    connect(to=server)


def test_one_users_sessions_are_limited_and_a_failed_open_takes_no_place(limited, connect):
    server = limited("session.max_per_user", 1)
    for key in ("use:database", "skep.engine", "skep.memory"):
        with refused("absent"):
            connect(to=server, configuration={key: "absent"})
    first = connect(to=server)
    with refused("session.max_per_user"):
        connect(to=server)
    connect("bob", to=server)
    first.call("CloseSession")
    connect(to=server)


def test_an_idle_session_expires_and_a_used_one_does_not(start_skep, connect):
    server = start_skep(settings={"session.idle_timeout": "2s", "session.max_count": 2})
    used, idle = connect(to=server), connect(to=server)
    until(lambda: used.value("SELECT 1") and can_open(server))
    with refused("Invalid SessionHandle"):
        idle.run("SELECT 1")
    used.run("SELECT 1")


def test_operations_past_the_limit_are_refused_until_one_closes(limited, connect):
    session = connect(to=limited("session.max_operations", 2))
    for _ in range(3):
        with refused("ParseException"):
            session.execute("SELEC 1")
    first, _ = session.start(ENDLESS), session.start(ENDLESS)
    with refused("session.max_operations"):
        session.execute("SELECT 1")
    first.close()
    assert session.value("SELECT 1") == 1


def test_an_abandoned_operation_expires_and_its_work_stops(limited, connect):
    server = limited("session.operation_idle_timeout", "2s")
    session = connect(to=server)
    operation = session.execute(f"SELECT id FROM {HUGE} WHERE id % {10**12} < 100000")
    until_idle(server)
    with refused("Invalid OperationHandle"):
        operation.fetch()
    assert session.value("SELECT 1") == 1


def test_an_idle_worker_makes_way_for_a_new_user(limited, connect):
    server = limited("worker.max_count", 1)
    alice, bob = connect("alice", to=server), connect("bob", to=server)
    for session in (alice, bob, alice):
        session.run("SELECT 1")
        until(lambda: len(server.workers()) == 1)


def test_a_busy_worker_is_never_taken_for_a_new_user(limited, connect):
    server = limited("worker.max_count", 1)
    connect("alice", to=server).start(ENDLESS)
    worker = until_busy(server)
    with refused("worker.max_count"):
        connect("bob", to=server).run("SELECT 1")
    assert server.workers() == [worker]


def test_a_partly_read_result_outlasts_the_need_for_its_worker(limited, connect):
    server = limited("worker.max_count", 1)
    operation = connect("alice", to=server).execute("SELECT id FROM range(10)")
    first = operation.fetch(1).rows
    # Bob may be served or refused, but not at Alice's cost.
    with suppress(HiveError):
        connect("bob", to=server).run("SELECT 1")
    assert len(first + operation.rows(1)) == 10


def test_an_idle_worker_ends_and_its_session_carries_on(limited, connect):
    server = limited("worker.idle_timeout", "1s")
    session = connect(to=server)
    session.run("CREATE TEMPORARY VIEW v AS SELECT 1 AS a")
    until(lambda: not server.workers())
    assert session.value("SELECT a FROM v") == 1


def test_a_statement_past_the_memory_limit_fails_and_the_worker_survives(limited, connect):
    server = limited("worker.memory_limit", "16MiB")
    session = connect(to=server)
    session.run("SELECT 1")
    workers = server.workers()
    with refused("worker.memory_limit"):
        session.run("SELECT cume_dist() OVER (ORDER BY id) FROM range(800000)")
    assert session.value("SELECT 1") == 1
    assert server.workers() == workers


def test_statements_past_the_limit_queue_and_can_be_cancelled_there(start_skep, connect):
    server = start_skep(settings={"worker.max_running_statements": 1, "worker.max_per_user": 1})
    session = connect(to=server)
    running = session.start(ENDLESS)
    until_busy(server)
    cancelled, queued = session.start("SELECT 1"), session.start("SELECT 2")
    until(lambda: any("Queued" in line for line in queued.log()))
    cancelled.cancel()
    assert cancelled.wait().operationState == CANCELED
    running.cancel()
    assert queued.rows() == [(2,)]
