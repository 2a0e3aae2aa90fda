"""Which group a statement or job runs in."""

import pytest
from loads.loading import finished
from loads.syncing import Service
from protocol.client import Session, refused
from protocol.wire import Bare

from peers.jdbc import SqlError

from .grouping import create, drop_all, group_of, group_of_job, log_of

OLAP = "(n INT) DUPLICATE KEY (n) DISTRIBUTED BY HASH (n) BUCKETS 1"
SELECT, EITHER = "query_type IN ('select')", "query_type IN ('select', 'insert')"


@pytest.fixture(autouse=True)
def _tables_and_no_groups(session):
    session.run(
        "CREATE DATABASE IF NOT EXISTS sales",
        "CREATE TABLE IF NOT EXISTS sales.orders (n INT)",
        f"CREATE TABLE IF NOT EXISTS sales.cells {OLAP}",
        "CREATE TABLE IF NOT EXISTS notes (n INT)",
        "CREATE ROLE IF NOT EXISTS analysts",
        "GRANT ROLE analysts TO USER alice",
    )
    yield
    drop_all(session)


def test_unmatched_work_goes_to_the_default_group_without_a_word(session):
    create(session, "g", "user = 'bob'", "user = 'Alice'", "user = 'alice', role = 'admin'")
    assert "resource group" not in log_of(session, "SELECT 1")


@pytest.mark.parametrize(
    ("lighter", "heavier"),
    [
        ("user = 'alice'", "user = 'alice', role = 'analysts'"),
        ("role = 'analysts'", EITHER),
        (EITHER, SELECT),
        ("user = 'alice'", "source_ip = '127.0.0.0/8'"),
        ("source_ip = '127.0.0.0/8'", "source_ip = '127.0.0.0/9'"),
        (f"user='alice', role='analysts', {SELECT}, source_ip='127.0.0.1'", "db = 'default'"),
    ],
)
def test_the_heaviest_match_wins(session, lighter, heavier):
    create(session, "lighter", lighter)
    assert group_of(session) == "lighter"
    create(session, "heavier", heavier)
    assert group_of(session) == "heavier"


def test_of_equal_matches_the_oldest_classifier_wins(session):
    create(session, "first")
    create(session, "second", "role = 'analysts'")
    session.run("ALTER RESOURCE GROUP first ADD (user = 'alice')")
    create(session, "third", "user = 'alice'")
    assert group_of(session) == "second"


def test_whatever_changes_rows_is_an_insert(session):
    create(session, "reads", SELECT)
    create(session, "writes", "query_type = 'insert'")
    for sql in ("SELECT * FROM notes", "EXPLAIN ANALYZE SELECT 1"):
        assert group_of(session, sql) == "reads", sql
    for sql in (
        "INSERT INTO notes SELECT 1",
        "INSERT OVERWRITE sales.cells VALUES (1)",
        "DELETE FROM sales.cells WHERE n = 1",
        "CREATE TABLE copied AS SELECT 1 AS n",
    ):
        assert group_of(session, sql) == "writes", sql


def test_a_database_matches_the_statements_that_name_its_tables(session):
    create(session, "g", "db = 'other, sales'")
    for sql in (
        "SELECT * FROM notes WHERE n IN (SELECT n FROM SALES.orders)",
        "INSERT INTO sales.orders SELECT 1",
        "INSERT INTO notes SELECT n FROM skep.sales.orders",
    ):
        assert group_of(session, sql) == "g", sql
    assert group_of(session, "SELECT * FROM notes") == group_of(session) == "default_wg"
    session.run("USE sales")
    assert group_of(session, "WITH orders AS (TABLE orders) TABLE orders") == "g"
    assert group_of(session) == "g"
    assert group_of(session, "WITH w AS (TABLE default.notes) TABLE w") == "default_wg"


def test_the_address_is_that_of_the_call(server, session):
    create(session, "g", "source_ip = '127.0.0.2/31'")
    assert group_of(session) == "default_wg"
    with Bare(server, source="127.0.0.3") as socket:
        assert group_of(Session.without_opening(socket, session.handle)) == "g"


