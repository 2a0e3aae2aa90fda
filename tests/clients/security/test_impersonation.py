"""Who may act for whom, and whose handles they may use."""

import uuid

import pytest
from protocol.client import FINISHED, Operation, Session, refused
from protocol.test_hue import open_as
from protocol.wire import Http, Sasl
from TCLIService.ttypes import THandleIdentifier, TSessionHandle

import peers.skep
from peers import jdbc

from .callers import PROXY_USER, audited, http, open_for, rest, sasl
from .conftest import ADMIN, password_of, secure

WHO = "SELECT current_user()"
ELSEWHERE = "127.0.9.9"
PROXIES = {
    "proxies.hue.users": "*",
    "proxies.hue.addresses": "127.0.0.0/24",
    "proxies.knox.users": f"alice,{ADMIN}",
    "proxies.knox.groups": "analysts",
    "groups.analysts": "carol,boss",
    "auth.admins": "boss",
}


@pytest.fixture(scope="module")
def secured(skep_binary, tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("proxies") / "data"
    with secure(skep_binary, data_dir, PROXIES, ("alice", "bob", "hue", "knox")) as secured:
        yield secured


def made_up_handle():
    return TSessionHandle(THandleIdentifier(uuid.uuid4().bytes, uuid.uuid4().bytes))


@pytest.mark.parametrize(
    "key", [PROXY_USER, *(f"set:{kind}:{PROXY_USER}" for kind in ("hiveconf", "hivevar"))]
)
def test_only_a_proxy_names_another_user_in_any_spelling(secured, key):
    assert open_for(sasl(secured, "hue"), "alice", key).value(WHO) == "alice"
    assert open_for(sasl(secured, "bob"), "bob", key).value(WHO) == "bob"
    with refused("Permission denied: bob may not act for alice") as refusal:
        open_for(sasl(secured, "bob"), "alice", key)
    assert refusal.value.status.sqlState == "42501"
    assert audited(secured.data_dir / "audit.log", event="refusal", login="bob", user="alice")


def test_the_user_name_in_open_session_never_overrides_the_login(secured):
    for connection in (sasl(secured, "hue"), http(secured, "hue")):
        assert Session(connection, "alice").value(WHO) == "hue"
    assert Session(secured.connect("bob").connection, ADMIN).value(WHO) == "bob"


@pytest.mark.parametrize(
    ("proxy", "user", "refusal"),
    [
        ("knox", "alice", None),
        ("knox", "carol", None),
        ("knox", ADMIN, None),
        ("knox", "bob", "not among its users or groups"),
        ("knox", "boss", "is an admin"),
        ("hue", "someone", None),
        ("hue", ADMIN, "is an admin"),
        ("hue", "boss", "is an admin"),
        ("hue", "public", "No user may be called public"),
        ("hue", "PUBLIC", "No user may be called public"),
        ("hue", "@analysts", "cannot begin with @"),
    ],
)
def test_a_proxy_reaches_its_users_and_groups_and_only_admins_that_it_names(
    secured, proxy, user, refusal
):
    attempts = [
        lambda: open_for(sasl(secured, proxy), user).value(WHO),
        lambda: Session(http(secured, proxy, user)).value(WHO),
        lambda: Session.without_opening(http(secured, proxy, user)).value(WHO),
        lambda: Session.without_opening(sasl(secured, proxy), made_up_handle()).value(
            WHO, confOverlay={PROXY_USER: user}
        ),
    ]
    for attempt in attempts:
        if refusal:
            with refused(refusal):
                attempt()
        else:
            assert attempt() == user
    assert rest(secured, proxy, "GET", f"?doAs={user}").status == (403 if refusal else 200)


def test_a_proxy_works_only_from_its_addresses(secured):
    session = open_for(sasl(secured, "hue"), "alice")
    operation = session.execute(WHO)
    away = sasl(secured, "hue", source=ELSEWHERE)
    with refused(f"from {ELSEWHERE}"):
        open_for(away, "alice")
    with refused("Invalid SessionHandle"):
        Session.without_opening(away, session.handle).run(WHO)
    with refused("Invalid OperationHandle"):
        Operation(away, operation.handle).status()
    assert operation.rows() == [("alice",)]


def test_a_user_behind_a_proxy_cannot_name_another_or_use_their_handle(secured):
    for other in ("carol", "knox"):
        with refused("another user at once"):
            open_for(http(secured, "knox", "alice"), other)
    carols = Session(http(secured, "knox", "carol"))
    with refused("Invalid SessionHandle"):
        Session.without_opening(http(secured, "knox", "alice"), carols.handle).run(WHO)
    with refused("a session of carol cannot act for alice"):
        carols.execute(WHO, confOverlay={PROXY_USER: "alice"})
    carols.run(f"SET {PROXY_USER}=alice")
    assert carols.value(WHO) == "carol"


def test_a_handle_serves_its_owner_and_its_opener_and_no_other_proxy_or_admin(secured):
    session = open_for(sasl(secured, "hue"), "alice")
    assert Session.without_opening(sasl(secured, "alice"), session.handle).value(WHO) == "alice"
    for other in (http(secured, "knox", "alice"), sasl(secured, ADMIN)):
        with refused("Invalid SessionHandle"):
            Session.without_opening(other, session.handle).run(WHO)
    with refused("Invalid SessionHandle"):
        Session.without_opening(sasl(secured, "hue"), secured.connect("alice").handle).run(WHO)


def test_sessions_that_open_lazily_are_as_private_as_any(secured):
    for handle in (None, made_up_handle()):
        alice, bob = (Session.without_opening(sasl(secured, u), handle) for u in ("alice", "bob"))
        alice.run("SET a=honey")
        assert bob.value("SET a") == "a is undefined"
        with refused("Invalid OperationHandle"):
            Operation(bob.connection, alice.execute(WHO).handle).fetch()
        with refused("Invalid SessionHandle"):
            Session.without_opening(sasl(secured, "knox"), handle).run(WHO)


def test_hues_calls_work_on_a_new_socket_each_with_the_end_users_rights(secured):
    class Pool:
        def call(self, method, **fields):
            with Sasl(secured.server, "hue", password=password_of("hue")) as socket:
                return socket.call(method, **fields)

    secured.connect("alice").run("CREATE TABLE diary AS SELECT 1 AS n")
    alice, bob, own = (open_as(Pool(), user) for user in ("alice", "bob", "hue"))
    operation = alice.start("SELECT n, current_user() FROM diary")
    assert operation.wait().operationState == FINISHED
    assert (operation.rows(), bool(operation.log(-1))) == ([(1, "alice")], True)
    assert [row[2] for row in alice.operation("GetTables", tableName="diary").rows()] == ["diary"]
    for other in (bob, own):
        with refused("Permission denied"):
            other.run("SELECT n FROM diary")
        other.call("CloseSession")


def test_jdbc_names_the_proxy_user_as_an_option_or_a_setting(secured):
    plain = secured.server.url()
    urls = [f"{plain}{mark}{PROXY_USER}=alice" for mark in ";?"]
    urls.append(f"{plain};transportMode=http;httpPath=cliservice;{PROXY_USER}=alice")
    with jdbc.client("4.1.0") as client:
        for url in urls:
            with client.connect(url, "hue", password_of("hue")) as connection:
                assert connection.query(WHO).rows == [["alice"]]
            with (
                pytest.raises(jdbc.SqlError, match="bob may not act for alice"),
                client.connect(url, "bob", password_of("bob")),
            ):
                pass


def test_a_proxy_cannot_give_its_user_a_password(secured):
    session = open_for(sasl(secured, "hue"), "alice")
    change = "ALTER USER alice IDENTIFIED BY 'beeswax-42'"
    for sql in (change, "${v${hive.variable.substitute}}"):
        with refused("only an admin may set a password through a proxy"):
            session.execute(sql, confOverlay={"hivevar:vtrue": change})
    assert secured.connect("alice").value(WHO) == "alice"


def test_every_do_as_of_a_request_counts(secured):
    for names in ("&doAs=alice", "alice&doas=alice", "alice&doAs="):
        assert Session(http(secured, "hue", names)).value(WHO) == "alice"
    for path in ("?doAs=bob&doAs=alice", "?doAs=hue&doAs=&DOAS=alice"):
        answer = rest(secured, "hue", "GET", path)
        assert answer.status == 403
        assert answer.body["error"] == "Permission denied: doAs names more than one user"
    assert audited(secured.data_dir / "audit.log", login="hue", error=answer.body["error"])


def test_without_logins_the_first_do_as_counts(start_skep):
    with Http(start_skep(), "hue", path="/cliservice?doAs=bob&doAs=alice") as socket:
        assert Session(socket).value(WHO) == "bob"


def test_a_name_in_another_case_is_another_user(secured):
    assert Session(http(secured, "hue", "Hue")).value(WHO) == "Hue"
    with refused("bob may not act for Bob"):
        open_for(sasl(secured, "bob"), "Bob")
    with refused("for another user at once"):
        open_for(http(secured, "hue", "alice"), "Alice")


def test_skep_sync_acts_for_the_user_in_its_url(secured, command, environment):
    secured.connect("bob").run("CREATE TABLE frames AS SELECT 1 AS n")
    environment["SKEP_PASSWORD"] = password_of("hue")
    url = secured.server.url(f"{PROXY_USER}=bob")
    result = command("sync", "-u", url, "-n", "hue", "frames", "frames_copy", "--create")
    assert "finished: 1 rows" in result.stdout, result.stderr
    assert audited(secured.data_dir / "audit.log", event="request", login="hue", user="bob")


def test_an_idle_connection_does_not_become_a_later_account_of_its_name(secured):
    admin = secured.connect(ADMIN)
    create = f"CREATE USER edna IDENTIFIED BY '{password_of('edna')}'"
    admin.run(create)
    idle = sasl(secured, "edna")
    admin.run("DROP USER edna", create)
    with refused("edna has been dropped"):
        Session(idle)


def test_a_proxy_loses_a_session_whose_user_becomes_an_admin(secured):
    session = open_for(sasl(secured, "hue"), "rising")
    operation = session.execute(WHO)
    secured.connect(ADMIN).run("GRANT ROLE admin TO USER rising")
    with refused("Invalid SessionHandle"):
        session.run(WHO)
    with refused("Invalid OperationHandle"):
        operation.fetch()


def test_a_dropped_account_loses_its_connections_and_sessions(secured):
    admin = secured.connect(ADMIN)
    create = f"CREATE USER dora IDENTIFIED BY '{password_of('dora')}'"
    admin.run(create)
    own, by_proxy = secured.connect("dora"), open_for(sasl(secured, "hue"), "dora")
    admin.run(f"ALTER USER dora IDENTIFIED BY '{password_of('dora')}'")
    assert own.value(WHO) == by_proxy.value(WHO) == "dora"
    for change in ("DROP USER dora", create):
        admin.run(change)
        with refused("dora has been dropped"):
            own.run(WHO)
        with refused("dora has been dropped"):
            Session(own.connection)
        with refused("Invalid SessionHandle"):
            by_proxy.run(WHO)
    with refused("Invalid SessionHandle"):
        Session.without_opening(sasl(secured, "dora"), own.handle).run(WHO)


@pytest.mark.metastore
def test_a_restored_session_has_the_same_holders_under_the_new_settings(skep_binary, tmp_path):
    def run(login, handle):
        with Sasl(server, login, password=password_of(login)) as socket:
            return Session.without_opening(socket, handle).value(WHO)

    with peers.skep.serve(skep_binary, data_dir=tmp_path) as server, Sasl(server, "hue") as socket:
        from_before_logins = open_for(socket, "alice").handle
    with secure(skep_binary, tmp_path, PROXIES, ("alice", "bob", "hue", "knox")) as first:
        by_hue, by_knox = (open_for(sasl(first, p), "alice") for p in ("hue", "knox"))
        temporary = first.connect("alice")
        temporary.run("CREATE TEMPORARY VIEW v AS SELECT 1")
    settings = {"auth.methods": "password", "proxies.knox.users": "alice"}
    with peers.skep.serve(skep_binary, data_dir=tmp_path, settings=settings) as server:
        handles = [from_before_logins, by_hue.handle, by_knox.handle, temporary.handle]
        for login in ("bob", "hue"):
            for handle in handles:
                with refused("Invalid SessionHandle: the session was closed"):
                    run(login, handle)
        assert run("knox", by_knox.handle) == "alice"
        assert [run("alice", handle) for handle in handles[:3]] == ["alice"] * 3
        # It is in session.proxy_accounts by default, which gives it no power.
        with Sasl(server, "hue", password=password_of("hue")) as socket, refused(r"\[proxies\]"):
            open_for(socket, "alice")


@pytest.mark.parametrize(
    ("setting", "text"),
    [
        ("proxies.hue.hosts=a", "only users, groups and addresses"),
        ("proxies.hue.addresses=10.0.0.0/33", "neither an IP address"),
        ("proxies.hue.addresses=10.0.0.1", "hue needs the users or the groups"),
    ],
)
def test_a_proxy_that_is_set_up_wrongly_stops_the_start(command, setting, text):
    assert text in command("serve", "--port", "0", "--set", setting).stderr
