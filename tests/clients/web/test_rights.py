"""Every route with no login, and as a user without the right.

The list is the document's, so a new route fails here until it has a row.
"""

import pytest
from security.callers import audited
from security.conftest import ADMIN, password_of

from .api import OPERATIONS, ROOT, Api

OPEN = object()
READ = {"sql": "SELECT * FROM hive.honey"}
SYNC = {"source": "hive.honey", "target": "hive.copy", "create": True}

# What bob gets when he names what is alice's. A success must show nothing of hers.
ROUTES = {
    "POST sql": 403,
    "POST queries": 202,
    "GET queries": 200,
    "GET queries/{id}": 404,
    "DELETE queries/{id}": 404,
    "POST queries/{id}/cancel": 403,
    "GET queries/{id}/rows": 404,
    "GET queries/{id}/result": 404,
    "GET sessions": 200,
    "POST sessions": 201,
    "GET sessions/{id}": 404,
    "DELETE sessions/{id}": 403,
    "GET databases": 200,
    "GET databases/{database}/tables": 404,
    "GET databases/{database}/tables/{table}": 404,
    "GET functions": 200,
    "GET jobs": 200,
    "GET jobs/{id}": 404,
    "POST jobs/{id}/cancel": 404,
    "GET syncs": 200,
    "POST syncs": 403,
    "GET syncs/{id}": 404,
    "DELETE syncs/{id}": 404,
    "GET overview": 200,
    "GET engines": 200,
    "DELETE engines/{id}": 403,
    "GET resource-groups": 200,
    "GET gateways": 200,
    "POST drain": 403,
    "GET login": OPEN,
    "POST login": 200,
    "POST logout": OPEN,
    "GET me": 200,
    "GET openapi.json": 200,
    "GET /health": OPEN,
    "GET /ready": OPEN,
    "GET /metrics": 200,
}
BODIES = {"POST sql": READ, "POST queries": READ, "POST syncs": SYNC}


@pytest.fixture(scope="module")
def settings():
    return {"jobs.builder": "false", "proxies.bob.users": "carl"}


@pytest.fixture(scope="module")
def alices(login):
    """The id of one thing of hers under each path, which no test in this file may disturb."""
    alice = login("alice")
    login(ADMIN).sql("CREATE DATABASE hive", "GRANT CREATE ON DATABASE hive TO USER alice")
    alice.sql("CREATE TABLE hive.honey AS SELECT 1 AS n")
    session = alice.post("sessions")["id"]
    query = alice.submit("SELECT 'nectar' FROM range(1000000000000)", session=session)
    job, [engine] = alice.post("syncs", SYNC)["id"], alice.get("engines")["engines"]
    yield {
        "sessions": session,
        "queries": query,
        "jobs": job,
        "syncs": job,
        "engines": engine["id"],
    }
    assert alice.get(f"queries/{query}/rows", limit=1)["rows"] == [["nectar"]]
    assert alice.get(f"jobs/{job}")["ended"] is None


def trail(secured, **fields):
    return audited(secured.data_dir / "audit.log", **fields)


def test_every_route_has_a_row_and_says_whether_it_needs_a_login():
    is_open = {
        f"{method} {path.removeprefix(f'{ROOT}/')}": operation.get("security") == []
        for (method, path), operation in OPERATIONS.items()
    }
    assert is_open == {route: status is OPEN for route, status in ROUTES.items()}


@pytest.mark.parametrize("route", ROUTES)
def test_no_route_serves_a_stranger_or_gives_the_work_of_another(secured, login, alices, route):
    (method, path), status, body = route.split(), ROUTES[route], BODIES.get(route)
    is_hers = "{id}" in path
    path = path.format(id=alices.get(path.split("/")[0]), database="hive", table="honey")
    stranger = login(None).call(method, path, body)
    assert stranger.status < 300 if status is OPEN else stranger.status == 401
    if status is OPEN:
        return
    if not path.startswith("/"):
        assert login("bob").call(method, path, body, doAs="alice").status == 403
    answer = login("bob").call(method, path, body)
    assert answer.status == status, answer.text
    if status < 300:
        hers = ["alice", "nectar", '"hive"', alices["sessions"], alices["queries"]]
        assert [word for word in hers if word in answer.text] == []
    elif is_hers and route not in ("GET sessions/{id}", "GET queries/{id}"):
        assert trail(secured, user="bob", text=f"{method} {ROOT}/{path}", outcome="denied")


def test_a_session_runs_nothing_for_another_user(login, alices):
    for user in ("bob", ADMIN):
        answer = login(user).call("POST", "sql", {**READ, "session": alices["sessions"]})
        assert answer.status == 404
        assert login(user).call("GET", "databases", session=alices["sessions"]).status == 404


def test_an_admin_sees_and_ends_anyones_work_but_reads_no_result(secured, login, alices):
    admin, bob = login(ADMIN), login("bob")
    assert admin.get(f"jobs/{alices['jobs']}")["user"] == "alice"
    assert admin.get(f"sessions/{alices['sessions']}")["user"] == "alice"
    query = bob.submit("SELECT 1")
    assert admin.call("GET", f"queries/{query}/rows").status == 404
    admin.delete(f"queries/{query}")
    assert bob.call("GET", f"queries/{query}/rows").status == 404
    path = f"sessions/{bob.post('sessions')['id']}"
    admin.delete(path)
    assert trail(secured, event="request", user=ADMIN, text=f"DELETE {ROOT}/{path}", outcome="ok")


def test_a_proxys_statement_runs_as_its_user_and_is_audited_without_its_secret(secured, login):
    sql = "SELECT current_user(), '${db_password}'"
    body = {"sql": sql, "settings": {"hivevar:db_password": "propolis-42"}}
    result = login("bob").post("sql", body, doAs="carl")
    assert result["rows"] == [["carl", "propolis-42"]]
    [line] = trail(secured, event="statement", operation=result["id"])
    assert (line["user"], line["login"], line["outcome"]) == ("carl", "bob", "ok")
    assert "propolis" not in str(line)


def test_a_new_account_does_not_read_the_result_of_an_old_one_of_its_name(secured, login):
    create = f"CREATE USER dora IDENTIFIED BY '{password_of('dora')}'"
    admin, dora = login(ADMIN), Api(secured.server, "dora", password_of("dora"))
    admin.sql(create)
    query = dora.submit("SELECT 1")
    assert dora.get(f"queries/{query}/rows")["rows"] == [[1]]
    admin.sql("DROP USER dora", create)
    assert dora.call("GET", f"queries/{query}/rows").status == 404


def test_a_refresh_is_for_its_views_owner_whoever_asked_for_it(login, alices):
    alice, bob = login("alice"), login("bob")
    alice.sql(
        "CREATE MATERIALIZED VIEW hive.jars REFRESH DEFERRED MANUAL AS SELECT n FROM hive.honey",
        "GRANT ALTER ON TABLE hive.jars TO USER bob",
    )
    [[job]] = bob.rows("REFRESH MATERIALIZED VIEW hive.jars")
    assert bob.get("jobs", kind="refresh")["jobs"] == []
    assert bob.call("POST", f"jobs/{job}/cancel").status == 404
    assert alice.post(f"jobs/{job}/cancel")["state"] == "CANCELLED"
    alice.sql("DROP MATERIALIZED VIEW hive.jars")
