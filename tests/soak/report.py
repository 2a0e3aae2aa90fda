"""The soak's Markdown."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from soak.census import MIB, Census
from soak.crowd import Tally
from soak.killer import JOB_WORKER, Kill
from soak.ledger import Fate, Ledger
from soak.levels import Levels, exceeded
from soak.options import Options
from soak.over_rest import Rest
from soak.over_thrift import Thrift
from soak.work import KINDS

TIMELINE_ROWS = 10


@dataclass(frozen=True)
class Sample:
    seconds: float
    census: Census


@dataclass(frozen=True)
class Outcome:
    options: Options
    tally: Tally
    kills: list[Kill]
    ledgers: list[Ledger]
    samples: list[Sample]
    before: Levels
    after: Levels


def render(outcome: Outcome) -> str:
    options, tally = outcome.options, outcome.tally
    job_kills = sum(kill.owner == JOB_WORKER for kill in outcome.kills)
    parts = [
        f"# Soak: {'FAILED' if tally.failures else 'passed'}",
        f"{options.clients} clients of {options.users} users for "
        f"{outcome.samples[-1].seconds / 60:.1f} minutes, with a mean pause of "
        f"{options.pause:g} s, idle timeouts of {options.idle} s and seed {options.seed}. "
        f"Pieces of work done: {tally.done.total():,}. "
        f"Kills: {len(outcome.kills) - job_kills} of workers, {job_kills} of the job worker. "
        f"Clients that stalled until their session or query expired: {tally.expired}.",
        "\n".join(f"- {failure}" for failure in tally.failures),
        _work(tally),
        _ledgers(outcome.ledgers),
        "The most in each stretch of the run. Memory is resident, less mapped files, in MiB.",
        _timeline(outcome.samples),
        "At rest, the sessions have gone and the workers are kept. Idle, they have timed out too. "
        "Each is read until all of its levels are allowed, so memory may still be falling.",
        _levels(outcome.before, outcome.after),
    ]
    return "\n\n".join(filter(None, parts))


def _work(tally: Tally) -> str:
    protocols = [Thrift.protocol, Rest.protocol]
    rows = [
        [
            kind.name,
            *(tally.done[kind.name, one] if one in kind.protocols else "-" for one in protocols),
            tally.killed[kind.name],
        ]
        for kind in KINDS
    ]
    return _table(["Work", *protocols, "Ended by a kill"], rows)


def _ledgers(ledgers: list[Ledger]) -> str:
    fates = [Fate.PRESENT, Fate.ABSENT, Fate.UNKNOWN]
    rows = [[f"`{one.table}`", *(one.counts()[fate] for fate in fates)] for one in ledgers]
    return _table(["Writes to", "There once", "Cancelled", "Unanswered, and not there"], rows)


def _timeline(samples: list[Sample]) -> str:
    def figures(census: Census) -> list[int]:
        return [
            census.gateway.memory // MIB,
            sum(one.memory for one in census.workers) // MIB,
            max((one.memory for one in census.workers), default=0) // MIB,
            sum(one.memory for one in census.job_workers) // MIB,
            len(census.processes),
            sum(one.handles.total() for one in census.processes),
            census.unnamed,
        ]

    step = math.ceil(len(samples) / TIMELINE_ROWS)
    stretches = [samples[first : first + step] for first in range(0, len(samples), step)]
    rows = [
        [
            f"{stretch[-1].seconds:.0f} s",
            *map(max, zip(*(figures(one.census) for one in stretch), strict=True)),
        ]
        for stretch in stretches
    ]
    memory = ["Gateway", "All workers", "Largest worker", "Job worker"]
    return _table(["Until", *memory, "Processes", "Handles", "Spool files"], rows)


def _levels(before: Levels, after: Levels) -> str:
    over = exceeded(before, after)
    rows = [
        [
            name,
            before[name].value,
            f"**{now.value}**" if name in over else now.value,
            before[name].value + now.tolerance,
        ]
        for name, now in after.items()
    ]
    return _table(["Level", "Before", "After", "Allowed"], rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
