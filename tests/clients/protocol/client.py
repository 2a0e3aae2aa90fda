"""Sessions and operations. Every page that passes is checked against what clients assume."""

from dataclasses import dataclass

import pytest
from TCLIService.ttypes import TFetchOrientation, TOperationState, TTypeId

from .waiting import until

FIRST, NEXT = TFetchOrientation.FETCH_FIRST, TFetchOrientation.FETCH_NEXT
RUNNING, FINISHED = TOperationState.RUNNING_STATE, TOperationState.FINISHED_STATE
CANCELED, ERROR = TOperationState.CANCELED_STATE, TOperationState.ERROR_STATE
TIMEDOUT = TOperationState.TIMEDOUT_STATE

HUGE = f"range({10**12})"
ENDLESS = f"SELECT sum(id % 7) FROM {HUGE}"
# Too long for the reply that starts it to find it done.
SLOW = "SELECT count(*) FROM range(7000000) WHERE id % 7 = 0"
SLOW_ANSWER = 1_000_000
SLOW_FAILURE = f"SELECT raise_error(concat('boom ', cast(({SLOW}) AS STRING)))"


class HiveError(Exception):
    def __init__(self, status):
        super().__init__(status.errorMessage)
        self.status = status


def refused(pattern):
    return pytest.raises(HiveError, match=pattern)


def checked(reply):
    if reply.status.statusCode != 0:
        raise HiveError(reply.status)
    return reply


class Session:
    """`version` counts from 1, as the protocol's names do."""

    def __init__(self, connection, user="alice", *, version=10, configuration=None, password=None):
        self.connection = connection
        fields = {"client_protocol": version - 1, "username": user, "configuration": configuration}
        self.opened = checked(connection.call("OpenSession", password=password, **fields))
        self.handle = self.opened.sessionHandle

    @classmethod
    def without_opening(cls, connection, handle=None):
        session = cls.__new__(cls)
        session.connection, session.handle = connection, handle
        return session

    def call(self, method, **fields):
        return checked(self.connection.call(method, sessionHandle=self.handle, **fields))

    def operation(self, method, **fields):
        return Operation(self.connection, self.call(method, **fields).operationHandle)

    def execute(self, sql, **fields):
        return self.operation("ExecuteStatement", statement=sql, **fields)

    def start(self, sql, **fields):
        return self.execute(sql, runAsync=True, **fields)

    def run(self, *statements):
        for sql in statements:
            self.execute(sql).close()

    def rows(self, sql, **fields):
        operation = self.execute(sql, **fields)
        rows = operation.rows()
        operation.close()
        return rows

    def records(self, sql):
        operation = self.execute(sql)
        records = operation.records()
        operation.close()
        return records

    def value(self, sql, **fields):
        [(value,)] = self.rows(sql, **fields)
        return value


class Operation:
    def __init__(self, connection, handle):
        self.connection = connection
        self.handle = handle

    def call(self, method, **fields):
        return checked(self.connection.call(method, operationHandle=self.handle, **fields))

    def status(self, **fields):
        status = self.call("GetOperationStatus", **fields)
        assert status.hasResultSet is not None
        assert not status.errorMessage or status.operationState not in (RUNNING, FINISHED)
        return status

    def wait(self):
        """The status, once it is no longer RUNNING."""
        return until(lambda: (status := self.status()).operationState != RUNNING and status)

    def fetch(self, count=1000, orientation=NEXT, **fields):
        reply = self.call("FetchResults", orientation=orientation, maxRows=count, **fields)
        page = Page.of(reply)
        assert count < 0 or len(page.rows) <= count
        return page

    def rows(self, count=1000):
        """The rest of the result, read up to the empty page."""
        pages = [self.fetch(count)]
        while pages[-1].rows:
            pages.append(page := self.fetch(count))
            assert pages[-2].has_more or not page.rows
            assert page.offset == pages[-2].offset + len(pages[-2].rows)
        return [row for page in pages for row in page.rows]

    def log(self, count=1000, orientation=NEXT):
        page = self.fetch(count, orientation, fetchType=1)
        assert page.variants in (["stringVal"], None)
        return [line for (line,) in page.rows]

    def columns(self):
        """The type of each column by its name, as in `decimal(precision=5, scale=2)`."""
        columns = self.call("GetResultSetMetadata").schema.columns
        assert [column.position for column in columns] == list(range(1, len(columns) + 1))
        return {column.columnName: _type_name(*column.typeDesc.types) for column in columns}

    def records(self):
        names = list(self.columns())
        return [dict(zip(names, row, strict=True)) for row in self.rows()]

    def cancel(self):
        self.call("CancelOperation")

    def close(self):
        self.call("CloseOperation")


@dataclass(frozen=True)
class Page:
    rows: list[tuple]
    has_more: bool
    offset: int
    # The TColumn variant of each column, or None for a page by row.
    variants: list[str] | None

    @classmethod
    def of(cls, reply):
        results = reply.results
        if results.columns is None:
            variants = None
            rows = [tuple(_chosen(cell)[1].value for cell in row.colVals) for row in results.rows]
        else:
            assert results.rows == []
            columns = [_chosen(column) for column in results.columns]
            variants = [variant for variant, _ in columns]
            rows = list(zip(*(_values(column) for _, column in columns), strict=True))
        assert rows or reply.hasMoreRows is False
        return cls(rows, reply.hasMoreRows, results.startRowOffset, variants)


def _chosen(union):
    [choice] = [(name, value) for name, value in vars(union).items() if value is not None]
    return choice


def _values(column):
    nulls = int.from_bytes(column.nulls, "little")
    assert nulls >> len(column.values) == 0, "a bit past the last row crashes PyHive"
    return [None if nulls >> row & 1 else value for row, value in enumerate(column.values)]


def _type_name(entry):
    primitive = entry.primitiveEntry
    names = TTypeId._VALUES_TO_NAMES | {22: "TIMESTAMPLOCALTZ_TYPE"}
    name = names[primitive.type].removesuffix("_TYPE").lower()
    if primitive.typeQualifiers is None:
        return name
    qualifiers = sorted(primitive.typeQualifiers.qualifiers.items())
    return f"{name}({', '.join(f'{key}={value.i32Value}' for key, value in qualifiers)})"
