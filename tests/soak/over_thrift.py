"""PyHive, over SASL PLAIN."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyhive import exc, hive  # type: ignore[import-untyped]
from TCLIService import ttypes  # type: ignore[import-untyped]
from thrift.transport.TSocket import TSocket  # type: ignore[import-untyped]
from thrift_sasl import TSaslClientTransport  # type: ignore[import-untyped]

from peers.server import HOST
from soak.link import (
    CALL_SECONDS,
    CANCELLED,
    PAGE_ROWS,
    ExpiredError,
    Link,
    RefusedError,
    Row,
    drop,
)

NO_SESSION = "08003"
_STATES = ttypes.TOperationState


class Thrift(Link):
    protocol = "Thrift"
    _socket: Any = None
    _connection: Any = None
    _cursor: Any = None
    _database: str | None = None

    def rows(self, sql: str, database: str = "default") -> list[Row]:
        self._execute(sql, database, is_async=False)
        rows = [row for page in self._fetch() for row in page]
        self.release()
        return rows

    def start(self, sql: str, database: str = "default") -> None:
        self._execute(sql, database, is_async=True)

    def pages(self) -> Iterator[list[Row]]:
        while True:
            with self._call():
                status = self._cursor.poll()
                if status.operationState == _STATES.FINISHED_STATE:
                    break
                if status.operationState == _STATES.CANCELED_STATE:
                    raise RefusedError(CANCELLED, "Query was cancelled")
                if status.operationState != _STATES.RUNNING_STATE:
                    raise RefusedError(status.sqlState, status.errorMessage or str(status))
        yield from self._fetch()

    def cancel(self) -> None:
        with self._call():
            self._cursor.cancel()

    def release(self) -> None:
        cursor, self._cursor = self._cursor, None
        if cursor:
            with self._call():
                cursor.close()

    def drop_in_statement(self, sql: str, database: str, after: float, reset: bool) -> None:
        self._use(database)
        self.statement = sql
        request = ttypes.TExecuteStatementReq(self._connection.sessionHandle, sql, runAsync=False)
        self._connection.client.send_ExecuteStatement(request)
        time.sleep(after)
        self._drop(reset)

    def drop_in_fetch(self, reset: bool) -> None:
        request = ttypes.TFetchResultsReq(self._cursor._operationHandle, maxRows=10 * PAGE_ROWS)
        self._connection.client.send_FetchResults(request)
        self._drop(reset)

    def close(self) -> None:
        try:
            if self._connection:
                with self._call():
                    self._connection.close()
        finally:
            self._drop(reset=False)

    def _execute(self, sql: str, database: str, is_async: bool) -> None:
        self._use(database)
        self.statement, self._cursor = sql, self._connection.cursor(arraysize=PAGE_ROWS)
        with self._call():
            self._cursor.execute(sql, async_=is_async)

    def _fetch(self) -> Iterator[list[Row]]:
        with self._call():
            has_rows = self._cursor.description is not None
        while has_rows:
            with self._call():
                page = self._cursor.fetchmany()
            if not page:
                return
            yield page

    def _use(self, database: str) -> None:
        self.release()
        current, self._database = self._database, None
        if not self._connection:
            self._connect(database)
        elif database != current:
            with self._call(), self._connection.cursor() as cursor:
                cursor.execute(f"USE {database}")
        self._database = database

    def _connect(self, database: str) -> None:
        # PyHive's own transport has no timeout, and keeps its socket to itself.
        self._socket = TSocket(HOST, self.port)
        self._socket.setTimeout(CALL_SECONDS * 1000)
        transport = TSaslClientTransport(
            lambda: hive.get_installed_sasl(HOST, "PLAIN", username=self.user, password="x"),
            "PLAIN",
            self._socket,
        )
        self._start_afresh()
        with self._call():
            self._connection = hive.connect(
                username=self.user, database=database, thrift_transport=transport
            )

    def _drop(self, reset: bool) -> None:
        if self._socket and self._socket.handle:
            drop(self._socket.handle, reset)
        self._socket = self._connection = self._cursor = None

    @contextmanager
    def _call(self) -> Iterator[None]:
        try:
            with super()._call():
                try:
                    yield
                except exc.OperationalError as error:
                    status = error.args[0].status
                    raise RefusedError(status.sqlState, status.errorMessage) from None
        except (ExpiredError, RefusedError) as error:
            if isinstance(error, ExpiredError) or error.state == NO_SESSION:
                self._drop(reset=False)
            raise
