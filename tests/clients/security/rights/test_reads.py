"""What queries may read: columns, views, tables with ENGINE=HIVE, and materialized views."""

import re

import pytest
from protocol.client import refused

from ..conftest import ADMIN

IDS = [(1,), (2,)]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT nectar FROM {comb}",
        "SELECT * FROM {comb}",
        "SELECT c.* FROM {comb} c",
        "SELECT hash(*) FROM {comb}",
        "SELECT count(DISTINCT *) FROM {comb}",
        "SELECT id FROM {comb} WHERE nectar = 'heather'",
        "SELECT id FROM {comb} ORDER BY nectar",
        "SELECT count(*) FROM {comb} GROUP BY nectar",
        "SELECT id FROM {comb} GROUP BY id HAVING max(nectar) > 'a'",
        "SELECT rank() OVER (ORDER BY nectar) FROM {comb}",
        "SELECT transform(array(1), x -> nectar) FROM {comb}",
        "SELECT id FROM {comb} LATERAL VIEW explode(array(nectar)) e AS n",
        "SELECT b FROM {comb} AS c (a, b)",
        "SELECT id FROM {comb} JOIN (SELECT 'clover' AS n) o ON n = nectar",
        "SELECT id FROM {comb} JOIN (SELECT 'clover' AS nectar) o USING (nectar)",
        "SELECT id FROM {comb} NATURAL JOIN (SELECT 'clover' AS nectar) o",
        "SELECT id FROM {comb} WHERE EXISTS (SELECT 1 FROM range(1) WHERE nectar = 'clover')",
        "SELECT 'clover' IN (SELECT nectar FROM {comb})",
        "SELECT id FROM (SELECT id, nectar FROM {comb}) s",
        "WITH w AS (SELECT nectar FROM {comb}) SELECT count(*) FROM w",
        "SELECT 1, 'a' UNION ALL TABLE {comb}",
        "TABLE {comb}",
        "SELECT a FROM {comb} PIVOT (count(*) FOR id IN (1 AS a))",
        "SELECT v FROM {comb} UNPIVOT (v FOR k IN (nectar))",
        "CREATE TABLE default.{db} AS SELECT nectar FROM {comb}",
    ],
)
def test_a_column_needs_a_grant_wherever_it_is_used(apiary, query):
    apiary.grant("SELECT (id) ON TABLE {comb}")
    message = apiary.refuses("bob", query, "bob lacks SELECT on table")
    assert "nectar" in query or "nectar" not in message
    apiary.grant("SELECT (nectar) ON TABLE {comb}")
    apiary.run("bob", query)


@pytest.mark.metastore
def test_a_grant_on_one_column_is_enough_for_queries_that_use_no_other(apiary):
    apiary.refuses("bob", "SELECT count(*) FROM {comb}")
    apiary.grant("SELECT (id) ON TABLE {comb}", "SELECT (id) ON TABLE {cells}")
    assert apiary.rows("bob", "SELECT count(*) FROM {comb}") == [(2,)]
    assert apiary.rows("bob", "SELECT * EXCEPT (nectar) FROM {comb} ORDER BY 1") == IDS
    assert apiary.rows("bob", "SELECT id FROM {comb} JOIN {cells} USING (id)") == [(1,)]
    assert apiary.rows("bob", "SELECT id FROM {cells} PARTITION (low) WHERE id = 1") == [(1,)]
    apiary.revoke("SELECT (id) ON TABLE {comb}")
    apiary.refuses("bob", "SELECT count(*) FROM {comb}")


def test_a_common_table_may_have_the_name_of_one_that_the_user_may_not_read(apiary):
    apiary.fill("{comb}")
    apiary.grant("CREATE ON DATABASE {db}")
    apiary.run("bob", "USE {db}")
    assert apiary.rows("bob", "WITH comb AS (SELECT 7) SELECT * FROM comb") == [(7,)]


