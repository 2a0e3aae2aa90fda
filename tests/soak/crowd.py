"""The clients and the killer at work, each in a thread, and the tally of what came of it."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from random import Random

from soak.killer import JOB_WORKER, Killer
from soak.link import CALL_SECONDS, ExpiredError, Link, RefusedError
from soak.options import Options
from soak.over_rest import Rest
from soak.over_thrift import Thrift
from soak.tables import Tables
from soak.work import KINDS, Kind, Turn

# The run ends early with this many, as it has failed already.
MAX_FAILURES = 20
# The first three have both protocols. All at once would be a stampede on the dearest work.
OVERTIME_CLIENTS = 3


@dataclass
class Tally:
    # By kind and protocol.
    done: Counter[tuple[str, str]] = field(default_factory=Counter)
    # By kind: errors that a kill explains.
    killed: Counter[str] = field(default_factory=Counter)
    expired: int = 0
    failures: list[str] = field(default_factory=list)

    def undone(self, protocol: str) -> list[Kind]:
        kinds = [kind for kind in KINDS if protocol in kind.protocols]
        return [kind for kind in kinds if not self.done[kind.name, protocol]]


class Crowd:
    def __init__(self, port: int, options: Options, tables: Tables, killer: Killer) -> None:
        self._port, self._options, self._tables, self._killer = port, options, tables, killer
        # The workers of the first are never killed, so that a slow leak has all the run to show.
        self.users = [f"user{number}" for number in range(options.users)]
        self.tally = Tally()
        self._lock = threading.Lock()
        self._overtime, self._stop = threading.Event(), threading.Event()

    def do_once(self, kind: Kind) -> None:
        """Outside the run, so a success does not count."""
        link = Rest(self._port, self.users[0], self._options.idle)
        with self._judged(kind.name, link):
            kind.run(Turn(link, Random(self._options.seed), self._tables, self._killer))

    def run(self, watch: Callable[[], None]) -> None:
        """Calls `watch` twice a second."""
        deadline = time.monotonic() + self._options.minutes * 60
        threads = [
            threading.Thread(target=self._client, args=[number], daemon=True)
            for number in range(self._options.clients)
        ]
        threads.append(threading.Thread(target=self._kill, daemon=True))
        for thread in threads:
            thread.start()
        while len(self.tally.failures) < MAX_FAILURES:
            watch()
            # What chance or a slow machine has left out is done after the deadline.
            if (now := time.monotonic()) >= deadline:
                self._overtime.set()
                if not self._missing() or now >= deadline + CALL_SECONDS:
                    self.tally.failures += [f"Never done: {what}" for what in self._missing()]
                    break
            time.sleep(0.5)
        self._overtime.set()
        self._stop.set()
        for thread in threads:
            thread.join()

    @contextmanager
    def _judged(self, name: str, link: Link) -> Iterator[None]:
        """Tallies an error as explained or as a failure, and carries on."""
        start = time.monotonic()
        try:
            yield
        except ExpiredError:
            with self._lock:
                self.tally.expired += 1
        except Exception as error:
            if isinstance(error, RefusedError) and self._killer.explains(error, link.user, start):
                with self._lock:
                    self.tally.killed[name] += 1
                return
            where = f"{name}, as {link.user} over {link.protocol}"
            statement = " ".join(link.statement.split())
            self.tally.failures.append(
                f"{where}: {type(error).__name__}: {error!s:.600}, at `{statement:.200}`"
            )

    def _missing(self) -> list[str]:
        missing = [
            f"{kind.name} over {protocol}"
            for protocol in (Thrift.protocol, Rest.protocol)
            for kind in self.tally.undone(protocol)
        ]
        return missing + self._missing_kills()

    def _missing_kills(self) -> list[str]:
        killed = {kill.owner == JOB_WORKER for kill in self._killer.kills}
        kills = {"kill of a worker": False, "kill of the job worker": True}
        return [name for name, is_job in kills.items() if is_job not in killed]

    def _client(self, number: int) -> None:
        options, random = self._options, Random(f"{self._options.seed} {number}")
        user = self.users[number * options.users // options.clients]
        link = (Rest if number % 3 == 2 else Thrift)(self._port, user, options.idle)
        turn = Turn(link, random, self._tables, self._killer)
        kinds = [kind for kind in KINDS if link.protocol in kind.protocols]
        while not self._stop.is_set():
            pause = random.expovariate(1 / options.pause)
            if pause > options.idle / 4 or random.random() < 0.05:
                with self._judged("close", link):
                    link.close()
            if not self._overtime.wait(pause):
                [kind] = random.choices(kinds, [kind.weight for kind in kinds])
            elif number < OVERTIME_CLIENTS and (undone := self.tally.undone(link.protocol)):
                kind = random.choice(undone)
            else:
                break
            with self._judged(kind.name, link):
                if kind.run(turn):
                    with self._lock:
                        self.tally.done[kind.name, link.protocol] += 1
            with self._judged("close", link):
                link.release()
        with self._judged("close", link):
            link.close()

    def _kill(self) -> None:
        options, random = self._options, Random(f"{self._options.seed} killer")
        half_time = time.monotonic() + options.minutes * 30
        while not self._stop.wait(options.kill_every * random.uniform(0.2, 1.8)):
            if self._overtime.is_set() and not self._missing_kills():
                return
            # The job worker is left alone in the second half, so that a leak can show in it too.
            is_due = time.monotonic() < half_time and random.random() < 0.25
            with self._judged("kill", self._killer.admin):
                if is_due or not self._killer.kills_since(0, JOB_WORKER):
                    self._killer.kill_job_worker()
                self._killer.kill_worker(self.users[1:], random)
