"""What a load makes of its rows."""

import itertools
import json
import os
import random

import pytest
from protocol.client import refused

from .loading import counts, finished, load, until_state

LABELS = (f"l{number}" for number in itertools.count())


@pytest.fixture
def statement(tmp_path):
    """A load of these lines, with commas between fields."""

    def statement(lines, clauses="", *, into="INTO TABLE t", **properties):
        label = next(LABELS)
        (path := tmp_path / f"{label}.csv").write_text("".join(f"{line}\n" for line in lines))
        pairs = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
        return (
            f"LOAD LABEL {label} (DATA INFILE ('{path}') {into} COLUMNS TERMINATED BY ',' "
            f"{clauses}) WITH BROKER" + (f" PROPERTIES ({pairs})" if pairs else "")
        )

    return statement


def remarks(session, shown):
    return session.rows(
        "SELECT is_rejected, line, reason FROM information_schema.load_tracking_logs "
        f"WHERE job_id = {shown['JobId']}"
    )


@pytest.mark.parametrize("source", ["files", "table"])
@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("DUPLICATE", [(1, 5), (1, 7), (1, 9), (2, 1)]),
        ("AGGREGATE", [(1, 21), (2, 1)]),
        ("UNIQUE", [(1, 7), (2, 1)]),
        ("PRIMARY", [(1, 7), (2, 1)]),
    ],
)
def test_each_model_takes_a_load_and_the_later_file_wins(
    session, tmp_path, model, expected, source
):
    (tmp_path / "a").write_text("1\t5\n2\t1\n")
    (tmp_path / "b").write_text("1\t7\n")
    session.run(
        f"CREATE TABLE t (k INT, v INT {'SUM' * (model == 'AGGREGATE')}) {model} KEY (k) "
        "DISTRIBUTED BY HASH (k) BUCKETS 2",
        "INSERT INTO t VALUES (1, 9)",
        "CREATE EXTERNAL TABLE h (k INT, v INT) ROW FORMAT DELIMITED FIELDS TERMINATED BY '\\t' "
        f"LOCATION '{tmp_path}'",
    )
    data = f"INFILE ('{tmp_path}/*')" if source == "files" else "FROM TABLE h"
    assert counts(finished(session, f"LOAD LABEL l (DATA {data} INTO TABLE t) WITH BROKER")) == (
        (0, 0, 3)
    )
    assert session.rows("SELECT * FROM t ORDER BY k, v") == expected


def test_set_sees_the_source_and_where_sees_what_set_and_defaults_have_made(session, statement):
    session.run("CREATE TABLE t (a INT, b INT, c STRING DEFAULT 'none', d INT) DUPLICATE KEY (a)")
    clauses = "(a, scratch, b) SET (a = b * 2, b = a + scratch) WHERE a > 10 AND c = 'none'"
    shown = finished(session, statement(["1,10,100", "2,20,3", "3,30,\\N"], clauses))
    assert counts(shown) == (2, 0, 1)
    assert session.rows("SELECT * FROM t") == [(200, 11, "none", None)]


def test_where_on_a_hive_table_sees_its_columns_and_reads_only_their_partitions(session, tmp_path):
    session.run(
        "CREATE TABLE h (n INT, extra STRING) PARTITIONED BY (ds STRING) STORED AS ORC",
        "INSERT INTO h VALUES (1, 'x', 'a'), (2, 'y', 'a'), (3, 'z', 'a')",
        f"ALTER TABLE h ADD PARTITION (ds = 'broken') LOCATION '{tmp_path}'",
        "CREATE TABLE t (ds STRING, n INT) DUPLICATE KEY (ds)",
    )
    (tmp_path / "file").write_text("no ORC")
    shown = finished(
        session,
        'LOAD LABEL l (DATA FROM TABLE h INTO TABLE t SET (n = if(h.n = "null", null, n * 10)) '
        "WHERE ds = 'a' AND extra <> 'y') WITH BROKER",
    )
    assert counts(shown) == (1, 0, 2)
    assert session.rows("SELECT * FROM t ORDER BY n") == [("a", 10), ("a", 30)]


