"""What the server holds when nobody uses it, and how far that may be from what it was.

Levels are read twice. *At rest*, every session has gone but the users' workers are kept alive, or
their end would hide what they have leaked. *Idle*, those workers have timed out too.
"""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from peers.server import Server
from soak import census
from soak.census import MIB, Holdings
from soak.over_rest import Rest
from soak.work import ENDLESS_ROWS

# Memory cannot return exactly: the allocator keeps freed pages, and SQLite a cache for each
# connection. A worker's own caches get no allowance: they must have emptied.
GATEWAY_MIB, WORKER_MIB = 64, 128
# Pools keep what they have opened: 16 connections to a SQLite database, with two files each, and
# 32 sockets to a worker. The gateway has three databases.
SQLITE_POOL, LINK_POOL = 2 * 16, 32
# For what should follow at once on a timeout, on a busy machine. Caches take two timeouts.
PATIENCE = 60


@dataclass(frozen=True)
class Level:
    value: int
    # How far above its value before the run it may be afterwards.
    tolerance: int = 0


Levels = dict[str, Level]


class Gauge:
    def __init__(self, server: Server, data_dir: Path, admin: Rest, users: list[Rest]) -> None:
        self._server, self._data_dir, self._admin, self._users = server, data_dir, admin, users

    def before(self) -> Levels:
        """Of new workers, as those that have made the tables hold more than an idle one."""
        self._prove_that_spools_show()
        self._end_workers()
        return _steady(self._idle) | _steady(self._at_rest)

    def wait_for_sessions(self) -> None:
        """Until those that were abandoned have expired. `after` tells if they never do."""
        self._until(lambda: not self._at_rest()["At rest: sessions"].value)

    def after(self, before: Levels) -> Levels:
        """The last readings, whether or not they came back in time."""
        levels: Levels = {}

        def are_back(reading: Levels) -> bool:
            levels.update(reading)
            return not exceeded(before, reading)

        self._until(lambda: are_back(self._at_rest()))
        # It is the next worker to start that removes the scratch folders of those that have ended.
        if self._until(self._has_only_a_spare):
            self._end_workers()
        self._until(lambda: are_back(self._idle()))
        return levels

    def _at_rest(self) -> Levels:
        for user in self._users:
            user.rows("SELECT 1")
        found = census.take(self._server)
        return {
            "At rest: sessions": Level(self._metric("sessions")),
            "At rest: active statements": Level(self._metric("active_statements")),
            "At rest: bytes that operators have reserved": Level(self._metric("work_memory_bytes")),
            "At rest: spool and spill files": Level(found.unnamed),
            **_of("At rest: any worker's", found.workers, WORKER_MIB, 1, LINK_POOL),
        }

    def _idle(self) -> Levels:
        found = census.take(self._server)
        return {
            "Idle: processes": Level(len(found.processes)),
            "Idle: spool and spill files": Level(found.unnamed),
            "Idle: scratch locks and folders": Level(census.scratch_claims(self._data_dir)),
            "Idle: scratch files and staging folders": Level(census.scratch_files(self._data_dir)),
            **_of("Idle: the gateway's", [found.gateway], GATEWAY_MIB, 3, 0),
            **_of("Idle: the job worker's", found.job_workers, WORKER_MIB, 1, 0),
        }

    def _prove_that_spools_show(self) -> None:
        """Or a count of none would mean nothing."""
        user = self._users[0]

        def shows() -> bool:
            next(user.pages())
            return census.take(self._server).unnamed > 0

        user.start(ENDLESS_ROWS)
        if not self._until(shows):
            raise AssertionError("an endless result has no spool file in /proc")
        user.release()

    def _end_workers(self) -> None:
        for engine in self._engines():
            self._admin.rows(f"KILL ENGINE {engine['id']}")
        self._until(self._has_only_a_spare)

    def _has_only_a_spare(self) -> bool:
        return [engine["state"] for engine in self._engines()] == ["spare"]

    def _engines(self) -> list[dict[str, object]]:
        return list(self._admin.ask("GET", "engines")["engines"])

    def _metric(self, name: str) -> int:
        text = self._admin.text("GET", "/metrics")
        values = re.findall(rf"^skep_{name}(?:{{.*}})? (\S+)$", text, re.MULTILINE)
        if not values:
            raise LookupError(f"/metrics has no skep_{name}")
        return round(sum(map(float, values)))

    def _until(self, condition: Callable[[], bool]) -> bool:
        deadline = time.monotonic() + 2 * self._admin.idle + PATIENCE
        while not (holds := condition()) and time.monotonic() < deadline:
            time.sleep(0.25)
        return holds


def exceeded(before: Levels, after: Levels) -> list[str]:
    return [name for name, now in after.items() if now.value > before[name].value + now.tolerance]


def _of(whose: str, processes: list[Holdings], mib: int, databases: int, sockets: int) -> Levels:
    def most(figure: Callable[[Holdings], int]) -> int:
        return max(map(figure, processes), default=0)

    return {
        f"{whose} memory, MiB": Level(most(lambda one: one.memory) // MIB, mib),
        f"{whose} SQLite handles": Level(most(lambda one: one.sqlite), databases * SQLITE_POOL),
        f"{whose} sockets": Level(most(lambda one: one.sockets), sockets),
        f"{whose} other handles": Level(most(lambda one: one.others)),
    }


def _steady(read: Callable[[], Levels]) -> Levels:
    """The first reading that repeats, so that nothing in passing is taken for the rule."""
    last, deadline = read(), time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        time.sleep(0.25)
        if last == (last := read()):
            break
    return last
