"""Random changes to tables of each key model, with every read compared to a model in memory.

`SKEP_SEEDS=30` runs that many seeds, and `SKEP_SEEDS=10-30` a part of them. Any six in a row give
each model every partitioning, with and without background compaction.
"""

import itertools
import os
from random import Random

import pytest
from protocol.waiting import until

from .cluster import MODELS, is_compacted, total
from .model import Table
from .trial import Trial

KINDS = [*MODELS, "PRIMARY-ordered"]
SCHEMES = ["range", "list", "expression"]
SEEDS = range(*map(int, os.environ.get("SKEP_SEEDS", "1").split("-")))
BLOCK_ROWS = 8192

ROW_CHANGES = [Trial.insert_values, Trial.insert_own_rows, Trial.delete, Trial.update]
OTHER_CHANGES = [
    Trial.overwrite,
    Trial.overwrite_with_own_rows,
    Trial.overwrite_named,
    Trial.overwrite_dynamic,
    Trial.replace_partition,
    Trial.drop_partition,
    Trial.truncate_partitions,
    Trial.truncate,
    Trial.swap,
    Trial.add_column,
    Trial.drop_column,
    Trial.rename_column,
    Trial.compact_part,
    Trial.compact,
]
READS = [
    Trial.read_filtered,
    Trial.read_count,
    Trial.read_first,
    Trial.read_filtered,
    Trial.read_joined,
    Trial.read_partitions,
    Trial.read_extremes,
]


def cases(shift):
    for seed, (place, kind) in itertools.product(SEEDS, enumerate(KINDS)):
        turn = seed + place + shift
        scheme, compacts = SCHEMES[turn % 3], turn % 2 == 1
        yield pytest.param(
            seed,
            kind,
            scheme,
            compacts,
            id=f"{seed}-{kind}-{scheme}-{'background' if compacts else 'manual'}",
            marks=[pytest.mark.metastore] * (kind == "PRIMARY" and shift == 0),
        )


@pytest.fixture
def cluster(start_cluster, compacts):
    return start_cluster({"warehouse.compaction": str(compacts).lower()})


@pytest.mark.parametrize(("seed", "kind", "scheme", "compacts"), list(cases(0)))
def test_a_table_matches_the_model_through_every_kind_of_change(
    cluster, seed, kind, scheme, compacts
):
    random = Random(f"{seed} {kind} small")
    trial = start_trial(cluster, random, kind, scheme, buckets=random.randint(2, 3), size=80)
    changes = OTHER_CHANGES + ROW_CHANGES * 2 + [Trial.insert_query] * 3
    play(trial, random.sample(changes, len(changes)), reads_each=1)
    finish(cluster, trial, compacts)


@pytest.mark.parametrize(("seed", "kind", "scheme", "compacts"), list(cases(1)))
def test_a_tablet_of_several_blocks_matches_the_model(cluster, seed, kind, scheme, compacts):
    random = Random(f"{seed} {kind} large")
    trial = start_trial(cluster, random, kind, scheme, buckets=1, size=BLOCK_ROWS + 900)
    trial.insert_into_one_tablet()
    assert total(trial.session, trial.table.name, "RowCount") > BLOCK_ROWS
    changes = [*ROW_CHANGES, random.choice([Trial.add_column, Trial.drop_column])]
    changes = [Trial.insert_into_one_tablet, *random.sample(changes, len(changes))]
    play(trial, changes, reads_each=2, reads_all=False)
    trial.read_all()
    finish(cluster, trial, compacts)


def start_trial(cluster, random, kind, scheme, *, buckets, size):
    table = Table(random, "t", kind, scheme, buckets)
    other = Table(random, "u", random.choice(KINDS), random.choice(SCHEMES), 1)
    return Trial(cluster.connect(), random, table, other, size)


def play(trial, changes, *, reads_each, reads_all=True):
    reads = itertools.cycle(trial.random.sample(READS, len(READS)))
    for change in changes:
        change(trial)
        if reads_all:
            trial.read_all()
        for read in itertools.islice(reads, reads_each):
            read(trial)


def finish(cluster, trial, compacts):
    if compacts:
        until(lambda: is_compacted(trial.session, trial.table.name))
    else:
        trial.compact()
    trial.read_all()
    for read in READS[:3]:
        read(trial)
    cluster.check()
