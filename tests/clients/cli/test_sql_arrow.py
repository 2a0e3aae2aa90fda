"""`skep sql` reads Arrow where a server offers it, and prints the same either way."""

import pytest
from protocol.columns import EDGES
from tables.relay import Relay

from peers.server import HOST

FORMAT = "kyuubi.operation.result.format"


@pytest.fixture(scope="module")
def settings(skep):
    """The file's server has the shared one as an engine, whose rows it passes on in Thrift."""
    return {"engines.shared": skep.url()}


@pytest.fixture
def sql(command):
    def sql(url, *arguments):
        result = command("sql", "-u", url, *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return sql


@pytest.fixture
def watch(sql):
    """Gives what a statement prints, and all that the client sent."""

    def watch(server, statement):
        with Relay(server.port) as relay:
            sent = []
            relay.watch = sent.append
            output = sql(f"{HOST}:{relay.port}", "--format", "csv", "-e", statement)
        return output.split(), b"".join(sent)

    return watch


@pytest.mark.parametrize("name", ["table", "csv", "json"])
@pytest.mark.parametrize(
    "setting",
    [
        "spark.sql.session.timeZone=America/New_York",
        "kyuubi.operation.result.arrow.timestampAsString=true",
    ],
)
def test_every_type_prints_as_it_does_from_thrift(
    sql, skep, server, every_type_query, name, setting
):
    script = f"SET {setting}; {every_type_query}; SELECT {', '.join(EDGES)}"
    arguments = ["--format", name, "-e", script]
    from_thrift = sql(f"{server.url()}?skep.engine=shared", *arguments)
    assert "žluť" in from_thrift
    assert sql(skep.url(), *arguments) == from_thrift


def test_pages_of_the_greatest_size_are_read(sql, skep):
    query = "SELECT repeat('x', 50000) AS x FROM range(400)"
    assert (
        sql(skep.url(), "--format", "csv-raw", "-e", query).split() == ["x"] + ["x" * 50000] * 400
    )


def test_it_asks_for_arrow_and_leaves_no_trace_in_the_settings(watch, skep):
    output, sent = watch(skep, "SET a=1; SET")
    assert output == ["set", "a=1"]
    assert f"{FORMAT}\0\0\0\5arrow".encode() in sent


def test_a_server_that_does_not_offer_arrow_is_not_asked(watch, spark):
    output, sent = watch(spark, "SELECT 1 AS n, DATE '2024-02-29' AS d")
    assert output == ["n,d", "1,2024-02-29"]
    assert b"SELECT" in sent
    assert b"kyuubi" not in sent
