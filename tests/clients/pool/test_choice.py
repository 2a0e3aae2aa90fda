"""An engine is chosen by who asks, and by what they ask for."""

import psutil
import pytest
from protocol.client import refused
from protocol.waiting import has_ended, until

from peers import jdbc

from .engines import bound, engine_of

GROUPS = {"groups.keepers": "alice, bob", "groups.tasters": "bob, carol"}


@pytest.mark.parametrize(
    ("level", "sharing"),
    [
        ("connection", [0, 1, 2, 3, 4, 5]),
        ("user", [0, 0, 2, 3, 4, 5]),
        ("group", [0, 0, 0, 3, 4, 5]),
        ("server", [0, 0, 0, 0, 0, 0]),
    ],
)
def test_the_share_level_says_who_shares_a_worker(start_skep, connect, level, sharing):
    server = start_skep(settings={"worker.share_level": level, **GROUPS})
    users = ["alice", "alice", "bob", "carol", "dora", "keepers"]
    sessions = [connect(user, to=server) for user in users]
    pids = [engine_of(session)["pid"] for session in sessions]
    assert [pids.index(pid) for pid in pids] == sharing
    assert [session.value("SELECT current_user()") for session in sessions] == users


def test_a_session_can_have_a_worker_to_itself_until_it_closes(connect):
    shared = engine_of(connect())
    session = connect(configuration={"skep.share_level": "connection"})
    own = psutil.Process(engine_of(session)["pid"])
    assert own.pid != shared["pid"]
    session.call("CloseSession")
    until(lambda: has_ended(own))


def test_a_queue_or_a_memory_size_in_the_url_gets_another_worker(start_skep, connect):
    server = start_skep()
    asked = [
        "",
        "?mapreduce.job.queuename=etl",
        "?spark.yarn.queue=etl",
        "?tez.queue.name=adhoc",
        "?spark.executor.memory=1g",
        "?skep.memory=1GiB",
        "?skep.queue=etl;skep.memory=512m",
    ]
    with jdbc.client("4.1.0") as client:
        for settings in asked:
            with client.connect(server.url() + settings) as connection:
                assert connection.query("SELECT 1").rows == [[1]]
    engines = {(e["queue"], e["memory_bytes"]): e["pid"] for e in bound(connect(to=server))}
    kinds = {(None, None), ("etl", None), ("adhoc", None), (None, 2**30), ("etl", 2**29)}
    assert set(engines) == kinds
    assert len(bound(connect(to=server))) == len(set(engines.values())) == len(kinds)


def test_set_moves_a_session_with_its_state(connect):
    session = connect("mover")
    session.run("CREATE TEMPORARY VIEW v AS SELECT 1 AS a", "SET skep.queue=night")
    assert engine_of(session)["queue"] == "night"
    assert session.value("SELECT a FROM v") == 1


@pytest.mark.parametrize(("limit", "asked"), [("auto", "16m"), ("16MiB", "1t")])
def test_a_worker_has_the_lesser_of_the_limit_and_what_was_asked(start_skep, connect, limit, asked):
    server = start_skep(settings={"worker.memory_limit": limit})
    with refused("more memory"):
        connect(to=server, configuration={"skep.memory": asked}).run(
            "SELECT cume_dist() OVER (ORDER BY id) FROM range(800000)"
        )


@pytest.mark.parametrize(("limit", "delay"), [("256MB", "0"), ("1GB", None)])
def test_only_a_worker_with_a_small_limit_gives_freed_memory_back_at_once(start_skep, limit, delay):
    server = start_skep(settings={"worker.memory_limit": limit})
    assert server.workers()[0].environ().get("MIMALLOC_PURGE_DELAY") == delay


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("skep.engine", "tez", "only native"),
        ("skep.engine", "spark", "spark.home"),
        ("skep.share_level", "server", "wider"),
        ("skep.share_level", "team", "connection, user"),
        ("skep.memory", "lots", "such as"),
        ("spark.executor.memory", "0", "such as"),
        ("skep.memory", "99999999999999999999g", "such as"),
    ],
)
def test_a_bad_choice_is_refused_wherever_it_is_made(connect, key, value, cause):
    with refused(f"{key}.*{cause}"):
        connect(configuration={f"set:hiveconf:{key}": value})
    session = connect()
    with refused(f"{key}.*{cause}"):
        session.run(f"SET {key}={value}")
    with refused(f"{key}.*{cause}"):
        session.execute("SELECT 1", confOverlay={key: value})
    assert session.value("SELECT 1") == 1
