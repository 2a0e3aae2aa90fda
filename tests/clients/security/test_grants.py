"""GRANT, REVOKE, roles and users: who may run them, and what becomes of a grant."""

from uuid import uuid4

import pytest
from protocol.client import HiveError, Session, refused
from protocol.wire import Bare

from .conftest import ADMIN, password_of, secure

DENIED = "^Permission denied: "
WAREHOUSE = "(a INT, b INT) DUPLICATE KEY (a) DISTRIBUTED BY HASH (a) BUCKETS 1"


@pytest.fixture(scope="module")
def settings():
    return {"groups.keepers": "bob"}


@pytest.fixture(scope="module")
def root(secured):
    return secured.connect(ADMIN)


@pytest.fixture(scope="module")
def alice(secured):
    return secured.connect("alice")


@pytest.fixture(scope="module")
def bob(secured):
    return secured.connect("bob")


def new_name():
    return f"n{uuid4().hex}"


@pytest.fixture
def db(alice):
    """Alice's, with a table `t`."""
    name = new_name()
    alice.run(f"CREATE DATABASE {name}", f"USE {name}", "CREATE TABLE t (a INT, b INT)")
    return name


@pytest.fixture
def role(root):
    name = new_name()
    root.run(f"CREATE ROLE {name}")
    return name


def grants(session, clause):
    """Each as its object, principal and privilege, with a star for the grant option."""
    return sorted(
        " ".join(
            filter(None, (row["table"], row["column"], row["principal_name"], row["privilege"]))
        )
        + "*" * row["grant_option"]
        for row in session.records(f"SHOW GRANT {clause}")
    )


def warnings(session, sql):
    operation = session.execute(sql)
    return "\n".join(line for line in operation.log() if "Warning" in line)


def failure(session, sql):
    with pytest.raises(HiveError) as caught:
        session.run(sql)
    return caught.value.status


def log_in(secured, user, password):
    return Session(secured.sockets.enter_context(Bare(secured.server)), user, password=password)


def test_a_grant_is_listed_in_hives_columns(alice, db):
    alice.run("GRANT SELECT (b) ON TABLE t TO USER Carol WITH GRANT OPTION")
    [row] = alice.records(f"SHOW GRANT USER Carol ON TABLE {db}.t")
    assert row.pop("grant_time") > 1_700_000_000_000
    assert row == {
        "database": db,
        "table": "t",
        "partition": "",
        "column": "b",
        "principal_name": "Carol",
        "principal_type": "USER",
        "privilege": "SELECT",
        "grant_option": True,
        "grantor": "alice",
    }
    assert grants(alice, "USER carol ON t") == []


def test_dbt_hives_statements_succeed_although_it_revokes_from_the_grantor(alice, db):
    relation = f"`{db}`.`t`"
    alice.run(f"grant select on table {relation} to user `bob`")
    [row] = alice.records(f"show grant on {relation}")
    alice.run(f"revoke {row['privilege']} on table {relation} from user `{row['grantor']}`")
    assert grants(alice, "ON t") == ["t bob SELECT"]


@pytest.mark.metastore
def test_all_is_each_privilege_and_any_of_them_can_be_revoked(alice, db):
    alice.run(
        "GRANT ALL PRIVILEGES ON t TO GROUP g WITH GRANT OPTION",
        "GRANT SELECT ON t TO GROUP g",
        "REVOKE INSERT, UPDATE, DROP ON t FROM GROUP g",
        "REVOKE GRANT OPTION FOR ALTER ON t FROM GROUP g",
    )
    assert grants(alice, "ON t") == ["t g ALTER", "t g DELETE*", "t g SELECT*"]
    alice.run("GRANT SELECT (a) ON t TO GROUP g", "REVOKE ALL ON t FROM GROUP g")
    assert grants(alice, "ON t") == []


@pytest.mark.parametrize(
    "sql", ["GRANT SELECT (a) ON {} TO USER bob", "REVOKE ALL ON {} FROM USER x"]
)
def test_a_stranger_is_refused_alike_whether_or_not_the_table_exists(bob, db, sql):
    names = [f"{db}.t", f"{db}.absent", "absent.t"]
    statuses = {name: failure(bob, sql.format(name)) for name in names}
    assert {status.sqlState for status in statuses.values()} == {"42501"}
    assert len({status.errorMessage.replace(name, "") for name, status in statuses.items()}) == 1


