"""Tables whose whole content is replaced again and again, and the versions that a read may see.

Each is called `latest`, in a database of its own, and one text reads them all. Versions have as
many rows as each other. So whatever is cached under too short a key gives a wrong answer.
"""

import threading
from pathlib import Path

from peers import duck
from soak.link import Link, RefusedError
from soak.reference import WrongAnswerError

ROWS = 2000
# How often a query starts, if its files are replaced under it each time.
TRIES = 20

_READ = "SELECT version, count(*), sum(n), sum(amount) FROM latest GROUP BY version"
_COLUMNS = "version BIGINT, n BIGINT, amount BIGINT"
FLAT = f"({_COLUMNS}, part BIGINT) STORED AS PARQUET"
PARTITIONED = f"({_COLUMNS}) PARTITIONED BY (part BIGINT) STORED AS PARQUET"
WAREHOUSE = f"({_COLUMNS}, part BIGINT) DUPLICATE KEY (version) DISTRIBUTED BY HASH (n)"


class Versions:
    """By INSERT OVERWRITE. No two tables share a version, given `first`s that are far apart."""

    def __init__(self, database: str, definition: str, first: int) -> None:
        self.database, self._definition = database, definition
        # No read that starts now may see one older than `_floor`.
        self._floor = self._newest = first
        self._floor_lock, self._writing = threading.Lock(), threading.Lock()

    def create(self, link: Link) -> None:
        link.rows(f"CREATE DATABASE {self.database}")
        link.rows(f"CREATE TABLE latest {self._definition}", self.database)
        self.replace(link)

    def replace(self, link: Link) -> bool:
        """Writers do not overlap, so that versions only rise. False if another is at work."""
        if not self._writing.acquire(blocking=False):
            return False
        try:
            self._newest += 1
            self._write(link, self._newest)
            self._raise_floor(self._newest)
        finally:
            self._writing.release()
        return True

    def check(self, link: Link) -> None:
        while True:
            floor = self._floor
            try:
                rows = link.rows(_READ, self.database)
                break
            except RefusedError as error:
                if "were replaced" not in error.message or self._newest - floor < TRIES:
                    raise
        total = sum(range(ROWS))
        for version in range(floor, self._newest + 1):
            if [list(row) for row in rows] == [[version, ROWS, total, total + ROWS * version]]:
                return self._raise_floor(version)
        raise WrongAnswerError(
            f"{self.database} gave {rows}, not one whole version from {floor} to {self._newest}"
        )

    def _write(self, link: Link, version: int) -> None:
        link.rows(f"INSERT OVERWRITE TABLE latest {_content(version)}", self.database)

    def _raise_floor(self, version: int) -> None:
        with self._floor_lock:
            self._floor = max(self._floor, version)


class Swapped(Versions):
    """By another program, which puts a file of the same name and size in place of the old one."""

    def __init__(self, database: str, folder: Path, first: int) -> None:
        super().__init__(database, f"{FLAT} LOCATION '{folder}'", first)
        folder.mkdir()
        self._folder, self._duck = folder, duck.connect()
        # Nothing is promised to a query whose file another program changes under it.
        self._in_use = threading.Lock()

    def check(self, link: Link) -> None:
        with self._in_use:
            super().check(link)

    def _write(self, link: Link, version: int) -> None:
        staged = self._folder / "_staged"
        self._duck.execute(
            f"COPY ({_content(version)}) TO '{staged}' (FORMAT parquet, CODEC uncompressed)"
        )
        with self._in_use:
            staged.rename(self._folder / "rows.parquet")


def _content(version: int) -> str:
    return (
        f"SELECT CAST({version} AS BIGINT) AS version, id AS n, id + {version} AS amount, "
        f"id % 3 AS part FROM range({ROWS}) AS numbers (id)"
    )