@pytest.mark.parametrize("strict", [False, True])
def test_strict_mode_decides_only_for_source_values_that_do_not_convert(session, statement, strict):
    session.run(
        "CREATE TABLE t (k INT NOT NULL, small TINYINT, computed TINYINT, text VARCHAR(3), "
        "money DECIMAL(3,1)) DUPLICATE KEY (k) "
        "PARTITION BY RANGE (k) (PARTITION p VALUES LESS THAN ('100'))"
    )
    lines = [
        "1,\\N,1,a,1",
        "2,x1,1,a,1",
        "3,300,1,a,1",
        "4,1,300,a,1",
        "\\N,1,1,a,1",
        "6,1,1",
        "100,1,1,a,1",
        "8,1,1,long,1",
        "9,1,1,a,100",
    ]
    clauses = "(k, small, given, text, money) SET (computed = given)"
    shown = finished(session, statement(lines, clauses, strict_mode=strict, max_filter_ratio=1))
    lenient = [(2, None, 1), (3, None, 1)] * (not strict)
    assert session.rows("SELECT k, small, computed FROM t ORDER BY k") == [
        (1, None, 1),
        *lenient,
        (4, 1, None),
    ]
    assert counts(shown) == ((0, 7, 2) if strict else (0, 5, 4))
    assert json.loads(shown["JobDetails"])["NulledValues"] == (1 if strict else 3)
    assert shown["EtlInfo"].endswith(f"nulled.values={1 if strict else 3}")
    found = remarks(session, shown)
    assert found.pop(4)[:2] == (True, 6)
    assert found == [
        (strict, 2, "in small, 'x1' is not a valid tinyint"),
        (strict, 3, "in small, '300' is not a valid tinyint"),
        (False, 4, "in computed, '300' is not a valid tinyint"),
        (True, 5, "k is NOT NULL, and was given NULL"),
        (True, 7, "no partition holds k = '100'"),
        (True, 8, "in text, 'long' has 4 bytes, over the 3 of varchar(3)"),
        (True, 9, "in money, '100' is too large for decimal(3,1)"),
    ]


@pytest.mark.parametrize(("bad", "state"), [(29, "FINISHED"), (30, "CANCELLED")])
def test_the_filter_ratio_leaves_out_the_rows_that_where_drops(session, statement, bad, state):
    session.run("CREATE TABLE t (k INT, v INT NOT NULL) DUPLICATE KEY (k)")
    lines = ["1,1"] * (100 - bad) + ["1,\\N"] * bad + ["0,\\N"] * 500
    shown = load(session, statement(lines, "WHERE k = 1", max_filter_ratio=0.29))
    assert (shown["State"], counts(shown)) == (state, (500, bad, 100 - bad))
    assert session.value("SELECT count(*) FROM t") == (71 if state == "FINISHED" else 0)
    assert len(remarks(session, shown)) == bad
    if state == "CANCELLED":
        assert shown["ErrorMsg"].startswith("type:ETL_QUALITY_UNSATISFIED; msg:30 of 100 rows")
        assert ".csv, line 71: v is NOT NULL" in shown["ErrorMsg"]


@pytest.mark.parametrize(("asked", "kept", "raw"), [(0, 100, 0), (3, 100, 3), (-1, 250, 250)])
def test_a_sample_of_rejected_rows_is_kept_and_as_many_records_as_were_asked_for(
    session, statement, asked, kept, raw
):
    session.run("CREATE TABLE t (k INT, v INT NOT NULL) DUPLICATE KEY (k)")
    shown = load(session, statement(["7,\\N"] * 250, log_rejected_record_num=asked))
    assert session.rows(
        "SELECT count(*), count_if(record = '7,\\\\N') FROM information_schema.load_tracking_logs "
        f"WHERE label = '{shown['Label']}'"
    ) == [(kept, raw)]


def test_a_row_on_which_an_expression_fails_is_rejected_alone(session, statement):
    session.run(
        "CREATE TABLE t (k INT, b BITMAP BITMAP_UNION) AGGREGATE KEY (k) DISTRIBUTED BY HASH (k)"
    )
    lines = [f"1,{-1 if number in (0, 617) else number}" for number in range(1000)]
    shown = finished(session, statement(lines, "(k, n) SET (b = to_bitmap(n))", max_filter_ratio=1))
    assert [line for _, line, _ in remarks(session, shown)] == [1, 618]
    assert session.value("SELECT bitmap_count(b) FROM t") == 998


