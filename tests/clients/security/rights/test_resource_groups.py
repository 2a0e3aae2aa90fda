"""With logins on, who may choose which resource group."""

import pytest
from batch.grouping import BUILT_IN, create, drop_all, group_of, group_of_job, names
from protocol.client import refused

from ..conftest import ADMIN
from .apiary import denied

pytestmark = pytest.mark.metastore


@pytest.fixture
def admin(sessions):
    yield sessions[ADMIN]
    drop_all(sessions[ADMIN])


@pytest.fixture
def bob(apiary):
    return apiary.sessions["bob"]


def test_a_grant_opens_a_group_until_it_is_revoked_or_the_group_is_dropped(admin, bob):
    create(admin, "g", "user = 'alice'", "db = 'other'")
    with denied("bob lacks USAGE on resource group g"):
        bob.run("SET resource_group = g")
    admin.run("CREATE ROLE users", "GRANT users TO USER bob")
    admin.run("GRANT USAGE ON RESOURCE GROUP g TO ROLE users")
    bob.run("SET resource_group = g")
    assert group_of(bob) == "g"
    admin.run("REVOKE USAGE ON RESOURCE GROUP g FROM ROLE users")
    with denied("bob lacks USAGE on resource group g.* RESET resource_group"):
        bob.run("SELECT 1")

    admin.run("GRANT ALL ON RESOURCE GROUP g TO USER bob", "DROP RESOURCE GROUP g")
    with refused("Resource group not found: g"):
        admin.run("GRANT USAGE ON RESOURCE GROUP g TO USER bob")
    create(admin, "g")
    with denied():
        bob.run("SELECT 1")
    bob.run("RESET resource_group")
    assert group_of(bob) == "default_wg"


def test_a_classifier_opens_its_group_to_those_whom_it_names(admin, bob):
    admin.run("CREATE ROLE night", "GRANT night TO USER bob")
    create(admin, "by_name", "user = 'bob', db = 'other'")
    create(admin, "by_role", "role = 'night', query_type IN ('insert')")
    create(admin, "by_both", "user = 'bob', role = 'admin'", "user = 'alice', role = 'night'")
    for group in ("by_name", "by_role"):
        bob.run(f"SET resource_group = {group}")
        assert group_of(bob) == group
    with denied():
        bob.run("SET resource_group = by_both")
    assert names(bob, "SHOW RESOURCE GROUPS") == [*BUILT_IN, "by_name", "by_role"]


def test_a_built_in_group_is_no_way_out_of_another(secured, admin, bob):
    bob.run("SET resource_group = default_wg")
    assert group_of(bob) == "default_wg"
    create(admin, "small", "query_type IN ('select')")
    with denied("resource group default_wg"):
        bob.run("SELECT 1")
    for group in BUILT_IN:
        with denied(f"resource group {group}"):
            bob.run(f"SET resource_group = {group}")
        by_url = secured.connect("bob", configuration={"set:hiveconf:resource_group": group})
        with denied(f"resource group {group}"):
            by_url.run("SELECT 1")
    admin.run("SET resource_group = default_wg")
    assert group_of(admin) == "default_wg"
    admin.run("RESET resource_group")


def test_a_view_is_refreshed_in_a_group_only_while_its_owner_may_choose_that(
    secured, apiary, admin
):
    def group_of_refresh():
        sql = "REFRESH MATERIALIZED VIEW {tally} FORCE WITH SYNC MODE"
        return group_of_job(secured.server, lambda: apiary.run(ADMIN, sql))

    create(admin, "g")
    alter = "ALTER MATERIALIZED VIEW {tally} SET "
    apiary.refuses(
        "alice", alter + "('resource_group' = 'default_wg')", "resource group default_wg"
    )
    apiary.refuses("alice", alter + "('session.resource_group' = 'g')", "resource group g")
    apiary.run("alice", alter + "('resource_group' = 'default_mv_wg')")
    apiary.grant("USAGE ON RESOURCE GROUP g", to="alice")
    apiary.run("alice", alter + "('resource_group' = 'g')")
    assert group_of_refresh() == "g"
    apiary.revoke("USAGE ON RESOURCE GROUP g", of="alice")
    assert group_of_refresh() == "default_mv_wg"
