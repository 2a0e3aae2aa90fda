"""Submits loads and follows them."""

import json
import re
from contextlib import contextmanager, suppress

import psutil
from protocol.waiting import until

from peers.server import spawn

ENDED = ("FINISHED", "CANCELLED")


def load(session, sql):
    """Runs a LOAD LABEL to its end, and returns its row of SHOW LOAD."""
    session.run(sql)
    database, label = re.search(r"LOAD LABEL (?:(\w+)\.)?(\w+)", sql).groups()
    return until_state(session, label, *ENDED, database=database)


def finished(session, sql):
    shown = load(session, sql)
    assert shown["State"] == "FINISHED", shown["ErrorMsg"]
    return shown


def show(session, label, database=None):
    """The latest load with this label."""
    where = f"FROM {database} " if database else ""
    return session.records(f"SHOW LOAD {where}WHERE LABEL = '{label}'")[-1]


def until_state(session, label, *states, database=None):
    def reached():
        shown = show(session, label, database)
        assert shown["State"] in states or shown["State"] not in ENDED, shown
        return shown["State"] in states and shown

    return until(reached)


def counts(shown):
    """The rows that were unselected, rejected and loaded."""
    return tuple(int(number) for number in re.findall(r"=(\d+)", shown["EtlInfo"])[:3])


def details(shown):
    return json.loads(shown["JobDetails"])


def job_worker(gateway):
    """The one that the gateway has started."""

    def found():
        with suppress(psutil.NoSuchProcess):
            return [child for child in gateway.workers() if "builder" in child.cmdline()]

    return until(found)[0]


@contextmanager
def builder(gateway, data_dir=None):
    """Runs `skep builder` with a gateway's settings until the block ends."""
    binary, _, _, own_folder, _, _, *settings = gateway.process.args
    command = [binary, "builder", "--data-dir", data_dir or own_folder, *settings]
    with spawn(command, gateway.log) as process:
        yield psutil.Process(process.pid)