def test_negative_undoes_a_load_and_leaves_its_keys(session, statement):
    session.run(
        "CREATE TABLE t (k INT, n BIGINT SUM, d DECIMAL(5,2) SUM) AGGREGATE KEY (k) "
        "DISTRIBUTED BY HASH (k)"
    )
    finished(session, statement(["1,5,1.25", "2,7,0.5"]))
    finished(session, statement(["1,5,1.25"], into="NEGATIVE INTO TABLE t"))
    assert session.rows("SELECT * FROM t ORDER BY k") == [(1, 0, "0.00"), (2, 7, "0.50")]


def test_a_load_into_a_temporary_partition_shows_once_that_has_replaced_the_formal_one(
    session, statement
):
    session.run(
        "CREATE TABLE t (ds STRING, n INT) DUPLICATE KEY (ds) "
        "PARTITION BY LIST (ds) (PARTITION pa VALUES IN ('a'), PARTITION pb VALUES IN ('b'))",
        "INSERT INTO t VALUES ('a', 1)",
        "ALTER TABLE t ADD TEMPORARY PARTITION tp VALUES IN ('a')",
    )
    into = "INTO TABLE t TEMPORARY PARTITION (tp)"
    shown = finished(session, statement(["a,2", "b,3"], into=into, max_filter_ratio=0.5))
    assert counts(shown) == (0, 1, 1)
    assert session.rows("SELECT * FROM t") == [("a", 1)]
    session.run("ALTER TABLE t REPLACE PARTITION (pa) WITH TEMPORARY PARTITION (tp)")
    assert session.rows("SELECT * FROM t") == [("a", 2)]


def test_the_sources_of_a_load_commit_together_or_not_at_all(session, tmp_path):
    (tmp_path / "good").write_text("1\n")
    (tmp_path / "bad").write_text("\\N\n")
    session.run(*(f"CREATE TABLE {name} (k INT NOT NULL) DUPLICATE KEY (k)" for name in "tu"))

    def both(second):
        sources = [("good", "t"), ("good", "t"), (second, "u")]
        listed = (f"DATA INFILE ('{tmp_path / file}') INTO TABLE {to}" for file, to in sources)
        state = load(session, f"LOAD LABEL l ({', '.join(listed)}) WITH BROKER")["State"]
        return state, *(session.value(f"SELECT count(*) FROM {name}") for name in "tu")

    assert both("bad") == ("CANCELLED", 0, 0)
    assert both("good") == ("FINISHED", 2, 1)


def test_time_functions_use_the_zone_of_the_load_and_a_written_time_stays_as_it_is(
    session, statement
):
    session.run(
        "CREATE TABLE t (k INT, written DATETIME, computed DATETIME) DUPLICATE KEY (k)",
        "SET TIME ZONE '+02:00'",
    )
    clauses = "(k, written) SET (computed = from_unixtime(0)) WHERE hour(written) = 1"
    finished(session, statement(["1,2025-03-04 01:00:00"], clauses))
    finished(session, statement(["2,2025-03-04 01:00:00"], clauses, timezone="Asia/Tokyo"))
    assert session.rows("SELECT string(written), string(computed) FROM t ORDER BY k") == [
        ("2025-03-04 01:00:00", "1970-01-01 02:00:00"),
        ("2025-03-04 01:00:00", "1970-01-01 09:00:00"),
    ]


def test_a_value_that_a_cast_would_alter_does_not_convert(session, statement):
    session.run("CREATE TABLE t (k INT, day DATE, f FLOAT) DUPLICATE KEY (k)")
    lines = ["1,2025-03-04 to 2025-04-09,1", "2,2025-03-04,1e50", "3,2025-03-04 23:30:00,-Infinity"]
    shown = finished(session, statement(lines, strict_mode=True, max_filter_ratio=1))
    assert [line for _, line, _ in remarks(session, shown)] == [1, 2]
    assert session.rows("SELECT * FROM t") == [(3, "2025-03-04", float("-inf"))]


def test_text_fills_an_array_through_the_set_that_the_refusal_gives(session, statement):
    session.run("CREATE TABLE t (k INT, a ARRAY<INT>) DUPLICATE KEY (k)")
    clause = load(session, statement(["1,[7]"]))["ErrorMsg"].split("say ")[1]
    finished(session, statement(["1,[7]"], clause))
    assert session.value("SELECT a[0] FROM t") == 7