@pytest.mark.metastore
def test_the_grant_option_lets_a_user_grant_that_right_and_revoke_only_that_grant(alice, bob, db):
    alice.run(
        "GRANT SELECT (a) ON t TO GROUP keepers WITH GRANT OPTION",
        "GRANT INSERT ON t TO USER bob",
        "GRANT SELECT (a) ON t TO USER x",
    )
    for privilege in ("SELECT", "SELECT (b)", "INSERT", "ALL"):
        with refused(DENIED):
            bob.run(f"GRANT {privilege} ON {db}.t TO USER y")
    bob.run(f"GRANT SELECT (a) ON {db}.t TO USER x, USER y")
    bob.run(f"REVOKE SELECT (a) ON {db}.t FROM USER x")
    assert [row["grantor"] for row in alice.records("SHOW GRANT USER x ON t")] == ["alice"]
    alice.run("REVOKE SELECT ON t FROM USER y")
    assert grants(alice, "USER y ON t") == []


def test_a_user_sees_the_grants_that_they_hold_or_gave_and_an_owner_sees_all(alice, bob, db):
    alice.run("GRANT SELECT ON t TO GROUP keepers WITH GRANT OPTION", "GRANT INSERT ON t TO USER x")
    bob.run(f"GRANT SELECT ON {db}.t TO USER y")
    assert grants(bob, f"ON {db}.t") == ["t keepers SELECT*", "t y SELECT"]
    assert db not in {row["database"] for row in bob.records("SHOW GRANT USER x ON ALL")}
    assert grants(alice, "ON t") == ["t keepers SELECT*", "t x INSERT", "t y SELECT"]


@pytest.mark.parametrize(
    ("other", "warning"),
    [
        ("SELECT ON t TO USER bob", "the grant on table {db}.t to user bob"),
        ("SELECT ON DATABASE {db} TO USER bob", "the grant on database {db} to user bob"),
        ("SELECT (a) ON t TO GROUP keepers", "to group keepers"),
        ("SELECT ON t TO PUBLIC", "to role public"),
    ],
)
def test_a_revoke_that_leaves_the_right_in_place_says_how(alice, db, other, warning):
    grant, revoke = "GRANT SELECT (a) ON t TO USER bob", "REVOKE SELECT (a) ON t FROM USER bob"
    alice.run(grant)
    assert warnings(alice, revoke) == ""
    alice.run(grant, f"GRANT {other.format(db=db)}")
    assert warning.format(db=db) in warnings(alice, revoke)


def test_a_revoke_tells_of_owners_of_nothing_found_and_of_what_was_passed_on(alice, bob, db):
    assert "as an owner" in warnings(alice, "REVOKE SELECT ON t FROM USER alice")
    assert "user bob has no such grant" in warnings(alice, "REVOKE SELECT ON t FROM USER bob")
    alice.run("GRANT SELECT ON t TO USER bob WITH GRANT OPTION")
    bob.run(f"GRANT SELECT ON {db}.t TO USER x")
    assert "user x keeps SELECT" in warnings(alice, "REVOKE SELECT ON t FROM USER bob")


@pytest.mark.metastore
@pytest.mark.parametrize("definition", ["(a INT, b INT) STORED AS PARQUET", WAREHOUSE])
def test_grants_follow_a_table_and_its_columns_and_go_with_them(alice, db, definition):
    alice.run(
        f"CREATE TABLE old {definition}",
        "GRANT SELECT (a, b), INSERT ON old TO USER x",
        "ALTER TABLE old RENAME TO new",
        "ALTER TABLE new RENAME COLUMN b TO c",
        "CREATE TABLE old (a INT)",
    )
    assert grants(alice, "ON old") == []
    assert grants(alice, "ON new") == ["new a x SELECT", "new c x SELECT", "new x INSERT"]
    alice.run("ALTER TABLE new DROP COLUMN c", "ALTER TABLE new ADD COLUMNS (c INT)")
    assert grants(alice, "ON new") == ["new a x SELECT", "new x INSERT"]
    alice.run("DROP TABLE new", f"CREATE TABLE new {definition}")
    assert grants(alice, "ON new") == []


def test_grants_stay_with_the_rows_in_a_swap_and_go_when_a_table_is_replaced(alice, db):
    alice.run(f"CREATE TABLE one {WAREHOUSE}", f"CREATE TABLE two {WAREHOUSE}")
    alice.run("GRANT SELECT ON one TO USER x", "GRANT INSERT ON two TO USER y")
    alice.run("ALTER TABLE one SWAP WITH two")
    assert grants(alice, "ON one") + grants(alice, "ON two") == ["one y INSERT", "two x SELECT"]
    alice.run("GRANT SELECT ON t TO USER x", "CREATE OR REPLACE TABLE t AS SELECT 1 AS a")
    assert grants(alice, "ON t") == []


def test_dropping_a_temporary_table_leaves_the_grants_of_the_one_that_it_hid(alice, db):
    alice.run("GRANT SELECT ON t TO USER x", "CREATE TEMPORARY TABLE t (a INT)", "DROP TABLE t")
    assert grants(alice, "ON t") == ["t x SELECT"]


