"""Kyuubi's driver, with results in Arrow."""

import pytest
from protocol.columns import EDGES

from peers import jdbc
from peers.jdbc import SqlError

FORMAT = "kyuubi.operation.result.format"
AS_STRING = "kyuubi.operation.result.arrow.timestampAsString"
TYPE_SCROLL_INSENSITIVE, CONCUR_READ_ONLY = 1004, 1007


@pytest.fixture(scope="module")
def driver():
    with jdbc.kyuubi_client() as client:
        yield client


@pytest.fixture
def connection(driver, skep):
    with driver.connect(f"{skep.url()}?{FORMAT}=arrow") as connection:
        yield connection


def read(statement, sql):
    """Whether the driver took the result for Arrow, and its rows."""
    results = statement.executeQuery(sql)
    return "Arrow" in results.getClass(), results.rows()


@pytest.mark.parametrize("as_string", ["false", "true"])
def test_every_stored_type_reads_as_it_does_in_thrift(statement, every_type_query, as_string):
    statement.execute(f"SET {AS_STRING}={as_string}")
    is_arrow, rows = read(statement, every_type_query)
    statement.execute(f"SET {FORMAT}=thrift")
    assert is_arrow
    assert read(statement, every_type_query) == (False, rows)
    assert None not in rows[0]
    assert set(rows[1]) == {None}


@pytest.mark.parametrize("as_string", ["false", "true"])
@pytest.mark.parametrize("zone", ["UTC", "+05:45", "America/New_York"])
def test_edge_values_read_as_they_do_in_thrift(statement, zone, as_string):
    statement.execute(f"SET spark.sql.session.timeZone={zone}")
    statement.execute(f"SET {AS_STRING}={as_string}")
    query = f"SELECT {', '.join(EDGES)}"
    is_arrow, [row] = read(statement, query)
    statement.execute(f"SET {FORMAT}=thrift")
    _, [expected] = read(statement, query)
    assert is_arrow
    assert dict(zip(EDGES, row, strict=True)) == dict(zip(EDGES, expected, strict=True))


def test_char_and_varchar_are_declared_as_strings(connection, create_database):
    database = create_database(
        "CREATE TABLE t (c CHAR(4), v VARCHAR(4))", "INSERT INTO t VALUES ('é', 'é')"
    )
    result = connection.query(f"SELECT * FROM {database}.t")
    assert (result.types, result.rows) == (["string", "string"], [["é   ", "é"]])


def test_an_empty_result_still_has_its_columns(connection, every_type_query):
    result = connection.query(f"{every_type_query} LIMIT 0")
    assert (result.columns, result.rows) == (connection.query(every_type_query).columns, [])


@pytest.mark.parametrize(("count", "fetch_size"), [(5, 1000), (50, 3), (30_000, 9_999)])
def test_pages_have_every_row_and_can_be_read_again(connection, count, fetch_size):
    statement = connection.java.createStatement(TYPE_SCROLL_INSENSITIVE, CONCUR_READ_ONLY)
    statement.setFetchSize(fetch_size)
    results = statement.executeQuery(
        "SELECT id, if(id % 3 = 0, NULL, string(id)), id % 5 = 0, array(id), NULL "
        f"FROM range({count}) ORDER BY id"
    )
    rows = [[n, str(n) if n % 3 else None, n % 5 == 0, f"[{n}]", None] for n in range(count)]
    assert results.next()
    for _ in ("from the first page", "from the end"):
        results.beforeFirst()
        assert results.rows() == rows


def test_pages_that_are_cut_short_by_their_size_lose_no_row(connection):
    assert connection.drain("SELECT repeat('x', 50000), id FROM range(900)") == 900


def test_a_failure_after_the_first_page_is_an_exception(statement, late_failure_query):
    results = statement.executeQuery(late_failure_query)
    assert results.next()
    with pytest.raises(SqlError, match="stung"):
        results.rows()


def test_one_statement_follows_each_results_own_format(statement):
    assert read(statement, f"SET {FORMAT}") == (True, [[f"{FORMAT}=arrow"]])
    is_arrow, sessions = read(statement, "SHOW SESSIONS")
    assert not is_arrow
    assert any(jdbc.USER in row for row in sessions)
    assert read(statement, "SELECT 1") == (True, [[1]])
    statement.execute("RESET")
    assert read(statement, "SELECT 2") == (False, [[2]])


def test_metadata_calls_and_logs_stay_in_thrift(connection, statement):
    assert "default" in [name for name, _ in connection.java.getMetaData().getSchemas().rows()]
    statement.executeQuery("SELECT 1")
    assert any("Planned" in line for line in statement.getExecLog())


@pytest.mark.parametrize(
    "options",
    [
        f"auth=noSasl?{FORMAT}=arrow",
        f"transportMode=http;httpPath=cliservice?{FORMAT}=ARROW",
        f"#{FORMAT}=arrow",
        f"clientProtocolVersion=5?{FORMAT}=arrow",
        f"clientProtocolVersion=10?{FORMAT}=arrow",
    ],
)
def test_each_transport_version_and_place_in_the_url_gives_arrow(driver, skep, options):
    query = (
        "SELECT 1, INTERVAL '1-2' YEAR TO MONTH, "
        "CAST('2024-02-29 03:04:05' AS TIMESTAMP WITH LOCAL TIME ZONE)"
    )
    time = "2024-02-29 03:04:05.0" + (" UTC" if "=10" in options else "")
    with driver.connect(skep.url(options)) as connection:
        assert read(connection.java.createStatement(), query) == (True, [[1, "1-2", time]])
