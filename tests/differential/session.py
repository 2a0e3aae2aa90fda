"""A Thrift session that gives a statement's rows as they are on the wire, with their types."""

from dataclasses import dataclass
from typing import Any

from pyhive import hive  # type: ignore[import-untyped]
from TCLIService import ttypes  # type: ignore[import-untyped]

from peers.server import HOST

Cell = bool | int | float | str | bytes | None

# Clients treat these alike, and Spark and Hive disagree on which to send.
STRINGS = {"varchar", "char", "null", "interval_year_month", "interval_day_time"}


@dataclass(frozen=True)
class Answer:
    types: list[str]
    rows: list[tuple[Cell, ...]]


@dataclass(frozen=True)
class Refusal:
    message: str


class Session:
    def __init__(self, port: int) -> None:
        self._connection = hive.connect(HOST, port, username="tester")
        self._client = self._connection.client

    def close(self) -> None:
        self._connection.close()

    def ask(self, sql: str) -> Answer | Refusal:
        request = ttypes.TExecuteStatementReq(self._connection.sessionHandle, sql, runAsync=False)
        reply = self._client.ExecuteStatement(request)
        if reply.status.errorMessage:
            return Refusal(reply.status.errorMessage)
        try:
            return self._fetch(reply.operationHandle)
        finally:
            self._client.CloseOperation(ttypes.TCloseOperationReq(reply.operationHandle))

    def column(self, sql: str) -> list[str]:
        """The first column of a statement that must succeed."""
        answer = self.ask(sql)
        if isinstance(answer, Refusal):
            raise RuntimeError(f"{sql}: {answer.message}")
        return [str(row[0]) for row in answer.rows]

    def _fetch(self, operation: Any) -> Answer | Refusal:
        if not operation.hasResultSet:
            return Answer([], [])
        metadata = self._client.GetResultSetMetadata(ttypes.TGetResultSetMetadataReq(operation))
        answer = Answer([_type_of(column) for column in metadata.schema.columns], [])
        while True:
            reply = self._client.FetchResults(ttypes.TFetchResultsReq(operation, 0, 10_000))
            if reply.status.errorMessage:
                return Refusal(reply.status.errorMessage)
            rows = list(zip(*map(_cells, reply.results.columns or []), strict=True))
            if not rows:
                return answer
            answer.rows.extend(rows)


def _type_of(column: Any) -> str:
    entry = column.typeDesc.types[0].primitiveEntry
    name: str = ttypes.TTypeId._VALUES_TO_NAMES[entry.type].removesuffix("_TYPE").lower()
    if name == "decimal":
        digits = entry.typeQualifiers.qualifiers
        return f"decimal({digits['precision'].i32Value},{digits['scale'].i32Value})"
    return "string" if name in STRINGS else name


def _cells(column: Any) -> list[Cell]:
    (filled,) = (side for side in vars(column).values() if side is not None)
    nulls = int.from_bytes(filled.nulls, "little")
    return [None if nulls >> row & 1 else value for row, value in enumerate(filled.values)]
