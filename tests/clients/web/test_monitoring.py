"""Probes, metrics, the overview and the server's log."""

import json
import signal

import pytest
from batch.clustered import ON_CLUSTER, job_of
from loads.loading import finished, load
from protocol.client import ENDLESS
from protocol.waiting import PATIENCE, kill, until, until_busy

from peers import postgres
from peers.cluster import Member
from peers.server import HOST, spawn

from .api import Api
from .watching import id_of, listed, ran, scrape

LOAD = "LOAD LABEL {} (DATA FROM TABLE source INTO TABLE t) WITH BROKER"
FOR_LOADS = [
    "CREATE TABLE t (id BIGINT) DUPLICATE KEY (id)",
    "CREATE VIEW source AS SELECT id FROM range(5000)",
]


def json_lines(text):
    """Those that are whole. A process may be writing the last."""
    return [json.loads(line) for line in text.split("\n")[:-1] if "is listening on" not in line]


def test_a_draining_gateway_is_healthy_and_not_ready(start_skep, connect):
    server = start_skep()
    api = Api(server)
    assert (api.get("/health"), api.get("/ready")) == ("ok\n", "ready\n")
    operation = connect(to=server).start(ENDLESS)
    server.process.terminate()
    until(lambda: api.call("GET", "/ready").status == 503)
    assert api.get("/health") == "ok\n"
    assert scrape(api)["skep_draining"] == 1
    assert api.get("overview")["gateway"]["draining"]
    operation.close()
    assert server.process.wait(PATIENCE) == 0


def test_the_probes_need_no_login_and_the_metrics_any(secured, login):
    paths = ["/health", "/ready", "/metrics", "overview"]
    assert [login(None).call("GET", path).status for path in paths] == [200, 200, 401, 401]
    before = scrape(login("bob"))
    secured.connect("alice").run("SELECT 'nectar'")
    text = login("bob").get("/metrics")
    assert "alice" not in text
    assert "nectar" not in text
    assert scrape(login("bob")).keys() == before.keys()


def test_the_metrics_count_statements_and_what_they_read_and_spill(start_skep, connect):
    server = start_skep(settings={"worker.memory_limit": "4MiB"})
    session, api = connect(to=server), Api(server)
    sort = "SELECT concat(repeat('honey', 20), id * 7919 % 50000) FROM range(50000) ORDER BY 1"
    shown = api.get(f"queries/{ran(session, sort)}")
    ran(session, "SELEC 1")
    figures = scrape(api)
    assert figures["skep_statements_total finished"] == figures["skep_statements_total failed"] == 1
    assert figures["skep_statement_latency_seconds_count"] == 2
    assert figures["skep_sessions"] == 1
    assert figures["skep_work_read_rows_total statement"] == 50_000
    assert figures["skep_work_read_bytes_total statement"] == shown["bytes_read"] > 0
    assert figures["skep_work_spilled_bytes_total statement"] == shown["spilled_bytes"] > 0
    assert figures["skep_work_cpu_seconds_total statement"] > 0


def test_the_workers_memory_and_time_are_measured_and_the_time_outlives_them(start_skep, connect):
    server = start_skep()
    api = Api(server)
    holding = f"SELECT id % 100000, count(*) FROM range({10**15}) GROUP BY 1"
    operation = connect(to=server).start(holding)
    worker = until_busy(server)
    until(lambda: scrape(api)["skep_work_memory_bytes statement"] > 0)
    # A spare may still be starting.
    until(lambda: scrape(api)["skep_processes worker"] == len(server.workers()))
    used, figures = sum(worker.cpu_times()[:2]), scrape(api)
    assert figures["skep_active_statements running"] == 1
    assert figures["skep_process_resident_memory_bytes worker"] > 10 << 20
    assert figures["skep_process_cpu_seconds_total worker"] >= used - 0.02

    operation.close()
    kill(worker)
    until(lambda: "An engine ended" in server.log.read_text())
    assert scrape(api)["skep_process_cpu_seconds_total worker"] >= used - 0.02


@pytest.mark.metastore
def test_the_metrics_count_jobs_and_their_work(start_skep, connect, tmp_path):
    server = start_skep()
    session, api = connect(to=server), Api(server)
    session.run(*FOR_LOADS)
    finished(session, LOAD.format("good"))
    load(session, f"LOAD LABEL bad (DATA INFILE ('{tmp_path}/absent') INTO TABLE t) WITH BROKER")
    until(lambda: scrape(api)["skep_work_read_rows_total job"] == 5000)
    figures = scrape(api)
    jobs = {name: count for name, count in figures.items() if name.startswith("skep_jobs ")}
    assert {name: count for name, count in jobs.items() if count} == {
        "skep_jobs load finished": 1,
        "skep_jobs load failed": 1,
    }
    assert figures["skep_processes job_worker"] == figures["skep_metastore_up"] == 1
    assert figures["skep_process_resident_memory_bytes job_worker"] > 0


