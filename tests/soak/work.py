"""The kinds of work. Each checks its answers, and says whether it did what its name says."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from random import Random

from soak.killer import JOB_WORKER, Killer
from soak.ledger import Batch, Fate
from soak.link import CALL_SECONDS, CANCELLED, Link, RefusedError
from soak.over_rest import Rest
from soak.over_thrift import Thrift
from soak.reference import PARQUET, WAREHOUSE, Question, Reference, WrongAnswerError
from soak.tables import Tables

ENDLESS = f"SELECT sum(id % 7) FROM range({10**15})"
ENDLESS_ROWS = f"SELECT id, repeat(lpad(CAST(id AS STRING), 16, '0'), 40) FROM range({10**15})"
# A job is cancelled after this many deaths of its worker.
JOB_ATTEMPTS = 10


@dataclass(frozen=True)
class Turn:
    link: Link
    random: Random
    tables: Tables
    killer: Killer

    def any_database(self) -> str:
        return self.random.choice([PARQUET, WAREHOUSE])

    def moment(self) -> float:
        """From 0.1 ms to 100 ms, to meet a statement at any stage."""
        return 10 ** self.random.uniform(-4, -1)

    def toss(self) -> bool:
        return self.random.random() < 0.5


@dataclass(frozen=True)
class Kind:
    name: str
    weight: int
    run: Callable[[Turn], bool]
    protocols: tuple[str, ...] = (Thrift.protocol, Rest.protocol)


def query(choose: Callable[[Reference, Random], Question], database: str) -> Callable[[Turn], bool]:
    def run(turn: Turn) -> bool:
        question = choose(turn.tables.reference, turn.random)
        question.check(turn.link.rows(question.sql, database))
        return True

    return run


def large_result(turn: Turn) -> bool:
    question = turn.tables.reference.large(turn.random)
    turn.link.start(question.sql, turn.any_database())
    question.check([row for page in turn.link.pages() for row in page])
    return True


def insert(turn: Turn) -> bool:
    ledger = turn.random.choice(turn.tables.inserted)
    batch = ledger.new_batch()
    turn.link.rows(batch.insert)
    ledger.settle(batch.number, Fate.PRESENT)
    ledger.check(turn.link, batch.shelf)
    return True


def overwrite(turn: Turn) -> bool:
    table = turn.random.choice(turn.tables.overwritten)
    has_written = table.replace(turn.link)
    table.check(turn.link)
    return has_written


def swap_file(turn: Turn) -> bool:
    has_written = turn.tables.swapped.replace(turn.link)
    turn.tables.swapped.check(turn.link)
    return has_written


def read_replaced(turn: Turn) -> bool:
    turn.random.choice(turn.tables.replaced).check(turn.link)
    return True


def load(turn: Turn) -> bool:
    return _follow_load(turn, _submit_load(turn), is_cancelled=False)


def cancel_load(turn: Turn) -> bool:
    batch = _submit_load(turn)
    try:
        turn.link.rows(f"CANCEL LOAD WHERE LABEL = 'batch_{batch.number}'")
    except RefusedError as error:
        if "FINISHED already" not in error.message:
            raise
        return _follow_load(turn, batch, is_cancelled=False)
    return _follow_load(turn, batch, is_cancelled=True)


def _submit_load(turn: Turn) -> Batch:
    batch = turn.tables.loaded.new_batch()
    path = turn.tables.folder / f"{batch.number}.csv"
    batch.write_csv(path)
    turn.link.rows(
        f"LOAD LABEL batch_{batch.number} (DATA INFILE ('{path}') INTO TABLE "
        f"{turn.tables.loaded.table} COLUMNS TERMINATED BY ',') WITH BROKER"
    )
    return batch


def _follow_load(turn: Turn, batch: Batch, is_cancelled: bool) -> bool:
    start, ledger = time.monotonic(), turn.tables.loaded
    while True:
        shown = turn.link.rows(f"SHOW LOAD WHERE LABEL = 'batch_{batch.number}'")
        if len(shown) != 1:
            raise WrongAnswerError(f"an acknowledged load is listed as {shown}")
        if (state := shown[0][2]) in ("FINISHED", "CANCELLED"):
            break
        if (waited := time.monotonic() - start) > CALL_SECONDS:
            raise TimeoutError(f"the load has not ended: {shown}")
        time.sleep(min(0.05 + waited / 4, 1))
    has_died_often = turn.killer.kills_since(start, JOB_WORKER) >= JOB_ATTEMPTS
    if (state == "CANCELLED") != is_cancelled and (is_cancelled or not has_died_often):
        raise WrongAnswerError(f"the load should not be {state}: {shown}")
    ledger.settle(batch.number, Fate.PRESENT if state == "FINISHED" else Fate.ABSENT)
    ledger.check(turn.link, batch.shelf)
    return (state == "CANCELLED") == is_cancelled


def cancel_query(turn: Turn) -> bool:
    turn.link.start(ENDLESS)
    time.sleep(turn.moment())
    turn.link.cancel()
    with _cancelled():
        next(turn.link.pages())
    return True


def cancel_fetch(turn: Turn) -> bool:
    pages = _start_endless_rows(turn)
    turn.link.cancel()
    with _cancelled():
        next(pages)
    return True


def cancel_insert(turn: Turn) -> bool:
    """Either outcome is right, as long as the table agrees with it."""
    ledger = turn.random.choice(turn.tables.inserted)
    batch, fate = ledger.new_batch(), Fate.PRESENT
    turn.link.start(batch.insert)
    time.sleep(turn.moment() / 10)
    turn.link.cancel()
    try:
        list(turn.link.pages())
    except RefusedError as error:
        if error.state != CANCELLED:
            raise
        fate = Fate.ABSENT
    ledger.settle(batch.number, fate)
    ledger.check(turn.link, batch.shelf)
    return True


def drop_in_query(turn: Turn) -> bool:
    # Hanging up cancels a REST statement. A Thrift one belongs to its session, and runs to its end.
    is_rest = isinstance(turn.link, Rest)
    sql = ENDLESS if is_rest else turn.tables.reference.tpch(turn.random).sql
    turn.link.drop_in_statement(sql, turn.any_database(), turn.moment(), turn.toss())
    return True


def drop_in_insert(turn: Turn) -> bool:
    ledger = turn.random.choice(turn.tables.inserted)
    batch = ledger.new_batch()
    turn.link.drop_in_statement(batch.insert, "default", turn.moment(), turn.toss())
    ledger.check(turn.link, batch.shelf)
    return True


def drop_with_temporary_table(turn: Turn) -> bool:
    """Its files are in the gateway's scratch folder until the session expires."""
    question, database = turn.tables.reference.lookup(turn.random), turn.any_database()
    name = f"kept_{turn.random.getrandbits(64)}"
    turn.link.rows(f"CREATE TEMPORARY TABLE {name} AS {question.sql}", database)
    question.check(turn.link.rows(f"SELECT * FROM {name}", database))
    turn.link.drop_in_statement(f"SELECT * FROM {name}", database, turn.moment(), turn.toss())
    return True


