"""CSV as people save it loads like a clean file, or fails with file, line and cause."""

import bz2
import csv
import gzip
import random
import re
import zlib

import pytest

from .infile import Target, saved

SALES = "id INT, name VARCHAR(40), day DATE, price DECIMAL(9,2)"
HEADER, FIRST, SECOND = "id,name,day,price", "1,Zoë,2025-03-14,1.50", '2,"Bo, Jr",2025-03-02,20.00'
CLEAN = f"{HEADER}\n{FIRST}\n{SECOND}\n"
ROWS = [(1, "Zoë", "2025-03-14", "1.50"), (2, "Bo, Jr", "2025-03-02", "20.00")]
COMMAS = "COLUMNS TERMINATED BY ','"
QUOTES = """(enclose = '"')"""
USUAL = f"""{COMMAS} (skip_header = 1 enclose = '"')"""
TOLERANT = "'max_filter_ratio' = '0.9'"

LIKE_CLEAN = {
    "clean": CLEAN,
    "byte order mark": f"\ufeff{CLEAN}",
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": f"{HEADER}\n\n{FIRST}\n  \n,,,\n{SECOND}\n,,,\n\n",
    "a separator ends each line": CLEAN.replace("\n", ",\n"),
    "names in another spelling": CLEAN.replace(HEADER, "ID, Name ,DAY,Price"),
    "other names": CLEAN.replace(HEADER, "number,customer,date,amount"),
    "all in quotes": f'"id","name","day","price"\n"1","Zoë","2025-03-14","1.50"\n{SECOND}\n',
    "a header of two lines": CLEAN.replace("price", '"price\nin euros"'),
}

# The file, the clauses, the line that is blamed, and the cause.
AMBIGUOUS = {
    "semicolons": (CLEAN.replace(",", ";"), USUAL, 2, "COLUMNS TERMINATED BY ';'"),
    "semicolons between quotes": ('"1";"a";"";""\n', f"{COMMAS} {QUOTES}", 1, "BY ';'"),
    "no separator declared": (f"{FIRST}\n", "", 1, "1 field, and 4 are.*TERMINATED BY ','"),
    "undeclared header": (CLEAN, f"{COMMAS} {QUOTES}", 1, "header.*skip_header = 1"),
    "undeclared header with other names": (
        CLEAN.replace(HEADER, "number,customer,date,amount"),
        f"{COMMAS} {QUOTES}",
        1,
        "header.*skip_header = 1",
    ),
    "title": (f"Sales\n\n{CLEAN}", USUAL, 3, "header.*skip_header = 3"),
    "separator line": (f"sep=,\n{CLEAN}", f"{COMMAS} {QUOTES}", 1, "above.*skip_header = 2"),
    "units": (CLEAN.replace("price\n", "price\n,,,EUR\n"), USUAL, 2, "skip_header = 2"),
    "spaces after separators": (CLEAN.replace(",", ", "), USUAL, 2, "trim_space = true"),
    "totals": (f"{CLEAN}Total,,,21.50\n", USUAL, 4, "totals"),
    "joined files": (f"{CLEAN}\ufeff{CLEAN}", USUAL, 4, "repeats the header"),
    "another order": (f"name,id,day,price\n{FIRST}\n", USUAL, 1, "'name' as field 1.*column 2"),
    "undeclared quotes": ('1,"Zoë",2025-03-14,1.50\n', COMMAS, 1, "in quotes.*enclose"),
    "undeclared quotes around a comma": (f"{SECOND}\n", COMMAS, 1, "5 fields.*enclose"),
    "an unquoted comma": (f"{CLEAN}3,Al, Sr,2025-03-02,\n", USUAL, 4, "5 fields, and 4"),
    "an open quote": (f'{CLEAN}3,"Al,2025-03-02,1\n{FIRST}\n', USUAL, 4, "not closed"),
    "text after a quote": (f'{CLEAN}3,"Al" Sr,2025-03-02,1\n', USUAL, 4, "after its closing quote"),
    "undeclared escape": (f'{CLEAN}3,"A\\"l",2025-03-02,1\n', USUAL, 4, "set escape"),
    "Latin-1": (CLEAN.encode("latin-1"), USUAL, 2, "'name' is not UTF-8"),
    "another row end": (CLEAN, f"{COMMAS} ROWS TERMINATED BY '\\r\\n'", 1, "ROWS TERMINATED BY"),
}


def blames(message, path, line, cause=""):
    return re.search(rf"{re.escape(str(path))}\W+line {line}\b.*{cause}", message)


@pytest.mark.parametrize("form", LIKE_CLEAN)
def test_a_file_as_people_save_it_loads_like_a_clean_one(session, tmp_path, form):
    assert Target(session, SALES).loaded(saved(tmp_path / "s.CSV", LIKE_CLEAN[form]), USUAL) == ROWS


@pytest.mark.parametrize("form", AMBIGUOUS)
def test_an_ambiguous_file_fails_with_file_line_and_cause(session, tmp_path, form):
    contents, clauses, line, cause = AMBIGUOUS[form]
    path = saved(tmp_path / "s.csv", contents)
    message = Target(session, SALES).failure(path, clauses)
    assert blames(message, path, line, cause), message


