"""DuckDB, with the extensions that come from its Python packages."""

from importlib.metadata import version
from pathlib import Path

import duckdb

from peers.cache import SITE_PACKAGES, installed

# As Spark sorts NULL.
NULL_ORDER = "nulls_first_on_asc_last_on_desc"


def connect(*extensions: str, file: Path | None = None) -> duckdb.DuckDBPyConnection:
    # Left on, these download extensions from the internet.
    database = duckdb.connect(
        file or ":memory:",
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False},
    )
    for name in extensions:
        folder = SITE_PACKAGES / f"duckdb_extension_{name}/extensions/v{version('duckdb')}"
        database.load_extension(str(installed(folder / f"{name}.duckdb_extension")))
    return database


def over_parquet(folder: Path) -> duckdb.DuckDBPyConnection:
    """A database with a view of each subfolder's files."""
    database = connect()
    database.execute(f"SET default_null_order = '{NULL_ORDER}'")
    for table in folder.iterdir():
        database.read_parquet(f"{table}/*.parquet").create_view(table.name)
    return database
