"""Resident memory, from Linux's /proc. The kernel keeps the peak, so sampling cannot miss it."""

from dataclasses import dataclass
from pathlib import Path

from peers.server import Server


@dataclass(frozen=True)
class Memory:
    """Bytes in the server's own process, and in all of its workers together."""

    server: int
    workers: int


def current(server: Server) -> Memory:
    return _read(server, "VmRSS")


def peak(server: Server) -> Memory:
    """The most that each process has held since `reset_peak`."""
    return _read(server, "VmHWM")


def largest_private(server: Server) -> int:
    """The most that any one worker holds and shares with no other process."""
    return max(worker.memory_full_info().uss for worker in server.workers())


def largest_peak(server: Server) -> int:
    """The most that any one worker has held."""
    return max(_status_bytes(worker.pid, "VmHWM") for worker in server.workers())


def reset_peak(server: Server) -> None:
    for pid in [server.process.pid, *(worker.pid for worker in server.workers())]:
        Path(f"/proc/{pid}/clear_refs").write_text("5")


def _read(server: Server, key: str) -> Memory:
    workers = sum(_status_bytes(worker.pid, key) for worker in server.workers())
    return Memory(_status_bytes(server.process.pid, key), workers)


def _status_bytes(pid: int, key: str) -> int:
    words = Path(f"/proc/{pid}/status").read_text().split()
    return int(words[words.index(f"{key}:") + 1]) * 1024
