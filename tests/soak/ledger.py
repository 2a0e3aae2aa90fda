"""Tables that only grow, by numbered batches, and what is known of each batch."""

import threading
from collections import Counter
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from soak.link import Link
from soak.reference import WrongAnswerError

ROWS = 200
# A check reads one shelf, so that it costs as much in the last minute as in the first.
SHELF_BATCHES = 25

_COLUMNS = "batch BIGINT, n BIGINT, amount BIGINT"
# A repeated write would double a batch. A primary key would hide that.
_WAREHOUSE = (
    f"(shelf BIGINT, {_COLUMNS}) DUPLICATE KEY (shelf, batch) DISTRIBUTED BY HASH (n) BUCKETS 2"
)
_PARQUET = f"({_COLUMNS}) PARTITIONED BY (shelf BIGINT, half BIGINT) STORED AS PARQUET"


class Fate(Enum):
    # It is being written, or its client never learnt the outcome.
    UNKNOWN = "unknown"
    # It was acknowledged, or a query has seen it.
    PRESENT = "present"
    # The server said that it was cancelled.
    ABSENT = "absent"


@dataclass(frozen=True)
class Batch:
    number: int
    insert: str

    @property
    def shelf(self) -> int:
        return self.number // SHELF_BATCHES

    def write_csv(self, path: Path) -> None:
        lines = (f"{self.shelf},{self.number},{n},{n * self.number}\n" for n in range(ROWS))
        path.write_text("".join(lines))


class Ledger:
    def __init__(self, table: str, *, is_parquet: bool = False) -> None:
        self.table, self._is_parquet = table, is_parquet
        self._fates: list[Fate] = []
        self._lock = threading.Lock()

    def create(self, link: Link) -> None:
        link.rows(f"CREATE TABLE {self.table} {_PARQUET if self._is_parquet else _WAREHOUSE}")

    def new_batch(self) -> Batch:
        with self._lock:
            number = len(self._fates)
            self._fates.append(Fate.UNKNOWN)
        shelf, values = number // SHELF_BATCHES, f"{number}, id, id * {number}"
        # Two partitions make two files, so that half of a write could show.
        values = f"{values}, {shelf}, id % 2" if self._is_parquet else f"{shelf}, {values}"
        return Batch(number, f"INSERT INTO {self.table} SELECT {values} FROM range({ROWS})")

    def settle(self, number: int, fate: Fate) -> None:
        with self._lock:
            if self._fates[number] not in (Fate.UNKNOWN, fate):
                raise WrongAnswerError(
                    f"batch {number} of {self.table} was cancelled, and is there"
                )
            self._fates[number] = fate

    def check(self, link: Link, shelf: int | None = None) -> None:
        """Reads one shelf, or all."""
        with self._lock:
            due = {
                number
                for number, fate in enumerate(self._fates)
                if fate is Fate.PRESENT and shelf in (None, number // SHELF_BATCHES)
            }
        where = "" if shelf is None else f"WHERE shelf = {shelf}"
        rows = link.rows(
            f"SELECT batch, count(*), sum(n), sum(amount) FROM {self.table} {where} GROUP BY batch"
        )
        total = sum(range(ROWS))
        for number, *figures in rows:
            if not isinstance(number, int) or not 0 <= number < len(self._fates):
                raise WrongAnswerError(f"{self.table} has a batch {number} that nobody wrote")
            if figures != [ROWS, total, total * number]:
                raise WrongAnswerError(f"batch {number} is not whole and single: {figures}")
            self.settle(number, Fate.PRESENT)
            due.discard(number)
        if due:
            raise WrongAnswerError(f"{self.table} has lost the batches {sorted(due)}")

    def counts(self) -> Counter[Fate]:
        return Counter(self._fates)
