"""Starts and stops `skep serve`."""

import hashlib
import os
import re
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from peers import postgres
from peers.server import HOST, Server, StartError, spawn

START_SECONDS = 60
_ANNOUNCEMENT = re.compile(rf"jdbc:hive2://{re.escape(HOST)}:(\d+)/default")


@contextmanager
def serve(
    binary: Path,
    *,
    data_dir: Path | None = None,
    port: int = 0,
    settings: Mapping[str, object] | None = None,
    demo: bool = False,
) -> Iterator[Server]:
    """Runs Skep until the block ends; by default on a free port and a fresh data folder."""
    with tempfile.TemporaryDirectory(prefix="skep-") as folder:
        log = Path(folder, "skep.log")
        data_dir = (data_dir or Path(folder, "data")).absolute()
        command = [str(binary.absolute()), "serve", "--data-dir", str(data_dir)]
        command += ["--port", str(port), *["--demo"] * demo]
        for key, value in {**metastore(data_dir), **(settings or {})}.items():
            command += ["--set", f"{key}={value}"]
        with run(command, log) as server:
            yield server


@contextmanager
def run(
    command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
) -> Iterator[Server]:
    """Runs a whole command line of `skep serve`, in its log's folder, until the block ends."""
    # SIGTERM would wait for whatever a test has left running.
    with spawn(command, log, pipe_stdout=True, env=env, stop=signal.SIGINT) as process:
        yield Server(process, _announced_port(process, log), log)


def metastore(data_dir: Path) -> dict[str, str]:
    """Under `peers.postgres`, servers that share a data folder share a database too."""
    if postgres.VARIABLE not in os.environ:
        return {}
    name = f"test_{hashlib.sha256(bytes(data_dir)).hexdigest()[:20]}"
    return {"metastore.url": postgres.database(os.environ[postgres.VARIABLE], name)}


def _announced_port(process: subprocess.Popen[str], log: Path) -> int:
    # A blocking read sees the line at once, which the start-up benchmark needs. Killing a
    # stuck server is what ends that read.
    watchdog = threading.Timer(START_SECONDS, process.kill)
    watchdog.start()
    try:
        for line in process.stdout or ():
            if match := _ANNOUNCEMENT.search(line):
                return int(match[1])
    finally:
        watchdog.cancel()
    raise StartError("Skep", log)
