"""Damaged files give an error that names them, and never wrong rows."""

import os
import random
import re
import sqlite3
from contextlib import closing

import pytest
from protocol.client import HiveError, refused

from peers import postgres

QUERY = "SELECT * FROM t WHERE code IN ('c7', 'c8') ORDER BY id"


@pytest.fixture
def data(tmp_path, monkeypatch):
    """These tests open the catalog themselves."""
    monkeypatch.delenv(postgres.VARIABLE, raising=False)
    return tmp_path / "data"


@pytest.fixture
def session(start_skep, connect, data):
    settings = {"warehouse.cache_size": "1KiB", "warehouse.compaction": "false"}
    session = connect(to=start_skep(data_dir=data, settings=settings))
    session.run(
        "CREATE TABLE t PROPERTIES ('bloom_filter_columns' = 'code') AS "
        "SELECT id, concat('c', id % 9) AS code, array(id, NULL) AS pair FROM range(300)"
    )
    return session


@pytest.fixture
def segment(session, data):
    [file] = data.glob("tablets/*/*/*.parquet")
    return file


@pytest.fixture
def check(command, data):
    return lambda: command("admin", "check", "--data-dir", str(data))


def test_a_flipped_bit_anywhere_is_noticed(session, segment, check):
    whole, rows, chance = segment.read_bytes(), session.rows(QUERY), random.Random(6)
    assert len(rows) == 66
    places = sorted({*range(4, len(whole), 37), *range(len(whole) - 9, len(whole))})
    for place in [0, *places]:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << chance.randrange(8)
        segment.write_bytes(damaged)
        if place == 0:
            # No query reads Parquet's first four bytes.
            assert session.rows(QUERY) == rows
        else:
            with refused(f"{re.escape(str(segment))} of default.t is corrupt"):
                session.rows(QUERY)
        if place == 0 or chance.random() < 0.1:
            assert check().returncode == 1, place
    segment.write_bytes(whole)
    assert session.rows(QUERY) == rows


@pytest.mark.parametrize("size", [0, 7, 1000, None])
def test_a_file_that_is_cut_short_or_gone_is_named(session, segment, check, size):
    if size is None:
        segment.unlink()
    else:
        os.truncate(segment, size)
    with pytest.raises(HiveError, match="corrupt") as error:
        session.rows(QUERY)
    assert str(segment) in str(error.value)
    report = check()
    assert (report.returncode, str(segment) in report.stdout) == (1, True)


def test_another_segment_in_a_files_place_is_noticed(session, segment, data):
    session.run("INSERT INTO t SELECT 299 - id, code, pair FROM t")
    [other] = set(data.glob("tablets/*/*/*.parquet")) - {segment}
    segment.write_bytes(other.read_bytes())
    with refused("corrupt"):
        session.rows(QUERY)


def test_compaction_does_not_pass_damage_on(session, segment):
    session.run("INSERT INTO t VALUES (1, 'c7', NULL)")
    whole, rows = segment.read_bytes(), session.rows(QUERY)
    segment.write_bytes(whole[:50] + bytes([whole[50] ^ 1]) + whole[51:])
    with refused("corrupt"):
        session.run("ALTER TABLE t COMPACT")
    segment.write_bytes(whole)
    session.run("ALTER TABLE t COMPACT")
    assert sorted(session.rows(QUERY)) == sorted(rows)


def test_a_damaged_table_can_be_overwritten(session, segment):
    segment.write_bytes(b"")
    session.run("INSERT OVERWRITE t VALUES (1, 'c7', NULL)")
    assert session.rows(QUERY) == [(1, "c7", None)]


@pytest.mark.usefixtures("segment")
def test_a_segment_that_the_catalog_has_lost_is_noticed(connect, start_skep, data, check):
    with closing(sqlite3.connect(data / "catalog.db")) as catalog, catalog:
        catalog.execute("DELETE FROM segments")
    with refused("default.t is corrupt.*should have 1 segments, and has 0"):
        connect(to=start_skep(data_dir=data)).rows(QUERY)
    assert check().returncode == 1


def test_the_check_passes_a_sound_warehouse_and_names_stray_files(segment, check):
    stray = segment.with_name("copy.parquet")
    stray.write_bytes(segment.read_bytes())
    report = check()
    assert report.returncode == 0, report.stderr
    first, second, last = report.stdout.splitlines()
    assert first.startswith("default.t: ok, 1 segments, ")
    assert (second, last) == (f"  {stray} is not part of the table", "Checked 1 warehouse tables")


def test_the_check_does_not_pass_a_folder_with_no_catalog(check, data):
    report = check()
    assert (report.returncode, "there is no catalog" in report.stderr) == (1, True)
    assert not data.exists()
