"""Every call, gateway statement and route of syncs, with no login and as a user without the right.

The lists are read from the source, so a new one fails here until it has a row. The other
routes have theirs in web/test_rights.py.
"""

import re
from pathlib import Path

import pytest
from protocol import wire
from protocol.client import CANCELED, ENDLESS, RUNNING, Session, refused
from protocol.waiting import until
from thrift.Thrift import TMessageType, TType

from .callers import audited, id_of, rest, sasl
from .conftest import ADMIN, secure

ROOT = Path(__file__).parents[3]
AUDIT = "audit.log"


def text(number, value=b"x"):
    return wire.field(TType.STRING, number, wire.sized(value))


def integer(number, value):
    return wire.field(TType.I32, number, wire.i32(value))


# What each call names, and the required fields that follow its handle.
CALLS = {
    "OpenSession": ("user", b""),
    "SkepDrain": ("gateway", b""),
    "CloseSession": ("session", b""),
    "SetClientInfo": ("session", b""),
    "GetInfo": ("session", integer(2, 13)),
    "ExecuteStatement": ("session", text(2, b"SET a=1")),
    "GetTypeInfo": ("session", b""),
    "GetCatalogs": ("session", b""),
    "GetSchemas": ("session", b""),
    "GetTables": ("session", b""),
    "GetTableTypes": ("session", b""),
    "GetColumns": ("session", b""),
    "GetFunctions": ("session", text(4)),
    "GetPrimaryKeys": ("session", b""),
    "GetCrossReference": ("session", b""),
    "GetOperationStatus": ("operation", b""),
    "CancelOperation": ("operation", b""),
    "CloseOperation": ("operation", b""),
    "GetResultSetMetadata": ("operation", b""),
    "FetchResults": ("operation", integer(2, 0) + wire.field(TType.I64, 3, (9).to_bytes(8))),
    "GetQueryId": ("operation", b""),
    "GetDelegationToken": ("unsupported", text(2) + text(3)),
    "CancelDelegationToken": ("unsupported", text(2)),
    "RenewDelegationToken": ("unsupported", text(2)),
    "UploadData": ("unsupported", b""),
    "DownloadData": ("unsupported", b""),
}

# Each kind's statements, and the column that names the user in what it lists, or counts them.
STATEMENTS = {
    "ShowEngines": (["SHOW ENGINES"], "owner"),
    "ShowSessions": (["SHOW SESSIONS"], "user"),
    "ShowProcesses": (["SHOW PROCESSLIST", "SHOW FULL PROCESSLIST"], "user"),
    "ShowUsage": (["SHOW USAGE RESOURCE GROUPS"], "parked"),
    "Kill": (
        [
            *(f"KILL {word} '{{query}}'" for word in ("", "QUERY")),
            *(f"KILL {word} '{{session}}'" for word in ("", "SESSION", "CONNECTION")),
            "KILL ENGINE {engine}",
        ],
        None,
    ),
}

# Each handler's method and path, and what it answers to bob about alice's sync or tables.
ROUTES = {
    "syncs::list": ("GET", "", 200),
    "syncs::submit": ("POST", "", 403),
    "syncs::follow": ("GET", "/{id}", 404),
    "syncs::cancel": ("DELETE", "/{id}", 404),
}
SYNC = {"source": "honey", "target": "copy", "create": True}


def found(pattern, path, within=r"(?s).*"):
    return set(re.findall(pattern, re.search(within, (ROOT / path).read_text())[0], re.MULTILINE))


def test_every_call_and_statement_has_a_row_and_no_router_is_elsewhere():
    methods = found(r"^ +\w+ (\w+)\(1:", "idl/TCLIService.thrift", r"(?s)\nservice .*")
    assert set(CALLS) == methods | found(r'_METHOD: &str = "(\w+)"', "idl/src/lib.rs")
    kinds = found(r"^    (\w+)", "src/command.rs", r"(?s)enum Inspection \{.*?\n\}")
    assert set(STATEMENTS) == kinds
    routers = {path for path in (ROOT / "src").rglob("*.rs") if found(r"\.route\([^)]", path)}
    assert routers == {
        ROOT / "src" / name for name in ("rest/mod.rs", "rest/probes.rs", "console.rs")
    }


@pytest.fixture(scope="module")
def settings():
    return {"jobs.builder": "false"}


@pytest.fixture(scope="module")
def alices(secured):
    """Her session and its running query, which no test in this file may disturb."""
    session = secured.connect("alice")
    session.run("CREATE TABLE honey AS SELECT 1 AS n")
    operation = session.start("SELECT id FROM range(1000000000000)")
    operation.wait()
    yield session, operation
    assert len(operation.fetch(5).rows) == 5
    assert session.value("SET a") == "a is undefined"