def test_an_update_keeps_the_columns_that_its_user_may_not_read(apiary):
    apiary.run("alice", "ALTER TABLE {cells} ADD COLUMN n INT")
    apiary.grant("UPDATE ON TABLE {cells}", "SELECT (id) ON TABLE {cells}")
    apiary.refuses("bob", "UPDATE {cells} SET n = length(nectar) WHERE id = 1")
    apiary.refuses("bob", "UPDATE {cells} SET n = hash(*) WHERE id = 1")
    apiary.refuses("bob", "UPDATE {cells} SET n = 1 WHERE id IN (SELECT id FROM {comb})")
    apiary.run("bob", "UPDATE {cells} SET n = id + 1 WHERE id = 1")
    assert apiary.rows("alice", "SELECT * FROM {cells}") == [(1, "heather", 2)]


def test_no_error_suggests_a_column_that_the_user_may_not_see(apiary):
    for sql in ("SELECT nectr FROM {comb}", "INSERT INTO {comb} (nectr) VALUES ('a')"):
        assert "nectar" not in apiary.refuses("bob", sql)
    apiary.grant("SELECT (id) ON TABLE {comb}")
    for sql in (
        "SELECT nectr FROM {comb}",
        "SELECT * EXCEPT (nectr) FROM {comb}",
        "DESCRIBE {comb} nectr",
    ):
        with refused("'nectr' not found(?!.*nectar)"):
            apiary.run("bob", sql)
        with refused("did you mean 'nectar'"):
            apiary.run("alice", sql)


def test_with_a_grant_on_some_columns_nothing_tells_of_the_others(apiary):
    apiary.run("alice", "ANALYZE TABLE {frames} COMPUTE STATISTICS FOR COLUMNS")
    apiary.run("alice", "ALTER TABLE {frames} SET TBLPROPERTIES ('about' = 'nectar')")
    things = ("frames", "indexed", "peephole")
    apiary.grant(*(f"SELECT (id) ON TABLE {{{thing}}}" for thing in things))
    listings = [
        "SHOW TABLE EXTENDED IN {db} LIKE '*'",
        "SHOW INDEX ON {indexed}",
        "SHOW TBLPROPERTIES {frames}",
        "SHOW COLUMNS IN {frames}",
        "SELECT * FROM information_schema.columns WHERE table_schema = '{db}'",
        "SELECT * FROM information_schema.views WHERE table_schema = '{db}'",
        "EXPLAIN EXTENDED SELECT id FROM {peephole}",
        "EXPLAIN ANALYZE SELECT id FROM {frames}",
        *(f"DESCRIBE {how} {{{thing}}}" for how in ("FORMATTED", "EXTENDED") for thing in things),
    ]
    for sql in listings:
        assert re.search("nectar|site|moor", apiary.text("alice", sql)), sql
        assert not re.search("nectar|site|moor", apiary.text("bob", sql)), sql
    columns = apiary.sessions["bob"].operation("GetColumns", schemaName=apiary.database).rows()
    assert [row[3] for row in columns] == ["id"] * 3
    for sql in (
        "SHOW PARTITIONS {frames}",
        "SHOW CREATE TABLE {frames}",
        "SHOW TABLETS FROM {indexed}",
    ):
        apiary.refuses("bob", sql)


def test_a_writer_sees_a_tables_columns_but_not_their_statistics(apiary):
    apiary.run("alice", "ANALYZE TABLE {comb} COMPUTE STATISTICS FOR COLUMNS")
    apiary.grant("INSERT ON TABLE {comb}")
    assert ("max", "2") in apiary.rows("alice", "DESCRIBE EXTENDED {comb} id")
    assert ("max", None) in apiary.rows("bob", "DESCRIBE EXTENDED {comb} id")


