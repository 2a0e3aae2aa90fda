"""TLS on the one port, around each transport."""

import ssl

import pytest
from protocol import wire
from protocol.client import Session
from protocol.wire import TRANSPORTS, Bare, basic, negotiation

import peers.tls
from peers import hive, jdbc

from .conftest import password_of, secure
from .knocking import HTTP, OPEN, WHO, connect, post, sasl_refusal, until_audited


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return peers.tls.certificates(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def settings(certificates):
    return certificates.settings() | {"tls.required": "true"}


@pytest.fixture
def trust(certificates):
    return ssl.create_default_context(cafile=certificates.ca)


@pytest.mark.parametrize("options", ["", HTTP])
def test_beeline_logs_in_over_tls(secured, certificates, hive_version, options):
    url = secured.server.url(f"{certificates.jdbc_options()};{options}")
    login = ["-n", "bob", "-p", password_of("bob")]
    result = hive.run_beeline(hive_version, url, *login, "-e", f"{WHO};")
    assert result.stdout.split() == ["bob"], result.stderr


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_each_transport_carries_large_messages_inside_tls(secured, trust, transport):
    text = "comb" * 500_000
    with connect(transport, secured.server, tls=trust) as connection:
        session = Session(connection, "alice", password=password_of("alice"))
        assert session.value(f"SELECT repeat('{text[:200_000]}', 10)") == text


def test_a_client_without_tls_is_told_in_its_own_protocol_that_it_is_required(secured):
    with Bare(secured.server) as connection:
        connection.send(negotiation(wire.START, b"PLAIN"))
        assert "requires TLS" in sasl_refusal(connection)
    with Bare(secured.server) as connection:
        connection.send(OPEN)
        assert b"requires TLS" in connection.until_closed()
    response = post(secured.server, {"Authorization": basic("bob", password_of("bob"))})
    assert (response.status, "requires TLS" in response.text) == (403, True)
    until_audited(secured.data_dir, "requires TLS")


def test_jdbc_shows_why_it_is_refused_without_tls(secured, jdbc_client):
    with (
        pytest.raises(jdbc.SqlError, match="add ssl=true"),
        jdbc_client.connect(secured.server.url(), "bob", password_of("bob")),
    ):
        pass


def test_optional_tls_shares_the_port_and_only_it_makes_a_cookie_secure(
    skep_binary, certificates, trust, tmp_path
):
    headers = {"Authorization": basic("root", password_of("root"))}
    with secure(skep_binary, tmp_path, certificates.settings(), users=[]) as secured:
        assert "; Secure" in post(secured.server, headers, tls=trust).getheader("Set-Cookie")
        assert "; Secure" not in post(secured.server, headers).getheader("Set-Cookie")


def test_tls_needs_no_logins_and_goes_down_to_version_1_2(server, trust):
    trust.maximum_version = ssl.TLSVersion.TLSv1_2
    with Bare(server, tls=trust) as connection:
        assert Session(connection, "anyone").value(WHO) == "anyone"


@pytest.mark.parametrize(
    ("certificate", "key", "complaint"),
    [
        ("", "", "needs both of the settings"),
        ("server.pem", "", "needs both of the settings"),
        ("absent.pem", "server.key", "absent.pem as tls.certificate: No such file"),
        ("server.key", "server.key", "as tls.certificate: it holds no certificate"),
        ("server.pem", "server.pem", "as tls.key: it holds no unencrypted private key"),
        ("server.pem", "ca.key", "as tls.key: it is not the key of the first certificate"),
    ],
)
def test_a_bad_file_stops_the_start(command, certificates, certificate, key, complaint):
    files = {"tls.certificate": certificate, "tls.key": key}
    flags = [f"--set={key}={certificates.ca.parent / name}" for key, name in files.items() if name]
    result = command("serve", "--port", "0", "--set=tls.required=true", *flags)
    assert result.returncode != 0
    assert complaint in result.stderr