@pytest.fixture(scope="module")
def alices_sync(secured, alices):
    sync = rest(secured, "alice", "POST", body=SYNC).body["id"]
    yield sync
    assert rest(secured, "alice", "GET", f"/{sync}").body["ended"] is None


def fields_of(method, session, operation):
    names, rest = CALLS[method]
    if names in ("user", "gateway"):
        return b""
    return wire.handle_field((operation if names == "operation" else session).handle) + rest


@pytest.mark.parametrize("method", CALLS)
def test_no_call_is_served_without_a_login(secured, alices, method):
    fields = fields_of(method, *alices)
    with wire.Bare(secured.server) as socket:
        if method == "OpenSession":
            assert socket.call(method, username="alice").status.sqlState == "28000"
        else:
            assert b"needs a login" in socket.raw_call(method, fields, TMessageType.EXCEPTION)[1]
    with wire.Http(secured.server, None) as socket:
        socket.send(wire.message(method, fields))
        assert socket.response().status == 401


@pytest.mark.parametrize("method", CALLS)
def test_a_call_on_what_is_someone_elses_gets_the_answer_for_what_is_gone(secured, alices, method):
    bob, (names, _) = sasl(secured, "bob"), CALLS[method]
    if names == "user":
        with refused("Permission denied"):
            Session(bob, configuration={"hive.server2.proxy.user": "alice"})
        return
    gone = Session(bob)
    gone_operation = gone.execute("SET a=2")
    gone.call("CloseSession")
    audit = secured.data_dir / AUDIT
    secured.connect("bob").run(f"SET before.call={method}")
    audited(audit, text=f"SET before.call={method}")
    before = audit.read_text().count("belongs to alice")

    answer = bob.raw_call(method, fields_of(method, *alices))[0]
    assert answer == bob.raw_call(method, fields_of(method, gone, gone_operation))[0]
    if names == "gateway":
        assert b"only an admin may drain" in answer[1][5]
        assert secured.connect("bob").value("SET a") == "a is undefined"
    elif names == "unsupported":
        assert b"not supported" in answer[1][5]
    else:
        until(lambda: audit.read_text().count("belongs to alice") == before + 1)


@pytest.mark.parametrize(
    ("sql", "column"), [(sql, column) for all, column in STATEMENTS.values() for sql in all]
)
def test_no_statement_shows_or_ends_the_work_of_another(secured, alices, sql, column):
    (alice, operation), bob = alices, secured.connect("bob")
    if column == "parked":
        admin = secured.connect(ADMIN)
        until(lambda: sum(row["running"] + row[column] for row in admin.records(sql)))
        until(lambda: not bob.records(sql))
        own = bob.start(ENDLESS)
        [row] = until(lambda: bob.records(sql))
        assert (row["running"], row[column]) == (1, 0)
        own.close()
        return
    if column:
        own = bob.start("SELECT id FROM range(1000000000000)")
        own.wait()
        for session, expected in [(bob, {"bob"}), (secured.connect(ADMIN), {"alice", "bob"})]:
            users = {str(row[column]).removeprefix("user ") for row in session.records(sql)}
            assert users == expected if session is bob else users >= expected
        own.close()
        return
    [engine] = [row["id"] for row in alice.records("SHOW ENGINES")]
    ids = {"query": id_of(operation.handle.operationId), "session": id_of(alice.handle.sessionId)}
    sql = sql.format(engine=engine, **ids)
    with refused("Permission denied: only an admin"):
        bob.run(sql)
    assert audited(secured.data_dir / AUDIT, user="bob", text=sql, outcome="denied")


@pytest.mark.parametrize("route", ROUTES)
def test_no_route_serves_a_stranger_or_gives_the_work_of_another(secured, alices_sync, route):
    method, path, status = ROUTES[route]
    path, body = path.format(id=alices_sync), SYNC if method == "POST" else None
    assert rest(secured, None, method, path, body).status == 401
    assert rest(secured, "bob", method, f"{path}?doAs=alice", body).status == 403
    answer = rest(secured, "bob", method, path, body)
    assert answer.status == status
    if status == 200:
        assert answer.body == {"syncs": []}
    else:
        details = " from default.honey to default.copy" if body else ""
        call = f"{method} /api/v1/syncs{path}{details}"
        assert audited(secured.data_dir / AUDIT, user="bob", text=call, outcome="denied")


