"""A Parquet table gives the same rows from the cache of decoded pages as from its files."""

import os
import re
import time

import duckdb
import pytest

from . import columnar
from .columnar import CHECKSUMS, DECLARED, rows

ours = columnar.ours

# A column is cached as it is read for the second time.
RUNS = 3


def backdate(folder):
    """A file that has only just been written is not cached."""
    for file in folder.rglob("*.parquet"):
        os.utime(file, (1e9, 1e9))


def write(file, query):
    file.parent.mkdir(parents=True, exist_ok=True)
    duckdb.sql(f"COPY ({query}) TO '{file}' (ROW_GROUP_SIZE 10240, COMPRESSION uncompressed)")


def figure(session, name, query):
    plan = "\n".join(line for (line,) in session.run(f"EXPLAIN ANALYZE {query}"))
    return sum(float(number) for number in re.findall(rf"\b{name}=([\d.]+)", plan))


def repeated(session, query):
    """The answer, which must not change as the query's columns come into the cache."""
    first, *later = [session.run(query) for _ in range(RUNS)]
    assert later == [first] * len(later), query
    return first


@pytest.fixture
def numbers(ours, tmp_path):
    write(tmp_path / "t/a.parquet", "SELECT range AS id, range % 7 AS n FROM range(40000)")
    backdate(tmp_path)
    return ours.table(tmp_path / "t", "USING parquet")


def test_every_type_is_the_same_from_the_cache(ours, tmp_path):
    table = ours.table(tmp_path / "t", "USING parquet", DECLARED)
    ours.run(f"INSERT INTO {table} {rows(9000)}")
    backdate(tmp_path)
    assert repeated(ours, CHECKSUMS.format(table)) == ours.run(CHECKSUMS.format(f"({rows(9000)})"))
    assert figure(ours, "pages_cached", CHECKSUMS.format(table)) > 0
    for condition in [
        "tiny BETWEEN -3 AND 40 AND word <> 'é1' AND price > 12.25",
        "day >= DATE '1960-01-01' AND text LIKE '%12%3%' AND small IS NOT NULL",
        "word IS NULL OR outliers < steps",
    ]:
        query = f"SELECT count(*), sum(id), min(word) FROM {{}} WHERE {condition}"
        assert ours.run(query.format(table)) == ours.run(query.format(f"({rows(9000)})"))


def test_only_what_is_read_again_is_kept_and_then_no_file_is_read(ours, numbers):
    query = f"SELECT sum(n) FROM {numbers} WHERE id < 5000"
    assert [figure(ours, "pages_cached", query) for _ in range(RUNS)] == [0, 0, 4]
    assert figure(ours, "bytes_scanned", query) == 0
    assert figure(ours, "row_groups_skipped", query) == 3


def test_cached_and_other_columns_and_row_groups_are_read_together(ours, numbers):
    repeated(ours, f"SELECT count(id) FROM {numbers} WHERE id BETWEEN 11000 AND 12000")
    query = f"SELECT id, n FROM {numbers} WHERE id % 1000 = 1 ORDER BY id"
    assert repeated(ours, query) == [(id, id % 7) for id in range(1, 40000, 1000)]


def test_a_file_that_is_replaced_by_one_of_its_size_and_time_is_read_anew(ours, tmp_path):
    file = tmp_path / "t/a.parquet"
    write(file, "SELECT 0 AS n FROM range(100)")
    table, size = ours.table(file.parent, "USING parquet"), file.stat().st_size
    for value in (1, 2):
        write(file, f"SELECT {value} AS n FROM range(100)")
        backdate(tmp_path)
        assert file.stat().st_size == size
        assert repeated(ours, f"SELECT sum(n) FROM {table}") == [(value * 100,)]


def test_a_file_that_may_still_change_within_its_second_is_not_cached(ours, numbers, tmp_path):
    file, query = tmp_path / "t/a.parquet", f"SELECT sum(n) FROM {numbers}"
    os.utime(file, (time.time() + 3600,) * 2)
    assert [figure(ours, "pages_cached", query) for _ in range(RUNS)] == [0] * RUNS


def test_tables_that_declare_one_file_differently_each_get_their_own_values(ours, tmp_path):
    write(tmp_path / "t/a.parquet", "SELECT 'a  ' AS s, 7::INT AS n")
    backdate(tmp_path)
    for columns, expected in [
        ("s STRING, n INT, other INT", (3, "7", None)),
        ("s CHAR(5), n DOUBLE, other INT", (1, "7.0", None)),
    ]:
        table = ours.table(tmp_path / "t", "USING parquet", columns)
        assert repeated(ours, f"SELECT length(s), string(n), other FROM {table}") == [expected]


def test_a_join_skips_the_partitions_that_have_no_partner(ours, tmp_path):
    for day in range(6):
        write(tmp_path / f"t/day={day}/a.parquet", f"SELECT range + {day} AS n FROM range(1000)")
    write(tmp_path / "days/a.parquet", "SELECT 2::INT AS day UNION ALL SELECT 3")
    backdate(tmp_path)
    facts = ours.table(tmp_path / "t", "USING parquet PARTITIONED BY (day)", "n BIGINT, day INT")
    ours.run(f"MSCK REPAIR TABLE {facts}")
    days = ours.table(tmp_path / "days", "USING parquet")
    query = f"SELECT day, min(n) FROM {facts} JOIN {days} USING (day) GROUP BY day ORDER BY day"
    assert repeated(ours, query) == [(2, 2), (3, 3)]
    assert figure(ours, "row_groups_skipped", query) == 4


def test_a_file_whose_writer_left_the_total_of_rows_at_zero_gives_its_rows(ours, tmp_path):
    file = tmp_path / "t/a.parquet"
    write(file, "SELECT range AS n FROM range(10)")
    # In the footer, the total comes just before the list of one row group.
    total, content = b"\x16\x14\x19\x1c", file.read_bytes()
    assert content.count(total) == 1
    file.write_bytes(content.replace(total, b"\x16\x00\x19\x1c"))
    backdate(tmp_path)
    table = ours.table(file.parent, "USING parquet")
    assert repeated(ours, f"SELECT count(*), sum(n) FROM {table}") == [(10, 45)]