def test_a_source_table_is_in_the_database_of_the_label(session):
    other = f"{session.value('SELECT current_database()')}_other"
    session.run(
        "CREATE VIEW h AS SELECT 1 AS k",
        f"CREATE DATABASE {other}",
        f"CREATE VIEW {other}.h AS SELECT 2 AS k",
        f"CREATE TABLE {other}.t (k INT) DUPLICATE KEY (k)",
    )
    finished(session, f"LOAD LABEL {other}.l (DATA FROM TABLE h INTO TABLE t) WITH BROKER")
    assert session.rows(f"SELECT * FROM {other}.t") == [(2,)]


@pytest.mark.metastore
def test_the_dictionary_numbers_each_value_once_whatever_happens_to_the_table(session):
    definition = "(k INT, uv BITMAP BITMAP_UNION) AGGREGATE KEY (k) DISTRIBUTED BY HASH (k)"
    session.run(f"CREATE TABLE t {definition}", f"CREATE TABLE other {definition}")

    def numbers(table, *visitors):
        rows = ", ".join(f"(1, {visitor})" for visitor in visitors)
        session.run(f"CREATE OR REPLACE VIEW h AS SELECT * FROM VALUES {rows} AS v (k, visitor)")
        session.run(f"TRUNCATE TABLE {table}")
        source = f"DATA FROM TABLE h INTO TABLE {table} SET (uv = bitmap_dict(visitor))"
        finished(session, f"LOAD LABEL {next(LABELS)} ({source}) WITH BROKER")
        return session.value(f"SELECT bitmap_to_string(uv) FROM {table}")

    assert numbers("t", "'ann'", "'7'", "'ann'", "NULL") == "1,2"
    assert numbers("t", "7", "8") == "2,3"
    session.run("ALTER TABLE t SWAP WITH other")
    assert numbers("other", "'8'", "'Ann'") == "3,4"
    assert numbers("t", "'8'") == "1"


@pytest.mark.metastore
def test_loads_that_extend_one_dictionary_at_once_count_exactly(session):
    session.run(
        "CREATE TABLE t (k INT, uv BITMAP BITMAP_UNION) AGGREGATE KEY (k) DISTRIBUTED BY HASH (k)",
        "CREATE VIEW h AS SELECT id, concat('visitor', id) AS visitor FROM range(12000)",
    )
    source = "DATA FROM TABLE h INTO TABLE t SET (k = {0}, uv = bitmap_dict(visitor)) WHERE {1}"
    parts = ["id < 9000", "id >= 3000", "id % 2 = 0"]
    for key, part in enumerate(parts):
        session.run(f"LOAD LABEL l{key} ({source.format(key, part)}) WITH BROKER")
    for key in range(3):
        until_state(session, f"l{key}", "FINISHED")
    assert session.rows("SELECT bitmap_count(uv) FROM t ORDER BY k") == [(9000,), (9000,), (6000,)]
    assert session.rows("SELECT bitmap_union_count(uv), bitmap_max(bitmap_union(uv)) FROM t") == [
        (12000, "12000")
    ]


@pytest.mark.parametrize("order", ["", "ORDER BY (b)"])
@pytest.mark.parametrize("seed", range(int(os.environ.get("SKEP_SEEDS", 1))))
def test_deletes_partial_updates_and_conditions_apply_row_by_row(session, statement, seed, order):
    session.run(
        "CREATE TABLE t (k INT, a INT, b INT NOT NULL DEFAULT '-1') PRIMARY KEY (k) "
        f"DISTRIBUTED BY HASH (k) BUCKETS 2 {order}"
    )
    chance, model = random.Random(seed), {}
    for is_partial, has_condition in list(itertools.product([False, True], repeat=2)) * 2:
        # With the least memory, the larger are written as several runs.
        size, lines = chance.choice([40, 30_000]), []
        for _ in range(size):
            k, a, b = chance.randrange(3000), chance.randrange(9), chance.randrange(9)
            operation = chance.choice(["0", "upsert", "0", "1", "DELETE"])
            lines.append(f"{k},{a},{b},{operation}")
            if operation in ("1", "DELETE"):
                model.pop(k, None)
            elif not (has_condition and k in model and a < model[k][0]):
                model[k] = (a, model.get(k, (a, -1))[1] if is_partial else b)
        properties = {"partial_update": is_partial, "load_mem_limit": 1 << 20}
        properties |= {"merge_condition": "a"} if has_condition else {}
        clauses = f"(k, a, {'ignored' if is_partial else 'b'}, op) SET (__op = op)"
        finished(session, statement(lines, clauses, **properties))
        assert session.rows("SELECT * FROM t ORDER BY k") == [(k, *model[k]) for k in sorted(model)]


