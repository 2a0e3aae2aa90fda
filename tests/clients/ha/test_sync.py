"""`skep sync` through ZooKeeper."""

import subprocess

from loads.syncing import VIEWS, Service, numbers
from protocol.waiting import PATIENCE


def test_the_command_follows_its_sync_on_another_gateway(
    cluster, connect, skep_binary, environment
):
    first = cluster.start({"jobs.builder": "false"})
    connect(to=first).run(*VIEWS)
    command = [skep_binary, "sync", "-u", cluster.url, "views", "copy", "--create"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            assert process.stderr.readline().startswith("Sync ")
            first.process.terminate()
            first.process.wait(PATIENCE)
            second = cluster.start()
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
    assert numbers(connect(to=second)) == [1, 2, 3, 4]
    assert len(Service(second).call("GET").body["syncs"]) == 1
