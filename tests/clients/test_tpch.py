"""The 22 TPC-H answers, from attached Parquet files and from warehouse tables, equal DuckDB's."""

import pytest

from peers import hive
from peers.tpch import QUERY_NUMBERS


@pytest.fixture(scope="module")
def database(create_database, tpch):
    return create_database(*tpch.attach_statements())


@pytest.mark.parametrize("number", QUERY_NUMBERS)
def test_jdbc_gets_the_answer(jdbc_client, skep, database, tpch, number):
    with jdbc_client.connect(skep.url(database=database)) as connection:
        tpch.check(number, connection.query(tpch.queries[number]).rows)


def test_warehouse_tables_give_every_answer(connect, skep, create_database, database, tpch):
    session = connect(to=skep)
    session.run(f"USE {create_database(*tpch.warehouse_statements(database))}")
    for number in QUERY_NUMBERS:
        tpch.check(number, session.rows(tpch.queries[number]))


def test_beeline_attaches_the_files_and_gets_every_answer(skep, create_database, tpch, tmp_path):
    statements = tpch.attach_statements()
    for number in QUERY_NUMBERS:
        statements += [tpch.queries[number], "SELECT 'end of answer'"]
    script = tmp_path / "tpch.sql"
    script.write_text("".join(f"{statement};\n" for statement in statements))

    url = skep.url(database=create_database())
    run = hive.run_beeline("3.1.3", url, "--silent=true", "-f", str(script))

    assert run.returncode == 0, run.stderr
    answers = run.stdout.split("end of answer\n")[:-1]
    for number, answer in zip(QUERY_NUMBERS, answers, strict=True):
        tpch.check(number, [line.split("\t") for line in answer.splitlines() if line])
