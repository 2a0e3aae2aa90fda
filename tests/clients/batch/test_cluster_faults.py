"""Executors and schedulers that come, go, die and freeze."""

import random
import shutil
import signal
import subprocess
from functools import partial

import psutil
import pytest
from protocol.client import FINISHED, RUNNING, refused
from protocol.waiting import PATIENCE, until

from .clustered import ENDLESS, ON_CLUSTER, job_of, log_of, start_and_hold, until_running

# Three stages, of which the first two have several tasks.
GROUPS = "SELECT id % 1000 AS k, count(*) AS n FROM range(200000) GROUP BY 1"
TOTAL, TOTAL_ANSWER = f"SELECT count(*), sum(n) FROM ({GROUPS})", [(1000, 200000)]
# Four outputs, and more than the worker reads ahead of its client.
WIDE = "SELECT id, repeat('x', 1000) FROM range(100000)"
ANY_SIZE = {"cluster.min_input_size": "1KiB"}


@pytest.fixture
def start(start_cluster, start_skep, connect):
    """A private cluster, and a session that runs everything on it."""

    def start(executors=2, **settings):
        cluster = start_cluster(executors)
        server = start_skep(settings={"cluster.scheduler": cluster.address, **settings})
        return cluster, connect(to=server, configuration=ON_CLUSTER)

    return start


def answer_of(operation):
    status = operation.wait()
    assert status.operationState == FINISHED, status.errorMessage
    return operation.rows()


def test_a_frozen_executor_is_passed_over_and_joins_again_when_it_thaws(start):
    cluster, session = start()
    survivor, victim = cluster.executors
    operation, _ = start_and_hold(session, TOTAL, victim, survivor)

    assert answer_of(operation) == TOTAL_ANSWER
    assert f":{victim.port} was lost" in log_of(operation)

    victim.thaw()
    until(lambda: cluster.scheduler.log().count(f":{victim.port} has joined") == 2)
    until_running(cluster, job_of(session.start(ENDLESS)))


def test_a_write_commits_once_when_its_tasks_run_again(start):
    cluster, session = start()
    survivor, victim = cluster.executors
    session.run("CREATE TABLE counts (k BIGINT, n BIGINT)")
    operation, _ = start_and_hold(session, f"INSERT INTO counts {GROUPS}", victim, survivor)

    victim.kill()

    assert operation.wait().operationState == FINISHED
    assert "was lost" in log_of(operation)
    assert session.rows("SELECT count(*), sum(n) FROM counts") == TOTAL_ANSWER


def test_an_executor_that_dies_while_its_output_is_read_costs_only_its_own_tasks(start):
    cluster, session = start()
    operation = session.execute(WIDE)
    job, ids = job_of(operation), [id for id, _ in operation.fetch().rows]
    [victim] = [one for one in cluster.executors if f"{job}/1/3" in one.finished_tasks()]
    [survivor] = [one for one in cluster.executors if one is not victim]

    victim.kill()

    assert ids + [id for id, _ in operation.rows(20_000)] == list(range(100000))
    assert "was lost" in log_of(operation)
    assert sorted(survivor.finished_tasks()) == [f"{job}/1/{task}" for task in range(4)]


def test_the_worker_goes_on_from_the_row_at_which_an_output_was_cut_off(start):
    cluster, session = start()
    # One output of two batches, which do not compress. The worker reads only the first ahead.
    noise = random.Random(9).randbytes(70_000).hex()
    column = f"concat(substr(X'{noise}', id % 16 * 4200 + 1, 4200), X'00')"
    operation = session.execute(f"SELECT id, {column} FROM range(12000)")

    next(one for one in cluster.executors if one.finished_tasks()).kill()

    assert [id for id, _ in operation.rows()] == list(range(12000))
    assert "was lost" in log_of(operation)


def test_rows_of_two_different_runs_of_a_task_are_never_mixed(start):
    cluster, session = start()
    sql = "SELECT u, repeat('x', 1000) FROM (SELECT uuid() AS u FROM range(100000)) GROUP BY u"
    operation = session.execute(sql)
    job = job_of(operation)

    next(one for one in cluster.executors if f"{job}/2/3" in one.finished_tasks()).kill()

    with refused("does not give the same ones twice"):
        operation.rows(20_000)
    assert "a lost task has given other rows this time" in log_of(operation)


def test_an_executor_that_joins_gets_tasks_of_a_running_query(start):
    cluster, session = start(1)
    job = job_of(session.start(ENDLESS))
    until_running(cluster, job)
    cluster.add_executor()
    until_running(cluster, job)


def test_a_draining_executor_keeps_its_outputs_until_the_query_has_used_them(start):
    cluster, session = start()
    stayer, leaver = cluster.executors
    stayer.freeze()
    operation = session.start(TOTAL)
    until(leaver.finished_tasks)

    leaver.terminate()
    cluster.scheduler.until_logged("is draining")
    stayer.thaw()

    assert answer_of(operation) == TOTAL_ANSWER
    assert leaver.process.wait(PATIENCE) == 0
    assert "was lost" not in log_of(operation)
    assert not set(leaver.finished_tasks()) & set(stayer.finished_tasks())
    assert {task.split("/")[1] for task in leaver.finished_tasks()} == {"1"}


