"""Parquet and ORC files as the source of a load."""

import re
import uuid

import duckdb
import pytest
from tables import columnar

from .infile import Target

theirs = columnar.theirs

COUNT = 150_000
# Too random to compress, so that the file is large enough to be split.
NUMBERED = "SELECT id % 1000 AS k, id AS n, md5(cast(id AS STRING)) AS noise FROM {}"


@pytest.fixture(params=["parquet", "orc"])
def kind(request):
    return request.param


@pytest.fixture
def write(session, tmp_path, kind):
    """Saves a query's rows as a file, by default with the format's extension."""

    def write(query, name="f", extension=f".{kind}"):
        table = f"t{uuid.uuid4().hex}"
        folder = tmp_path / f"_{table}"
        session.run(
            f"CREATE EXTERNAL TABLE {table} STORED AS {kind} LOCATION '{folder}' AS {query}"
        )
        return columnar.data_file(folder).rename(tmp_path / f"{name}{extension}")

    return write


def by_duckdb(path, query, options=""):
    duckdb.connect().execute(f"COPY ({query}) TO '{path}' (FORMAT parquet{options})")
    return path


def test_fields_are_read_by_name(session, write):
    path = write("SELECT 'unused' AS other, 'a' AS v, 1 AS k")
    assert Target(session).loaded(path) == [(1, "a")]
    assert Target(session).loaded(path, "(K, Other) SET (v = upper(other))") == [(1, "UNUSED")]


def test_letter_case_is_ignored_in_names_and_extensions(session, tmp_path):
    path = by_duckdb(tmp_path / "F.PARQUET", """SELECT 'a' AS "V", 1 AS "K" """)
    assert Target(session).loaded(path) == [(1, "a")]


def test_the_format_is_declared_or_else_never_guessed(session, write, kind):
    path, table = write("SELECT 1 AS k, 'a' AS v", "000000_0", ""), Target(session)
    assert re.search(f"{path} is loaded as CSV.*FORMAT AS '{kind.upper()}'", table.failure(path))
    other = "orc" if kind == "parquet" else "parquet"
    assert f"{path} cannot be read as" in table.failure(path, f"FORMAT AS '{other}'")
    assert "only for CSV" in table.failure(path, f"FORMAT AS '{kind}' (skip_header = 1)")
    assert table.loaded(path, f"FORMAT AS '{kind.title()}'") == [(1, "a")]


def test_a_field_that_a_file_lacks_is_an_error_unless_set_gives_it(session, write, tmp_path):
    write("SELECT 1 AS k, 'a' AS v", "a")
    path, table = write("SELECT 2 AS k, 'b' AS value", "b"), Target(session)
    for clauses in ("", "(k, v)"):
        assert f"{path} has no field v. It has k, value" in table.failure(tmp_path / "*", clauses)
    assert table.loaded(path, "SET (v = 'set')") == [(2, "set")]
    rows = Target(session).loaded(tmp_path / "*", "SET (v = coalesce(v, 'none'))")
    assert rows == [(1, "a"), (2, "none")]


def test_placeholder_names_are_read_by_position(session, write):
    path = write("SELECT 1 AS _col0, 'a' AS _col1")
    assert Target(session).loaded(path) == [(1, "a")]
    assert Target(session).loaded(path, "(k, x) SET (v = upper(x))") == [(1, "A")]
    assert Target(session).loaded(path, "(_col1) SET (k = 7, v = _col1)") == [(7, "a")]
    wider = Target(session, "k INT, day VARCHAR(9), v VARCHAR(9)")
    assert re.search(f"{path}.*by position. It has 2.*needs 3", wider.failure(path))
    assert wider.loaded(path, "SET (day = 'set')") == [(1, "set", "a")]
    assert (1, None, "a") in wider.loaded(path, "(k, v, day)")