@pytest.mark.parametrize("table", ["comb", "cells"])
def test_a_grant_follows_its_column_to_a_new_name(apiary, table):
    apiary.grant(f"SELECT (nectar) ON TABLE {{{table}}}")
    apiary.run("alice", f"ALTER TABLE {{{table}}} RENAME COLUMN nectar TO plant")
    assert ("heather",) in apiary.rows("bob", f"SELECT plant FROM {{{table}}}")


def test_a_view_is_read_with_its_owners_rights_and_may_be_granted_by_column(apiary):
    apiary.grant("SELECT (id) ON TABLE {peephole}")
    assert apiary.rows("bob", "SELECT id FROM {peephole} ORDER BY id") == IDS
    apiary.refuses("bob", "SELECT nectar FROM {peephole}")
    apiary.refuses("bob", "SELECT id FROM {comb}")
    apiary.refuses("bob", "SELECT 1 FROM {peephole} JOIN {comb} USING (id)")


@pytest.mark.metastore
def test_a_view_passes_on_only_what_its_owner_may_grant(apiary):
    query = "SELECT id FROM default.{db} ORDER BY id"
    apiary.grant("SELECT ON TABLE {comb}")
    apiary.run("bob", "CREATE VIEW default.{db} AS SELECT id FROM {comb}")
    apiary.run("bob", "GRANT SELECT ON TABLE default.{db} TO USER carol")
    assert apiary.rows("bob", query) == IDS
    assert "comb" not in apiary.refuses("carol", query, "bob, who lacks SELECT WITH GRANT OPTION")

    apiary.grant("SELECT ON TABLE {comb}", to="carol")
    assert apiary.rows("carol", query) == IDS
    apiary.revoke("SELECT ON TABLE {comb}", of="carol")
    apiary.run(ADMIN, "GRANT SELECT ON TABLE {comb} TO USER bob WITH GRANT OPTION")
    assert apiary.rows("carol", query) == IDS

    apiary.revoke("SELECT ON TABLE {comb}")
    apiary.refuses("bob", query)
    apiary.refuses("carol", query)


def test_each_of_nested_views_is_read_with_its_own_owners_rights(apiary):
    query = "SELECT id FROM default.{db} ORDER BY id"
    apiary.run(ADMIN, "GRANT SELECT ON TABLE {peephole} TO USER bob WITH GRANT OPTION")
    apiary.run("bob", "CREATE VIEW default.{db} AS SELECT id FROM {peephole}")
    apiary.run("bob", "GRANT SELECT ON TABLE default.{db} TO USER carol")
    assert apiary.rows("carol", query) == IDS
    # The inner view has been planned by then, on the way through the outer one.
    apiary.refuses("carol", "SELECT id FROM default.{db} UNION ALL SELECT id FROM {peephole}")
    apiary.run(ADMIN, "ALTER VIEW {peephole} SET OWNER USER carol")
    apiary.refuses("bob", query)


def test_a_temporary_view_is_read_with_the_rights_that_its_user_has_now(apiary):
    apiary.grant("SELECT ON TABLE {comb}")
    apiary.run("bob", "CREATE TEMPORARY VIEW mine AS SELECT id FROM {comb}", "SELECT * FROM mine")
    apiary.revoke("SELECT ON TABLE {comb}")
    apiary.refuses("bob", "SELECT * FROM mine")


def test_a_view_keeps_its_owner_and_grants_when_its_query_changes(apiary):
    apiary.grant("SELECT ON TABLE {peephole}")
    apiary.run(ADMIN, "ALTER VIEW {peephole} AS SELECT max(id) AS id FROM {comb}")
    assert apiary.rows("bob", "SELECT id FROM {peephole}") == [(2,)]
    assert ("Owner:", "alice", None) in apiary.rows("bob", "DESCRIBE FORMATTED {peephole}")
    apiary.run("alice", "CREATE OR REPLACE VIEW {peephole} AS SELECT 7 AS id")
    assert apiary.rows("bob", "SELECT id FROM {peephole}") == [(7,)]


