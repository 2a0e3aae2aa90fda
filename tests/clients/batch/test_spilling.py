"""Sorts, aggregates and windows under a small memory limit, and the files that they spill to."""

import os
import re
import resource
import stat
from contextlib import suppress
from pathlib import Path

import pytest
from protocol.client import HUGE, refused
from protocol.waiting import kill, until

import peers.skep

LIMIT = {"worker.memory_limit": "4MiB"}
ROWS = 50_000
# `word` is too long to lie in its string view. It repeats once, and is sometimes NULL.
TABLE = f"""
    CREATE TABLE t STORED AS PARQUET AS
    SELECT id, id * 7919 % {ROWS} AS scattered, id % 3 AS few, id % 500 AS many,
        if(id % 97 = 0, NULL, concat(repeat('honey', 20), id * 7919 % {ROWS // 2})) AS word
    FROM range({ROWS})
"""
WHOLE = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
QUERIES = {
    "a sort": "SELECT id, row_number() OVER (ORDER BY few DESC, scattered), word FROM t",
    "a large limit": "SELECT id, word FROM t ORDER BY word DESC, id LIMIT 30000 OFFSET 5",
    "many groups": """
        SELECT word, few, count(*), avg(id), min(concat(word, id)), sum(id) FILTER (WHERE many < 9)
        FROM t GROUP BY word, few""",
    "groups with a constant key": "SELECT few, word, id FROM t WHERE few = 1 GROUP BY ALL",
    "groups of a sorted input": """
        SELECT few, word, count(*), max(n)
        FROM (SELECT *, rank() OVER (ORDER BY few) AS n FROM t) GROUP BY few, word""",
    "groups of a sorted input, in stretches short and long": """
        SELECT stretch, word, count(*), max(n), row_number() OVER (ORDER BY stretch) > 0
        FROM (SELECT *, rank() OVER (ORDER BY stretch) AS n
            FROM (SELECT *, if(few = 0, many * 9, 99) AS stretch FROM t))
        GROUP BY stretch, word""",
    "distinct": "SELECT DISTINCT word, few FROM t",
    "one distinct count": "SELECT count(DISTINCT word) FROM t",
    "distinct aggregates of all rows": """
        SELECT count(DISTINCT word), count(DISTINCT word, few), sum(DISTINCT scattered), max(id),
            avg(DISTINCT id), sum(DISTINCT CAST(id AS DECIMAL(9, 2))), sum(DISTINCT nullif(id, id))
        FROM t""",
    "distinct aggregates of few groups": """
        SELECT few, count(DISTINCT concat(word, id)), count(DISTINCT word), count(*),
            sum(DISTINCT if(few = 1, NULL, id)), count(DISTINCT id) FILTER (WHERE many > 9)
        FROM t GROUP BY few""",
    "grouping sets": "SELECT word, few, grouping_id(), sum(id) FROM t GROUP BY ROLLUP (word, few)",
    "lists": "SELECT many, sort_array(collect_list(word)) FROM t GROUP BY many",
    "percentiles": """
        SELECT many, median(id * n), percentile(scattered + n, 0.9)
        FROM t LATERAL VIEW explode(sequence(1, 4)) AS n GROUP BY many""",
    "bitmaps": """
        SELECT id % 20000, bitmap_union_count(to_bitmap(scattered * 100000)) FROM t GROUP BY 1""",
    "union": "SELECT word FROM t UNION SELECT concat(word, few) FROM t WHERE few = 0",
    "intersect": "SELECT word FROM t INTERSECT SELECT word FROM t WHERE few = 0",
    "except all": "SELECT word FROM t EXCEPT ALL SELECT word FROM t WHERE few = 0",
    "whole windows": f"""
        SELECT id, max(word) OVER (PARTITION BY many), ntile(7) OVER w, last(id) OVER (w {WHOLE})
        FROM t WINDOW w AS (PARTITION BY many ORDER BY scattered)""",
    "sliding windows": """
        SELECT id, word, lead(word) OVER w, sum(id) FILTER (WHERE word LIKE '%7') OVER w
        FROM t WINDOW w AS (PARTITION BY concat('a rather long key ', many) ORDER BY scattered)""",
    "a window partition larger than memory": """
        SELECT id, word, sum(id) OVER (), count(word) OVER (PARTITION BY few),
            cume_dist() OVER (PARTITION BY few ORDER BY many)
        FROM t""",
    "one after another": """
        SELECT word, n, sum(n) OVER (PARTITION BY right(word, 2))
        FROM (SELECT word, count(DISTINCT few) + count(DISTINCT id) AS n FROM t GROUP BY word)
        ORDER BY n, word LIMIT 20000""",
}
SECRET = "royal jelly"
ENDLESS_SORT = f"SELECT id, concat('{SECRET} ', id) AS s FROM {HUGE} ORDER BY id * 7919 % 1000003"