def test_probes_and_metrics_outlast_the_metastore_and_the_history_catches_up(start_skep, connect):
    with postgres.serve() as database:
        server = start_skep(settings={"metastore.url": postgres.database(database.url, "away")})
        api, operation = Api(server), connect(to=server).start(ENDLESS)
        until_busy(server)
        database.stop()
        operation.cancel()
        figures = scrape(api)
        assert (figures["skep_metastore_up"], figures["skep_statements_total cancelled"]) == (0, 1)
        assert api.get("/ready") == "ready\n"
        until(lambda: "The history cannot be written" in server.log.read_text())
        database.start()
        until(lambda: "The history is written again" in server.log.read_text())
        assert listed(api) == [id_of(operation)]
        # Its session would otherwise be closed after the metastore has gone.
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(PATIENCE) == 0


def test_each_statement_is_in_one_of_the_overviews_samples(server, api, session):
    for sql in ("SELECT 1", "SELECT 2", "SELEC 3"):
        ran(session, sql)
    session.start(ENDLESS)
    until(lambda: sum(sample["running"] for sample in api.get("overview")["samples"]) >= 2)
    overview = api.get("overview")
    samples = overview["samples"]
    assert [sum(sample[end] for sample in samples) for end in ("finished", "failed")] == [2, 1]
    for sample in samples:
        assert (sample["latency_p50_ms"] is None) == (sample["finished"] + sample["failed"] == 0)
        assert (sample["latency_p50_ms"] or 0) <= (sample["latency_p95_ms"] or 0)
        assert sample["resident_bytes"] > 0
    assert (overview["gateway"]["address"], overview["sessions"]) == (f"{HOST}:{server.port}", 1)


def test_a_text_log_names_a_failed_statement_in_gateway_and_worker_but_no_quick_one(
    start_skep, connect
):
    server = start_skep()
    session = connect(to=server)
    own, failed = ran(session, "SHOW SESSIONS"), ran(session, "SELEC 1")
    until(lambda: server.log.read_text().count(f"query={failed}") == 2)
    assert own not in server.log.read_text()
    assert "SELEC" not in server.log.read_text()


def test_every_process_of_a_gateway_logs_json_with_one_id_for_a_query(start_skep, connect):
    server = start_skep(settings={"server.log_format": "json", "server.log_level": "debug"})
    session = connect('two\nlines "quoted"', to=server)
    session.run(*FOR_LOADS)
    job = finished(session, LOAD.format("l"))["JobId"]
    query = ran(session, "SELECT 1")

    def lines(key, value):
        return [line for line in json_lines(server.log.read_text()) if line.get(key) == value]

    until(lambda: len(lines("query", query)) == 3)
    assert {line["process"] for line in lines("query", query)} == {"gateway", "worker"}
    [end] = [line for line in lines("query", query) if "state" in line]
    assert (end["state"], end["user"]) == ("finished", 'two\nlines "quoted"')
    assert end["process_id"] == server.process.pid
    assert {"time", "level", "message"} <= end.keys()
    assert {line["process"] for line in lines("job", int(job))} == {"job_worker"}


def test_a_clusters_json_logs_lead_from_a_query_to_its_tasks(
    skep_binary, start_skep, connect, tmp_path
):
    command = [skep_binary.absolute(), "scheduler", "--port", "0", "--log-format", "json"]
    with spawn(command, tmp_path / "scheduler.log") as process:
        scheduler = Member(process, tmp_path / "scheduler.log")
        address = f"{HOST}:{scheduler.port}"
        command = [command[0], "executor", "--scheduler", address, "--work-dir", tmp_path]
        with spawn([*command, "--log-format", "json"], tmp_path / "executor.log") as process:
            executor = Member(process, tmp_path / "executor.log")
            executor.until_logged("Registered with")
            server = start_skep(
                settings={"cluster.scheduler": address, "server.log_format": "json"}
            )
            operation = connect(to=server).execute("SELECT * FROM range(9)", confOverlay=ON_CLUSTER)
            job = job_of(operation)
            operation.close()

    def about_job(text):
        return [line for line in json_lines(text) if job in line["message"]]

    assert [line["query"] for line in about_job(server.log.read_text())] == [id_of(operation)]
    assert {line["process"] for line in about_job(scheduler.log())} == {"scheduler"}
    assert {line["process"] for line in about_job(executor.log())} == {"executor"}


def test_an_unknown_log_format_is_refused(command):
    result = command("scheduler", "--log-format", "xml")
    assert 'server.log_format cannot be "xml": it must be text or json' in result.stderr
