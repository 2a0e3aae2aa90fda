"""A client of the sync service."""

import http.client
import json
from contextlib import closing
from dataclasses import dataclass

from protocol.waiting import PATIENCE

from peers.server import HOST

SYNCS = "/api/v1/syncs"

# Two days, in two countries. The value of n tells each row from all others.
VIEWS = [
    "CREATE TABLE views (device STRING, n INT) PARTITIONED BY (ds STRING, region STRING)",
    "INSERT INTO views VALUES ('phone', 1, '2025-03-14', 'PT'), (NULL, 2, '2025-03-14', 'PT'), "
    "('tv', 3, '2025-03-14', 'ES'), ('phone', 4, '2025-03-15', 'PT')",
]


@dataclass(frozen=True)
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: dict


class Service:
    """Tables with no database in their name are in `database`."""

    def __init__(self, server, database="default"):
        self.server, self.database = server, database

    def call(self, method, path=SYNCS, body=None, headers=None):
        body = json.dumps(body) if isinstance(body, dict) else body
        with closing(http.client.HTTPConnection(HOST, self.server.port, timeout=PATIENCE)) as link:
            link.request(method, path, body, headers or {})
            response = link.getresponse()
            assert response.headers["Content-Type"] == "application/json"
            return Answer(response.status, response.headers, json.load(response))

    def post(self, source="views", target="copy", **fields):
        source, target = (it if "." in it else f"{self.database}.{it}" for it in (source, target))
        return self.call("POST", body={"source": source, "target": target, **fields})

    def submit(self, *tables, **fields):
        answer = self.post(*tables, **fields)
        assert answer.status == 202, answer.body
        return answer.body["id"]

    def get(self, sync, query=""):
        answer = self.call("GET", f"{SYNCS}/{sync}{query}")
        assert answer.status == 200, answer.body
        return answer.body

    def end_of(self, sync):
        status = self.get(sync, f"?wait={PATIENCE - 5}")
        assert status["ended"], status
        return status

    def sync(self, *tables, **fields):
        status = self.end_of(self.submit(*tables, **fields))
        assert status["state"] == "FINISHED", status["error"]
        return status

    def failure(self, *tables, **fields):
        status = self.end_of(self.submit(*tables, **fields))
        assert status["state"] == "CANCELLED"
        return status["error"]["message"]


def numbers(session, table="copy"):
    return sorted(n for (n,) in session.rows(f"SELECT n FROM {table}"))


def partitions(session, table="copy"):
    """The bounds of each, by its name."""
    found = session.records(f"SHOW PARTITIONS FROM {table}")
    return {one["PartitionName"]: one.get("List", one.get("Range")) for one in found}
