import pytest

pytest.register_assert_rewrite("warehouse.cluster", "warehouse.trial")

from .cluster import clusters  # noqa: E402


@pytest.fixture
def start_cluster(skep_binary, connect, tmp_path):
    """Starts a gateway on a private data folder, with the options of `Cluster`."""
    with clusters(skep_binary, tmp_path / "data", connect) as start:
        yield start
