"""How `skep sql`, `skep sync` and `skep admin drain` log in."""

import subprocess

import pexpect
import pytest
from protocol.waiting import PATIENCE

from peers import tls

from .conftest import ADMIN, password_of, secure
from .issuing import SETTINGS, Secret
from .logging_in import WHO, WRONG

ALICE = password_of("alice")
ASK = ["--format=csv", "-e", WHO]
SHARED = Secret(b"a secret that has enough bytes in it")


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return tls.certificates(tmp_path_factory.mktemp("certificates"), "IP:127.0.0.1")


@pytest.fixture(scope="module")
def settings(certificates):
    secret = certificates.ca.with_name("secret")
    secret.write_bytes(SHARED.secret)
    tokens = {**SETTINGS, "jwt.secret_file": secret}
    return {**tokens, "auth.methods": "password,jwt", **certificates.settings()}


def test_skep_sql_takes_a_password_from_a_file_the_url_or_the_environment(
    secured, command, environment, tmp_path
):
    def ask(options, *arguments):
        return command("sql", "-u", secured.server.url(options), *arguments, *ASK)

    refused = ask("user=alice")
    assert refused.returncode == 1
    assert f"{WRONG}. To give a password" in refused.stderr

    environment["SKEP_PASSWORD"] = ALICE
    (tmp_path / "password").write_text(password_of(ADMIN) + "\n")
    bob = f"user=bob;password={password_of('bob')}"
    assert ask("", "-n", "alice").stdout.split()[-1] == "alice"
    assert ask(bob).stdout.split()[-1] == "bob"
    assert ask(bob, "-n", ADMIN, "--password-file", "password").stdout.split()[-1] == ADMIN


@pytest.mark.parametrize("flags", [[], ["-W"]])
def test_skep_sql_asks_on_a_terminal_and_saves_no_history(
    secured, skep_binary, environment, tmp_path, flags
):
    arguments = ["sql", "-u", secured.server.url(), "-n", ADMIN, *flags]
    options = {"env": environment, "cwd": tmp_path, "timeout": PATIENCE}
    with pexpect.spawn(str(skep_binary), arguments, **options) as terminal:
        terminal.expect("Password for root: ")
        assert terminal.waitnoecho()
        terminal.sendline(password_of(ADMIN))
        terminal.expect("skep> ")
        terminal.send(f"CREATE USER u{len(flags)} IDENTIFIED BY 'propolis';\r")
        terminal.expect("OK")
        terminal.expect("skep> ")
        terminal.sendeof()
        terminal.expect(pexpect.EOF)
    assert not list(tmp_path.iterdir())


def test_a_bad_url_is_not_repeated(command):
    for url, message in [
        ("127.0.0.1:1/;password=propolis;colour=red", "'colour' is not supported"),
        ("alice:propolis@127.0.0.1:1", "user= and password="),
        ("127.0.0.1:1/;password=propolis;sslTrustStore=ca.pem", "needs ssl=true"),
    ]:
        result = command("sql", "-u", url, *ASK)
        assert result.returncode == 2
        assert message in result.stderr
        assert "propolis" not in result.stderr


def test_skep_sql_verifies_the_gateways_certificate(
    secured, certificates, command, environment, tmp_path
):
    def ask(url, *arguments):
        return command("sql", "-u", url, "-n", "alice", *arguments, *ASK)

    environment["SKEP_PASSWORD"] = ALICE
    url = secured.server.url
    trusting = url(f"ssl=true;sslTrustStore={certificates.ca}")
    assert ask(trusting).stdout.split()[-1] == "alice"
    assert ask(url(), "--ca-file", certificates.ca).stdout.split()[-1] == "alice"
    for refused in [
        ask(url("ssl=true")),
        ask(url(), "--ca-file", tls.certificates(tmp_path).ca),
        ask(trusting.replace("127.0.0.1", "localhost")),
    ]:
        assert refused.returncode == 1
        assert "invalid peer certificate" in refused.stderr


def test_a_certificate_that_signs_itself_is_trusted_if_the_file_has_it(
    start_skep, command, certificates, tmp_path
):
    own, key = tmp_path / "own.pem", tmp_path / "own.key"
    make = ["openssl", "req", "-x509", "-nodes", "-newkey", "ed25519", "-subj", "/CN=own"]
    make += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", own, "-keyout", key]
    subprocess.run(make, capture_output=True, check=True)
    url = start_skep(settings={"tls.certificate": own, "tls.key": key}).url()
    assert command("sql", "-u", url, "--ca-file", own, *ASK).returncode == 0
    for other_url, ca in [(url, certificates.ca), (url.replace("127.0.0.1", "localhost"), own)]:
        refused = command("sql", "-u", other_url, "--ca-file", ca, *ASK)
        assert "invalid peer certificate" in refused.stderr


def test_skep_sync_logs_in_with_a_password_or_a_token(secured, certificates, command, environment):
    def sync(*arguments):
        url = secured.server.url("ssl=true")
        return command("sync", "-u", url, "-n", "alice", "cells", "copy", "--create", *arguments)

    secured.connect("alice").run("CREATE TABLE cells AS SELECT 6 AS sides")
    trusting = ["--ca-file", certificates.ca]
    for arguments, message in [([], "cannot trust"), (trusting, f"{WRONG}. To give a password")]:
        refused = sync(*arguments)
        assert refused.returncode == 2
        assert message in refused.stderr

    environment["SKEP_TOKEN"] = SHARED.token(sub="alice")
    assert "finished: 1 rows" in sync(*trusting).stdout
    environment |= {"SKEP_TOKEN": "spent", "SKEP_PASSWORD": ALICE}
    assert "finished: 1 rows" in sync(*trusting).stdout


def test_skep_admin_drain_logs_in(skep_binary, certificates, command, environment, tmp_path):
    settings = {**certificates.settings(), "tls.required": "true"}
    with secure(skep_binary, tmp_path / "data", settings) as secured:
        drain = ["admin", "drain", "-u", secured.server.url(), "--ca-file", certificates.ca]
        assert WRONG in command(*drain, "-n", ADMIN).stderr
        environment["SKEP_PASSWORD"] = ALICE
        assert "Permission denied" in command(*drain, "-n", "alice").stderr
        environment["SKEP_PASSWORD"] = password_of(ADMIN)
        assert command(*drain, "-n", ADMIN, "--wait").returncode == 0
        assert secured.server.process.wait(PATIENCE) == 0
