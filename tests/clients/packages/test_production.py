"""The gateways of docs/production.md, and the systemd unit that starts them."""

import re
import shlex
import subprocess
import tomllib
import urllib.request

import pytest
from kazoo.client import KazooClient
from protocol.client import Session, refused
from protocol.waiting import PATIENCE, has_ended, until
from protocol.wire import Sasl

from peers import hive
from peers.server import HOST

from .deployment import GUIDE, PASSWORDS, ZOOKEEPERS, log_in, unit
from .manual import conf
from .stand_ins import localize

COUNT = "SELECT count(*) FROM hive.sales.orders WHERE dt = '2024-03-01'"


@pytest.fixture
def registered(deployment):
    """Gives the ports that ZooKeeper lists."""
    client = KazooClient(deployment.stand_ins[ZOOKEEPERS])
    client.start(PATIENCE)

    def registered():
        names = client.get_children("/skep") if client.exists("/skep") else []
        return {int(re.search(r":(\d+);", name)[1]) for name in names}

    until(lambda: registered() == {gateway.port for gateway in deployment.gateways})
    yield registered
    client.stop()
    client.close()


def test_both_gateways_are_ready_and_follow_the_grants(deployment):
    with log_in(deployment.gateways[0], "dbt", deployment.tls) as dbt:
        dbt.run("CREATE TABLE marts.answer AS SELECT 42 AS n")
    for gateway in deployment.gateways:
        ready = f"https://{HOST}:{gateway.port}/ready"
        with urllib.request.urlopen(ready, context=deployment.tls, timeout=PATIENCE) as answer:
            assert answer.status == 200
        with log_in(gateway, "ann", deployment.tls) as ann:
            assert ann.value(COUNT) == 2
            assert ann.value("SELECT n FROM marts.answer") == 42
            for sql in ("SELECT * FROM hive.ods.views", "CREATE DATABASE mine"):
                with refused("Permission denied"):
                    ann.run(sql)
    for host in deployment.hosts:
        until(lambda host=host: '"denied"' in (host["/var/log/skep"] / "audit.log").read_text())


def test_a_client_without_tls_is_refused(deployment, command):
    url = deployment.gateways[0].url(f"user=ann;password={PASSWORDS['ann']}")
    assert "requires TLS" in command("sql", "-u", url, "-e", "SELECT 1").stderr


def test_a_gateway_drains_and_restarts_while_the_other_serves(deployment, registered):
    leaving, staying = deployment.gateways
    with Sasl(leaving, "ann", password=PASSWORDS["ann"], tls=deployment.tls) as socket:
        session = Session(socket, "ann")
        session.run("USE hive.sales")
        operation = session.execute("SELECT id FROM range(20000)")
        workers = leaving.workers()
        leaving.process.terminate()
        until(lambda: registered() == {staying.port})
        assert len(operation.rows(20_000)) == 20_000
        operation.close()
    assert leaving.process.wait(PATIENCE) == 0
    until(lambda: all(map(has_ended, workers)))

    with Sasl(staying, "ann", password=PASSWORDS["ann"], tls=deployment.tls) as socket:
        moved = Session.without_opening(socket, session.handle)
        assert moved.value(COUNT.replace("hive.sales.", "")) == 2
        moved.call("CloseSession")
    deployment.gateways[0] = restarted = deployment.start(deployment.hosts[0])
    until(lambda: registered() == {restarted.port, staying.port})


@pytest.mark.usefixtures("registered")
def test_the_guides_url_leads_beeline_through_zookeeper_and_tls(deployment):
    trust = deployment.certificates.jdbc_options().removeprefix("ssl=true;")
    store = {"sslTrustStore=trust.jks;trustStorePassword=changeit": trust}
    *_, url = shlex.split(localize(GUIDE.command("beeline"), deployment.stand_ins | store))
    sql = "SELECT current_user(), count(*) FROM orders WHERE dt = '2024-03-01'"
    done = hive.run_beeline(hive.VERSIONS[-1], url, "-n", "ann", "-p", PASSWORDS["ann"], "-e", sql)
    assert done.stdout.split() == ["ann", "2"], done.stderr


def test_systemd_accepts_the_unit_and_finds_it_confined(skep_binary, tmp_path):
    file = tmp_path / "skep.service"
    # The program must exist.
    text = conf("systemd/skep.service").replace("/usr/local/bin/skep", str(skep_binary.absolute()))
    file.write_text(text)
    for check in (
        ["verify", "--recursive-errors=no"],
        ["security", "--offline=true", "--threshold=20"],
    ):
        done = subprocess.run(["systemd-analyze", *check, file], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        # An unknown key is only a warning.
        assert f"{file}:" not in done.stderr


def test_the_unit_leaves_a_drain_its_workers_and_its_time(command):
    defaults = tomllib.loads(command("config").stdout)
    drain_minutes = int(defaults["server"]["drain_timeout"].removesuffix("m"))
    assert int(unit()["TimeoutStopSec"].removesuffix("s")) > 60 * drain_minutes
    assert unit()["KillMode"] == "mixed"
