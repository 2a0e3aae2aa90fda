"""What the servers have in common: a child process with a port."""

import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

HOST = "127.0.0.1"
START_SECONDS = 300
STOP_SECONDS = 30


@dataclass(frozen=True)
class Server:
    """A server that is listening on loopback."""

    process: subprocess.Popen[str]
    port: int
    log: Path

    def url(self, options: str = "", database: str = "default") -> str:
        """The JDBC URL, with options such as `auth=noSasl`."""
        return f"jdbc:hive2://{HOST}:{self.port}/{database}" + (f";{options}" if options else "")

    def workers(self) -> list[psutil.Process]:
        """The server's direct children that are still alive."""
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if _is_alive(child)]


Serve = Callable[[], AbstractContextManager[Server]]


class StartError(Exception):
    """A server exited, or took too long, before it listened."""

    def __init__(self, name: str, log: Path) -> None:
        tail = log.read_text(errors="replace")[-4000:]
        super().__init__(f"{name} did not start. Its log ends:\n{tail}")


@contextmanager
def spawn(
    command: Sequence[str | Path],
    log: Path,
    *,
    pipe_stdout: bool = False,
    env: Mapping[str, str] | None = None,
    stop: signal.Signals = signal.SIGTERM,
) -> Iterator[subprocess.Popen[str]]:
    """Runs a command in its log's folder until the block ends: `stop`, then SIGKILL if need be."""
    with (
        log.open("a") as output,
        subprocess.Popen(
            command,
            cwd=log.parent,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE if pipe_stdout else output,
            stderr=output,
            text=True,
        ) as process,
    ):
        try:
            yield process
        finally:
            process.send_signal(stop)
            try:
                process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                raise


def free_port() -> int:
    """A port on loopback that nothing listened on a moment ago."""
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def wait_until_listening(name: str, process: subprocess.Popen[str], port: int, log: Path) -> None:
    """Raises StartError if the process exits first."""
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((HOST, port)) == 0:
                return
        time.sleep(0.01)
    raise StartError(name, log)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
