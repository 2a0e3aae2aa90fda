"""Kills the server's own workers, and knows which errors that explains."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from random import Random

import psutil

from peers.server import Server
from soak.link import RefusedError
from soak.over_rest import Rest

JOB_WORKER = "the job worker"
# How each error that a worker's death may cause ends, and how many deaths it takes. Any other
# statement must start again on a new worker without its client noticing.
_DEATHS_NEEDED = {
    "during a write": 1,
    "after part of the result was delivered": 1,
    "each time the statement was tried": 3,
}


@dataclass
class Kill:
    owner: str
    pid: int
    # When the gateway had reaped it.
    ended: float = math.inf


class Killer:
    def __init__(self, server: Server, admin: Rest) -> None:
        self._server, self.admin = server, admin
        self.kills: list[Kill] = []

    def kill_worker(self, users: list[str], random: Random) -> None:
        """A busy one, if any of these users has one."""
        owners = {f"user {user}": user for user in users}
        engines = self.admin.ask("GET", "engines")["engines"]
        engines = [one for one in engines if one["owner"] in owners]
        if engines := [one for one in engines if one["state"] == "busy"] or engines:
            engine = random.choice(engines)
            for child in self._server.workers():
                if child.pid == engine["pid"]:
                    self._kill(child, owners[engine["owner"]])

    def kill_job_worker(self) -> None:
        for child in self._server.workers():
            if is_job_worker(child):
                self._kill(child, JOB_WORKER)

    def kills_since(self, start: float, owner: str) -> int:
        return sum(kill.owner == owner and kill.ended >= start for kill in self.kills)

    def explains(self, error: RefusedError, user: str, start: float) -> bool:
        """For an error in work of `user` that began at `start`."""
        deaths = self.kills_since(start, user)
        return (
            error.state == "HY000"
            and error.message.startswith("The worker process ended")
            and any(end in error.message and deaths >= n for end, n in _DEATHS_NEEDED.items())
        )

    def _kill(self, child: psutil.Process, owner: str) -> None:
        self.kills.append(kill := Kill(owner, child.pid))
        with suppress(psutil.NoSuchProcess):
            child.kill()
        while child.is_running():
            time.sleep(0.01)
        kill.ended = time.monotonic()


def is_job_worker(child: psutil.Process) -> bool:
    try:
        return child.cmdline()[1:2] == ["builder"]
    except psutil.NoSuchProcess:
        return False
