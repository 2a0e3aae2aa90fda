"""How statements of several workers share one budget of memory."""

import re

import pytest
from pool.engines import process
from protocol.client import CANCELED, HUGE, refused
from protocol.waiting import until

from .queueing import MIB, group, log, started, until_logged, until_standing, usage

BUDGET = {"queue.memory_limit": "16MiB"}
PADDED = "(SELECT id, repeat(id, 60) AS pad FROM range(12000))"
# Its hash table takes a third of the budget for as long as it runs.
JOIN = f"FROM {PADDED} a JOIN {HUGE} b ON a.id = b.id % 12000"
HOLDER = f"SELECT max(a.pad) {JOIN}"
# The one partition of its window takes most of the budget, and cannot be spilled.
NEEDY = "SELECT max(r) FROM (SELECT cume_dist() OVER (ORDER BY id) AS r FROM range(420000))"
# It never ends, and with no exchange it never needs more than it starts with.
FRUGAL = f"SELECT id FROM {HUGE} LIMIT 1 OFFSET {10**12 - 1}"
GROUPED = "(SELECT repeat(id, 30), count(*) AS n FROM range(50000) GROUP BY 1)"
SPILLER = f"SELECT count(*), sum(n) FROM {GROUPED}"


@pytest.fixture(scope="module")
def settings():
    return BUDGET


def holding(session):
    operation = started(session, HOLDER)
    until(lambda: (process(session, operation)["rows_read"] or 0) > 100_000)
    return operation


def test_a_statement_that_cannot_spill_is_suspended_and_resumes_with_its_work(connect):
    ann, ben = connect("ann"), connect("ben")
    holder = holding(ann)
    needy = started(ben, NEEDY, "suspended", 1)
    until_logged(needy, "Suspended at place 1 with its work kept")
    assert usage(ann, "default_wg")["suspended"] == 1
    assert connect("cat").value("SELECT 1") == 1
    holder.cancel()
    assert needy.rows() == [(1.0,)]
    assert re.search(r"(?s)Resumed after.*Finished in.*read 420000 rows", log(needy))


def test_a_statement_is_queued_until_there_is_memory_to_start_with(start_skep, connect):
    server = start_skep(settings=BUDGET)
    session = connect("ann", to=server)
    running = [started(session, FRUGAL) for _ in range(16)]
    waiting = started(connect("ben", to=server), "SELECT 1", "queued", 1)
    until_logged(waiting, "held back by queue.memory_limit (16.0 MiB)")
    running[0].cancel()
    assert waiting.rows() == [(1,)]


def test_a_suspended_statement_wakes_on_cancel(connect):
    ann, ben = connect("ann"), connect("ben")
    holding(ann)
    needy = started(ben, NEEDY, "suspended", 1)
    needy.cancel()
    assert needy.wait().operationState == CANCELED
    until(lambda: [usage(ann, "default_wg")[key] for key in ("running", "suspended")] == [1, 0])


def test_a_suspension_has_the_queues_timeout(start_skep, connect):
    server = start_skep(settings=BUDGET | {"queue.timeout": "300ms"})
    holding(connect("ann", to=server))
    with refused("queue.timeout, other statements held the rest of queue.memory_limit"):
        connect("ben", to=server).run(NEEDY)


def test_a_need_that_could_never_be_met_fails_at_once_and_names_the_limit(connect):
    session = connect("half")
    with refused(r"beyond queue.memory_limit \(16.0 MiB\)"):
        session.run(NEEDY.replace("420000", "800000"))
    group(session, "half", "half", mem_limit="50%")
    with refused(r"beyond the mem_limit of resource group half \(8.0 MiB"):
        session.run(NEEDY)


def test_statements_that_do_not_fit_together_spill_and_all_finish(connect):
    sessions = [connect(f"user{number % 3}") for number in range(4)]
    operations = [session.start(SPILLER) for session in sessions]
    assert [operation.rows() for operation in operations] == [[(50000, 50000)]] * 4
    assert any(re.search(r"spilled [1-9]", log(operation)) for operation in operations)
    assert usage(sessions[0], "default_wg")["granted_bytes"] == 0


def test_a_group_spills_from_its_threshold(start_skep, connect):
    server = start_skep(settings={"worker.memory_limit": "256MiB"})
    ann, ben = connect("ann", to=server), connect("ben", to=server)
    group(ann, "early", "ben", mem_limit="50%", spill_mem_limit_threshold=0.05)
    for session, spilled in [(ann, "spilled 0 B"), (ben, "spilled [1-9]")]:
        operation = session.execute(SPILLER)
        assert operation.rows() == [(50000, 50000)]
        assert re.search(spilled, log(operation).splitlines()[-1])


def test_of_two_that_wait_for_each_others_memory_one_starts_again(connect):
    # Neither can finish while the other keeps even what it started with.
    sql = NEEDY.replace("420000", "460000")
    holder = holding(connect("cat"))
    older = started(connect("ann"), sql, "suspended", 1)
    younger = started(connect("ben"), sql, "suspended", 2)
    holder.cancel()
    assert [older.rows(), younger.rows()] == [[(1.0,)]] * 2
    assert ["Starting again" in log(operation) for operation in (older, younger)] == [False, True]


def test_an_unread_result_loses_its_memory_only_to_a_statement_that_needs_it(start_skep, connect):
    server = start_skep(settings=BUDGET | {"queue.unread_timeout": "100ms"})
    ann, ben = connect("ann", to=server), connect("ben", to=server)
    unread = started(ann, f"SELECT a.pad {JOIN}", "parked")
    assert ben.rows(SPILLER) == [(50000, 50000)]
    until_standing(ann, unread, "parked")
    assert process(ann, unread)["memory_bytes"] > 3 * MIB
    assert len(unread.fetch(5).rows) == 5
    assert ben.value(NEEDY) == 1.0
    with refused("queue.unread_timeout"):
        unread.fetch()
