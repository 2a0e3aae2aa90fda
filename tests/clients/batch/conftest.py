"""Clusters: a real scheduler and executor processes."""

from contextlib import ExitStack

import pytest

import peers.cluster


@pytest.fixture(scope="module")
def cluster(skep_binary):
    """Two executors of one slot each. A file's `settings` names it as cluster.scheduler."""
    with peers.cluster.serve(skep_binary) as cluster:
        yield cluster


@pytest.fixture
def start_cluster(skep_binary):
    """Starts private clusters, for a test that kills or changes one."""
    with ExitStack() as clusters:

        def start(executors=2):
            cluster = clusters.enter_context(peers.cluster.serve(skep_binary, executors))
            # pytest shows this only if the test fails.
            clusters.callback(lambda: print(cluster.logs()))
            return cluster

        yield start
