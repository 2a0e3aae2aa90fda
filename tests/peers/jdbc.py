"""Drives a real JDBC driver in a JVM that stays up. The other half is `SqlRunner.java`."""

import itertools
import json
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from peers import hive, kyuubi

USER = "tester"
_RUNNER = Path(__file__).parents[1] / "clients/jdbc/SqlRunner.java"


def client(version: str, *, timeout: float = 300) -> AbstractContextManager["Client"]:
    """Runs a JVM with that hive-jdbc until the block ends, or until a call outlasts `timeout`."""
    return _client(hive.java_command(version, str(_RUNNER)), timeout)


def kyuubi_client(*, timeout: float = 300) -> AbstractContextManager["Client"]:
    """The same with Kyuubi's driver."""
    return _client(kyuubi.java_command(str(_RUNNER)), timeout)


@contextmanager
def _client(command: list[str], timeout: float) -> Iterator["Client"]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, encoding="utf-8") as process:
        try:
            yield Client(process, timeout)
        finally:
            process.kill()


class Client:
    """One JVM, which holds any number of connections and serves one call at a time."""

    def __init__(self, process: subprocess.Popen[str], timeout: float) -> None:
        self._process = process
        self._timeout = timeout
        self._connection_ids = itertools.count()

    @property
    def pid(self) -> int:
        return self._process.pid

    @contextmanager
    def connect(self, url: str, user: str = USER, password: str = "") -> Iterator["Connection"]:
        """Opens a session until the block ends."""
        connection = Connection(self, next(self._connection_ids))
        self.call("open", connection.id, url, user, password)
        try:
            yield connection
        finally:
            self.call("close", connection.id)

    def time_sessions(self, url: str, sql: str, repeats: int) -> list[float]:
        """The seconds taken by each round of connecting, reading `sql`'s result and closing."""
        return list(self.call("time-sessions", url, USER, sql, repeats))

    def look_up(
        self, connections: Sequence["Connection"], prefix: str, keys: int, seconds: float
    ) -> "Lookups":
        """For `seconds`, all connections at once run `prefix` and a random key from 1 to `keys`."""
        ids = ",".join(str(connection.id) for connection in connections)
        return Lookups(**self.call("look-up", ids, prefix, keys, seconds))

    def call(self, *words: object) -> Any:
        """Sends one of `SqlRunner`'s commands and returns its reply."""
        requests, replies = self._process.stdin, self._process.stdout
        if requests is None or replies is None or self._process.poll() is not None:
            raise RuntimeError("the JDBC client is not running")
        print(*(quote(str(word)) for word in words), file=requests, flush=True)
        watchdog = threading.Timer(self._timeout, self._process.kill)
        watchdog.start()
        try:
            line = replies.readline()
        finally:
            watchdog.cancel()
        if not line:
            self._process.wait()
            raise RuntimeError(f"the JDBC client crashed or took over {self._timeout} s: {words}")
        reply = json.loads(line)
        if "error" in reply:
            raise SqlError(**reply["error"])
        return reply["ok"]


@dataclass(frozen=True)
class Connection:
    """An open `java.sql.Connection`."""

    client: Client
    id: int

    def query(self, sql: str) -> "Result":
        """Runs any statement. One with no result set gives no columns."""
        return Result(**self.client.call("query", self.id, sql))

    def drain(self, sql: str) -> int:
        """Reads a result of any size, keeps nothing, and returns its number of rows."""
        return int(self.client.call("drain", self.id, sql))

    def total(self, sql: str) -> "Totals":
        """Reads a result of any size that has no NULL, and keeps only each column's total."""
        return Totals(**self.client.call("total", self.id, sql))

    def time_queries(self, sql: str, repeats: int) -> list[float]:
        """The seconds taken by each round of running `sql` and reading its result."""
        return list(self.client.call("time-queries", self.id, sql, repeats))

    @property
    def java(self) -> "JavaObject":
        """The connection itself, for the rest of the JDBC interface."""
        return JavaObject(self.client, self.client.call("connection", self.id)["handle"])


@dataclass(frozen=True)
class JavaObject:
    """An object of the driver's, with its Java methods: `connection.getMetaData().getSchemas()`.

    An argument is None, an int, a string, or a list for an array of strings with no commas.
    """

    client: Client
    handle: int

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        return partial(self._call, "invoke", method)

    def start(self, method: str, *arguments: object) -> Callable[[], Any]:
        """Calls a method on a thread of its own, and returns a function that awaits its result."""
        task = self._call("start", method, *arguments)
        return lambda: self._import(self.client.call("join", task.handle))

    def rows(self) -> list[list[object]]:
        """The rest of a `ResultSet`, with values as in `Result`."""
        return list(self.client.call("rows", self.handle))

    def _call(self, command: str, method: str, *arguments: object) -> Any:
        words = [
            f"{type(value).__name__}:{','.join(value) if isinstance(value, list) else value}"
            for value in arguments
        ]
        return self._import(self.client.call(command, self.handle, method, *words))

    def _import(self, reply: dict[str, Any]) -> Any:
        return JavaObject(self.client, reply["handle"]) if "handle" in reply else reply["value"]


@dataclass(frozen=True)
class Result:
    """Values are `getObject`'s: None, bool, int or float, hex for binary, and otherwise text."""

    columns: list[str]
    types: list[str]
    rows: list[list[object]]
    seconds: float


@dataclass(frozen=True)
class Totals:
    """A decimal counts in hundredths, a date in days since 1970, and a string as its length plus
    the code of its first character."""

    rows: int
    columns: list[int]
    seconds: float


@dataclass(frozen=True)
class Lookups:
    """Each key with the rows that it gave, and the time until the last had come."""

    answers: list[tuple[int, list[list[object]]]]
    seconds: float


class SqlError(Exception):
    """A `java.sql.SQLException`."""

    def __init__(self, message: str | None, sql_state: str | None, code: int, cause: str) -> None:
        super().__init__(message)
        self.sql_state = sql_state
        self.code = code
        self.cause = cause
        self.add_note(f"Root cause: {cause}")