def test_lines_that_are_no_rows_can_be_filtered_out(session, tmp_path):
    path = saved(tmp_path / "s.csv", f'Sales\n{CLEAN}3,"Al" Sr,2025-03-02,1\nTotal,,,21.50\n')
    table = Target(session, SALES)
    job = table.fill(path, f"{COMMAS} {QUOTES}", properties=TOLERANT)
    assert table.rows() == ROWS
    assert "dpp.abnorm.ALL=4; dpp.norm.ALL=2" in job["EtlInfo"]


def test_the_defaults_are_tabs_and_plain_text(session, tmp_path):
    path = saved(tmp_path / "000000_0", '1\t\\N\n2\t\n3\t a, 5" \\t \n4\tNULL\n')
    assert Target(session).loaded(path) == [(1, None), (2, ""), (3, ' a, 5" \\t '), (4, "NULL")]


@pytest.mark.parametrize(
    ("clauses", "contents", "values"),
    [
        (r"COLUMNS TERMINATED BY '\\x01'", "1\x01a\tb\n", ["a\tb"]),
        (r"COLUMNS TERMINATED BY '\\xFE\\x02'", b"1\xfe\x02a\n", ["a"]),
        (r"COLUMNS TERMINATED BY '\\t'", "1\ta\n", ["a"]),
        (f"COLUMNS TERMINATED BY '{'<>' * 25}'", f"1{'<>' * 25}a<>b\n", ["a<>b"]),
        ("ROWS TERMINATED BY '||'", "1\ta\nb|c||2\td||\n", ["a\nb|c", "d"]),
        (r"COLUMNS TERMINATED BY '|' ROWS TERMINATED BY '|\n'", "1|a|\n2||\n", ["a", ""]),
        (r"ROWS TERMINATED BY '\n'", "1\ta\rb\r\n2\tc\n", ["a\rb", "c"]),
        (r"ROWS TERMINATED BY '\\x0d0a'", "1\ta\nb\r\n", ["a\nb"]),
        ("(enclose = '')", '1\t"a"\n', ['"a"']),
        (QUOTES, '1\t"a""b\t\r\nc"\n2\t""\n3\t"a\\"\n', ['a"b\t\r\nc', "", "a\\"]),
        ('(enclose = "\'")', "1\t'a\"''b'\n", ["a\"'b"]),
        ("""(trim_space = true enclose = '"')""", ' 1 \t a b \n2\t " c " \n', ["a b", " c "]),
        (
            rf"{COMMAS} (escape = '\\')",
            "1,a\\,b\\\nc\n2,\\N\n3,\\\\N\n4,C:\\dir\n",
            ["a,b\nc", None, "\\N", "C:\\dir"],
        ),
        (r"""(enclose = '"' escape = '\\')""", '1\t"a\\"b\\\\"\n2\t\\"c\n', ['a"b\\', '"c']),
    ],
)
def test_declared_options_are_honoured(session, tmp_path, clauses, contents, values):
    path = saved(tmp_path / "f", contents)
    assert Target(session).loaded(path, clauses) == list(enumerate(values, 1))


@pytest.mark.parametrize(
    ("clauses", "cause"),
    [
        (f"COLUMNS TERMINATED BY '{'x' * 51}'", "1 to 50 bytes"),
        ("COLUMNS TERMINATED BY ''", "1 to 50 bytes"),
        (r"COLUMNS TERMINATED BY '\\x1'", "two hex digits"),
        (r"COLUMNS TERMINATED BY '\n'", "holds the end of a row"),
        ("(enclose = 'ab')", "one ASCII character"),
        (f"{COMMAS} (escape = ',')", "must not be part of"),
        ("(k, `$line`)", "is reserved"),
    ],
)
def test_an_option_that_cannot_work_is_refused(session, tmp_path, clauses, cause):
    assert cause in Target(session).failure(saved(tmp_path / "f", "1\ta\n"), clauses)


NO_DAYS = ["45730", "2025", "2025-03", "03/04/2025", "14.03.2025", "14-Mar-25", "2025-02-30"]


@pytest.mark.parametrize(
    ("kind", "value", "spellings", "others"),
    [
        (
            "INT",
            "-1200",
            [" -1200\u00a0", "-1200.0", "-1.2E3", "\u22121200", "-1,200.00"],
            ["4.9", "1,200", "1e-1", "1e999999999", ".", "x1", ""],
        ),
        ("DOUBLE", "1234567.0", ["1,234,567", "1.234567e+6"], ["5d", "1,5", "1.234,5", "(3)"]),
        ("DECIMAL(9,2)", "1234.50", ["1,234.5", "1.2345E3"], ["1234,5", "12,34.5", "5 EUR"]),
        (
            "DATE",
            "2025-03-04",
            ["2025-3-4", "2025/03/04", "20250304", "4 Mar 2025", "04-MAR-2025", "March 4, 2025"],
            NO_DAYS,
        ),
        (
            "DATETIME",
            "2025-03-04 05:06:07",
            ["2025-03-04T05:06:07Z", "2025.03.04 5:06:07", "20250304050607", "4 Mar 2025 5:06:07"],
            [*NO_DAYS, "05:06:07"],
        ),
    ],
)
def test_a_spelling_is_read_only_if_it_has_one_meaning(
    session, tmp_path, kind, value, spellings, others
):
    lines = (f"{key}\t{text}\n" for key, text in enumerate(spellings + others))
    table = Target(session, f"k INT, v {kind}")
    table.fill(saved(tmp_path / "f", "".join(lines)))
    expected = [value] * len(spellings) + [None] * len(others)
    assert table.rows("k, string(v)") == list(enumerate(expected))


