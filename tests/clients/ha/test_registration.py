"""A gateway's node in a real ZooKeeper."""

import re
import signal
import socket

import pytest
from kazoo.exceptions import NoAuthError
from protocol.waiting import PATIENCE, until

from peers.zookeeper import SASL_PASSWORD, SASL_USER

SHORT_SESSION = {"zookeeper.session_timeout": "2s"}


def data_of(cluster, node):
    with cluster.client() as client:
        return client.get(node)[0].decode()


def assert_deleting_its_node_drains(cluster, server, **login):
    with cluster.client(**login) as client:
        client.delete(max(cluster.nodes(server)))
    assert server.process.wait(PATIENCE) == 0


def test_the_node_is_named_and_filled_as_hives(cluster):
    server = cluster.start()
    [node] = cluster.nodes()
    name = rf"serverUri=127\.0\.0\.1:{server.port};version=3\.1\.3-skep-[\d.]+;sequence=\d{{10}}"
    assert re.fullmatch(f"/{cluster.namespace}/{name}", node)
    settings = dict(pair.split("=") for pair in data_of(cluster, node).split(";"))
    assert settings == {
        "hive.server2.authentication": "NONE",
        "hive.server2.transport.mode": "binary",
        "hive.server2.thrift.sasl.qop": "auth",
        "hive.server2.thrift.bind.host": "127.0.0.1",
        "hive.server2.thrift.port": str(server.port),
        "hive.server2.use.SSL": "false",
    }
    with cluster.client() as client:
        assert client.exists(node).ephemeralOwner
        assert not client.exists(f"/{cluster.namespace}").ephemeralOwner


def test_the_host_the_port_and_the_plain_form_can_be_set(cluster):
    settings = {"zookeeper.advertised_host": "gateway.example", "zookeeper.advertised_port": 443}
    cluster.start(settings | {"zookeeper.publish_settings": "false"}, wait=False)
    [node] = until(cluster.nodes)
    assert "/serverUri=gateway.example:443;" in node
    assert data_of(cluster, node) == "gateway.example:443"


def test_listening_on_every_address_advertises_the_machines_name(cluster):
    server = cluster.start({"server.bind": "0.0.0.0", "auth.trust_network": "true"})
    assert f"/serverUri={socket.gethostname()}:{server.port};" in cluster.nodes()[0]


@pytest.mark.parametrize("host", ["0.0.0.0", "::1", "a;b=c"])
def test_a_host_that_clients_cannot_use_stops_the_start(command, zookeeper, host):
    setting = f"zookeeper.advertised_host={host}"
    result = command("serve", "--port", "0", "--zookeeper", zookeeper.hosts, "--set", setting)
    assert result.returncode != 0
    assert "zookeeper.advertised_host" in result.stderr


def test_a_gateway_that_cannot_serve_never_registers(command, cluster, tmp_path):
    (tmp_path / "catalog.db").write_text("not a database, and long enough to be taken for one")
    where = [
        "--zookeeper",
        cluster.zookeeper.hosts,
        "--set",
        f"zookeeper.namespace={cluster.namespace}",
    ]
    assert command("serve", "--port", "0", "--data-dir", tmp_path, *where).returncode != 0
    with cluster.client() as client:
        assert not client.exists(f"/{cluster.namespace}")


def test_the_default_namespace_is_made_under_a_chroot(cluster, start_skep, command):
    hosts = f"{cluster.zookeeper.hosts}/{cluster.namespace}/deep"
    start_skep(settings={"zookeeper.hosts": hosts})
    cluster.namespace += "/deep/hiveserver2"
    until(cluster.nodes)
    url = cluster.zookeeper.url(cluster.namespace)
    assert command("sql", "-u", url, "--format", "csv", "-e", "SELECT 7 AS n").stdout == "n\n7\n"


@pytest.mark.parametrize("login", ["digest", "sasl"])
def test_with_a_login_anyone_can_read_the_nodes_and_no_one_else_change_them(cluster, login):
    account = {"zookeeper.user": SASL_USER, "zookeeper.password": SASL_PASSWORD}
    server = cluster.start(account | {"zookeeper.login": login})
    [node] = cluster.nodes()
    with cluster.client() as client:
        for path in (node, f"/{cluster.namespace}"):
            rights = {(acl.id.scheme, *acl.acl_list) for acl in client.get_acls(path)[0]}
            assert rights == {("world", "READ"), (login, "ALL")}
        with pytest.raises(NoAuthError):
            client.delete(node)
    server.process.terminate()
    assert server.process.wait(PATIENCE) == 0
    assert cluster.nodes() == []


def test_a_wrong_password_is_logged_and_the_gateway_serves(cluster, connect):
    account = {"zookeeper.user": SASL_USER, "zookeeper.password": "wrong-password"}
    server = cluster.start(account | {"zookeeper.login": "sasl"}, wait=False)
    until(lambda: "authentication failed" in server.log.read_text())
    assert "wrong-password" not in server.log.read_text()
    assert connect(to=server).value("SELECT 1") == 1


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT], ids=repr)
def test_an_orderly_end_removes_the_node_at_once(cluster, ending):
    server = cluster.start({"zookeeper.session_timeout": "5m"})
    server.process.send_signal(ending)
    assert server.process.wait(PATIENCE) == 0
    assert cluster.nodes() == []


def test_a_gateway_serves_before_zookeeper_is_there_and_then_registers(cluster, connect):
    cluster.zookeeper.stop()
    server = cluster.start(SHORT_SESSION, wait=False)
    assert connect(to=server).value("SELECT 1") == 1
    cluster.zookeeper.start()
    until(cluster.nodes)
    assert_deleting_its_node_drains(cluster, server)


def test_a_session_that_outlasts_a_restart_of_zookeeper_keeps_its_node(cluster, connect):
    server = cluster.start({"zookeeper.session_timeout": "5m"})
    nodes = cluster.nodes()
    cluster.zookeeper.stop()
    assert connect(to=server).value("SELECT 1") == 1
    cluster.zookeeper.start()
    assert cluster.nodes() == nodes
    assert_deleting_its_node_drains(cluster, server)


def test_a_long_absence_of_zookeeper_ends_in_a_new_node(cluster, connect):
    server = cluster.start(SHORT_SESSION)
    [old] = cluster.nodes()
    cluster.zookeeper.stop()
    until(lambda: "Not registered" in server.log.read_text())
    assert connect(to=server).value("SELECT 1") == 1
    cluster.zookeeper.start()
    until(lambda: (nodes := cluster.nodes()) and old not in nodes)
    assert_deleting_its_node_drains(cluster, server)


def test_an_expired_session_is_no_order_to_drain(cluster, connect):
    server = cluster.start(SHORT_SESSION)
    for _ in range(2):
        server.process.send_signal(signal.SIGSTOP)
        try:
            until(lambda: not cluster.nodes())
        finally:
            server.process.send_signal(signal.SIGCONT)
        until(cluster.nodes)
        assert connect(to=server).value("SELECT 1") == 1
    assert_deleting_its_node_drains(cluster, server)