def test_a_new_database_resource_or_role_inherits_nothing(root, db, role):
    resource = f"RESOURCE {db} PROPERTIES ('type' = 'spark')"
    root.run(
        f"CREATE {resource}",
        f"GRANT ALL ON RESOURCE {db} TO USER {db}",
        f"GRANT ALL ON DATABASE {db} TO USER {db}",
        f"GRANT ALL ON {db}.t TO USER {db}",
        f"GRANT USAGE ON ENGINE spark TO ROLE {role}",
        f"GRANT {role} TO USER {db}",
    )
    assert len(grants(root, f"USER {db}")) == 16
    root.run(f"DROP DATABASE {db} CASCADE", f"DROP RESOURCE {db}", f"DROP ROLE {role}")
    root.run(f"CREATE DATABASE {db}", f"CREATE {resource}", f"CREATE ROLE {role}")
    assert grants(root, f"USER {db}") + grants(root, f"ROLE {role}") == []
    assert root.rows(f"SHOW PRINCIPALS {role}") == []


def test_a_uri_is_granted_by_where_it_leads_and_covers_whole_folders(root, bob, tmp_path):
    (tmp_path / "b").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "b")
    for uri in (f"file:{tmp_path}/b/../link/", "s3a://lake//b/", "http://Store.example:9000/"):
        root.run(f"GRANT SELECT ON URI '{uri}' TO USER bob WITH GRANT OPTION")
    assert {row["database"] for row in bob.records("SHOW GRANT USER bob")} >= {
        f"file://{tmp_path}/b",
        "s3://lake/b",
        "http://store.example:9000",
    }
    for uri in (f"{tmp_path}/b/c", "s3://lake/b/c"):
        bob.run(f"GRANT SELECT ON URI '{uri}' TO USER x")
    for uri in (f"{tmp_path}/bc", f"{tmp_path}/b/..", "s3://lake/bc", "s3://lake"):
        with refused(DENIED):
            bob.run(f"GRANT SELECT ON URI '{uri}' TO USER x")


def test_a_grant_on_a_folder_that_has_become_a_link_can_still_be_revoked(root, tmp_path):
    user, uri = new_name(), f"file://{tmp_path}/b"
    root.run(f"GRANT ALL ON URI '{uri}' TO USER {user}")
    (tmp_path / "b").symlink_to(tmp_path / "gone")
    root.run(f"REVOKE ALL ON URI '{uri}' FROM USER {user}")
    assert grants(root, f"USER {user}") == []


@pytest.mark.metastore
def test_a_role_passes_its_rights_through_other_roles_and_groups(root, alice, bob, db, role):
    root.run(f"CREATE ROLE {db}", f"GRANT {role} TO ROLE {db}", f"GRANT {db} TO GROUP keepers")
    alice.run(f"GRANT SELECT ON t TO ROLE {role} WITH GRANT OPTION")
    assert {(role,), (db,), ("public",)} <= set(bob.rows("SHOW CURRENT ROLES"))
    bob.run(f"GRANT SELECT ON {db}.t TO USER x")
    assert f"through role {db}" in warnings(root, f"REVOKE ROLE {role} FROM USER bob")
    root.run(f"REVOKE ROLE {role} FROM ROLE {db}")
    with refused(DENIED):
        bob.run(f"GRANT SELECT ON {db}.t TO USER y")


def test_the_admin_option_lets_a_member_manage_one_role(root, bob, role):
    root.run(f"GRANT {role} TO USER bob WITH ADMIN OPTION")
    bob.run(f"GRANT ROLE {role} TO USER x, GROUP g", f"REVOKE {role} FROM GROUP g")
    assert [row[:5] for row in bob.rows(f"SHOW PRINCIPALS {role}")] == [
        ("bob", "USER", True, ADMIN, "USER"),
        ("x", "USER", False, "bob", "USER"),
    ]
    root.run(f"REVOKE ADMIN OPTION FOR {role} FROM USER bob")
    assert (role, False) in [row[:2] for row in bob.rows("SHOW ROLE GRANT USER bob")]
    with refused(DENIED):
        bob.run(f"REVOKE {role} FROM USER x")


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE ROLE r",
        "DROP ROLE IF EXISTS r",
        "GRANT admin TO USER alice",
        "REVOKE admin FROM USER root",
        "CREATE USER u IDENTIFIED BY 'p'",
        "ALTER USER bob IDENTIFIED BY 'p'",
        "ALTER USER absent IDENTIFIED BY 'p'",
        "DROP USER bob",
        "ALTER DATABASE {} SET OWNER USER bob",
        "ALTER RESOURCE r SET OWNER USER alice",
        "GRANT CREATE ON SERVER TO USER bob",
        "REVOKE CREATE ON DATABASE default FROM ROLE public",
        "GRANT SELECT ON URI '/' TO USER alice",
        "GRANT USAGE ON ENGINE spark TO USER alice",
        "SHOW ROLES",
        "SHOW USERS",
        "SHOW PRINCIPALS admin",
        "SHOW ROLE GRANT USER root",
    ],
)
def test_only_an_admin_runs_these(alice, db, sql):
    with refused(DENIED):
        alice.run(sql.format(db))


