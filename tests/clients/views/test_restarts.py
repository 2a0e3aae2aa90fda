"""Refreshes outlive the processes that run them."""

import pytest
from protocol.waiting import has_ended, until, until_busy

from .refreshing import DAILY, GATED, SALES, states, status, total, until_settled


def kill_all(server):
    workers = server.workers()
    server.process.kill()
    server.process.wait()
    for worker in workers:
        until(lambda worker=worker: has_ended(worker))


@pytest.mark.metastore
def test_a_schedule_and_a_running_refresh_go_on_after_a_crash(start_skep, connect, tmp_path):
    server = start_skep(data_dir=tmp_path)
    session = connect(to=server)
    session.run(
        *SALES,
        *GATED,
        "CREATE MATERIALIZED VIEW daily PARTITION BY day "
        f"REFRESH ASYNC EVERY (INTERVAL 1 SECOND) AS {DAILY}",
    )
    until(lambda: total(session, "daily") == 7)
    session.run("REFRESH MATERIALIZED VIEW gated")
    until(lambda: states(session, "gated") == ["RUNNING"])
    # The run has its snapshot, and only a new one can end.
    until_busy(server)
    session.run("TRUNCATE TABLE gate")
    kill_all(server)

    session = connect(to=start_skep(data_dir=tmp_path))
    until(lambda: states(session, "gated") == ["SUCCESS"])
    session.run("INSERT INTO sales VALUES ('2025-03-02', 1, 8)")
    until(lambda: total(session, "daily") == 15)
    assert states(session, "daily").count("SUCCESS") == 4


@pytest.mark.metastore
def test_the_last_refresh_is_shown_after_its_job_is_forgotten(start_skep, connect):
    session = connect(to=start_skep(settings={"jobs.keep_count": 1}))
    session.run(*SALES)
    for name in ("first", "second", "third"):
        session.run(f"CREATE MATERIALIZED VIEW {name} REFRESH MANUAL AS {DAILY}")
        until_settled(session, name)

    assert states(session, "first") == []
    assert status(session, "first")["last_refresh_state"] == "SUCCESS"