@pytest.fixture(scope="module")
def servers(skep_binary, tmp_path_factory):
    """One with no limit to speak of and one with a small one, on the same data."""
    data = tmp_path_factory.mktemp("data")
    with (
        peers.skep.serve(skep_binary, data_dir=data) as roomy,
        peers.skep.serve(skep_binary, data_dir=data, settings=LIMIT) as cramped,
    ):
        yield roomy, cramped


@pytest.fixture
def sessions(servers, connect):
    roomy, cramped = (connect(to=server) for server in servers)
    roomy.run(TABLE.replace("TABLE", "TABLE IF NOT EXISTS"))
    return roomy, cramped


@pytest.fixture
def spilling(start_skep, connect, tmp_path):
    """Starts a server that spills to two folders, and gives it with a session."""

    def start(**settings):
        for name in "ab":
            (tmp_path / name).mkdir()
        settings = {f"spill.{key}": value for key, value in settings.items()}
        folders = {"spill.folders": f"{tmp_path}/a,{tmp_path}/b"}
        server = start_skep(settings=LIMIT | folders | settings)
        return server, connect(to=server)

    return start


def answer(session, sql):
    """The rows, and whether the statement spilled."""
    operation = session.execute(sql)
    rows = operation.rows(20_000)
    spilled = until(lambda: re.search(r"spilled ([\d.]+)", " ".join(operation.log())))
    operation.close()
    return rows, float(spilled[1]) > 0


def digest(sql):
    return f"SELECT count(*), sum(hash(*)) FROM ({sql})"


def shuffled(rows):
    return f"SELECT concat('{SECRET} ', id * 7919 % {rows}) AS s FROM range({rows})"


def open_files(server, folder):
    """By the way to each through /proc, since they have no names: the folder that it is in."""
    found = {}
    for worker in server.workers():
        with suppress(FileNotFoundError, ProcessLookupError):
            for link in Path(f"/proc/{worker.pid}/fd").iterdir():
                with suppress(FileNotFoundError):
                    if (target := link.readlink()).is_relative_to(folder):
                        found[link] = target.parent
    return found


def until_both_folders_are_used(server, folder):
    return until(lambda: len(set((files := open_files(server, folder)).values())) == 2 and files)


@pytest.mark.parametrize("name", QUERIES)
def test_a_query_that_spills_gives_the_answer_of_one_that_does_not(sessions, name):
    (expected, roomy_spilled), (rows, spilled) = (
        answer(session, digest(QUERIES[name])) for session in sessions
    )
    assert rows == expected
    assert (roomy_spilled, spilled) == (False, True)


@pytest.mark.parametrize("encrypt", ["false", "true"])
def test_spilled_rows_come_back_in_order(spilling, encrypt):
    _, session = spilling(encrypt=encrypt)
    expected = sorted((f"{SECRET} {number}",) for number in range(ROWS))
    assert answer(session, f"{shuffled(ROWS)} ORDER BY s") == (expected, True)


def test_an_exchange_compresses_its_file_and_reads_it_while_it_is_still_written(spilling):
    _, session = spilling(max_size="20MiB")
    # A batch of these is more than the limit, so that every one goes through the file.
    wide = "SELECT id, repeat(CAST(id % 10 AS STRING), 9000) AS s FROM range(0, 6000, 1, 2)"
    sql = f"SELECT max(s) FROM ({wide}) GROUP BY id"
    plan = [line for (line,) in session.rows(f"EXPLAIN ANALYZE {sql}")]
    assert any(re.search("RepartitionExec.*spill_count=[1-9]", line) for line in plan), plan
    assert session.value(f"SELECT sum(length(m)) FROM ({sql}) AS t(m)") == 6000 * 9000


