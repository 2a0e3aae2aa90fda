"""Starts and stops `skep scheduler` and `skep executor`."""

import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from peers.server import HOST, StartError, spawn

START_SECONDS = 60


@dataclass(frozen=True)
class Member:
    """A scheduler or an executor."""

    process: subprocess.Popen[str]
    log_file: Path

    @property
    def port(self) -> int:
        """The one that it has said it listens on."""
        return int(self.until_logged(r"is listening on \S+:(\d+)")[1])

    def log(self) -> str:
        """All that it has printed."""
        return self.log_file.read_text(errors="replace")

    def until_logged(self, pattern: str) -> re.Match[str]:
        """Raises StartError if the process exits first."""
        deadline = time.monotonic() + START_SECONDS
        while True:
            is_over = self.process.poll() is not None or time.monotonic() > deadline
            if match := re.search(pattern, self.log()):
                return match
            if is_over:
                raise StartError(self.log_file.stem, self.log_file)
            time.sleep(0.01)

    def tasks(self, verb: str, job: str = r"\w+") -> list[str]:
        """The JOB/STAGE/PARTITION of each task that has started, finished, stopped or failed."""
        return re.findall(rf"Task ({job}/\d+/\d+) {verb}", self.log())

    def finished_tasks(self) -> list[str]:
        """Of all jobs, with one that has run twice listed twice."""
        return self.tasks("finished")

    def kill(self) -> None:
        """Returns once it is dead."""
        self.process.kill()
        self.process.wait()

    def terminate(self) -> None:
        """Has an executor drain."""
        self.process.terminate()

    def freeze(self) -> None:
        """It keeps its connections, and answers nothing."""
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        """Undoes `freeze`."""
        self.process.send_signal(signal.SIGCONT)


class Cluster:
    """A scheduler on loopback, and executors that share one work folder."""

    def __init__(self, binary: Path, folder: Path, stack: ExitStack) -> None:
        self._binary, self._folder, self._stack = binary.absolute(), folder, stack
        self._started = 0
        self.work_dir = folder / "work"
        self.executors: list[Member] = []
        self.scheduler = self._spawn("scheduler", "--port", "0")
        self.port = self.scheduler.port
        self.address = f"{HOST}:{self.port}"

    def restart_scheduler(self) -> None:
        """Kills it if it lives, and starts another on its port."""
        self.scheduler.kill()
        self.scheduler = self._spawn("scheduler", "--port", str(self.port))
        self.scheduler.until_logged("is listening on")

    def add_executor(self, *flags: str, registers: bool = True) -> Member:
        """It has one slot unless `flags` say otherwise. If it `registers`, that is waited for."""
        slots = () if "--slots" in flags else ("--slots", "1")
        own = ("--scheduler", self.address, "--work-dir", str(self.work_dir), *slots)
        executor = self._spawn("executor", *own, *flags)
        self.executors.append(executor)
        executor.until_logged("Registered with" if registers else "is listening on")
        return executor

    def stage_files(self) -> list[Path]:
        """The outputs of stages that all executors hold."""
        return list(self.work_dir.glob("**/*.arrow"))

    def logs(self) -> str:
        """Those of every process that there has been."""
        files = sorted(self._folder.glob("*.log"))
        return "\n".join(f"{file.name}:\n{file.read_text(errors='replace')}" for file in files)

    def _spawn(self, command: str, *flags: str) -> Member:
        self._started += 1
        log = self._folder / f"{self._started}-{command}.log"
        running = spawn([self._binary, command, *flags], log, stop=signal.SIGKILL)
        return Member(self._stack.enter_context(running), log)


@contextmanager
def serve(binary: Path, executors: int = 2) -> Iterator[Cluster]:
    """Runs a cluster until the block ends."""
    with tempfile.TemporaryDirectory(prefix="skep-cluster-") as folder, ExitStack() as stack:
        cluster = Cluster(binary, Path(folder), stack)
        for _ in range(executors):
            cluster.add_executor()
        yield cluster
