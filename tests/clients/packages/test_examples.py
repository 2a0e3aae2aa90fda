"""Runs every `sql` block of the manual.

A page's blocks run in order, in one session of a new server. `stages` makes what they take for
granted, and a page that names `tpch.` gets the demo. A job that a statement starts must succeed.
Comments at the end of a block are lines that its last statement must give. A synopsis of grammar
is no example, and has a plain fence.
"""

import pytest
from protocol.client import Session
from protocol.waiting import until
from protocol.wire import Bare

import peers.s3
import peers.skep

from .manual import PAGES, page, shown_output, statements
from .stages import STAGES
from .stand_ins import HIVE_FILES, localize

WITH_EXAMPLES = {each.name: each for each in PAGES if each.blocks("sql")}


@pytest.fixture(scope="module")
def s3():
    with peers.s3.serve() as server:
        yield server


@pytest.fixture
def stand_ins(hive, s3, skep):
    return hive | {"s3://lake": s3.uri, "jdbc:hive2://hive.example.com:10000": skep.url()}


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_sql_examples_run(name, skep_binary, stand_ins, s3, tmp_path):
    blocks = [localize(block, stand_ins) for block in WITH_EXAMPLES[name].blocks("sql")]
    # The reader has come this far: a metastore is attached, and the old server is an engine.
    settings = "".join(page("migrating").blocks("toml"))
    (tmp_path / "skep.toml").write_text(localize(settings, stand_ins))
    command = [skep_binary.absolute(), "serve", "--port", "0", "--config", "skep.toml"]
    roots = {"files.allowed_roots": f"{stand_ins[HIVE_FILES]},{s3.uri}"}
    command += [f"--set={key}={value}" for key, value in (s3.settings | roots).items()]
    command += ["--demo"] * any("tpch." in block for block in blocks)

    with peers.skep.run(command, tmp_path / "log") as server, Bare(server) as socket:
        session, observer = Session(socket, "root"), Session(socket, "root")
        if name in STAGES:
            STAGES[name](session, s3)
        for block in blocks:
            for sql in statements(block):
                print(sql)
                output = run(session, sql)
                until(lambda: jobs_have_succeeded(observer))
            assert [line for line in shown_output(block) if line not in output] == [], output


def test_no_stage_has_outlived_its_examples():
    assert set(STAGES) <= set(WITH_EXAMPLES)


def run(session, sql):
    """The lines of the result, which is read to its end."""
    operation = session.execute(sql)
    rows = operation.rows() if operation.handle.hasResultSet else []
    operation.close()
    return [line for row in rows for line in "\t".join(map(str, row)).splitlines()]


def jobs_have_succeeded(session):
    jobs = session.rows(
        "SELECT state, error_msg FROM information_schema.loads "
        "UNION ALL SELECT state, error_message FROM information_schema.task_runs"
    )
    assert [job for job in jobs if job[0] in ("CANCELLED", "FAILED")] == []
    return all(state in ("FINISHED", "SUCCESS", "MERGED", "SKIPPED") for state, _ in jobs)