def test_files_whose_types_differ_keep_their_values(session, write, tmp_path):
    write("SELECT 1Y AS k, 1.25 AS price, 7 AS v, DATE '2025-03-14' AS at", "a")
    at = "TIMESTAMP '2025-03-14 10:00:00'"
    write(f"SELECT 9007199254740993 AS k, 100000 AS price, 'x' AS v, {at} AS at", "b")
    write("SELECT 3 AS k, 0.5 AS price, 0.5D AS v, date(NULL) AS at", "c")
    table = Target(session, "k BIGINT, price DECIMAL(9,2), v VARCHAR(9), at DATETIME")
    table.fill(tmp_path / "*")
    assert table.rows("k, price, v, string(at)") == [
        (1, "1.25", "7", "2025-03-14 00:00:00"),
        (3, "0.50", "0.5", None),
        (9007199254740993, "100000.00", "x", "2025-03-14 10:00:00"),
    ]


def test_types_with_nothing_exact_in_common_are_refused(session, write, tmp_path):
    first, second = write("SELECT 9007199254740993 AS k", "a"), write("SELECT 1D AS k", "b")
    message = Target(session, "k BIGINT").failure(tmp_path / "*")
    assert f"k is bigint in {first}, but double in {second}" in message


def test_the_fields_of_a_struct_are_read_by_name(session, write):
    path = write("SELECT 1 AS k, array(named_struct('b', 2, 'a', 1, 'x', 9)) AS s")
    table = Target(session, "k INT, s ARRAY<STRUCT<a INT, b BIGINT, c INT>>")
    table.fill(path)
    assert table.rows("s[0].a, s[0].b, s[0].c") == [(1, 2, None)]


def test_bytes_become_text_only_if_they_are_utf8(session, write):
    table = Target(session)
    assert table.loaded(write("SELECT 1 AS k, binary('é') AS v", "a")) == [(1, "é")]
    path = write("SELECT 2 AS k, X'FF' AS v", "b")
    assert f"{path}, row 1: the field v is not UTF-8" in table.failure(path)


def test_each_files_extension_decides_and_empty_files_add_nothing(session, write, tmp_path, kind):
    write("SELECT 1 AS k, 'a' AS v")
    (tmp_path / "g.tsv").write_text("2\tb\n")
    (tmp_path / f"h.{kind}").touch()
    empty = by_duckdb(tmp_path / "i.parquet", "SELECT 1 AS other WHERE false")
    assert Target(session).loaded(tmp_path / "*") == [(1, "a"), (2, "b")]
    assert Target(session).loaded(empty) == []


def test_a_type_that_cannot_be_read_matters_only_if_listed(session, tmp_path):
    path = by_duckdb(tmp_path / "f.parquet", "SELECT 1 AS k, TIME '10:00:00' AS v")
    table = Target(session)
    assert f"The field v of {path}" in table.failure(path)
    assert table.loaded(path, "(k)") == [(1, None)]


def check_split(session, path):
    """The last row of each key wins, and a rejected row is known by its number."""
    assert path.stat().st_size > 2 << 20
    columns = "k INT, latest BIGINT REPLACE NOT NULL, total BIGINT SUM"
    table = Target(session, columns, "AGGREGATE KEY (k) DISTRIBUTED BY HASH (k) BUCKETS 2")
    clauses = "(k, n) SET (latest = nullif(n, 140000), total = n)"
    job = table.fill(path, clauses, properties="'max_filter_ratio' = '0.1'")
    groups = [[n for n in range(k, COUNT, 1000) if n != 140_000] for k in range(1000)]
    assert table.rows() == [(k, group[-1], sum(group)) for k, group in enumerate(groups)]
    assert re.search(rf"{path.name}\W+(line|row) 140001\b", table.rejections(job))


@pytest.mark.parametrize("group_rows", [20_000, COUNT])
def test_a_large_parquet_file_keeps_its_order_when_split(session, tmp_path, group_rows):
    query = NUMBERED.format(f"range({COUNT}) t(id)")
    check_split(session, by_duckdb(tmp_path / "f.parquet", query, f", ROW_GROUP_SIZE {group_rows}"))


def test_a_large_orc_file_keeps_its_order_when_split(session, theirs, tmp_path):
    how = "USING orc OPTIONS ('orc.stripe.row.count' '20480')"
    theirs.write(tmp_path / "t", how, NUMBERED.format(f"range(0, {COUNT}, 1, 1)"))
    check_split(session, columnar.data_file(tmp_path / "t"))
