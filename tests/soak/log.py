"""Faults that only the server's log shows: a statement that is run again hides a crash."""

import json
from pathlib import Path

from soak.killer import JOB_WORKER, Kill


def faults(log: Path, kills: list[Kill]) -> list[str]:
    killed = {kill.pid for kill in kills}
    job_worker_kills = sum(kill.owner == JOB_WORKER for kill in kills)
    found = []
    for line in log.read_text(errors="replace").splitlines():
        try:
            entry = json.loads(line)
        except ValueError:
            # Such as a panic's message.
            entry = {"level": "error", "message": line}
        is_fault = entry["level"].lower() == "error"
        if entry["message"].startswith("An engine ended"):
            is_fault = entry["pid"] not in killed
        elif entry["message"].startswith("The job worker has ended"):
            job_worker_kills -= 1
            is_fault = job_worker_kills < 0
        if is_fault:
            found.append(f"In the server's log: `{line:.400}`")
    return found
