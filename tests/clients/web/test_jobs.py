"""Loads, syncs and refreshes over REST."""

import pytest
from loads.infile import saved
from protocol.waiting import until

from .api import Api

TARGET = "CREATE TABLE combs (k INT NOT NULL, v VARCHAR(9)) ENGINE = OLAP"
VIEW = "CREATE MATERIALIZED VIEW {} REFRESH DEFERRED {} AS SELECT k FROM combs"


def load(label, path, tail=""):
    return f"LOAD LABEL {label} (DATA INFILE ('{path}') INTO TABLE combs) WITH BROKER {tail}"


def newest(api, kind):
    return api.get("jobs", kind=kind, limit=1)["jobs"][0]["id"]


def end_of(api, job):
    return until(lambda: (found := api.get(f"jobs/{job}"))["ended"] and found)


@pytest.mark.metastore
def test_a_load_shows_its_counts_and_a_sample_of_its_rejected_rows(api, database, tmp_path):
    path = saved(tmp_path / "in.tsv", "1\ta\n" + "<x>\n" * 150)
    properties = "PROPERTIES ('max_filter_ratio' = '1', 'log_rejected_record_num' = '-1')"
    api.sql(TARGET, load("first", path, properties), database=database)
    job = end_of(api, newest(api, "load"))
    assert (job["label"], job["user"], job["target"]) == ("first", "alice", f"{database}.combs")
    assert (job["state"], job["progress"], job["error"]) == ("FINISHED", 100, None)
    assert job["rows"] == {"loaded": 1, "rejected": 150, "values_made_null": 0}
    assert len(job["rejected_rows"]) == 100
    row = job["rejected_rows"][0]
    assert (f"{path}, line " in row["place"], row["text"]) == (True, "<x>")
    answer = api.call("POST", f"jobs/{job['id']}/cancel")
    assert (answer.status, answer.body["id"]) == (409, job["id"])


def test_a_failed_load_shows_no_key_of_its_statement(api, database, tmp_path):
    keys = "('fs.s3a.access.key' = 'drone', 'fs.s3a.secret.key' = 'propolis-42')"
    api.sql(TARGET, load("keyed", tmp_path / "propolis-42.tsv", keys), database=database)
    job = end_of(api, newest(api, "load"))
    assert "******.tsv" in job["error"]["message"]
    assert "propolis" not in str(job) + str(api.get("jobs"))


def test_a_sync_is_a_job_and_its_own_routes_follow_the_document(api, database):
    api.sql("CREATE TABLE lake AS SELECT 1 AS n", database=database)
    request = {"source": f"{database}.lake", "target": f"{database}.copy", "create": True}
    sync = api.post("syncs", request | {"label": "nightly", "properties": {"timeout": 600}})["id"]
    assert api.get(f"syncs/{sync}", wait=50)["state"] == "FINISHED"
    assert [one["id"] for one in api.get("syncs", limit=1)["syncs"]] == [sync]
    assert api.call("POST", "syncs", request | {"label": "nightly"}).status == 409
    assert api.call("DELETE", f"syncs/{sync}").status == 409
    job = api.get(f"jobs/{sync}")
    assert (job["kind"], job["target"], job["rows"]["loaded"]) == ("sync", request["target"], 1)
    failed = api.post("syncs", request | {"source": "nowhere"})["id"]
    assert "nowhere" in api.get(f"syncs/{failed}", wait=50)["error"]["message"]


def test_a_refresh_names_its_view_and_a_schedule_is_not_listed(api, database):
    timed = VIEW.format("timed", "ASYNC START ('2099-01-01 00:00:00') EVERY (INTERVAL 1 DAY)")
    api.sql(TARGET, VIEW.format("keys", "MANUAL"), database=database)
    [[refresh]] = api.rows("REFRESH MATERIALIZED VIEW keys WITH SYNC MODE", database=database)
    api.sql(timed, database=database)
    assert newest(api, "refresh") == int(refresh)
    job = api.get(f"jobs/{refresh}")
    assert (job["target"], job["state"], job["rows"]) == (f"{database}.keys", "FINISHED", None)
    assert api.call("POST", f"jobs/{int(refresh) + 1}/cancel").status == 404


@pytest.mark.metastore
def test_waiting_jobs_of_every_kind_are_paged_and_cancelled(start_skep, tmp_path):
    api = Api(start_skep(settings={"jobs.builder": "false"}))
    api.sql(TARGET, VIEW.format("keys", "MANUAL"), "REFRESH MATERIALIZED VIEW keys")
    api.sql(load("late", saved(tmp_path / "in.tsv", "")))
    api.post("syncs", {"source": "lake", "target": "combs"})
    first = api.get("jobs", limit=2)
    rest = api.get("jobs", limit=1, before=first["next"])
    jobs = first["jobs"] + rest["jobs"]
    assert ([job["kind"] for job in jobs], rest["next"]) == (["sync", "load", "refresh"], None)
    for job in jobs * 2:
        error = api.post(f"jobs/{job['id']}/cancel")["error"]
        assert error == {"type": "USER_CANCEL", "message": "Cancelled by alice"}
    assert api.rows("SELECT state FROM information_schema.loads") == [["CANCELLED"]] * 2
    assert api.rows("SELECT state FROM information_schema.task_runs") == [["FAILED"]]
