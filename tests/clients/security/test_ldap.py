"""Logins and groups from a real OpenLDAP."""

import socket
from contextlib import ExitStack

import pytest
from protocol.client import Session, refused
from protocol.waiting import until
from protocol.wire import Bare, Sasl, basic

from peers import hive, ldap, tls
from peers.server import HOST, free_port

from .callers import open_for
from .conftest import ADMIN, password_of, secure
from .logging_in import WHO, WRONG, accepts_cookie, failure_to_start, over_http, who

AWKWARD = "o'hara, (j)*+{dn}\\"
PASSWORDS = {name: f"{name}-comb" for name in ("dana", "Erik", "zoë", ADMIN, AWKWARD)}
GROUPS = {"Analysts": ["dana", AWKWARD], "drones": ["Erik", "zoë"]}
DANA, ERIK = PASSWORDS["dana"], PASSWORDS["Erik"]
WIDE = {letter: letter + 0xFEE0 for letter in range(ord("a"), ord("z") + 1)}
UNAVAILABLE = "The directory is unavailable. The server's log has the cause"

DIRECT = {"ldap.user_dn": f"uid={{user}},ou=gone,{ldap.BASE}:uid={{user}},{ldap.PEOPLE}"}


@pytest.fixture(scope="module")
def directory():
    with ldap.serve(PASSWORDS, GROUPS) as directory:
        yield directory


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return tls.certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def encrypted(certificates):
    with ldap.serve(PASSWORDS, GROUPS, certificates=certificates) as directory:
        yield directory


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    path = tmp_path_factory.mktemp("reader") / "password"
    path.write_text(ldap.READER_PASSWORD + "\n")
    return {"ldap.bind_dn": ldap.READER, "ldap.bind_password_file": path}


@pytest.fixture(scope="module", params=["bind and memberOf", "search"])
def secured(request, skep_binary, directory, reader, tmp_path_factory):
    search = {
        "ldap.user_base": ldap.PEOPLE,
        "ldap.user_filter": "(|(uid={user})(mail={user}))",
        "ldap.group_base": ldap.GROUPS,
    }
    settings = {"auth.methods": "password,ldap", "ldap.url": directory.url, **reader}
    settings |= search if request.param == "search" else DIRECT
    settings["proxies.hue.users"] = "*"
    data_dir = tmp_path_factory.mktemp("ldap") / "data"
    with secure(skep_binary, data_dir, settings, users=["hue"]) as secured:
        share_honey(secured)
        yield secured


@pytest.fixture
def start(start_skep):
    """Starts a server that has only a directory."""
    return lambda url, more=None: start_skep(
        settings={"auth.methods": "ldap", "ldap.url": url, **DIRECT, **(more or {})}
    )


def share_honey(secured):
    secured.connect(ADMIN).run(
        "CREATE TABLE honey AS SELECT 7 AS jars", "GRANT SELECT ON TABLE honey TO GROUP analysts"
    )


def jars(server, user, password, **options):
    with Bare(server) as connection:
        return Session(connection, user, password=password, **options).value("TABLE honey")


def test_beeline_logs_in_and_has_the_rights_of_its_group(secured):
    query = "SELECT current_user(), jars FROM honey"
    result = hive.run_beeline("3.1.3", secured.server.url(), "-n", "dana", "-p", DANA, "-e", query)
    assert result.stdout.split() == ["dana", "7"], result.stderr
    with refused("Permission denied"):
        jars(secured.server, "erik", ERIK)


def test_a_wrong_or_empty_password_is_refused(secured):
    for name, password in [("dana", ERIK), ("dana", ""), ("nobody", DANA)]:
        assert who(secured.server, name, password) == WRONG


def test_a_name_means_only_itself_in_a_filter_or_a_dn(secured):
    assert jars(secured.server, AWKWARD, PASSWORDS[AWKWARD]) == 7
    for name in ["d*", "dana)(uid=dana", "\\64ana"]:
        assert who(secured.server, name, DANA) == WRONG


def test_every_spelling_of_a_name_is_one_user_or_none(secured):
    for name in ["erik", "Erik", " ERIK  "]:
        assert who(secured.server, name, ERIK) == "erik"
    assert who(secured.server, "ZOË", PASSWORDS["zoë"]) == "zoë"
    assert who(secured.server, "erik".translate(WIDE), ERIK) == WRONG


def test_the_directory_cannot_speak_for_a_local_account(secured):
    for name in [ADMIN, "Root", "root ", ADMIN.translate(WIDE), "root@example.com"]:
        assert who(secured.server, name, PASSWORDS[ADMIN]) == WRONG
    assert who(secured.server, ADMIN, password_of(ADMIN)) == ADMIN


def test_a_directorys_user_names_themselves_in_any_case_but_never_becomes_an_account(secured):
    with Sasl(secured.server, "Erik", password=ERIK) as connection:
        assert open_for(connection, "ERIK").value(WHO) == "erik"
        admin = secured.connect(ADMIN)
        admin.run("CREATE USER erik IDENTIFIED BY 'another-person'")
        with refused("erik is now the name of a local account"):
            Session(connection)
        admin.run("DROP USER erik")


def test_a_search_may_go_by_any_attribute_but_must_find_one_entry(start_skep, directory, reader):
    settings = {"auth.methods": "ldap", "ldap.url": directory.url, "ldap.user_base": ldap.BASE}
    server = start_skep(settings={**settings, **reader, "ldap.user_filter": "(mail=*{user})"})
    assert who(server, "erik@example.com", ERIK) == "erik"
    for password in PASSWORDS.values():
        assert who(server, "example.com", password) == WRONG


