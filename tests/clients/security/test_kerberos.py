"""Kerberos against a real KDC: SASL GSSAPI with each protection, and HTTP Negotiate."""

import base64
import io
import os
from types import SimpleNamespace

import pytest
from kazoo.client import KazooClient
from protocol import wire
from protocol.client import Session, checked
from protocol.waiting import PATIENCE, until
from protocol.wire import Bare, Http, negotiation, sized

import peers.kdc
import peers.tls
import peers.zookeeper
from peers import hive
from peers.gss import Initiator
from peers.kdc import HTTP_SERVICE, REALM, SERVICE, TRUSTED_REALM

from .conftest import password_of
from .knocking import HTTP, OPEN, WHO, audited, post, sasl_refusal, until_audited, user_of

LOGIN_ONLY, SIGNED, ENCRYPTED = 1, 2, 4


@pytest.fixture(scope="module")
def kdc():
    """Servers and clients that start from here on know only this KDC, and carol has a ticket."""
    with peers.kdc.serve() as kdc, pytest.MonkeyPatch.context() as patch:
        for key, value in kdc.environment().items():
            patch.setenv(key, value)
        patch.setenv("KRB5CCNAME", str(kdc.ticket(f"carol@{REALM}")))
        yield kdc


@pytest.fixture(scope="module")
def settings(kdc):
    return kdc.settings() | {
        "auth.methods": "kerberos, password",
        "kerberos.qop": "auth, auth-int, auth-conf",
        "kerberos.auth_to_local": f"RULE:[1:$1@$0](Eve@{TRUSTED_REALM})s/@.*/_partner/L DEFAULT",
    }


class Gssapi(Bare):
    """SASL GSSAPI, step by step."""

    def __init__(self, server, *, mutual=True):
        super().__init__(server)
        self.initiator = Initiator(SERVICE, mutual=mutual)
        self.ticket = self.initiator.step()
        self.socket.sendall(negotiation(wire.START, b"GSSAPI"))
        challenge = self.exchange(self.ticket)
        if mutual:
            challenge = self.exchange(self.initiator.step(challenge))
        self.offer = self.initiator.unwrap(challenge)

    def exchange(self, token):
        self.socket.sendall(negotiation(wire.OK, token))
        assert self.input.read(1) == bytes([wire.OK])
        return self.frame()

    def choose(self, protection, max_size=65536, authzid=b""):
        self.encrypts, self.max_size = protection == ENCRYPTED, max_size
        choice = bytes([protection]) + max_size.to_bytes(3) + authzid
        self.socket.sendall(negotiation(wire.OK, self.initiator.wrap(choice, encrypt=False)))

    def log_in(self, *choice):
        self.choose(*choice)
        assert self.input.read(5) == negotiation(wire.COMPLETE, b"")

    def frame(self):
        return self.input.read(int.from_bytes(self.input.read(4)))

    def wrap(self, body):
        return sized(self.initiator.wrap(body, encrypt=self.encrypts))

    def unwrap(self):
        plain = io.BytesIO()

        def read(size):
            nonlocal plain
            if not (data := plain.read(size)):
                token = self.frame()
                assert len(token) <= self.max_size
                plain = io.BytesIO(text := self.initiator.unwrap(token))
                assert len(text) < 16 or (text not in token) == self.encrypts
                data = plain.read(size)
            return data

        return SimpleNamespace(read=read)


def negotiate(token):
    return {"Authorization": f"Negotiate {base64.b64encode(token).decode()}"}


