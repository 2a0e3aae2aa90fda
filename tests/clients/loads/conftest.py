import uuid

import pytest

pytest.register_assert_rewrite("loads.loading", "warehouse.cluster")

from warehouse.cluster import clusters  # noqa: E402


@pytest.fixture
def session(connect):
    """In a database of its own, on the file's server."""
    session, name = connect(), f"db{uuid.uuid4().hex}"
    session.run(f"CREATE DATABASE {name}", f"USE {name}")
    return session


@pytest.fixture
def start_cluster(skep_binary, connect, tmp_path):
    """Starts a gateway on a private data folder, with the options of `Cluster`."""
    with clusters(skep_binary, tmp_path / "data", connect) as start:
        yield start