def drop_in_fetch(turn: Turn) -> bool:
    # Seldom, as each of these holds 32 MiB of spool, and a parked query, until it expires.
    if turn.random.random() < 0.1:
        _start_endless_rows(turn)
    else:
        question = turn.tables.reference.large(turn.random)
        turn.link.start(question.sql, turn.any_database())
        page = next(turn.link.pages())
        Question(question.sql, question.answer[: len(page) or 1]).check(page)
    turn.link.drop_in_fetch(turn.toss())
    return True


def _start_endless_rows(turn: Turn) -> Iterator[object]:
    """Checks the first pages, and gives the rest."""
    turn.link.start(ENDLESS_ROWS)
    pages = turn.link.pages()
    rows = [row for page in islice(pages, 2) for row in page]
    is_distinct = len({number for number, _ in rows}) == len(rows)
    if not rows or not is_distinct or any(text != f"{number:016}" * 40 for number, text in rows):
        raise WrongAnswerError("the rows of a range are missing, repeated or garbled")
    return pages


@contextmanager
def _cancelled() -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        if error.state != CANCELLED:
            raise
    else:
        raise WrongAnswerError("an endless query gave rows after it was cancelled")


KINDS = [
    Kind("lookup in Parquet", 15, query(Reference.lookup, PARQUET)),
    Kind("lookup in the warehouse", 15, query(Reference.lookup, WAREHOUSE)),
    Kind("join in Parquet", 6, query(Reference.join, PARQUET)),
    Kind("join in the warehouse", 6, query(Reference.join, WAREHOUSE)),
    Kind("TPC-H in Parquet", 6, query(Reference.tpch, PARQUET)),
    Kind("TPC-H in the warehouse", 6, query(Reference.tpch, WAREHOUSE)),
    Kind("large result", 4, large_result),
    Kind("insert", 6, insert),
    Kind("load", 3, load),
    Kind("overwrite", 4, overwrite),
    Kind("file swapped from outside", 2, swap_file),
    Kind("read of a replaced table", 15, read_replaced),
    Kind("cancel of a query", 2, cancel_query),
    Kind("cancel in a fetch", 1, cancel_fetch),
    Kind("cancel of an insert", 2, cancel_insert),
    Kind("cancel of a load", 1, cancel_load),
    Kind("drop in a query", 2, drop_in_query),
    Kind("drop in an insert", 2, drop_in_insert),
    Kind("drop with a temporary table", 1, drop_with_temporary_table, (Thrift.protocol,)),
    Kind("drop in a fetch", 2, drop_in_fetch),
]