def beeline(version, url, *arguments):
    result = hive.run_beeline(version, url, "--silent=true", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


@pytest.mark.parametrize("option", ["saslQop=auth", "saslQop=auth-int", "saslQop=auth-conf", HTTP])
def test_beeline_logs_in_with_its_ticket_and_moves_large_messages(secured, hive_version, option):
    url = secured.server.url(f"principal={SERVICE};{option}")
    large = (
        f"SELECT concat(id, ':', substr('{'wax' * 25_000}', 1, 300)) FROM range(3000) ORDER BY id"
    )
    rows = beeline(hive_version, url, "-e", f"{WHO};", "-e", f"{large};")
    assert rows == ["carol", *(f"{id}:{'wax' * 100}" for id in range(3000))]


def test_passwords_work_on_the_same_port(secured):
    login = ["-n", "bob", "-p", password_of("bob")]
    assert beeline(hive.VERSIONS[0], secured.server.url(), *login, "-e", f"{WHO};") == ["bob"]
    challenges = post(secured.server, {}).headers.get_all("WWW-Authenticate")
    assert [challenge.split()[0] for challenge in challenges] == ["Negotiate", "Basic"]


def test_beeline_learns_the_principal_the_protection_and_tls_from_zookeeper(
    start_skep, kdc, tmp_path
):
    certificates = peers.tls.certificates(tmp_path)
    settings = kdc.settings() | certificates.settings() | {"tls.required": "true"}
    settings |= {"auth.methods": "kerberos", "kerberos.qop": "auth-int, auth-conf"}
    with peers.zookeeper.serve() as zookeeper:
        server = start_skep(settings=settings | {"zookeeper.hosts": zookeeper.hosts})
        until(lambda: "Registered in ZooKeeper" in server.log.read_text())
        assert published(zookeeper, "hiveserver2").items() >= {
            ("hive.server2.authentication", "KERBEROS"),
            ("hive.server2.authentication.kerberos.principal", f"hive/_HOST@{REALM}"),
            ("hive.server2.thrift.sasl.qop", "auth-conf"),
            ("hive.server2.use.SSL", "true"),
        }
        url = zookeeper.url("hiveserver2") + certificates.jdbc_options().removeprefix("ssl=true")
        # Driver 3.1.3 reaches no ZooKeeper on Java 17.
        for version in ("2.3.10", "4.1.0"):
            assert beeline(version, url, "-e", f"{WHO};") == ["carol"]

        settings |= {"auth.methods": "kerberos, password", "kerberos.publish_principal": "false"}
        settings |= {"zookeeper.hosts": zookeeper.hosts, "zookeeper.namespace": "passwords"}
        second = start_skep(settings=settings)
        until(lambda: "Registered in ZooKeeper" in second.log.read_text())
        node = published(zookeeper, "passwords")
        assert node["hive.server2.authentication"] == "CUSTOM"
        assert "hive.server2.authentication.kerberos.principal" not in node


def published(zookeeper, namespace):
    client = KazooClient(zookeeper.hosts)
    client.start(PATIENCE)
    try:
        [node] = client.get_children(namespace)
        data, _ = client.get(f"{namespace}/{node}")
    finally:
        client.stop()
        client.close()
    return dict(pair.split("=") for pair in data.decode().split(";"))


@pytest.mark.parametrize(("protection", "mutual"), [(SIGNED, False), (ENCRYPTED, True)])
def test_a_reply_is_split_under_the_clients_largest_frame(secured, protection, mutual):
    with Gssapi(secured.server, mutual=mutual) as connection:
        connection.log_in(protection, 1000, f"carol@{REALM}".encode())
        assert Session(connection).value("SELECT repeat(current_user(), 50000)") == "carol" * 50000


def test_a_call_may_span_frames_and_a_frame_hold_two_calls(secured):
    with Gssapi(secured.server) as connection:
        connection.log_in(ENCRYPTED)
        connection.send(OPEN[:9])
        connection.send(OPEN[9:] + OPEN)
        first, second = (checked(connection.reply("OpenSession")) for _ in range(2))
        assert first.sessionHandle != second.sessionHandle


@pytest.mark.parametrize("fault", ["changed", "repeated", "only signed", "not wrapped"])
def test_a_frame_that_is_not_as_agreed_ends_the_connection(secured, fault):
    with Gssapi(secured.server) as connection:
        connection.log_in(ENCRYPTED)
        connection.socket.sendall(first := connection.wrap(OPEN))
        checked(connection.reply("OpenSession"))
        connection.encrypts = fault != "only signed"
        second = connection.wrap(OPEN)
        changed = second[:-1] + bytes([second[-1] ^ 1])
        frames = {"changed": changed, "repeated": first, "not wrapped": sized(OPEN)}
        connection.socket.sendall(frames.get(fault, second))
        assert connection.until_closed() == b""


def test_the_welcome_gives_a_url_with_the_principal_and_tls(start_skep, settings, tmp_path):
    tls = peers.tls.certificates(tmp_path).settings() | {"tls.required": "true"}
    server = start_skep(settings=settings | tls)
    _, command = (server.process.stdout.readline().strip() for _ in range(2))
    assert command == f"beeline -u '{server.url(f'ssl=true;principal={SERVICE}')}'"


def test_only_the_configured_protections_are_offered_and_taken(start_skep, kdc):
    settings = kdc.settings() | {"auth.methods": "kerberos", "kerberos.qop": "auth-conf"}
    server = start_skep(settings=settings)
    for choice in (LOGIN_ONLY, SIGNED, SIGNED | ENCRYPTED):
        with Gssapi(server) as connection:
            assert connection.offer[0] == ENCRYPTED
            connection.choose(choice)
            assert "not in kerberos.qop" in sasl_refusal(connection)


@pytest.mark.parametrize(
    ("choice", "reason"),
    [((LOGIN_ONLY, 0, b"root"), "hive.server2.proxy.user"), ((ENCRYPTED, 10), "too small")],
)
def test_a_choice_that_cannot_be_honoured_is_refused(secured, choice, reason):
    with Gssapi(secured.server) as connection:
        connection.choose(*choice)
        assert reason in sasl_refusal(connection)
    until_audited(secured.data_dir, reason)


def test_a_token_that_is_used_or_damaged_is_refused(secured):
    with Gssapi(secured.server) as connection:
        used = connection.ticket
    assert "replay" in post(secured.server, negotiate(used)).text
    for token in (used, Initiator(SERVICE).step()[:-9], os.urandom(64), b""):
        with Bare(secured.server) as connection:
            connection.send(negotiation(wire.START, b"GSSAPI") + negotiation(wire.OK, token))
            assert "Error validating the login" in sasl_refusal(connection)
        assert post(secured.server, negotiate(token)).status == 401


@pytest.mark.parametrize("service", [SERVICE, HTTP_SERVICE])
@pytest.mark.parametrize("spnego", [False, True])
def test_negotiate_takes_both_kinds_of_token_and_proves_the_server(secured, service, spnego):
    initiator = Initiator(service, spnego=spnego)
    response = post(secured.server, negotiate(initiator.step()))
    initiator.step(base64.b64decode(response.getheader("WWW-Authenticate").split()[1]))
    assert initiator.is_complete
    with Http(secured.server, None, headers={"Cookie": response.getheader("Set-Cookie")}) as http:
        assert user_of(http) == "carol"


def test_a_token_may_be_repeated_as_pyhive_does_but_only_from_its_address(secured):
    headers = negotiate(Initiator(SERVICE, mutual=False).step())
    for _ in range(2):
        with Http(secured.server, None, headers=headers) as connection:
            assert user_of(connection) == "carol"
    assert post(secured.server, headers, source="127.0.0.2").status == 401


def test_a_ticket_for_another_service_in_the_keytab_is_refused(start_skep, kdc):
    settings = kdc.settings() | {"auth.methods": "kerberos", "kerberos.http_principal": ""}
    server = start_skep(settings=settings)
    assert post(server, negotiate(Initiator(HTTP_SERVICE).step())).status == 401
    assert post(server, negotiate(Initiator(SERVICE).step())).status == 200


def test_a_new_key_needs_no_restart(start_skep, kdc, tmp_path, monkeypatch):
    service, keytab = f"rotated/localhost@{REALM}", tmp_path / "keytab"
    kdc.add(service, keytab)
    settings = {"kerberos.principal": service, "kerberos.keytab": keytab}
    server = start_skep(settings=settings | {"auth.methods": "kerberos"})
    assert post(server, negotiate(Initiator(service).step())).status == 200
    kdc.run("kadmin.local", "ktadd", "-k", str(keytab), service)
    monkeypatch.setenv("KRB5CCNAME", str(kdc.ticket(f"latecomer@{REALM}")))
    assert post(server, negotiate(Initiator(service).step())).status == 200


def test_a_principal_of_another_realm_is_a_user_only_by_a_rule(secured, kdc, monkeypatch):
    def login_of(principal):
        monkeypatch.setenv("KRB5CCNAME", str(kdc.ticket(principal)))
        return post(secured.server, negotiate(Initiator(SERVICE).step()))

    assert f"gives carol@{TRUSTED_REALM} a user" in login_of(f"carol@{TRUSTED_REALM}").text
    assert login_of(f"Eve@{TRUSTED_REALM}").status == login_of(f"etl/node@{REALM}").status == 200
    until(lambda: {"eve_partner", "etl"} <= {e["user"] for e in audited(secured.data_dir, "login")})


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("kerberos.principal=", "needs the settings kerberos.principal and kerberos.keytab"),
        ("kerberos.principal=hive", "SERVICE/HOST@REALM"),
        ("kerberos.keytab=absent", "cannot read the keytab absent"),
        ("zookeeper.advertised_host=Other", f"cannot be hive/other@{REALM}"),
        ("kerberos.qop=strong", "auth, auth-int or auth-conf"),
        ("kerberos.auth_to_local=RULE:[1:$2]", "a number from 0 to 1"),
        ("auth.methods=", "nobody would log in"),
    ],
)
def test_a_setting_that_cannot_work_stops_the_start(command, settings, setting, complaint):
    flags = [f"--set={key}={value}" for key, value in settings.items()]
    result = command("serve", "--port", "0", *flags, f"--set={setting}")
    assert result.returncode != 0
    assert complaint in result.stderr


def test_a_library_that_cannot_be_loaded_stops_the_start(command, environment, settings, tmp_path):
    (tmp_path / "libgssapi_krb5.so.2").write_text("not a library")
    environment["LD_LIBRARY_PATH"] = str(tmp_path)
    result = command("serve", "--port", "0", *(f"--set={k}={v}" for k, v in settings.items()))
    assert result.returncode == 1
    assert "cannot load MIT Kerberos" in result.stderr