def test_a_user_ends_their_own_work_and_an_admin_anyones(secured):
    bob = secured.connect("bob")
    for killer in (bob, secured.connect(ADMIN)):
        victim = secured.connect("bob")
        operation = victim.start(ENDLESS)
        assert operation.status().operationState == RUNNING
        killer.run(f"KILL QUERY '{id_of(operation.handle.operationId)}'")
        assert operation.wait().operationState == CANCELED
        killer.run(f"KILL ENGINE {bob.records('SHOW ENGINES')[0]['id']}")
        killer.run(f"KILL SESSION '{id_of(victim.handle.sessionId)}'")
        with refused("Invalid SessionHandle"):
            victim.run("SELECT 1")


@pytest.fixture(scope="module")
def shared(skep_binary, tmp_path_factory, server):
    """Its users share one worker, and may be given the engine `Old`."""
    settings = {"worker.share_level": "server", "jobs.builder": "false"}
    settings |= {"engines.Old": server.url(), "spark.home": tmp_path_factory.mktemp("spark")}
    (settings["spark.home"] / "bin").mkdir()
    (settings["spark.home"] / "bin/spark-submit").touch()
    with secure(skep_binary, tmp_path_factory.mktemp("shared") / "data", settings) as secured:
        yield secured


def test_only_an_admin_kills_a_shared_engine(shared):
    alice = shared.connect("alice")
    alice.run("SELECT 1")
    [engine] = alice.records("SHOW ENGINES")
    with refused("Permission denied"):
        alice.run(f"KILL ENGINE {engine['id']}")
    shared.connect(ADMIN).run(f"KILL ENGINE {engine['id']}")


@pytest.mark.metastore
def test_each_page_of_syncs_is_full_of_the_users_own(shared):
    ids = {"alice": [], "bob": []}
    for user in ids:
        shared.connect(user).run(f"CREATE TABLE of_{user} (n INT)")
    for user in ["alice", "bob", "bob", "bob"] * 3:
        body = SYNC | {"source": f"of_{user}"}
        ids[user].insert(0, rest(shared, user, "POST", body=body).body["id"])

    def page(user, query):
        return [sync["id"] for sync in rest(shared, user, "GET", query).body["syncs"]]

    assert page("alice", "?limit=2") == ids["alice"][:2]
    assert page("alice", f"?limit=2&before={ids['alice'][1]}") == ids["alice"][2:]
    assert len(page(ADMIN, "")) == 12
    for user, sync in zip(("alice", ADMIN), ids["alice"], strict=False):
        assert rest(shared, user, "DELETE", f"/{sync}").body["state"] == "CANCELLED"
        assert audited(shared.data_dir / AUDIT, event="request", user=user, job=sync, outcome="ok")
    answer = rest(shared, "alice", "POST", body={"source": "of_alice", "target": "of_bob"})
    assert (answer.status, "INSERT on table default.of_bob" in answer.body["error"]) == (403, True)


@pytest.mark.parametrize("engine", ["Old", "spark"])
def test_another_engine_needs_usage_however_it_is_chosen(shared, engine):
    chosen = {"skep.engine": engine}
    by_set = shared.connect("bob")
    by_set.run(f"SET skep.engine={engine}")
    for attempt in [
        lambda: by_set.run("SELECT 1"),
        lambda: by_set.operation("GetTables"),
        lambda: shared.connect("bob", configuration=chosen).run("SHOW TABLES"),
        lambda: shared.connect("bob").execute("SELECT 1", confOverlay=chosen),
    ]:
        with refused(f"Permission denied: bob lacks USAGE on engine {engine.lower()}"):
            attempt()
    by_set.run("SET skep.engine=native", "SELECT 1")


def test_a_session_on_another_engine_is_its_user_until_the_revoke(shared, connect):
    admin, old = shared.connect(ADMIN), {"skep.engine": "Old"}
    admin.run("GRANT USAGE ON ENGINE Old TO USER alice")
    alice = shared.connect("alice", configuration=old | {"set:hivevar:k": "user.name"})
    assert alice.value("SELECT current_user()") == "alice"
    for sql in ["SET hive.server2.proxy.user=root", "/* /* */ */ set ${k} = root"]:
        with refused("Permission denied.*may not set"):
            alice.run(sql)
    with refused("may not set hadoop.job.ugi"):
        alice.execute("SELECT 1", confOverlay={"hadoop.job.ugi": "root"})
    admin.run("REVOKE USAGE ON ENGINE Old FROM USER alice")
    with refused("lacks USAGE"):
        alice.run("SELECT 1")

    there = shared.connect(ADMIN, configuration=old | {"set:hivevar:verb": "CREATE USER"})
    there.run("/* a */ ${verb} carl IDENTIFIED BY 'wax'")
    with refused("SET skep.engine=native"):
        there.run("CREATE ROLE r")
    assert "carl" in str(admin.rows("SHOW USERS"))
    assert connect().rows("SHOW USERS") == []
