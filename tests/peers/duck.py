"""DuckDB, with the extensions that come from its Python packages."""

from importlib.metadata import version

import duckdb

from peers.cache import SITE_PACKAGES, installed


def connect(*extensions: str) -> duckdb.DuckDBPyConnection:
    # Left on, these download extensions from the internet.
    database = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    for name in extensions:
        folder = SITE_PACKAGES / f"duckdb_extension_{name}/extensions/v{version('duckdb')}"
        database.load_extension(str(installed(folder / f"{name}.duckdb_extension")))
    return database
