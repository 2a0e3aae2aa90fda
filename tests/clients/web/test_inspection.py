"""Sessions, engines, resource groups, gateways and the drain over REST."""

import subprocess

import pytest
from ha.conftest import Cluster
from protocol.client import CANCELED, ENDLESS, refused
from protocol.waiting import PATIENCE, until
from security.callers import id_of

import peers.zookeeper

from .api import Api


@pytest.mark.parametrize(
    ("path", "sql"),
    [
        ("sessions", "SHOW SESSIONS"),
        ("engines", "SHOW ENGINES"),
        ("resource-groups", "SHOW USAGE RESOURCE GROUPS"),
    ],
)
def test_a_list_has_the_rows_and_columns_of_its_statement(api, session, path, sql):
    session.run("SELECT 1")
    shown, listed = session.records(sql), api.get(path)[path.replace("-", "_")]
    assert set(listed[0]) == set(shown[0])
    assert shown[0]["id"] in [one["id"] for one in listed]


def test_a_thrift_clients_query_engine_and_session_can_be_ended(api, connect):
    victim = connect("bob")
    operation = victim.start(ENDLESS)
    query = id_of(operation.handle.operationId)
    assert api.call("GET", f"queries/{query}/rows").status == 404
    api.post(f"queries/{query}/cancel")
    assert operation.wait().operationState == CANCELED
    [engine] = [one for one in api.get("engines")["engines"] if one["owner"] == "user bob"]
    api.delete(f"engines/{engine['id']}")
    until(lambda: engine["id"] not in [one["id"] for one in api.get("engines")["engines"]])
    path = f"sessions/{id_of(victim.handle.sessionId)}"
    api.delete(path)
    with refused("Invalid SessionHandle"):
        victim.run("SELECT 1")
    assert api.call("DELETE", path).status == 404


def test_a_drain_refuses_new_work_and_waits_for_a_submitted_result(start_skep):
    api = Api(start_skep())
    query = api.submit("SELECT 7")
    api.post("drain")
    answer = api.call("POST", "sql", {"sql": "SELECT 1"})
    assert (answer.status, answer.headers["Retry-After"]) == (503, "1")
    assert api.get(f"queries/{query}/rows")["rows"] == [[7]]
    assert api.server.process.wait(PATIENCE) == 0


def test_a_drain_waits_for_the_rest_of_a_result_that_the_gateway_has_fetched_whole(start_skep):
    api = Api(start_skep())
    rows = f"queries/{api.submit('SELECT id FROM range(3)')}/rows"
    assert api.get(rows, limit=2)["next"] == 2
    api.post("drain")
    # For a result that has been read, it waits half as long.
    with pytest.raises(subprocess.TimeoutExpired):
        api.server.process.wait(4)
    assert api.get(rows, offset=2)["rows"] == [[2]]
    assert api.server.process.wait(PATIENCE) == 0


def test_the_gateways_are_those_in_zookeeper_while_it_answers(api, start_skep, tmp_path):
    assert api.get("gateways") == {"zookeeper": False, "gateways": []}
    with peers.zookeeper.serve() as zookeeper:
        cluster = Cluster(zookeeper, start_skep, tmp_path)
        one, other = cluster.start(), cluster.start()
        until(lambda: Api(one).call("GET", "gateways").status == 200)
        found = Api(one).get("gateways")["gateways"]
    assert {(gateway["address"], gateway["is_this"]) for gateway in found} == {
        (f"127.0.0.1:{one.port}", True),
        (f"127.0.0.1:{other.port}", False),
    }
    assert found[0]["version"].startswith("3.1.3-skep-")
    assert Api(one).call("GET", "gateways").status == 503
