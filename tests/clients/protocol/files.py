"""Parquet files from another writer, and the files that a running server has."""

import os
from pathlib import Path

import duckdb


def write(path, query="SELECT 1 AS a", options=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    with duckdb.connect() as database:
        database.execute(
            f"COPY ({query}) TO '{path}' (FORMAT parquet, {options or 'CODEC snappy'})"
        )
    return path


def attach(location):
    return f"CREATE TABLE t USING parquet LOCATION '{location}'"


def files_in(root):
    """At any depth. Unlike `Path.glob`, this puts up with folders that vanish."""
    return [Path(folder, name) for folder, _, names in os.walk(root) for name in names]
