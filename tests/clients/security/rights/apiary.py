"""A database of alice's, to which bob is a stranger."""

import re
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest
from protocol.client import HiveError, Session

from ..conftest import ADMIN

RANGES = 'PARTITION BY RANGE(id) (PARTITION low VALUES LESS THAN ("10"))'
OLAP = (
    f"(id INT NOT NULL, nectar STRING) PRIMARY KEY(id) {RANGES} DISTRIBUTED BY HASH(id) BUCKETS 1"
)

# What makes each thing that a statement can name in braces. Its name is then `<database>.<key>`.
THINGS = {
    "comb": [
        "CREATE TABLE {comb} (id INT, nectar STRING) TBLPROPERTIES ('wax' = 'yellow')",
        "INSERT INTO {comb} VALUES (1, 'heather'), (2, 'clover')",
    ],
    "frames": [
        "CREATE TABLE {frames} (id INT, nectar STRING) PARTITIONED BY (site STRING)",
        "INSERT INTO {frames} VALUES (1, 'heather', 'moor')",
    ],
    "outside": [
        "CREATE EXTERNAL TABLE {outside} (id INT, nectar STRING) PARTITIONED BY (site STRING) "
        "LOCATION '{folder}/outside'",
        "INSERT INTO {outside} VALUES (1, 'heather', 'moor')",
    ],
    "cells": [f"CREATE TABLE {{cells}} {OLAP}", "INSERT INTO {cells} VALUES (1, 'heather')"],
    "spare": [
        f"CREATE TABLE {{spare}} {OLAP}",
        'ALTER TABLE {spare} ADD TEMPORARY PARTITION next VALUES LESS THAN ("10")',
    ],
    "indexed": [
        "CREATE TABLE {indexed} (id INT, nectar STRING, INDEX by_nectar (nectar) USING BITMAP) "
        "DUPLICATE KEY(id) DISTRIBUTED BY HASH(id) BUCKETS 1"
    ],
    "peephole": ["CREATE VIEW {peephole} AS SELECT id, nectar FROM {comb}"],
    "tally": [
        "CREATE MATERIALIZED VIEW {tally} REFRESH DEFERRED MANUAL "
        "AS SELECT nectar, count(*) AS n FROM {cells} GROUP BY nectar"
    ],
    "recount": [
        "CREATE MATERIALIZED VIEW {recount} REFRESH DEFERRED MANUAL AS SELECT id FROM {cells}"
    ],
}


def denied(pattern=""):
    return pytest.raises(HiveError, match=f"^Permission denied: .*{pattern}", check=_is_42501)


def _is_42501(error):
    return error.status.sqlState == "42501"


@dataclass
class Apiary:
    """Statements may name `{db}`, `{folder}` and any of THINGS, which is made when first named."""

    sessions: dict[str, Session]
    database: str
    folder: Path
    made: set[str]

    @classmethod
    def make(cls, sessions, root):
        database = f"d{uuid.uuid4().hex}"
        apiary = cls(sessions, database, root / database, set())
        (apiary.folder / "drop").mkdir(parents=True)
        (apiary.folder / "drop" / "rows.csv").write_text("3,lime\n")
        apiary.run("alice", "CREATE DATABASE {db}")
        apiary.run(ADMIN, "GRANT ALL ON URI '{folder}' TO USER alice")
        return apiary

    def fill(self, text):
        for name in re.findall(r"\{(\w+)\}", text):
            if name in THINGS and name not in self.made:
                self.made.add(name)
                self.run("alice", *THINGS[name])
        names = {name: f"{self.database}.{name}" for name in THINGS}
        names |= {"db": self.database, "folder": str(self.folder)}
        return re.sub(r"\{(\w+)\}", lambda found: names[found[1]], text)

    def run(self, user, *statements):
        for sql in statements:
            self.sessions[user].run(self.fill(sql))

    def rows(self, user, sql):
        return self.sessions[user].rows(self.fill(sql))

    def text(self, user, sql):
        return str(self.rows(user, sql))

    def grant(self, *rights, to="bob"):
        self.run(ADMIN, *(f"GRANT {right} TO USER {to}" for right in rights))

    def revoke(self, *rights, of="bob"):
        self.run(ADMIN, *(f"REVOKE {right} FROM USER {of}" for right in rights))

    def refuses(self, user, sql, pattern=""):
        """Returns the message."""
        sql = self.fill(sql)
        with denied(pattern) as caught:
            self.sessions[user].run(sql)
        return str(caught.value)