def test_a_delete_needs_only_the_key_and_a_new_key_all_that_is_required(session, statement):
    session.run(
        "CREATE TABLE t (k INT, a INT, b INT NOT NULL) PRIMARY KEY (k) DISTRIBUTED BY HASH (k)",
        "INSERT INTO t VALUES (1, 1, 1), (2, 2, 2)",
    )
    finished(session, statement(["1"], "(k) SET (__op = 'delete')"))
    finished(session, statement(["2,5"], "(k, a)", partial_update=True))
    shown = load(session, statement(["3,5"], "(k, a)", partial_update=True))
    assert "it must give b, which is NOT NULL" in shown["ErrorMsg"]
    shown = load(session, statement(["2,5,5,drop"], "(k, a, b, __op)"))
    assert "__op must be 0, upsert, 1 or delete, not 'drop'" in shown["ErrorMsg"]
    assert session.rows("SELECT * FROM t") == [(2, 5, 2)]


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("DATA INFILE ('/x') INTO TABLE missing) WITH BROKER", "Table not found"),
        ("DATA INFILE ('/x') INTO TABLE h) WITH BROKER", "not a warehouse table"),
        ("DATA INFILE ('/x') INTO TABLE t PARTITION (p)) WITH BROKER", "has no partition 'p'"),
        ("DATA INFILE ('/x') NEGATIVE INTO TABLE t) WITH BROKER", "NEGATIVE needs an AGGREGATE"),
        ("DATA INFILE ('/x') INTO TABLE t SET (kk = 1)) WITH BROKER", "did you mean 'k'"),
        ("DATA INFILE ('/x') INTO TABLE t SET (k = 1, k = 2)) WITH BROKER", "Duplicate column"),
        ("DATA INFILE ('/x') INTO TABLE t SET (__op = 1)) WITH BROKER", "need a PRIMARY KEY"),
        ("DATA INFILE ('/x') INTO TABLE t FORMAT AS 'avro') WITH BROKER", "CSV, PARQUET and ORC"),
        ("DATA INFILE ('/x') INTO TABLE t) WITH RESOURCE r", "Resource not found: r"),
        ("DATA INFILE ('/x') INTO TABLE t)", "WITH BROKER or WITH RESOURCE"),
        (
            "DATA INFILE ('/x') INTO TABLE t) WITH BROKER PROPERTIES ('timeout' = '0')",
            "1 to 259200",
        ),
        ("DATA INFILE ('/x') INTO TABLE t) WITH BROKER PROPERTIES ('strict' = '1')", "no property"),
        ("DATA INFILE ('/x') INTO TABLE t) WITH BROKER PROPERTIES ('timezone' = 'x')", "time zone"),
        ("DATA INFILE ('/x') INTO TABLE t, DATA FROM TABLE h INTO TABLE t) WITH BROKER", "either"),
        ("DATA FROM TABLE h INTO TABLE t) WITH BROKER", "k is NOT NULL and has no default"),
        ("DATA FROM TABLE h INTO TABLE t SET (k = sum(n))) WITH BROKER", "one row at a time"),
        ("DATA FROM TABLE h INTO TABLE t SET (k = bitmap_dict(n))) WITH BROKER", "fills a BITMAP"),
        ("DATA FROM TABLE h INTO TABLE t WHERE n IN (SELECT k FROM t)) WITH BROKER", "a subquery"),
    ],
)
def test_a_load_that_cannot_work_is_refused_and_takes_no_label(session, rest, cause):
    session.run("CREATE TABLE t (k INT NOT NULL) DUPLICATE KEY (k)", "CREATE TABLE h (n INT)")
    with refused(cause):
        session.run(f"LOAD LABEL l ({rest}")
    assert session.rows("SHOW LOAD") == []
