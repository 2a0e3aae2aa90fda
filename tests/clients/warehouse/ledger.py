"""Random statements on a table of each key model, and the state that each would leave.

A load has `KEYS` rows in each partition that it writes, all with one slot and one value. So the
state of a table is small: the values that it has for each partition and slot.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass

from .cluster import MODELS

KEYS = 300
SLOTS = 3
BOUNDS = ['[("0"), ("1"))', '[("1"), ("2"))']


@dataclass
class Content:
    model: str
    values: dict[tuple[int, int], list[int]]

    def add(self, partitions, slot, value):
        for partition in partitions:
            old = self.values.get((partition, slot), [])
            merged = {"DUPLICATE": [*old, value], "AGGREGATE": [sum(old) + value]}
            self.values[partition, slot] = merged.get(self.model, [value])

    def remove(self, partitions, slots=range(SLOTS)):
        for partition in partitions:
            for slot in slots:
                self.values.pop((partition, slot), None)

    def summary(self):
        return sorted(
            (*place, value, KEYS, sum(range(KEYS)))
            for place, values in self.values.items()
            for value in values
        )


@dataclass(frozen=True)
class Step:
    sql: str
    # Changes the contents by table name, as the statement would.
    effect: Callable = lambda _: None


class Ledger:
    def __init__(self, random):
        self.random, self.stamp = random, 0
        self.tables = {f"t{place}": Content(model, {}) for place, model in enumerate(MODELS)}

    def creations(self):
        partitions = ", ".join(f"PARTITION p{p} VALUES {one}" for p, one in enumerate(BOUNDS))
        return [
            f"CREATE TABLE {name} (p INT, slot INT, k INT, "
            f"v BIGINT {'SUM' * (content.model == 'AGGREGATE')}) {content.model} KEY (p, slot, k) "
            f"PARTITION BY RANGE (p) ({partitions}) DISTRIBUTED BY HASH (k) BUCKETS 3"
            for name, content in self.tables.items()
        ]

    def acknowledge(self, step):
        step.effect(self.tables)

    def settle(self, session, doubtful):
        """The tables have all or nothing of the step, if there is one. Says whether it is lost."""
        sql = "SELECT p, slot, v, count(*), sum(k) FROM {} GROUP BY p, slot, v"
        found = {name: sorted(session.rows(sql.format(name))) for name in self.tables}
        without = _summaries(self.tables)
        if doubtful is None:
            assert found == without
            return False
        applied = copy.deepcopy(self.tables)
        doubtful.effect(applied)
        if found != without:
            assert found == _summaries(applied), f"{doubtful.sql} began with {without}"
            self.tables = applied
        return found != _summaries(applied)

    def load(self, name, verb, partitions, clause=""):
        self.stamp += 1
        slot, value = self.random.randrange(SLOTS), self.stamp
        span = f"{partitions[0] * KEYS}, {(partitions[-1] + 1) * KEYS}"

        def effect(tables):
            tables[name].remove(partitions if verb == "OVERWRITE" else [])
            tables[name].add(partitions, slot, value)

        rows = f"SELECT id DIV {KEYS}, {slot}, id % {KEYS}, {value} FROM range({span})"
        return Step(f"INSERT {verb} {name} {clause} {rows}", effect)

    def any_table(self):
        return self.random.choice(list(self.tables))

    def inserts(self):
        return [self.load(self.any_table(), "INTO", [0, 1])]

    def overwrites(self):
        if self.random.random() < 0.5:
            return [self.load(self.any_table(), "OVERWRITE", [0, 1])]
        return [self.load(self.any_table(), "OVERWRITE", [1], "PARTITION (p1)")]

    def modifications(self):
        name, slot = self.any_table(), self.random.randrange(SLOTS)
        [primary] = [name for name, content in self.tables.items() if content.model == "PRIMARY"]

        def negate(tables):
            values = tables[primary].values
            values.update({place: [-value] for place, [value] in values.items()})

        return [
            self.load(primary, "INTO", [0, 1]),
            Step(f"UPDATE {primary} SET v = -v WHERE k >= 0", negate),
            self.load(name, "INTO", [0, 1]),
            Step(
                f"DELETE FROM {name} WHERE slot = {slot}",
                lambda tables: tables[name].remove([0, 1], [slot]),
            ),
        ]

    def replacements(self):
        name = self.any_table()
        load = self.load(name, "OVERWRITE", [0, 1], "TEMPORARY PARTITION (n0, n1)")
        alter = f"ALTER TABLE {name}"
        return [
            *(
                Step(f"{alter} ADD TEMPORARY PARTITION n{p} VALUES {one}")
                for p, one in enumerate(BOUNDS)
            ),
            Step(load.sql),
            Step(
                f"{alter} REPLACE PARTITION (p0, p1) WITH TEMPORARY PARTITION (n0, n1)", load.effect
            ),
        ]

    def swaps(self):
        a, b = self.random.sample(list(self.tables), 2)
        return [
            Step(
                f"ALTER TABLE {a} SWAP WITH {b}",
                lambda tables: tables.update({a: tables[b], b: tables[a]}),
            )
        ]

    def compactions(self):
        name = self.any_table()
        return [self.load(name, "INTO", [0, 1]), Step(f"ALTER TABLE {name} COMPACT")]


def _summaries(tables):
    return {name: content.summary() for name, content in tables.items()}
