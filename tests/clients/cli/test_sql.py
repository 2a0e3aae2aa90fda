"""`skep sql` in scripts."""

import csv
import io
import json
import signal
import socket

import pytest
from protocol.client import ENDLESS, HUGE
from protocol.waiting import PATIENCE, until_busy, until_idle

from peers.server import HOST, spawn

AWKWARD = "SELECT 1 AS n, 'a,\"b\"\\né' AS s, cast(NULL AS INT) AS z, true AS b, 0.5D AS d"


@pytest.fixture
def sql(command, server):
    def sql(*arguments, **options):
        result = command("sql", "-u", server.url(), *arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return sql


def test_the_default_format_is_an_aligned_table(sql):
    lines = sql(
        "-e", "SELECT 'é' AS name, NULL AS gap UNION ALL SELECT 'longer', NULL"
    ).splitlines()
    assert len({len(line) for line in lines}) == 1
    assert all(word in "".join(lines) for word in ("name", "gap", "é", "longer", "NULL"))


def test_csv_quotes_what_needs_it(sql):
    rows = list(csv.reader(io.StringIO(sql("--format", "csv", "-e", AWKWARD))))
    assert rows == [["n", "s", "z", "b", "d"], ["1", 'a,"b"\né', "", "true", "0.5"]]


def test_json_keeps_types(sql):
    [record] = json.loads(sql("--format", "json", "-e", AWKWARD))
    assert record == {"n": 1, "s": 'a,"b"\né', "z": None, "b": True, "d": 0.5}


@pytest.mark.parametrize("count", [0, 25_000])
def test_json_is_one_array_however_many_pages_there_are(sql, count):
    output = sql("--format", "json", "-e", f"SELECT id FROM range({count}) ORDER BY id")
    assert json.loads(output) == [{"id": number} for number in range(count)]


@pytest.mark.parametrize(("name", "line"), [("csv", "'=1+1,-1"), ("csv-raw", "=1+1,-1")])
def test_only_raw_csv_lets_a_formula_through(sql, name, line):
    assert sql("--format", name, "-e", "SELECT '=1+1' AS a, '-1' AS b").split() == ["a,b", line]


def test_a_table_shows_control_characters_escaped(sql):
    assert "\x1b" not in sql("-e", "SELECT '\\u001b[2J' AS a")


def test_every_page_is_printed_under_one_header(sql):
    lines = sql("--format", "csv", "-e", "SELECT id FROM range(25000) ORDER BY id").split()
    assert lines == ["id", *map(str, range(25_000))]


@pytest.mark.parametrize("source", ["-e", "-f", "stdin"])
def test_a_script_is_split_only_at_semicolons_that_end_statements(sql, tmp_path, source):
    script = """SET hivevar:x=1;; -- it's a comment; really
        SELECT 'a;\\';' AS `b;c`; /* nor; this */ SELECT "d;--" AS e;
        SELECT ${x}
          AS f
        -- and no semicolon; at the end"""
    (tmp_path / "script.sql").write_text(script)
    arguments = {"-e": ["-e", script], "-f": ["-f", "script.sql"], "stdin": []}[source]
    output = sql("--format", "csv", *arguments, stdin=script if source == "stdin" else "")
    assert output.split() == ["b;c", "a;';", "e", "d;--", "f", "1"]


def test_a_backslash_does_not_hide_the_end_of_a_raw_string(sql):
    script = r"SELECT r'a;\' AS a; SELECT 'b' AS b"
    assert sql("--format", "csv", "-e", script).split() == ["a", "a;\\", "b", "b"]


def test_a_script_may_end_with_a_comment(sql):
    assert sql("--format", "csv", "-e", "SELECT 1 AS a; -- done").split() == ["a", "1"]


def test_the_user_and_the_urls_database_reach_the_server(sql, command, server):
    sql("-e", "CREATE DATABASE shop")
    arguments = [
        "-n",
        "carol",
        "--format",
        "csv",
        "-e",
        "SELECT current_user(), current_database()",
    ]
    result = command("sql", "-u", server.url(database="shop"), *arguments)
    assert result.stdout.splitlines()[-1] == "carol,shop"


@pytest.mark.parametrize(
    ("failing", "text"),
    [
        ("SELECT * FROM absent", "Table not found"),
        ("SELECT (", "ParseException"),
        ("SELECT if(id < 500000, 'a', raise_error('boom')) FROM range(500001)", "boom"),
    ],
)
def test_an_error_ends_the_script_with_a_failing_status(command, server, failing, text):
    script = f"SELECT 123; {failing}; SELECT 456"
    result = command("sql", "-u", server.url(), "--format", "csv", "-e", script)
    assert result.returncode != 0
    assert text in result.stderr
    assert "123" in result.stdout
    assert "456" not in result.stdout


def test_a_missing_script_is_named(command, server):
    result = command("sql", "-u", server.url(), "-f", "absent.sql")
    assert result.returncode != 0
    assert "absent.sql" in result.stderr


def test_an_address_with_no_server_is_named(command):
    with socket.socket() as deaf:
        deaf.bind((HOST, 0))
        address = f"{HOST}:{deaf.getsockname()[1]}"
        result = command("sql", "-u", f"jdbc:hive2://{address}/default", "-e", "SELECT 1")
    assert result.returncode != 0
    assert address in result.stderr


def test_an_interrupt_cancels_the_statement_and_ends_the_script(skep_binary, server, tmp_path):
    client = [skep_binary.absolute(), "sql", "-u", server.url(), "-e", f"{ENDLESS}; SELECT 456"]
    with spawn(client, tmp_path / "errors", pipe_stdout=True) as process:
        until_busy(server)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) != 0
        assert "456" not in process.stdout.read()
    until_idle(server)


def test_a_closed_pipe_ends_a_huge_result_quietly(skep_binary, server, tmp_path):
    client = [skep_binary.absolute(), "sql", "-u", server.url(), "-e", f"SELECT id FROM {HUGE}"]
    with spawn([*client, "--format", "csv"], tmp_path / "errors", pipe_stdout=True) as process:
        assert process.stdout.readline() == "id\n"
        process.stdout.close()
        process.wait(PATIENCE)
    assert "panicked" not in (tmp_path / "errors").read_text()


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_comment_ends_with_its_line_however_lines_end(sql, tmp_path, line_end):
    script = tmp_path / "script.sql"
    script.write_text("SELECT 1 -- one\n + 1 AS n; -- two\nSELECT 3 AS n", newline=line_end)
    assert sql("--format", "csv", "-f", str(script)).split() == ["n", "2", "n", "3"]


@pytest.mark.parametrize("value", ["/data/*", "Bob's"])
def test_a_script_with_an_unclosed_quote_or_comment_is_not_run(command, server, value):
    result = command("sql", "-u", server.url(), "-e", f"SELECT 1;\nSET x={value};\nSELECT 2;")
    assert (result.returncode, result.stdout) == (1, "")
    assert "opens on line 2" in result.stderr


def test_warnings_in_the_log_go_to_standard_error(command, server, tmp_path):
    (tmp_path / "in.csv").write_text("1\nx\n")
    view = f"CREATE TEMPORARY VIEW v (n INT) USING csv OPTIONS (path '{tmp_path}/in.csv')"
    result = command("sql", "-u", server.url(), "--format", "csv", "-e", f"{view}; TABLE v")
    assert result.stdout.splitlines()[:2] == ["n", "1"]
    [line] = result.stderr.splitlines()
    assert line.startswith("Warning: ")
    assert "in.csv, line 2: 'x'" in line
