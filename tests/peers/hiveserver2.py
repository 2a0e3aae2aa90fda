"""Starts and stops Hive's own HiveServer2, with no cluster: it can run only fetch tasks.

Only the benchmark needs it, so `tests/install` leaves it out.
"""

import hashlib
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from peers.cache import CACHE, installed
from peers.server import HOST, Server, free_port, spawn, wait_until_listening

VERSION = "4.0.1"
TUNING = {
    "hive.fetch.task.conversion": "more",
    "hive.query.results.cache.enabled": "false",
    "hive.server2.enable.doAs": "false",
    "hive.server2.logging.operation.enabled": "false",
    "hive.server2.webui.port": "-1",
}

_POM = Path(__file__).with_suffix(".xml")
_JARS = CACHE / f"hiveserver2-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:8]}"
# Hive 4.0 was written for Java 8.
_OPENED = ["java.net", "java.nio", "java.lang", "java.util"]


def install() -> None:
    if _JARS.exists():
        return
    # Renamed into place, so that an interrupted install starts again from nothing.
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        staged = Path(scratch, "jars")
        command = ["mvn", "--batch-mode", "--quiet", "--file", str(_POM), "dependency:copy"]
        command += [f"-Dmaven.repo.local={CACHE / 'maven'}", f"-DoutputDirectory={staged}"]
        subprocess.run(command, stdout=sys.stderr, check=True)
        staged.rename(_JARS)


@contextmanager
def serve() -> Iterator[Server]:
    """Runs Hive until the block ends, on a free port, with its state in a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="hiveserver2-") as folder:
        log, port = Path(folder, "hiveserver2.log"), free_port()
        # Nothing that it holds outlives the block.
        with spawn(_command(folder, port), log, stop=signal.SIGKILL) as process:
            wait_until_listening("HiveServer2", process, port, log)
            yield Server(process, port, log)


def _command(folder: str, port: int) -> list[str]:
    # The metastore goes to the working directory, which is `folder` too.
    settings = {
        **TUNING,
        "datanucleus.schema.autoCreateAll": "true",
        "hive.metastore.schema.verification": "false",
        "hive.metastore.warehouse.dir": f"{folder}/warehouse",
        "hive.exec.scratchdir": f"{folder}/scratch",
        # With no cluster there are no events to follow, and no scheduled queries to run.
        "hive.notification.event.poll.interval": "0s",
        "hive.scheduled.queries.executor.enabled": "false",
        # Otherwise a start that fails is tried again for half an hour.
        "hive.server2.max.start.attempts": "1",
        "hive.server2.thrift.bind.host": HOST,
        "hive.server2.thrift.port": str(port),
    }
    command = ["java", "-Xmx4g", f"-Djava.io.tmpdir={folder}"]
    command += ["-Dhive.root.logger=console", "-Dhive.log.level=WARN"]
    command += [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED]
    command += ["-cp", ":".join(sorted(map(str, installed(_JARS).glob("*.jar"))))]
    command += ["org.apache.hive.service.server.HiveServer2"]
    for key, value in settings.items():
        command += ["--hiveconf", f"{key}={value}"]
    return command
