"""Loads, syncs and refreshes run with the rights of their submitter, or of the view's owner."""

import base64
import signal
from contextlib import contextmanager

import pytest
from loads.loading import finished, job_worker, load, show, until_state
from loads.syncing import SYNCS, Service
from protocol.waiting import until, until_idle

from peers.server import HOST, free_port

from ..conftest import ADMIN, password_of

RIGHTS = ("INSERT ON TABLE {cells}", "SELECT ON URI '{folder}/drop'")


def harvest(label, path="drop/rows.csv"):
    return (
        f"LOAD LABEL {{db}}.{label} (DATA INFILE ('{{folder}}/{path}') INTO TABLE cells "
        "COLUMNS TERMINATED BY ',') WITH BROKER"
    )


@contextmanager
def no_job_starts(secured, apiary):
    """The job worker is stopped while it is idle, and so holds no lock."""
    apiary.fill("{cells}")
    finished(apiary.sessions["alice"], apiary.fill(harvest("first")))
    worker = job_worker(secured.server)
    until_idle(secured.server)
    worker.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        worker.send_signal(signal.SIGCONT)


class ServiceOf(Service):
    def __init__(self, secured, apiary, user):
        super().__init__(secured.server, apiary.database)
        self.login = base64.b64encode(f"{user}:{password_of(user)}".encode()).decode()

    def call(self, method, path=SYNCS, body=None, headers=None):
        headers = {"Authorization": f"Basic {self.login}", "Content-Type": "application/json"}
        return super().call(method, path, body, headers)


@pytest.mark.parametrize("right", RIGHTS)
def test_a_load_is_checked_again_when_it_starts(secured, apiary, right):
    apiary.grant(*RIGHTS)
    with no_job_starts(secured, apiary):
        apiary.run("alice", "TRUNCATE TABLE {cells}")
        apiary.run("bob", harvest("late"))
        apiary.revoke(right)
    shown = until_state(apiary.sessions["bob"], "late", "CANCELLED", database=apiary.database)
    assert "Permission denied: bob lacks" in shown["ErrorMsg"]
    assert apiary.rows("alice", "SELECT * FROM {cells}") == []


def test_only_its_submitter_and_an_admin_see_and_steer_a_load(secured, apiary):
    alter = "ALTER LOAD FOR {db}.late PROPERTIES ('priority' = 'low')"
    cancel = "CANCEL LOAD FROM {db} WHERE LABEL = 'late'"
    apiary.grant(*RIGHTS)
    with no_job_starts(secured, apiary):
        apiary.run("bob", harvest("late"))
        assert "late" not in apiary.text("alice", "SHOW LOAD FROM {db}")
        apiary.refuses("alice", alter)
        apiary.refuses("alice", cancel)
        apiary.run("bob", alter)
        apiary.run(ADMIN, cancel)
    shown = show(apiary.sessions["bob"], "late", apiary.database)
    assert (shown["State"], shown["Priority"].lower()) == ("CANCELLED", "low")


def test_a_loads_pattern_does_not_reach_out_of_the_place_that_was_granted(apiary):
    (apiary.folder / "private.csv").write_text("4,thyme\n")
    (apiary.folder / "drop" / "link.csv").symlink_to(apiary.folder / "private.csv")
    apiary.grant(*RIGHTS)
    for path in ("*/rows.csv", "drop/{..,a}/private.csv", "drop/{.,a}{.,b}/private.csv"):
        apiary.refuses("bob", harvest("out", path))
    shown = load(apiary.sessions["bob"], apiary.fill(harvest("out", "drop/*.csv")))
    assert "Permission denied" in shown["ErrorMsg"]
    finished(apiary.sessions["bob"], apiary.fill(harvest("inside", "drop/{rows,more}.csv")))


def test_a_load_needs_a_right_on_an_endpoint_of_its_own(apiary):
    endpoint = f"http://{HOST}:{free_port()}"
    sql = f"{harvest('far')} ('aws.s3.endpoint' = '{endpoint}')"
    apiary.grant(*RIGHTS)
    apiary.refuses("bob", sql, endpoint)
    apiary.grant(f"SELECT ON URI '{endpoint}'")
    finished(apiary.sessions["bob"], apiary.fill(sql))


