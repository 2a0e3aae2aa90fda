"""What the tests of a cluster share."""

import re

from protocol.client import FIRST
from protocol.waiting import until

ON_CLUSTER = {"skep.execution": "cluster"}
# Its first stage has at least four tasks, and none of them ends.
ENDLESS = f"SELECT sum(id % 7) FROM range({10**15})"


def log_of(operation):
    return "\n".join(operation.log(10_000, FIRST))


def job_of(operation):
    """The id of its first job, once the client has been told."""
    return until(lambda: re.search(r"Running on the cluster .* as job (\w+)", log_of(operation)))[1]


def until_running(cluster, job):
    """Returns once every executor has started a task of the job."""
    until(lambda: all(executor.tasks("started", job) for executor in cluster.executors))


def until_stopped(cluster, job):
    def all_stopped(executor):
        return set(executor.tasks("started", job)) == set(executor.tasks("stopped", job))

    until(lambda: all(map(all_stopped, cluster.executors)))


def start_and_hold(session, sql, victim, survivor):
    """Starts a query with two scans, and returns once both executors have finished a task of it.

    The victim is then frozen, with output that the query needs.
    """
    survivor.freeze()
    operation = session.start(sql)
    job = job_of(operation)
    until(lambda: victim.tasks("finished", job))
    victim.freeze()
    survivor.thaw()
    until(lambda: survivor.tasks("finished", job))
    return operation, job
