"""The REST routes, with a connection for each request, as curl makes."""

import base64
import json
import time
from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from http.client import HTTPConnection
from typing import Any

from peers.server import HOST
from soak.link import CALL_SECONDS, PAGE_ROWS, Link, RefusedError, Row, drop

ROOT = "/api/v1"


class Rest(Link):
    protocol = "REST"
    _query: str | None = None

    def rows(self, sql: str, database: str = "default") -> list[Row]:
        return list(self.ask("POST", "sql", self._body(sql, database))["rows"])

    def start(self, sql: str, database: str = "default") -> None:
        self._query = f"queries/{self.ask('POST', 'queries', self._body(sql, database))['id']}"

    def pages(self) -> Iterator[list[Row]]:
        offset = 0
        while offset is not None:
            page = self.ask("GET", f"{self._query}/rows?offset={offset}&limit={PAGE_ROWS}")
            offset = page["next"]
            yield page["rows"]

    def cancel(self) -> None:
        last_call = self._last_call
        self.ask("POST", f"{self._query}/cancel")
        # However long it waits for a commit, this call does not keep the query from expiring.
        self._last_call = last_call

    def release(self) -> None:
        query, self._query = self._query, None
        if query:
            self.ask("DELETE", query)

    def drop_in_statement(self, sql: str, database: str, after: float, reset: bool) -> None:
        connection = self._send("POST", f"{ROOT}/sql", self._body(sql, database))
        time.sleep(after)
        drop(connection.sock, reset)

    def drop_in_fetch(self, reset: bool) -> None:
        query, self._query = self._query, None
        connection = self._send("GET", f"{ROOT}/{query}/result?format=jsonl")
        connection.sock.recv(1024)
        drop(connection.sock, reset)

    def close(self) -> None:
        self.release()

    def ask(self, method: str, path: str, body: str | None = None) -> Any:
        return json.loads(self.text(method, f"{ROOT}/{path}", body) or "null", parse_float=Decimal)

    def text(self, method: str, path: str, body: str | None = None) -> str:
        with self._call(), closing(self._send(method, path, body)) as connection:
            response = connection.getresponse()
            text = response.read().decode()
            if response.status >= 300:
                refusal = json.loads(text)
                raise RefusedError(refusal.get("sql_state"), refusal["error"])
            return text

    def _body(self, sql: str, database: str) -> str:
        self.release()
        self._start_afresh()
        self.statement = sql
        return json.dumps({"sql": sql, "database": database})

    def _send(self, method: str, path: str, body: str | None = None) -> HTTPConnection:
        connection = HTTPConnection(HOST, self.port, timeout=CALL_SECONDS)
        login = base64.b64encode(f"{self.user}:".encode()).decode()
        connection.request(method, path, body, {"Authorization": f"Basic {login}"})
        return connection
