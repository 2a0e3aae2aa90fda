"""The TPC-H answers from a cluster, over Hive and warehouse tables, also when an executor dies."""

import pytest
from protocol.client import FINISHED

from peers.tpch import QUERY_NUMBERS

from .clustered import ON_CLUSTER, job_of, log_of, start_and_hold


@pytest.mark.parametrize("tables", ["hive", "warehouse"])
def test_every_answer_comes_also_when_an_executor_is_killed_in_mid_query(
    start_cluster, start_skep, connect, tpch, tables
):
    cluster = start_cluster()
    server = start_skep(settings={"cluster.scheduler": cluster.address})
    session = connect(to=server, configuration=ON_CLUSTER)
    session.run(*tpch.attach_statements())
    if tables == "warehouse":
        session.run("CREATE DATABASE copy", "USE copy", *tpch.warehouse_statements("default"))

    for number in QUERY_NUMBERS:
        tpch.check(number, session.rows(tpch.queries[number]))
    assert all(executor.finished_tasks() for executor in cluster.executors)

    def kill_and_check(number, operation, victim, survivor):
        victim.kill()
        assert operation.wait().operationState == FINISHED
        tpch.check(number, operation.rows())
        assert f":{victim.port} was lost. Only its tasks run again" in log_of(operation)
        finished = survivor.tasks("finished", job_of(operation))
        assert len(finished) == len(set(finished))
        return set(finished)

    # These begin with several tasks, so each executor can be made to hold finished ones.
    survivor, victim = cluster.executors
    for number in (1, 18, 21):
        if victim.process.poll() is not None:
            victim = cluster.add_executor()
        operation, job = start_and_hold(session, tpch.queries[number], victim, survivor)
        kept, lost = survivor.tasks("finished", job), victim.tasks("finished", job)
        finished = kill_and_check(number, operation, victim, survivor)
        assert set(kept) < finished
        assert set(lost) & finished

    # Some are a single task. As the only executor, the victim is sure to be given it.
    for number in QUERY_NUMBERS:
        victim = survivor
        victim.freeze()
        operation = session.start(tpch.queries[number])
        job_of(operation)
        survivor = cluster.add_executor()
        kill_and_check(number, operation, victim, survivor)
