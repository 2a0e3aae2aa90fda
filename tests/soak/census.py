"""What the server's processes hold, from Linux's /proc and the data folder."""

import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from peers.server import Server
from soak.killer import is_job_worker

MIB = 1 << 20
_SQLITE = re.compile(r"\.db(-wal|-shm)?$")


@dataclass(frozen=True)
class Holdings:
    """Of one process."""

    # Resident, less the pages of mapped files, which are the program itself.
    memory: int
    # What each open handle leads to, such as a path or `socket`.
    handles: Counter[str]

    @property
    def unnamed(self) -> int:
        """Spool and spill files."""
        return sum(n for target, n in self.handles.items() if target.endswith(" (deleted)"))

    @property
    def sqlite(self) -> int:
        return sum(n for target, n in self.handles.items() if _SQLITE.search(target))

    @property
    def sockets(self) -> int:
        return self.handles["socket"]

    @property
    def others(self) -> int:
        return self.handles.total() - self.unnamed - self.sqlite - self.sockets


@dataclass(frozen=True)
class Census:
    gateway: Holdings
    workers: list[Holdings]
    job_workers: list[Holdings]

    @property
    def processes(self) -> list[Holdings]:
        return [self.gateway, *self.workers, *self.job_workers]

    @property
    def unnamed(self) -> int:
        return sum(process.unnamed for process in self.processes)


def take(server: Server) -> Census:
    census = Census(_holdings(server.process.pid), [], [])
    for child in server.workers():
        # It may end meanwhile.
        with suppress(OSError):
            holdings = _holdings(child.pid)
            (census.job_workers if is_job_worker(child) else census.workers).append(holdings)
    return census


def scratch_claims(data_dir: Path) -> int:
    """Each process has a lock and a folder."""
    return len(list((data_dir / "scratch").iterdir()))


def scratch_files(data_dir: Path) -> int:
    """What is inside those folders, and the staging folders of Hive tables."""
    scratch = [len(files) + len(folders) for _, folders, files in os.walk(data_dir / "scratch")]
    names = (name for _, folders, _ in os.walk(data_dir / "warehouse") for name in folders)
    return sum(scratch[1:]) + sum(name.startswith(".skep-staging-") for name in names)


def _holdings(pid: int) -> Holdings:
    memory = re.search(r"RssAnon:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    if not memory:
        raise ProcessLookupError(pid)
    handles: Counter[str] = Counter()
    for handle in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            handles[re.sub(r":\[\d+\]$", "", str(handle.readlink()))] += 1
    return Holdings(int(memory[1]) * 1024, handles)
