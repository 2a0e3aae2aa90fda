"""How soon a scheduler notices that it has lost an executor."""

import time
from pathlib import Path

from peers import cluster

FATES = {"killed": cluster.Member.kill, "frozen": cluster.Member.freeze}


def measure(binary: Path) -> dict[str, float]:
    seconds = {}
    with cluster.serve(binary, executors=0) as members:
        for name, fate in FATES.items():
            executor = members.add_executor()
            start = time.perf_counter()
            fate(executor)
            members.scheduler.until_logged(f":{executor.port} was lost")
            seconds[name] = time.perf_counter() - start
    return seconds
