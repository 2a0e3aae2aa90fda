"""Logins with a JWT."""

import json
import re
import time
from contextlib import closing

import impala.dbapi
import pytest
from protocol.client import Session, refused
from protocol.waiting import until
from protocol.wire import Http

from peers import hive, ldap, tls
from peers.server import HOST

from .conftest import ADMIN, secure
from .issuing import AUDIENCE, KINDS, SETTINGS, Key, Secret, encode, publish
from .logging_in import WHO, accepts_cookie, failure_to_start, over_http, who

SHARED = Secret(b"a secret that has enough bytes in it")
ROLES = "SHOW ROLES"
UNTRUSTED = "The token is not signed by a key that this server trusts"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    return {algorithm: Key(folder, algorithm.lower(), algorithm) for algorithm in KINDS}


@pytest.fixture(scope="module")
def key(keys):
    return keys["RS256"]


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return tls.certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def secured(skep_binary, keys, certificates, tmp_path_factory):
    unusable = [
        {"kty": "oct", "k": encode(SHARED.secret)},
        {"kty": "OKP", "crv": "Ed25519", "x": "c2hvcnQ"},
        {**keys["RS256"].jwk(), "kid": "sealing", "use": "enc"},
        "nonsense",
    ]
    with publish([*unusable, *(key.jwk() for key in keys.values())], certificates) as issuer:
        settings = {**SETTINGS, "auth.methods": "password,jwt"}
        settings |= {"jwt.jwks": issuer.url, "jwt.ca_file": certificates.ca}
        with secure(skep_binary, tmp_path_factory.mktemp("jwt") / "data", settings) as secured:
            yield secured


def refusal_of(server, token):
    return over_http(server, Authorization=f"Bearer {token}")[1]


def value(server, token, sql=WHO):
    with Http(server, None, headers={"Authorization": f"Bearer {token}"}) as connection:
        return Session(connection, "someone else").rows(sql)[0][0]


def test_beeline_logs_in_with_a_token(secured, key):
    url = secured.server.url(f"transportMode=http;httpPath=cliservice;auth=jwt;jwt={key.token()}")
    result = hive.run_beeline("4.1.0", url, "-e", WHO)
    assert result.stdout.split() == ["jo"], result.stderr


def test_impyla_logs_in_with_a_token(secured, key):
    options = {"auth_mechanism": "JWT", "jwt": key.token(), "use_http_transport": True}
    connection = impala.dbapi.connect(HOST, secured.server.port, **options)
    with closing(connection), connection.cursor() as cursor:
        cursor.execute(WHO)
        assert cursor.fetchall() == [("jo",)]


@pytest.mark.parametrize("algorithm", KINDS)
def test_each_kind_of_key_serves_in_a_jwks_and_as_pem(secured, start_skep, keys, algorithm):
    key = keys[algorithm]
    assert value(secured.server, key.token(aud=["other", AUDIENCE])) == "jo"
    assert value(secured.server, key.token(header={"kid": None})) == "jo"
    server = start_skep(settings={**SETTINGS, "jwt.key_file": key.public})
    assert value(server, key.token()) == "jo"
    assert refusal_of(server, Secret(key.public.read_bytes()).token()) == UNTRUSTED


def test_a_token_is_refused_for_any_fault(secured, key, tmp_path):
    now = int(time.time())
    unsigned = key.token(header={"alg": "none"}).rpartition(".")[0] + "."
    tokens = [
        (key.token(exp=now - 1), "expired"),
        (key.token(exp=None), "claim 'exp'"),
        (key.token(nbf=now + 3000), "not valid yet"),
        (key.token(iss="https://other.example.com"), "another issuer"),
        (key.token(iss=None), "claim 'iss'"),
        (key.token(aud="other"), "another audience"),
        (key.token(aud=None), "claim 'aud'"),
        (key.token(sub=None), "claim 'sub'"),
        (key.token(sub="public"), "public"),
        (key.token(sub="jo\nroot"), "control character"),
        (key.token(header={"kid": "sealing"}), UNTRUSTED),
        (Key(tmp_path, key.name).token(), UNTRUSTED),
        (SHARED.token(), UNTRUSTED),
        (unsigned, "not a signed JWT"),
        ("a.b", "not a signed JWT"),
    ]
    for token, reason in tokens:
        assert reason in refusal_of(secured.server, token)
    logs = secured.server.log.read_text() + (secured.data_dir / "audit.log").read_text()
    assert tokens[0][0] not in logs


@pytest.mark.metastore
def test_the_groups_of_the_latest_token_give_rights(secured, key):
    secured.connect(ADMIN).run(
        "CREATE TABLE wax AS SELECT 3 AS cakes", "GRANT SELECT ON TABLE wax TO GROUP chandlers"
    )
    assert value(secured.server, key.token(groups=["a\0", 1, "chandlers"]), "TABLE wax") == 3
    with refused("Permission denied"):
        value(secured.server, key.token(), "TABLE wax")