@pytest.mark.parametrize(
    ("target", "lost"),
    [
        ("new", "SELECT ON TABLE {comb}"),
        ("new", "CREATE ON DATABASE {db}"),
        ("old", "INSERT ON TABLE {db}.old"),
        ("old", "DELETE ON TABLE {db}.old"),
    ],
)
def test_a_sync_that_has_lost_a_right_creates_and_changes_nothing(secured, apiary, target, lost):
    service = ServiceOf(secured, apiary, "bob")
    apiary.run("alice", "CREATE TABLE {db}.old (id INT, nectar STRING) DUPLICATE KEY(id)")
    of_target = {"new": "CREATE ON DATABASE {db}", "old": "INSERT, DELETE ON TABLE {db}.old"}
    apiary.grant("SELECT ON TABLE {comb}", of_target[target])
    with no_job_starts(secured, apiary):
        sync = service.submit("comb", target, create=True)
        apiary.revoke(lost)
    assert service.end_of(sync)["error"]["message"].startswith("Permission denied: bob lacks")
    assert ("new",) not in apiary.rows(ADMIN, "SHOW TABLES IN {db}")
    assert apiary.rows(ADMIN, "SELECT * FROM {db}.old") == []

    apiary.grant(lost)
    service.sync("comb", target, create=True)
    assert apiary.rows(ADMIN, f"SELECT count(*) FROM {{db}}.{target}") == [(2,)]


def test_a_refresh_needs_the_owners_right_when_it_is_asked_for_and_when_it_starts(secured, apiary):
    right, refresh = "SELECT ON TABLE {cells}", "REFRESH MATERIALIZED VIEW {db}"
    runs = "SELECT error_message FROM information_schema.task_runs WHERE definition LIKE '%{db}%'"
    apiary.grant(right)
    apiary.run(
        "bob", "CREATE MATERIALIZED VIEW {db} REFRESH DEFERRED MANUAL AS SELECT id FROM {cells}"
    )
    with no_job_starts(secured, apiary):
        apiary.run(ADMIN, refresh)
        apiary.revoke(right)
    until(lambda: "Permission denied: bob lacks SELECT" in apiary.text("bob", runs))
    assert apiary.rows("bob", "SELECT * FROM {db}") == []
    apiary.refuses(ADMIN, refresh, "bob lacks SELECT")

    apiary.grant(right)
    apiary.run("bob", f"{refresh} WITH SYNC MODE", "GRANT ALL ON TABLE {db} TO USER carol")
    assert len(apiary.rows("carol", "SELECT * FROM {db}")) == 2
    assert apiary.rows("carol", runs) == []
    listing = apiary.fill("SHOW MATERIALIZED VIEWS LIKE '{db}'")
    for user, state in (("bob", "SUCCESS"), ("carol", None)):
        assert [one["last_refresh_state"] for one in apiary.sessions[user].records(listing)] == [
            state
        ]


def test_a_view_that_is_given_to_another_owner_is_refreshed_with_their_rights(apiary):
    refresh = "REFRESH MATERIALIZED VIEW {recount} WITH SYNC MODE"
    apiary.run(ADMIN, "ALTER TABLE {recount} SET OWNER USER bob")
    apiary.refuses("bob", refresh, "bob lacks SELECT")
    apiary.grant("SELECT ON TABLE {cells}")
    apiary.run("bob", refresh)
    assert apiary.rows("bob", "SELECT * FROM {recount}") == [(1,)]


def test_no_load_deletes_rows_without_the_right_to(apiary):
    apiary.grant(*RIGHTS)
    (folder := apiary.folder / "drop" / "__op=1").mkdir()
    (folder / "rows.csv").write_text("1\tlime\n")
    merging = "WITH BROKER PROPERTIES ('merge_condition' = 'nectar')"
    apiary.refuses(
        "bob",
        f"LOAD LABEL {{db}}.a (DATA INFILE ('{folder}/*') INTO TABLE cells (id, nectar) "
        f"COLUMNS FROM PATH AS (__op)) {merging}",
        "bob lacks DELETE",
    )
    apiary.run("bob", "CREATE VIEW {db} AS SELECT 1 AS id, 'lime' AS nectar, 1 AS __op")
    source = "DATA FROM TABLE default.{db} INTO TABLE cells"
    finished(apiary.sessions["bob"], apiary.fill(f"LOAD LABEL {{db}}.b ({source}) {merging}"))
    assert apiary.rows("alice", "SELECT * FROM {cells}") == [(1, "lime")]
