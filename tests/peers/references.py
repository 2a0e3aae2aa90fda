"""DuckDB's answers over a folder of Parquet tables, computed once and kept beside that folder."""

import hashlib
import pickle
import tempfile
from importlib.metadata import version
from pathlib import Path

from peers import duck
from peers.answers import Rows


def answer(folder: Path, sql: str) -> Rows:
    key = hashlib.sha256(f"{version('duckdb')} {duck.NULL_ORDER} {sql}".encode()).hexdigest()
    file = folder.with_name(f"{folder.name}-answers") / key
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        with duck.over_parquet(folder) as database:
            _write(file, database.execute(sql).fetchall())
    rows: Rows = pickle.loads(file.read_bytes())
    return rows


def _write(file: Path, rows: Rows) -> None:
    # Renamed into place, so that no other run reads half an answer.
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        staged = Path(scratch, "answer")
        staged.write_bytes(pickle.dumps(rows))
        staged.rename(file)