def test_a_cookie_does_not_outlive_its_token(secured, key):
    token = key.token(exp=int(time.time()) + 600)
    _, _, cookie = over_http(secured.server, Authorization=f"Bearer {token}")
    assert accepts_cookie(secured.server, cookie)
    assert int(re.search(r"Max-Age=(\d+)", cookie)[1]) <= 600

    def brief_cookie():
        token = key.token(exp=int(time.time()) + 2)
        return over_http(secured.server, Authorization=f"Bearer {token}")[2]

    cookie = until(brief_cookie)
    until(lambda: not accepts_cookie(secured.server, cookie))


def test_a_shared_secret_serves_with_claims_of_other_names(start_skep, key, tmp_path):
    (tmp_path / "secret").write_bytes(SHARED.secret + b"\n")
    settings = {"jwt.user_claim": "https://example.com/name", "jwt.groups_claim": "realm.roles"}
    settings |= {"jwt.secret_file": tmp_path / "secret", "auth.admins": "@keepers"}
    server = start_skep(settings=SETTINGS | settings)
    token = SHARED.token(**{"https://example.com/name": "kim", "realm": {"roles": ["keepers"]}})
    assert value(server, token) == "kim"
    assert value(server, token, ROLES) == "admin"
    assert refusal_of(server, key.token()) == UNTRUSTED
    assert who(server, "kim", token) == "This server takes no passwords. Log in with jwt"


def test_a_directory_gives_groups_to_users_who_log_in_another_way(start_skep, key, tmp_path):
    (tmp_path / "password").write_text(ldap.READER_PASSWORD)
    with ldap.serve({"jo": "comb"}, {"keepers": ["jo"]}) as directory:
        settings = {"ldap.url": directory.url, "ldap.user_base": ldap.PEOPLE}
        settings |= {"ldap.bind_dn": ldap.READER, "ldap.bind_password_file": tmp_path / "password"}
        settings |= {"jwt.key_file": key.public, "auth.admins": "@keepers"}
        server = start_skep(settings=SETTINGS | settings)
        assert value(server, key.token(), ROLES) == "admin"
        with refused("Permission denied"):
            value(server, key.token(sub="kim"), ROLES)
        assert "takes no passwords" in who(server, "jo", "comb")


def test_a_new_key_is_fetched_but_not_for_each_unknown_one(start_skep, keys, certificates):
    old, new = keys["ES256"], keys["EdDSA"]
    with publish([old.jwk()], certificates) as issuer:
        settings = {"jwt.jwks": issuer.url, "jwt.ca_file": certificates.ca}
        server = start_skep(settings=SETTINGS | settings)
        issuer.keys = [new.jwk()]
        assert refusal_of(server, new.token()) is None
        for _ in range(20):
            assert refusal_of(server, old.token()) == UNTRUSTED
        assert issuer.fetches < 10


def test_keys_outlast_an_outage_of_the_issuer_but_not_their_removal(start_skep, key, certificates):
    token = key.token()
    with publish(None, certificates) as issuer:
        settings = {"jwt.jwks": issuer.url, "jwt.ca_file": certificates.ca}
        server = start_skep(settings={**SETTINGS, **settings, "jwt.key_lifetime": "100ms"})
        assert over_http(server, Authorization=f"Bearer {token}")[0] == 503
        issuer.keys = [key.jwk()]
        until(lambda: refusal_of(server, token) is None)

        def accepts_until_it_logs(complaint):
            assert refusal_of(server, token) is None
            return complaint in server.log.read_text()[len(earlier) :]

        earlier, issuer.keys = server.log.read_text(), None
        until(lambda: accepts_until_it_logs("answered 500"))
        issuer.keys = ["x" * 2**20]
        until(lambda: accepts_until_it_logs("over 1 MiB"))
        issuer.keys = []
        until(lambda: refusal_of(server, token) == UNTRUSTED)


def test_a_jwks_may_be_a_file_and_its_server_must_be_trusted(
    start_skep, key, certificates, tmp_path
):
    (tmp_path / "keys.json").write_text(json.dumps({"keys": [key.jwk()]}))
    server = start_skep(settings={**SETTINGS, "jwt.jwks": tmp_path / "keys.json"})
    assert value(server, key.token()) == "jo"
    with publish([key.jwk()], certificates) as issuer:
        settings = {"jwt.jwks": issuer.url, "jwt.ca_file": tls.certificates(tmp_path).ca}
        assert "unavailable" in refusal_of(start_skep(settings=SETTINGS | settings), key.token())


def test_settings_that_cannot_work_stop_the_server(command, key, tmp_path):
    (tmp_path / "short").write_text("jelly")
    for settings, message in [
        ({"jwt.key_file": key.public, "jwt.audience": ""}, "jwt.issuer and jwt.audience"),
        ({}, "one of the settings"),
        ({"jwt.key_file": key.private}, "public key"),
        ({"jwt.secret_file": "short"}, "at least 32 bytes"),
        ({"jwt.secret_file": key.public}, "no PEM key"),
        ({"jwt.jwks": "short"}, "not a JSON object"),
        ({"jwt.jwks": f"ftp://{HOST}/keys?jelly"}, "https://"),
    ]:
        said = failure_to_start(command, SETTINGS | settings)
        assert message in said
        assert "jelly" not in said