def test_a_spelling_that_became_null_is_reported_with_its_line(session, tmp_path):
    path = saved(tmp_path / "s.csv", CLEAN.replace("2025-03-02", "02/03/2025"))
    job = Target(session, SALES).fill(path, USUAL)
    assert blames(job["JobDetails"], path, 3, "02/03/2025")


def test_a_whole_line_lands_in_one_column_only_when_asked(session, tmp_path):
    path, table = saved(tmp_path / "f.csv", "a,1\nb,2\n"), Target(session, "line VARCHAR(9)")
    assert blames(table.failure(path), path, 1, "TERMINATED BY ','")
    assert table.loaded(path, r"COLUMNS TERMINATED BY '\t'") == [("a,1",), ("b,2",)]


def test_bare_separators_are_a_row_where_all_columns_are_text(session, tmp_path):
    table = Target(session, "a VARCHAR(9), b VARCHAR(9)")
    assert table.loaded(saved(tmp_path / "f", "x\ty\n\t\n\n")) == [("", ""), ("x", "y")]


def test_each_file_is_decompressed_and_loses_its_header(session, tmp_path):
    codecs = {"csv": bytes, "csv.gz": gzip.compress, "bz2": bz2.compress, "deflate": zlib.compress}
    for key, (extension, compress) in enumerate(codecs.items()):
        saved(tmp_path / f"f.{extension}", compress(f"k\tv\n{key}\t{extension}\n".encode()))
    saved(tmp_path / "empty", "")
    assert Target(session).loaded(tmp_path / "*", "(skip_header = 1)") == list(enumerate(codecs))


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("f.csv", "1\ta\n".encode("utf-16"), "UTF-16"),
        ("f.csv", gzip.compress(b"1\ta\n"), "must end in .gz"),
        ("f.gz", gzip.compress(b"1\ta\n" * 99)[:-9], "is damaged"),
        ("f.lz4", b"1\ta\n", "not supported"),
        ("f.xlsx", b"PK\x03\x04", "spreadsheet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_text_is_named(session, tmp_path, name, contents, cause):
    path = saved(tmp_path / name, contents)
    assert re.search(f"{path}.*{cause}", Target(session).failure(path))


@pytest.mark.parametrize("end", ["\r\n", "~~"])
def test_quoted_line_breaks_are_right_in_a_file_that_is_split(session, tmp_path, end):
    """Each value holds what looks like whole records, so no cut can be judged where it falls."""
    chance, path, latest, line = random.Random(7), tmp_path / "large.csv", {}, 1
    decoys = [f'{end}1,"decoy"{end}', f"{end}2,decoy", '","', "x" * 300]
    with path.open("w", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator=end)
        for number in range(9000):
            key, value = chance.randrange(3000), f"{number}{''.join(chance.choices(decoys, k=5))}"
            writer.writerow([key, value])
            latest[key], line = value, line + 1 + value.count(end)
        writer.writerow([1, "one", "too many"])
    assert path.stat().st_size > 3 << 20

    table = Target(session, "k INT, v STRING", "UNIQUE KEY (k) DISTRIBUTED BY HASH (k) BUCKETS 2")
    rows = "" if end == "\r\n" else f"ROWS TERMINATED BY '{end}'"
    job = table.fill(path, f"{COMMAS} {rows} {QUOTES}", properties=TOLERANT)
    assert "dpp.abnorm.ALL=1; dpp.norm.ALL=9000" in job["EtlInfo"]
    assert table.rows() == sorted(latest.items())
    assert blames(table.rejections(job), path, line, "3 fields")


def test_escaped_line_breaks_are_right_in_a_file_that_is_split(session, tmp_path):
    value = ("0,\\" + "x" * 50 + "\n") * 20
    escaped = re.sub(r"[,\\\n]", r"\\\g<0>", value)
    path = saved(tmp_path / "f.csv", "".join(f"{key},{escaped}\n" for key in range(3000)))
    rows = Target(session, "k INT, v STRING").loaded(path, rf"{COMMAS} (escape = '\\')")
    assert rows == [(key, value) for key in range(3000)]


def test_a_value_may_span_the_whole_of_a_part(session, tmp_path):
    lines = "1,a\n" * 900_000
    path = saved(tmp_path / "f.csv", f'1,"{lines}"\n2,b\n')
    table = Target(session, "k INT, size INT")
    rows = table.loaded(path, f"{COMMAS} {QUOTES} (k, text) SET (size = length(text))")
    assert rows == [(1, len(lines)), (2, 1)]
