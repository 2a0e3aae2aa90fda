"""Which results go as Arrow, and what is announced. Kyuubi's driver reads them in jdbc/."""

import pytest
from TCLIService.ttypes import TFetchOrientation

from .client import ERROR, NEXT, refused

FORMAT = "kyuubi.operation.result.format"
AS_STRING = "kyuubi.operation.result.arrow.timestampAsString"
ARROW = {FORMAT: "arrow"}


def announced(operation):
    hints = operation.call("GetResultSetMetadata").status.infoMessages
    return dict(hint.split("=") for hint in hints)["__kyuubi_operation_result_format__"]


def test_a_statements_own_choice_holds_for_it_alone(session):
    operation = session.execute("SELECT 1, 2", confOverlay=ARROW)
    assert session.rows("SELECT 1, 2") == [(1, 2)]
    assert announced(operation) == "arrow"
    assert operation.fetch().variants == ["binaryVal"]


def test_a_result_keeps_the_format_that_it_began_with(connect):
    session = connect(configuration=ARROW)
    operation = session.execute("SELECT id FROM range(100000)")
    session.run(f"SET {FORMAT}=thrift")
    assert announced(operation) == "arrow"
    assert operation.fetch().variants == ["binaryVal"]


def test_what_has_no_arrow_form_is_announced_and_sent_as_thrift(connect):
    session = connect(configuration=ARROW)
    for operation, rows in [
        (session.execute("USE default"), []),
        (session.operation("GetSchemas", schemaName="absent"), []),
        (connect(configuration=ARROW, version=5).execute("SELECT 1, 2"), [(1, 2)]),
    ]:
        assert (announced(operation), operation.rows()) == ("thrift", rows)


def test_a_page_is_bounded_whatever_is_asked_for(session):
    operation = session.execute("SELECT repeat(id, 1000) FROM range(12000)", confOverlay=ARROW)
    reply = operation.call("FetchResults", orientation=NEXT, maxRows=-1)
    [message] = reply.results.columns[0].binaryVal.values
    assert reply.hasMoreRows
    assert 1 << 20 < len(message) < 20 << 20
    with refused("orientation"):
        operation.fetch(1, TFetchOrientation.FETCH_PRIOR)


@pytest.mark.parametrize(
    ("key", "allowed"), [(FORMAT, "arrow or thrift"), (AS_STRING, "true or false")]
)
def test_a_bad_value_is_refused_wherever_it_is_given_and_can_be_mended(connect, key, allowed):
    complaint = f"{key} must be {allowed}, not 'dart'"
    with refused(complaint):
        connect().run(f"SET {key}=dart")
    status = connect().start("SELECT 1", confOverlay={key: "dart"}).wait()
    assert (status.operationState, status.errorMessage) == (ERROR, complaint)
    session = connect(configuration={key: "dart"})
    with refused(complaint):
        session.run("SELECT 1")
    assert session.value(f"SET {key}") == f"{key}=dart"
    session.run(f"RESET {key}")
    assert session.value("SELECT 1") == 1
