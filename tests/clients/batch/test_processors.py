"""Where a statement's processor time is spent, as the kernel tells it."""

import os
from collections import Counter
from contextlib import suppress

import pytest
from protocol.waiting import until

GROUP = "CREATE RESOURCE GROUP {0} TO (user = '{0}') WITH ('mem_limit' = '50%', {1})"
OWN_NICENESS = os.getpriority(os.PRIO_PROCESS, 0)
CORES = sorted(os.sched_getaffinity(0))


def seconds_by_kind_of_thread(server):
    seconds = Counter()
    for worker in server.workers():
        for thread in worker.threads():
            with suppress(ProcessLookupError):
                niceness = os.getpriority(os.PRIO_PROCESS, thread.id) - OWN_NICENESS
                cores = tuple(sorted(os.sched_getaffinity(thread.id)))
                seconds[niceness, cores] += thread.user_time + thread.system_time
    return seconds


def busy_threads(server):
    """The niceness and cores of the threads that do nearly all of the next two seconds of work."""
    # By then the head start is over.
    start = seconds_by_kind_of_thread(server).total()
    until(lambda: seconds_by_kind_of_thread(server).total() > start + 2)
    before = seconds_by_kind_of_thread(server)
    until(lambda: seconds_by_kind_of_thread(server).total() > before.total() + 2)
    spent = seconds_by_kind_of_thread(server) - before
    [((niceness, cores), seconds)] = spent.most_common(1)
    assert seconds > 0.8 * spent.total(), spent
    return niceness, list(cores)


@pytest.fixture
def server(start_skep):
    return start_skep()


def test_with_no_groups_of_its_own_a_deployment_keeps_full_priority(server, session, endless_query):
    session.start(endless_query)
    assert busy_threads(server) == (0, CORES)


@pytest.mark.parametrize(("user", "niceness"), [("heavy", 5), ("light", 11)])
def test_a_long_query_gets_the_priority_of_its_groups_weight(
    server, connect, endless_query, user, niceness
):
    connect().run(
        GROUP.format("heavy", "'cpu_weight' = '16'"), GROUP.format("light", "'cpu_weight' = '4'")
    )
    connect(user).start(endless_query)
    assert busy_threads(server) == (niceness, CORES)


def test_a_groups_weight_is_divided_among_the_workers_that_run_it(server, connect, endless_query):
    connect().run("CREATE RESOURCE GROUP g TO (db = 'x') WITH ('mem_limit'='9%', 'cpu_weight'='1')")
    connect("alice").start(endless_query)
    other = connect("bob").start(endless_query)
    assert busy_threads(server) == (8, CORES)
    other.cancel()
    assert busy_threads(server) == (5, CORES)


@pytest.mark.parametrize(("user", "cores"), [("apart", CORES[:1]), ("bob", CORES[1:])])
def test_long_queries_of_other_groups_keep_off_exclusive_cores(
    server, connect, endless_query, user, cores
):
    connect().run(GROUP.format("apart", "'exclusive_cpu_cores' = '1'"))
    connect(user).start(endless_query)
    assert busy_threads(server)[1] == cores


def test_the_work_of_a_write_moves_too(server, connect):
    session = connect("light")
    session.run(GROUP.format("light", "'cpu_weight' = '4'"), "CREATE TABLE t (id BIGINT)")
    session.start("INSERT INTO t SELECT id FROM range(1000000000000000) WHERE hash(id) = 7")
    assert busy_threads(server) == (8, CORES)


def test_a_join_that_never_yields_does_not_hold_up_another_group_in_its_worker(server, connect):
    long, short = connect("light"), connect("light")
    long.run(GROUP.format("light", "'cpu_weight' = '4'"), GROUP.format("b", "'cpu_weight' = '4'"))
    short.run("SET resource_group = 'b'")
    join = "SELECT count(*) FROM range(3000000) a, range(3000000) b WHERE a.id + b.id < 0"
    running = [long.start(join) for _ in CORES]
    until(lambda: seconds_by_kind_of_thread(server).total() > 3)
    assert short.value("SELECT count(DISTINCT id % 100) FROM range(200000)") == 100
    assert all(join.status().operationState == 1 for join in running)