def test_the_last_executor_finishes_its_jobs_before_it_leaves(start):
    cluster, session = start(1)
    [executor] = cluster.executors
    operation = session.start("SELECT count(*) FROM range(6000000) WHERE id % 3 = 0")
    until_running(cluster, job_of(operation))

    executor.terminate()

    assert answer_of(operation) == [(2000000,)]
    assert executor.process.wait(PATIENCE) == 0
    with refused("has no executor"):
        session.rows(TOTAL)


def test_a_query_that_has_given_nothing_starts_again_with_the_scheduler(start):
    cluster, session = start()
    survivor, held = cluster.executors
    operation, _ = start_and_hold(session, TOTAL, held, survivor)

    cluster.scheduler.kill()
    until(lambda: "The job starts again once it is back" in log_of(operation))
    assert operation.status().operationState == RUNNING
    held.thaw()
    cluster.restart_scheduler()

    assert answer_of(operation) == TOTAL_ANSWER
    until(lambda: cluster.scheduler.log().count("has joined") == 2)


@pytest.mark.parametrize("column", ["id", "uuid()"])
def test_a_query_that_has_given_rows_repeats_none_when_the_scheduler_dies(start, column):
    cluster, session = start()
    # The worker waits for the client before it has begun the last of the four outputs.
    operation = session.execute(f"SELECT {column}, repeat('x', 1000) FROM range(100000)")
    first = operation.fetch().rows

    cluster.restart_scheduler()
    until(lambda: log_of(operation).count("Running on the cluster") == 2)

    if column == "id":
        assert sorted(id for id, _ in first + operation.rows(20_000)) == list(range(100000))
    else:
        with refused("does not give the same ones twice"):
            operation.rows(20_000)


def test_an_executor_waits_for_its_scheduler_and_sweeps_up_after_a_dead_one(start):
    cluster, session = start(1)
    operation = session.execute(WIDE)
    cluster.executors[0].kill()
    cluster.scheduler.kill()
    operation.close()
    assert cluster.stage_files()

    executor = cluster.add_executor("--advertise", "localhost", registers=False)
    executor.until_logged("Waiting for the scheduler")
    assert not cluster.stage_files()
    cluster.restart_scheduler()

    cluster.scheduler.until_logged(f"localhost:{executor.port} has joined")
    assert session.rows(TOTAL) == TOTAL_ANSWER


def test_an_executor_spills_within_its_memory_limit(start):
    cluster, session = start(0)
    cluster.add_executor("--memory-limit", "8MiB")
    sql = "SELECT count(DISTINCT concat(id, repeat('x', 1000))) FROM range(40000)"
    plan = "\n".join(line for (line,) in session.rows(f"EXPLAIN ANALYZE {sql}"))
    assert "spill_count=" in plan


def test_what_cannot_spill_in_a_slot_runs_in_the_worker_unless_the_cluster_is_demanded(start):
    cluster, session = start(0, **ANY_SIZE)
    cluster.add_executor("--memory-limit", "4MiB")
    sql = "SELECT size(collect_list(id)) FROM range(1000000)"
    with refused("needs more memory"):
        session.rows(sql)
    session.run("SET skep.execution=auto")
    operation = session.execute(sql)
    assert operation.rows() == [(1000000,)]
    assert "Running in the worker, since a task needs more memory" in log_of(operation)


def test_a_task_that_is_lost_with_three_executors_fails_its_statement(start):
    cluster, session = start(1)
    operation = session.start(ENDLESS)
    job = job_of(operation)
    for losses in range(3):
        until(lambda losses=losses: log_of(operation).count("was lost") == losses)
        executor = cluster.add_executor() if losses else cluster.executors[0]
        assert until(partial(executor.tasks, "started", job)) == [f"{job}/1/0"]
        executor.kill()
    assert "3 executors were lost while they ran one task" in operation.wait().errorMessage


def test_a_result_that_cannot_be_read_is_made_in_the_worker(start):
    cluster, session = start(1, **ANY_SIZE)
    session.run("SET skep.execution=auto", "CREATE TABLE t (id BIGINT, s STRING)")
    operation = session.start("INSERT INTO t SELECT id, repeat('x', 1000) FROM range(200000)")
    job = job_of(operation)
    until(lambda: cluster.executors[0].tasks("finished", job))
    cluster.stage_files()[0].unlink()
    assert operation.wait().operationState == FINISHED
    assert "since the cluster's rows could not be read" in log_of(operation)
    assert session.rows("SELECT count(*), count(DISTINCT id) FROM t") == [(200000, 200000)]


def test_each_process_listens_on_one_port_of_loopback(start_cluster):
    cluster = start_cluster(1)
    for member in (cluster.scheduler, *cluster.executors):
        sockets = psutil.Process(member.process.pid).net_connections("all")
        listening = [tuple(one.laddr) for one in sockets if one.status == psutil.CONN_LISTEN]
        assert listening == [("127.0.0.1", member.port)]
        assert "trusts its network" not in member.log()
    cluster.scheduler.process.send_signal(signal.SIGTERM)
    assert cluster.scheduler.process.wait(PATIENCE) == 0


def test_an_executor_of_another_build_is_refused(start_cluster, skep_binary, tmp_path):
    other = shutil.copy(skep_binary, tmp_path / "skep")
    with other.open("ab") as file:
        file.write(b"\0")
    command = [other, "executor", "--scheduler", start_cluster(0).address, "--work-dir", tmp_path]

    run = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    other.unlink()

    assert run.returncode == 1
    assert "refuses this executor: it is Skep" in run.stderr
    assert "run the same binary everywhere" in run.stderr
