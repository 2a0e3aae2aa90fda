"""Kills, freezes and cancels under a load that runs on the cluster."""

import re

import pytest
from loads.loading import ENDED, counts, details, show, until_state
from protocol.waiting import until
from warehouse.cluster import clusters as deployments


class Underway:
    """A load on a private cluster of one executor."""

    def __init__(self, cluster, deployment, rows):
        self.cluster, self.deployment, self.rows = cluster, deployment, rows
        self.session, [self.executor] = deployment.connect(), cluster.executors
        quarters = (
            f"SELECT id + {rows // 4 * part} AS id, 1 AS n FROM range({rows // 4})"
            for part in range(4)
        )
        self.session.run(
            # A key's rows are summed, so one that was loaded twice would show.
            "CREATE TABLE t (id BIGINT, n INT SUM) AGGREGATE KEY (id) "
            "DISTRIBUTED BY HASH (id) BUCKETS 1",
            f"CREATE VIEW source AS {' UNION ALL '.join(quarters)}",
            "SET skep.execution=cluster",
            # With so little memory each batch is a file.
            "LOAD LABEL l (DATA FROM TABLE source INTO TABLE t) WITH BROKER "
            "PROPERTIES ('load_mem_limit' = '1048576')",
            "SET skep.execution=local",
        )

    def attempts(self):
        """Those that have files."""
        names = (one.name for one in self.deployment.files() if one.suffix == ".parquet")
        return {name.partition("-")[0] for name in names}

    def freeze_in_task(self, finished=0):
        """Freezes the executor once it has finished some tasks, and written a file of the next."""

        def is_frozen():
            self.executor.freeze()
            if finished <= len(self.executor.finished_tasks()) < len(self.attempts()):
                return True
            self.executor.thaw()
            return False

        until(is_frozen)

    def until_executor_is_idle(self):
        def ended():
            return sum(len(self.executor.tasks(verb)) for verb in ("finished", "stopped", "failed"))

        until(lambda: ended() == len(self.executor.tasks("started")))

    def check_loaded_once(self, site):
        shown = until_state(self.session, "l", *ENDED)
        assert (shown["State"], counts(shown)) == ("FINISHED", (0, 0, self.rows)), shown
        assert (details(shown)["EtlSites"], details(shown)["Attempts"]) == ([site], 1)
        assert self.session.rows("SELECT count(*), sum(n) FROM t") == [(self.rows, self.rows)]
        self.deployment.until_tidy(self.session, "t")


@pytest.fixture
def start_load(skep_binary, start_cluster, connect, tmp_path):
    with deployments(skep_binary, tmp_path / "data", connect) as deploy:

        def start(rows=400_000):
            cluster = start_cluster(executors=1)
            own = {"cluster.scheduler": cluster.address, "warehouse.compaction": "false"}
            return Underway(cluster, deploy(own), rows)

        yield start


def test_an_executor_killed_in_mid_load_leaves_each_row_once_and_no_file(start_load):
    underway = start_load()
    underway.freeze_in_task(finished=1)
    until(lambda: re.search("LOAD:[1-9]", show(underway.session, "l")["Progress"]))
    earlier = underway.attempts()
    underway.cluster.add_executor()
    underway.executor.kill()
    underway.check_loaded_once("cluster")
    assert earlier - underway.attempts()


def test_a_load_whose_scheduler_is_restarted_commits_once(start_load):
    underway = start_load()
    underway.freeze_in_task(finished=1)
    underway.cluster.restart_scheduler()
    underway.executor.thaw()
    underway.check_loaded_once("cluster")


def test_a_load_whose_scheduler_dies_is_done_in_the_job_worker(start_load):
    underway = start_load()
    underway.freeze_in_task()
    underway.cluster.scheduler.kill()
    until_state(underway.session, "l", *ENDED)
    # It wakes in the middle of a task, after the commit.
    underway.executor.thaw()
    underway.until_executor_is_idle()
    underway.check_loaded_once("job worker: the cluster could not run it")


@pytest.mark.parametrize("hears_of_it", [True, False])
def test_a_cancelled_load_stops_its_tasks_and_leaves_no_file(start_load, hears_of_it):
    underway = start_load(rows=10**15)
    until(underway.attempts)
    if not hears_of_it:
        underway.cluster.scheduler.freeze()
    underway.session.run("CANCEL LOAD WHERE LABEL = 'l'")
    underway.until_executor_is_idle()
    until(lambda: not underway.deployment.files())
    assert underway.session.rows("SELECT count(*) FROM t") == [(0,)]
    underway.deployment.check()
