"""Generated queries give the same answers with rewriting on and off, whatever has been written.

`SKEP_SEEDS=30` runs that many seeds, and `SKEP_SEEDS=10-30` a part of them.
"""

import itertools
import os
from collections import Counter
from random import Random

import pytest

from .queries import CONSTANTS, DAYS, query_near, random_view, sale
from .rewriting import create_view, refresh, views_read

SEEDS = range(*map(int, os.environ.get("SKEP_SEEDS", "2").split("-")))
VIEWS, QUERIES = 6, 6

COLUMNS = (
    "id BIGINT, day DATE, shop INT, item INT, tag STRING, qty INT, big BIGINT, "
    "price DECIMAL(10,2), wide DECIMAL(38,2), ratio DOUBLE"
)


class Trial:
    def __init__(self, session, seed):
        self.session, self.random, self.ids = session, Random(f"{seed} rewrite"), itertools.count()
        self.is_extreme = seed % 2 == 1
        self.has_key = self.random.random() < 0.5
        session.run(
            f"CREATE DATABASE seed{seed}",
            f"USE seed{seed}",
            f"CREATE TABLE sales ({COLUMNS}) {'PRIMARY' if self.has_key else 'DUPLICATE'} "
            "KEY (id, day) PARTITION BY date_trunc('day', day) DISTRIBUTED BY HASH (id) BUCKETS 1",
            "CREATE TABLE shops (shop INT, region STRING, size INT) DUPLICATE KEY (shop) "
            "DISTRIBUTED BY RANDOM BUCKETS 1",
            "CREATE TABLE items (item INT, kind STRING, weight INT) STORED AS PARQUET",
        )
        self.insert_sales(60)
        self.overwrite_shops()
        self.overwrite_items()
        self.views = {}
        for number in range(VIEWS):
            by = [None, "c0", "date_trunc('month', c0)"][number % 3]
            view = self.views[f"v{number}"] = random_view(self.random, is_partitioned=bool(by))
            print(f"v{number} by {by}: {view.as_view()}")
            create_view(session, f"v{number}", view.as_view(), f"PARTITION BY {by}" if by else "")

    def run(self, sql):
        print(sql[:200])
        self.session.run(sql)

    def insert_sales(self, count=1):
        rows = (sale(self.random, next(self.ids), is_extreme=self.is_extreme) for _ in range(count))
        self.run(f"INSERT INTO sales VALUES {', '.join(rows)}")

    def rows_of(self, names):
        def row():
            cells = [range(6), CONSTANTS[names], range(4)]
            return ", ".join(str(self.random.choice([*cell, "NULL"])) for cell in cells)

        return ", ".join(f"({row()})" for _ in range(8))

    def overwrite_shops(self):
        self.run(f"INSERT OVERWRITE shops VALUES {self.rows_of('h.region')}")

    def overwrite_items(self):
        self.run(f"INSERT OVERWRITE TABLE items VALUES {self.rows_of('i.kind')}")

    def delete(self):
        day, shop = self.random.choice(DAYS), self.random.randrange(5)
        self.run(f"DELETE FROM sales WHERE day = '{day}' AND shop >= {shop}")

    def update(self):
        if not self.has_key:
            return self.run("ALTER TABLE sales COMPACT")
        return self.run(f"UPDATE sales SET qty = qty - 1 WHERE day = '{self.random.choice(DAYS)}'")

    def partition(self):
        partitions = self.session.records("SHOW PARTITIONS FROM sales")
        return self.random.choice(sorted(one["PartitionName"] for one in partitions))

    def truncate_partition(self):
        self.run(f"TRUNCATE TABLE sales PARTITION ({self.partition()})")

    def drop_partition(self):
        self.run(f"ALTER TABLE sales DROP PARTITION {self.partition()}")

    def truncate(self):
        self.run(f"TRUNCATE TABLE {self.random.choice(['sales', 'sales', 'shops', 'items'])}")

    def refill(self):
        self.insert_sales(30)
        self.random.choice([self.overwrite_shops, self.overwrite_items])()

    def refresh(self, share):
        for name in self.views:
            if self.random.random() < share:
                print(f"refresh {name}")
                refresh(self.session, name)

    def ask(self):
        view = self.random.choice(list(self.views.values()))
        return views_read(self.session, query_near(self.random, view).as_query())


@pytest.mark.parametrize("seed", SEEDS)
def test_rewriting_changes_no_answer_between_writes_truncates_and_refreshes(session, seed):
    trial, tally = Trial(session, seed), Counter()
    small = [Trial.insert_sales, Trial.delete, Trial.update]
    small += [Trial.truncate_partition, Trial.drop_partition, Trial.insert_sales]
    changes = trial.random.sample([*small, Trial.overwrite_shops], len(small) + 1)
    place = trial.random.randrange(len(changes))
    changes[place:place] = [Trial.truncate, Trial.refill]
    for change in changes:
        # Queries meet views that are fresh, partly fresh and stale.
        for step in (lambda: trial.refresh(0.7), lambda change=change: change(trial)):
            step()
            for _ in range(QUERIES):
                views = trial.ask()
                tally.update(all=1, rewritten=bool(views), unioned=any("+" in one for one in views))
    print(tally)
    assert tally["rewritten"] >= tally["all"] / 8
    assert tally["unioned"] >= 2