def test_a_table_with_engine_hive_needs_its_owners_rights_at_each_read(apiary):
    rights = ("USAGE ON RESOURCE {db}", "SELECT ON TABLE {frames}")
    apiary.run(ADMIN, "CREATE RESOURCE {db} PROPERTIES ('type' = 'hive')")
    apiary.grant(*rights)
    apiary.run(
        "bob",
        "CREATE EXTERNAL TABLE default.{db} (id INT) ENGINE=HIVE "
        "PROPERTIES ('resource' = '{db}', 'database' = '{db}', 'table' = 'frames')",
        "GRANT SELECT ON TABLE default.{db} TO USER carol",
    )
    for sql in ("SELECT id FROM default.{db}", "SHOW PARTITIONS default.{db}"):
        assert len(apiary.rows("bob", sql)) == 1
        apiary.refuses("carol", sql)
        for right in rights:
            apiary.revoke(right)
            apiary.refuses("bob", sql)
            apiary.grant(right)


def test_a_query_is_rewritten_only_onto_views_that_its_user_may_read(apiary):
    query = "SELECT nectar, count(*) FROM {cells} GROUP BY nectar"

    def names_it():
        operation = apiary.sessions["bob"].execute(apiary.fill(f"EXPLAIN {query}"))
        return "tally" in str((operation.rows(), operation.log()))

    apiary.run("alice", "REFRESH MATERIALIZED VIEW {tally} WITH SYNC MODE")
    apiary.grant("SELECT ON TABLE {tally}")
    apiary.refuses("bob", query)
    apiary.grant("SELECT (nectar) ON TABLE {cells}")
    assert names_it()
    assert apiary.rows("bob", query) == [("heather", 1)]
    apiary.revoke("SELECT ON TABLE {tally}")
    assert not names_it()
    apiary.run("alice", "INSERT INTO {cells} VALUES (2, 'heather')")
    assert not names_it()
    assert apiary.rows("bob", query) == [("heather", 2)]


@pytest.mark.parametrize("mode", ["PERMISSIVE", "FAILFAST"])
def test_a_malformed_record_is_quoted_only_to_those_who_may_read_all_of_it(apiary, mode):
    (apiary.folder / "drop" / "rows.csv").write_text("1,lime\n2,clover,royal jelly\n")
    apiary.run(
        "alice",
        "CREATE TABLE {db}.t (id INT, nectar STRING) USING csv "
        f"OPTIONS (mode '{mode}') LOCATION '{{folder}}/drop'",
    )
    apiary.grant("SELECT (id) ON TABLE {db}.t")

    def told(user):
        operation = apiary.sessions[user].start(apiary.fill("SELECT id FROM {db}.t"))
        return f"{operation.wait().errorMessage} {operation.log()}"

    assert "royal jelly" in told("alice")
    assert "only to those who may read the whole table" in (to_bob := told("bob"))
    assert "clover" not in to_bob


@pytest.mark.parametrize(("owner", "count"), [("bob", 2), ("alice", 1), (ADMIN, 1)])
@pytest.mark.parametrize(
    "leniency", ["'query_rewrite_consistency' = 'loose'", "'mv_rewrite_staleness_second' = '9000'"]
)
def test_a_mere_reader_cannot_have_others_answered_from_a_stale_view(
    apiary, leniency, owner, count
):
    query = "SELECT count(*) AS n FROM {cells}"
    apiary.grant("SELECT ON TABLE {cells}")
    apiary.run(
        owner,
        f"CREATE MATERIALIZED VIEW {{db}} REFRESH DEFERRED MANUAL PROPERTIES ({leniency}) "
        f"AS {query}",
        "REFRESH MATERIALIZED VIEW {db} WITH SYNC MODE",
        "GRANT SELECT ON TABLE {db} TO PUBLIC",
    )
    apiary.run("alice", "INSERT INTO {cells} VALUES (2, 'lime')")
    assert apiary.rows("alice", query) == [(count,)]
    assert apiary.rows(owner, query) == [(1,)]
