"""Logins and rights on data folders that earlier versions wrote."""

import shutil
from pathlib import Path

from protocol.client import Session, refused
from protocol.wire import Bare

from .conftest import ADMIN, password_of

FIXTURES = Path(__file__).parents[2] / "fixtures"
SETTINGS = {"auth.methods": "password", "metastore.url": ""}


def test_stored_passwords_roles_and_grants_hold(start_skep, tmp_path):
    data = shutil.copytree(FIXTURES / "format-3/data", tmp_path / "data")
    server = start_skep(data_dir=data, settings=SETTINGS)
    with Bare(server) as first, Bare(server) as second:
        root = Session(first, ADMIN, password=password_of(ADMIN))
        alice = Session(second, "alice", password=password_of("alice"))
        assert root.rows("SELECT * FROM crm.people") == [(1, "ann")]
        assert alice.rows("SELECT id FROM crm.people") == [(1,)]
        alice.run("GRANT SELECT ON URI 's3://lake/open/part' TO USER bob")
        for statement in ("SELECT name FROM crm.people", "CREATE DATABASE own"):
            with refused("Permission denied"):
                alice.run(statement)


def test_tables_from_before_there_were_rights_are_closed_until_granted(
    start_skep, command, tmp_path
):
    data = shutil.copytree(FIXTURES / "format-2/data", tmp_path / "data")
    for user, *flags in ([ADMIN, "--admin"], ["bob"]):
        added = command("user", "add", user, *flags, "--data-dir", data, stdin=password_of(user))
        assert added.returncode == 0, added.stderr
    server = start_skep(data_dir=data, settings=SETTINGS)
    with Bare(server) as first, Bare(server) as second:
        root = Session(first, ADMIN, password=password_of(ADMIN))
        bob = Session(second, "bob", password=password_of("bob"))
        for table in ("visits", "ods", "daily"):
            query = f"SELECT int(sum(n)) FROM mart.{table}"
            with refused("Permission denied"):
                bob.run(query)
            root.run(f"GRANT SELECT ON TABLE mart.{table} TO USER bob")
            assert bob.value(query) == 5


def test_a_stored_grant_on_a_resource_group_holds(start_skep, command, tmp_path):
    data = shutil.copytree(FIXTURES / "format-4/data", tmp_path / "data")
    for user, *flags in ([ADMIN, "--admin"], ["bob"]):
        command("user", "add", user, *flags, "--data-dir", data, stdin=password_of(user))
    with Bare(start_skep(data_dir=data, settings=SETTINGS)) as socket:
        bob = Session(socket, "bob", password=password_of("bob"))
        bob.run("SET resource_group = own")
        with refused("bob lacks USAGE on resource group etl"):
            bob.run("SET resource_group = etl")