@pytest.mark.metastore
def test_a_change_in_the_directory_holds_from_the_next_login(skep_binary, reader, tmp_path):
    port = free_port()
    settings = {"auth.methods": "password,ldap", "ldap.url": f"ldap://{HOST}:{port}", **DIRECT}
    settings |= {**reader, "proxies.hue.users": "*"}
    with secure(skep_binary, tmp_path / "data", settings, users=["hue"]) as secured:
        share_honey(secured)
        server = secured.server
        with ldap.serve(PASSWORDS, GROUPS, port=port):
            # She has never logged in, so her groups can only come from a look-up.
            for_dana = {"hive.server2.proxy.user": "dana"}
            assert secured.connect("hue", configuration=for_dana).value("TABLE honey") == 7
            assert jars(server, "dana", DANA) == 7
        assert who(server, "dana", DANA) == UNAVAILABLE
        assert who(server, ADMIN, password_of(ADMIN)) == ADMIN
        with ldap.serve({"dana": "new"}, {"drones": ["dana"]}, port=port):
            assert who(server, "dana", DANA) == WRONG
            with refused("Permission denied"):
                jars(server, "dana", "new")


def test_only_the_allowed_groups_may_log_in(start, directory):
    server = start(directory.url, {"ldap.allowed_groups": "queens, Analysts"})
    assert who(server, "dana", DANA) == "dana"
    assert who(server, "erik", ERIK) == WRONG


def test_a_password_is_cached_only_for_the_cache_time_and_so_is_its_cookie(start):
    port = free_port()
    url = f"ldap://{HOST}:{port}"
    lasting = start(url, {"ldap.cache_passwords": "true", "ldap.cache_time": "1h"})
    brief = start(url, {"ldap.cache_passwords": "true", "ldap.cache_time": "1s"})
    with ldap.serve(PASSWORDS, GROUPS, port=port):
        cookies = [over_http(s, Authorization=basic("dana", DANA))[2] for s in (lasting, brief)]
    assert who(lasting, "dana", DANA) == "dana"
    assert who(lasting, "dana", ERIK) == UNAVAILABLE
    assert accepts_cookie(lasting, cookies[0])
    until(lambda: not accepts_cookie(brief, cookies[1]))
    assert who(brief, "dana", DANA) == UNAVAILABLE


def test_a_server_that_is_down_or_silent_is_passed_over(start, directory):
    with ExitStack() as stack:
        silent = stack.enter_context(socket.create_server((HOST, 0)))
        down = stack.enter_context(socket.socket())
        down.bind((HOST, 0))
        urls = [f"ldap://{HOST}:{other.getsockname()[1]}" for other in (down, silent)]
        server = start(",".join([*urls, directory.url]), {"ldap.timeout": "2s"})
        assert [who(server, "dana", DANA) for _ in range(3)] == ["dana"] * 3
    assert server.log.read_text().count("did not answer within ldap.timeout") == 1


@pytest.mark.parametrize("start_tls", [False, True])
def test_the_directory_is_reached_by_tls_and_verified(
    start, encrypted, certificates, start_tls, tmp_path
):
    url = encrypted.url if start_tls else encrypted.secure_url
    settings = {"ldap.start_tls": str(start_tls).lower()}
    server = start(url, {**settings, "ldap.ca_file": certificates.ca})
    result = hive.run_beeline("4.1.0", server.url(), "-n", "dana", "-p", DANA, "-e", WHO)
    assert result.stdout.split() == ["dana"], result.stderr

    server = start(url, {**settings, "ldap.ca_file": tls.certificates(tmp_path).ca})
    assert who(server, "dana", DANA) == UNAVAILABLE
    assert "certificate" in server.log.read_text()


def test_start_tls_never_falls_back_to_the_clear(start, directory):
    assert who(start(directory.url, {"ldap.start_tls": "true"}), "dana", DANA) == UNAVAILABLE


def test_a_wrong_service_password_is_named_in_the_log_and_not_shown(
    start_skep, directory, tmp_path
):
    (tmp_path / "password").write_text("stale-jelly")
    settings = {"auth.methods": "ldap", "ldap.url": directory.url, "ldap.user_base": ldap.PEOPLE}
    settings |= {"ldap.bind_dn": ldap.READER, "ldap.bind_password_file": tmp_path / "password"}
    server = start_skep(settings={**settings, "server.log_level": "trace"})
    assert who(server, "dana", DANA) == UNAVAILABLE
    log = server.log.read_text()
    assert "ldap.bind_dn" in log
    assert "stale-jelly" not in log


def test_settings_that_cannot_work_stop_the_server(command):
    good = {"auth.methods": "ldap", "ldap.url": f"ldaps://{HOST}:{free_port()}", **DIRECT}
    for change, message in [
        ({"auth.methods": ""}, "no auth.methods"),
        ({"ldap.url": ""}, "needs the setting ldap.url"),
        ({"ldap.url": f"ldap://reader:jelly@{HOST}"}, "each ldap.url must be"),
        ({"ldap.user_dn": ""}, "give one of"),
        ({"ldap.user_dn": f"uid=%s,{ldap.PEOPLE}"}, "must have {user}"),
        ({"ldap.bind_dn": ldap.READER}, "go together"),
        ({"ldap.group_filter": "(member={dn}"}, "must be a filter"),
        ({"ldap.ca_file": "absent.pem"}, "ldap.ca_file: cannot use"),
    ]:
        said = failure_to_start(command, good | change)
        assert message in said
        assert "jelly" not in said
