"""What the work asks of a client, whatever its protocol."""

import socket
import struct
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

Row = Sequence[object]

# Longer than queue.timeout, so that the server's own error comes first.
CALL_SECONDS = 360
PAGE_ROWS = 1000
CANCELLED = "HY008"
_GONE = ("Invalid SessionHandle", "Invalid OperationHandle", "holds no result", "was closed")


class RefusedError(Exception):
    """An error from the server."""

    def __init__(self, state: str | None, message: str) -> None:
        super().__init__(f"{state}: {message}")
        self.state, self.message = state, message


class ExpiredError(Exception):
    """The client itself was so slow between two calls that the server rightly gave it up."""


class Link(ABC):
    """One user's way to the server, with one statement at a time. It connects when it must."""

    protocol: str

    def __init__(self, port: int, user: str, idle: float) -> None:
        self.port, self.user, self.idle = port, user, idle
        self.statement = ""
        self._start_afresh()

    @abstractmethod
    def rows(self, sql: str, database: str = "default") -> list[Row]:
        """Runs a statement to its end."""

    @abstractmethod
    def start(self, sql: str, database: str = "default") -> None:
        """Does not wait for the outcome."""

    @abstractmethod
    def pages(self) -> Iterator[list[Row]]:
        """Waits for the outcome of what was started, and gives its rows."""

    @abstractmethod
    def cancel(self) -> None: ...

    @abstractmethod
    def release(self) -> None:
        """Closes what was started, if anything."""

    @abstractmethod
    def drop_in_statement(self, sql: str, database: str, after: float, reset: bool) -> None:
        """Sends a statement, and breaks the connection with the reply unread."""

    @abstractmethod
    def drop_in_fetch(self, reset: bool) -> None:
        """The same for a request for rows. What was started is never closed."""

    @abstractmethod
    def close(self) -> None: ...

    def _start_afresh(self) -> None:
        """With a session or query that cannot have expired yet."""
        self._last_call, self._has_stalled = time.monotonic(), False

    @contextmanager
    def _call(self) -> Iterator[None]:
        # Time inside a call is no excuse, as a running statement keeps its session. The server sees
        # a longer gap than the client can, hence the half.
        self._has_stalled |= time.monotonic() - self._last_call >= self.idle / 2
        try:
            yield
        except RefusedError as error:
            if self._has_stalled and any(words in error.message for words in _GONE):
                raise ExpiredError from error
            raise
        finally:
            self._last_call = time.monotonic()


def drop(connection: socket.socket, reset: bool) -> None:
    if reset:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()
