"""The routes of the sync service, on a gateway whose syncs stay waiting."""

import base64
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from protocol.client import ENDLESS, refused
from protocol.waiting import PATIENCE, until

from peers.server import HOST

from .syncing import SYNCS, Service

WAITING = {"jobs.builder": "false"}


@pytest.fixture(scope="module")
def settings():
    return WAITING


@pytest.fixture
def service(server):
    return Service(server)


@pytest.mark.metastore
def test_a_sync_is_submitted_followed_and_cancelled(service):
    login = {"Authorization": "Basic " + base64.b64encode(b"airflow:x").decode()}
    body = {"source": "Lake.ODS.views", "target": "skep.default.copy", "partitions": ["ds=1"]}
    answer = service.call("POST", body=body, headers=login)
    sync, path = answer.body, answer.headers["Location"]
    assert (answer.status, path) == (202, f"{SYNCS}/{sync['id']}")
    assert (sync["state"], sync["user"], sync["ended"]) == ("PENDING", "airflow", None)
    assert (sync["source"], sync["target"]) == ("lake.ods.views", "default.copy")
    assert sync["request"]["partitions"] == [{"ds": "1"}]
    assert service.get(sync["id"]) == sync
    assert service.get(sync["id"], "?wait=1") == sync
    assert service.get(sync["id"], f"?wait=300&version={sync['version'] + 1}") == sync

    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(service.get, sync["id"], f"?wait=300&version={sync['version']}")
        cancelled = service.call("DELETE", path, headers=login).body
        assert waiting.result() == cancelled
    assert cancelled["error"] == {"type": "USER_CANCEL", "message": "Cancelled by airflow"}
    assert service.call("DELETE", path).body == cancelled


@pytest.mark.metastore
def test_the_list_is_paged_from_the_newest(service):
    first, second, third = (service.submit() for _ in range(3))

    def listed(query):
        return [one["id"] for one in service.call("GET", SYNCS + query).body["syncs"]]

    assert listed("?limit=2") == [third, second]
    assert listed(f"?limit=1&before={second}") == [first]


def test_a_label_is_shared_with_loads_and_is_free_after_a_cancel(service, session):
    sync = service.submit(label="nightly")
    answer = service.post(label="nightly")
    assert (answer.status, answer.body["id"]) == (409, sync)
    session.run("USE default", "CREATE TABLE labelled (n INT) ENGINE=OLAP")
    with refused("already been used"):
        session.run("INSERT INTO labelled WITH LABEL nightly VALUES (1)")
    service.call("DELETE", f"{SYNCS}/{sync}")
    assert service.submit(label="nightly") > sync


def test_a_waiting_sync_times_out(service):
    assert service.end_of(service.submit(properties={"timeout": 1}))["error"]["type"] == "TIMEOUT"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"partition": ["ds=1"]}, "unknown field `partition`"),
        ({"target": "a.b; DROP TABLE c"}, "target: "),
        ({"target": "lake.a.b"}, "attached catalog"),
        ({"target": "nowhere.b"}, "Database not found"),
        ({"partitions": []}, "Leave it out"),
        ({"partitions": "ds=1"}, "partitions: invalid type"),
        ({"partitions": ["ds=1", {}]}, "partitions[1]: "),
        ({"partitions": [{"ds": ""}]}, "not empty"),
        ({"partitions": ["ds=/region=PT"]}, "not a partition's name"),
        ({"partitions": ["ds=1/PT"]}, "not a partition's name"),
        ({"partitions": [{"ds": ["1", "2"]}]}, "expected a string, a number"),
        ({"partitions": ["d=1"] * 4097}, "limit of 4096"),
        ({"defaults": {"a": 1, "A": 2}}, "given twice"),
        ({"columns": {"a": {"column": "b", "function": "reflect"}}}, "unknown variant `reflect`"),
        ({"create": {"bucket": 1}}, "unknown field `bucket`"),
        ({"create": {"buckets": 0}}, "from 1 to 1024"),
        ({"create": {"model": "unique"}}, "create.key"),
        ({"create": {"model": "aggregate", "key": ["a"]}}, "with SQL first"),
        ({"properties": {"partial_update": True}}, "partial_update"),
        ({"label": "a b"}, "label"),
        ({"properties": {"timeout": 0}}, "timeout"),
        ({"properties": {"timeuot": 5}}, "timeuot"),
    ],
)
def test_a_wrong_field_is_refused_by_name(service, fields, message):
    answer = service.post(**fields)
    assert (answer.status, message in answer.body["error"]) == (400, True), answer.body


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("POST", SYNCS, "", 400),
        ("POST", SYNCS, '{"source": "a"}', 400),
        ("POST", SYNCS, '{"source": "a", "target": "b"} {}', 400),
        ("POST", SYNCS, b'{"source": "\xff"}', 400),
        pytest.param("POST", SYNCS, '{"defaults": {"a": ' + "[" * 100_000, 400, id="deep"),
        ("PUT", SYNCS, None, 405),
        ("GET", f"{SYNCS}?state=PENDING", None, 400),
        ("GET", f"{SYNCS}?limit=1001", None, 400),
        ("GET", f"{SYNCS}/1?wait=soon", None, 400),
        ("GET", f"{SYNCS}/1?wait=301", None, 400),
        ("GET", f"{SYNCS}/99999", None, 404),
        ("DELETE", f"{SYNCS}/x", None, 404),
        ("POST", "/api/v1/sync", None, 404),
    ],
)
def test_every_refusal_is_json(service, method, path, body, status):
    answer = service.call(method, path, body)
    assert (answer.status, list(answer.body)) == (status, ["error"])


def test_a_web_page_is_refused(service):
    sync, origin = service.submit(), {"Origin": "http://example.com"}
    for method, path in [("POST", SYNCS), ("GET", SYNCS), ("DELETE", f"{SYNCS}/{sync}")]:
        assert service.call(method, path, headers=origin).status == 403
    assert service.get(sync)["state"] == "PENDING"


def test_a_body_is_bounded_in_size_and_in_time(start_skep):
    server = start_skep(settings=WAITING | {"server.stall_timeout": "1s"})
    size = (256 << 10) + 1
    for rest, status in [
        (f"Content-Length: {size}\r\n\r\n", b"413"),
        (f"Transfer-Encoding: chunked\r\n\r\n{size:x}\r\n{' ' * size}", b"413"),
        ("Content-Length: 10\r\n\r\n{", b"408"),
    ]:
        with socket.create_connection((HOST, server.port), PATIENCE) as link:
            link.sendall(f"POST {SYNCS} HTTP/1.1\r\nHost: {HOST}\r\n{rest}".encode())
            assert link.recv(100).split()[1] == status


def test_a_full_queue_and_a_draining_gateway_say_to_come_back(start_skep, connect):
    server = start_skep(settings=WAITING | {"jobs.max_waiting": 2})
    service = Service(server)
    sync, _ = service.submit(), service.submit()
    answer = service.post(label="later")
    assert (answer.status, answer.headers["Retry-After"]) == (429, "1")

    # It keeps the gateway from ending its drain.
    connect(to=server).start(ENDLESS)
    server.process.send_signal(signal.SIGTERM)
    answer = until(lambda: (answer := service.post()).status != 429 and answer)
    assert (answer.status, answer.headers["Retry-After"]) == (503, "1")
    assert service.call("DELETE", f"{SYNCS}/{sync}").body["state"] == "CANCELLED"