def test_a_databases_new_owner_grants_on_its_tables(root, bob, db):
    root.run(f"ALTER DATABASE {db} SET OWNER USER bob")
    bob.run(f"GRANT ALL ON {db}.t TO USER x", f"GRANT CREATE ON DATABASE {db} TO USER x")


@pytest.mark.metastore
def test_a_user_changes_their_own_password(secured, root):
    user = new_name().upper()
    root.run(f"CREATE USER {user} IDENTIFIED BY 'it\\'s wax'")
    root.run(f"CREATE USER IF NOT EXISTS {user} IDENTIFIED BY 'other'")
    log_in(secured, user, "it's wax").run(f"ALTER USER {user} WITH PASSWORD 'comb'")
    assert log_in(secured, user, "comb").value("SELECT current_user()") == user
    with pytest.raises(HiveError):
        log_in(secured, user, "it's wax")


@pytest.mark.metastore
def test_a_new_user_inherits_nothing_from_a_dropped_one(secured, root, alice, db, role):
    user = new_name()
    create = f"CREATE USER {user} IDENTIFIED BY '{password_of(user)}'"
    root.run(create, f"GRANT {role} TO USER {user}")
    alice.run(f"GRANT SELECT ON t TO USER {user} WITH GRANT OPTION")
    secured.connect(user).run(
        f"GRANT SELECT ON {db}.t TO USER x",
        f"CREATE DATABASE {user}",
        f"CREATE TABLE {user}.t {WAREHOUSE}",
        f"INSERT INTO {user}.t WITH LABEL {user} VALUES (1, 2)",
    )
    assert f"database {user}, table {user}.t" in warnings(root, f"DROP USER {user}")
    root.run(create)
    heir = secured.connect(user)
    assert heir.rows("SHOW CURRENT ROLES") == [("public",)]
    for table in (f"{user}.t", f"{db}.t"):
        with refused(DENIED):
            heir.run(f"REVOKE SELECT ON {table} FROM USER x")
    assert grants(alice, "ON t") == ["t x SELECT"]
    root.run(f"GRANT CREATE ON DATABASE {user} TO USER {user}")
    assert len(root.rows(f"SHOW LOAD FROM {user}")) == 1
    assert heir.rows(f"SHOW LOAD FROM {user}") == []


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE USER u IDENTIFIED BY hush",
        "CREATE USER u IDENTIFIED 'hush'",
        "CREATE USER u IDENTIFED BY 'hush'",
        "CREATE USER u 'hush'",
        "CREATE USER u IDENTIFIED BY 77.5hush",
        "CREATE USER u IDENTIFIED BY 'a'hush'b'",
        "CREATE USER u IDENTIFIED BY 'hush",
        "/* why */ ALTER USER u PASSWORD = 'hush'",
        "CREATE USR u IDENTIFIED BY 'hush'",
        "CRATE USER u IDENTIFIED BY 'hush'",
        "CREATE ROLE PASSWORD 'hush'",
        "SET PASSWORD 'hush'",
        "CREATE USER u IDENTIFIED BY '${hush}'",
    ],
)
def test_no_error_quotes_a_password(root, sql):
    assert "hush" not in failure(root, sql).errorMessage


def test_a_password_takes_no_variable_but_may_look_like_one(secured):
    session, user = secured.connect(ADMIN), new_name()
    session.run("SET hivevar:p=wax", f"SET hivevar:u={user}")
    session.run("CREATE USER ${u} IDENTIFIED BY 'wax'")
    change = f"ALTER USER {user} IDENTIFIED BY 'a${{p}}'"
    with refused("A password takes no variable"):
        session.run(change)
    session.run("SET hive.variable.substitute=false", change)
    log_in(secured, user, "a${p}")


def test_the_last_admin_cannot_be_removed(skep_binary, tmp_path):
    with secure(skep_binary, tmp_path / "data", users=["alice"]) as secured:
        root, alice = secured.connect(ADMIN), secured.connect("alice")
        root.run("GRANT admin TO GROUP nobody")
        for sql in (f"REVOKE admin FROM USER {ADMIN}", f"DROP USER {ADMIN}"):
            with refused("no user with the role admin"):
                root.run(sql)
        root.run("CREATE ROLE ops", "GRANT admin TO ROLE ops", "GRANT ops TO USER alice")
        root.run(f"REVOKE admin FROM USER {ADMIN}")
        with refused("no user with the role admin"):
            alice.run("DROP ROLE ops")