@pytest.mark.parametrize("kind", ["STORED AS PARQUET", "DISTRIBUTED BY HASH (id)"])
def test_a_write_of_more_than_fits_finishes(sessions, kind):
    _, session = sessions
    query = "SELECT id, word, count(*) OVER (PARTITION BY word) AS n FROM t"
    session.run("DROP TABLE IF EXISTS copy", f"CREATE TABLE copy {kind} AS {query}")
    session.run("INSERT INTO copy SELECT id, word, 0 FROM t ORDER BY scattered")
    assert session.rows("SELECT count(*), sum(id) FROM copy") == [(2 * ROWS, 2 * sum(range(ROWS)))]


@pytest.mark.parametrize(
    ("sql", "what"),
    [
        ("SELECT collect_list(word) FROM t", "One group of an aggregate"),
        ("SELECT max(word) OVER (ORDER BY id DIV 1000000) FROM t", "One partition of a window"),
        ("SELECT ntile(2) OVER (ORDER BY id) FROM range(900000)", "One partition of a window"),
    ],
)
def test_what_cannot_be_spilled_fails_and_is_named(sessions, sql, what):
    _, session = sessions
    with refused(f"{what} needs at least .* worker.memory_limit"):
        session.rows(digest(sql))


@pytest.mark.parametrize(("encrypt", "is_readable"), [("false", True), ("true", False)])
def test_text_reaches_the_disk_only_without_encryption(spilling, tmp_path, encrypt, is_readable):
    server, session = spilling(encrypt=encrypt)
    session.start(ENDLESS_SORT)
    files = until_both_folders_are_used(server, tmp_path)
    until(lambda: all(file.stat().st_size > 100_000 for file in files))

    for file in files:
        assert (SECRET.encode() in file.read_bytes()) == is_readable
        assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_a_changed_byte_in_an_encrypted_file_fails_the_statement(spilling, tmp_path):
    server, session = spilling(encrypt="true")
    operation = session.start(f"{shuffled(4 * ROWS)} ORDER BY s")
    file = next(iter(until_both_folders_are_used(server, tmp_path)))
    until(lambda: file.stat().st_size > 1000)
    with file.open("r+b") as opened:
        [byte] = os.pread(opened.fileno(), 1, 999)
        os.pwrite(opened.fileno(), bytes([byte ^ 1]), 999)

    assert "it has changed since it was written" in operation.wait().errorMessage


def test_files_are_compressed_and_the_quota_is_free_again_after_each_statement(spilling, tmp_path):
    server, session = spilling(max_size="3MiB")
    # Some 15 MB.
    wide = "SELECT id, concat(id, repeat('x', 500)) AS s FROM range(30000)"
    fits = digest(f"{wide} ORDER BY s LIMIT 29999")
    assert answer(session, fits)[1]
    until(lambda: not open_files(server, tmp_path))

    with refused(r"more than spill\.max_size \(3\.0 MiB\)"):
        session.rows(ENDLESS_SORT)
    until(lambda: not open_files(server, tmp_path))
    assert answer(session, fits)[1]


def test_a_cancel_removes_the_files(spilling, tmp_path):
    server, session = spilling()
    operation = session.start(ENDLESS_SORT)
    until_both_folders_are_used(server, tmp_path)
    operation.cancel()
    until(lambda: not open_files(server, tmp_path))


def test_a_killed_worker_leaves_no_files(spilling, tmp_path):
    server, session = spilling()
    operation = session.start(ENDLESS_SORT)
    file = next(iter(until_both_folders_are_used(server, tmp_path)))
    [worker] = [worker for worker in server.workers() if str(worker.pid) in file.parts]
    assert file.stat().st_nlink == 0

    kill(worker)
    operation.cancel()
    until(lambda: not open_files(server, tmp_path))
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a", "b"]


def test_running_out_of_open_files_is_explained(spilling, tmp_path):
    server, session = spilling()
    operation = session.start(ENDLESS_SORT)
    until_both_folders_are_used(server, tmp_path)
    for worker in server.workers():
        worker.rlimit(resource.RLIMIT_NOFILE, (worker.num_fds(), worker.num_fds()))
    assert "Raise the limit of open files" in operation.wait().errorMessage


@pytest.mark.parametrize(
    ("folder", "cause"),
    [("missing", "not an absolute path"), ("{}/missing", "no file can be made")],
)
def test_a_bad_folder_stops_the_server_from_starting(command, tmp_path, folder, cause):
    run = command("serve", "--port", "0", "--set", f"spill.folders={folder.format(tmp_path)}")
    assert run.returncode != 0
    assert re.search(f"spill.folders.*{cause}", run.stderr)