@pytest.mark.metastore
def test_a_change_holds_from_the_next_statement_on_every_gateway(start_skep, connect, tmp_path):
    admin, user = (connect(name, to=start_skep(data_dir=tmp_path)) for name in ("root", "ann"))
    assert group_of(user) == "default_wg"
    create(admin, "g", "user = 'ann'")
    assert group_of(user) == "g"
    admin.run("ALTER RESOURCE GROUP g DROP ALL")
    assert group_of(user) == "default_wg"
    admin.run("CREATE ROLE inner_role", "CREATE ROLE outer_role", "GRANT inner_role TO USER ann")
    admin.run("GRANT outer_role TO ROLE inner_role")
    admin.run("ALTER RESOURCE GROUP g ADD (role = 'outer_role')")
    assert group_of(user) == "g"
    admin.run("REVOKE inner_role FROM USER ann")
    assert group_of(user) == "default_wg"
    admin.run("GRANT outer_role TO USER ann")
    assert group_of(user) == "g"
    admin.run("DROP RESOURCE GROUP g")
    assert group_of(user) == "default_wg"


def test_the_setting_overrides_the_classifiers_until_it_is_emptied(session):
    create(session, "usual", "user = 'alice'")
    create(session, "other")
    for undo in ("SET resource_group = ''", "RESET resource_group"):
        session.run("SET Resource_Group = 'Other'")
        assert session.value("SET resource_group") == "resource_group=other"
        assert group_of(session) == "other"
        session.run(undo)
        assert group_of(session) == "usual"
    with refused("Resource group not found: typo"):
        session.run("SET resource_group = typo")
    assert group_of(session) == "usual"


def test_a_session_whose_group_is_dropped_is_told_and_can_choose_another(session):
    create(session, "first")
    create(session, "second")
    session.run("SET resource_group = first", "DROP RESOURCE GROUP first")
    for sql in ("SELECT 1", "LOAD LABEL sales.l (DATA INFILE ('/x') INTO TABLE cells) WITH BROKER"):
        with refused("Resource group not found: first.* SET another, or RESET resource_group"):
            session.run(sql)
    session.run("SET resource_group = second")
    assert group_of(session) == "second"


def test_the_jdbc_url_chooses_a_group(server, session, jdbc_client):
    create(session, "g")
    with jdbc_client.connect(server.url() + "?resource_group=g") as connection:
        statement = connection.java.createStatement()
        statement.execute("SELECT 1")
        assert "Running in the resource group g" in str(statement.getQueryLog())
        session.run("DROP RESOURCE GROUP g")
        with pytest.raises(SqlError, match="Resource group not found: g"):
            connection.query("SELECT 1")


def test_a_load_or_sync_is_an_insert_of_its_submitter(server, session, tmp_path):
    (rows := tmp_path / "rows.csv").write_text("1\n")

    def group_of_load(label):
        sql = f"LOAD LABEL sales.{label} (DATA INFILE ('{rows}') INTO TABLE cells) WITH BROKER"
        return group_of_job(server, lambda: finished(session, sql))

    into_sales = "db = 'sales', query_type IN ('insert'), source_ip = '127.0.0.1'"
    create(session, "reads", f"db = 'sales', user = 'alice', role = 'analysts', {SELECT}")
    create(session, "anyones", into_sales)
    create(session, "own", f"user = 'alice', {into_sales}")
    create(session, "chosen")
    assert group_of_load("classified") == "own"
    session.run("SET resource_group = chosen")
    assert group_of_load("named") == "chosen"
    syncs = Service(server, "sales")
    assert group_of_job(server, lambda: syncs.sync("orders", "cells")) == "anyones"


def test_a_refresh_runs_in_its_views_group_or_else_in_that_of_all_views(server, session):
    def group_of_refresh():
        sql = "REFRESH MATERIALIZED VIEW total FORCE WITH SYNC MODE"
        return group_of_job(server, lambda: session.run(sql))

    create(session, "own", "user = 'alice'")
    create(session, "views")
    view = "CREATE MATERIALIZED VIEW total REFRESH DEFERRED MANUAL {} AS SELECT n FROM sales.cells"
    with refused("Resource group not found: typo"):
        session.run(view.format("PROPERTIES ('resource_group' = 'typo')"))
    session.run(view.format(""))
    assert group_of_refresh() == "default_mv_wg"
    session.run("ALTER MATERIALIZED VIEW total SET ('resource_group' = 'Views')")
    assert group_of_refresh() == "views"
    session.run("DROP RESOURCE GROUP views")
    session.run("ALTER MATERIALIZED VIEW total SET ('partition_refresh_number' = '2')")
    assert group_of_refresh() == "default_mv_wg"
