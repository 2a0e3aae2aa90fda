"""Owners, places, secrets, and a plain user's everyday work."""

import pytest
from protocol.client import ERROR, FINISHED, FIRST, SLOW
from protocol.waiting import until

from ..conftest import ADMIN


def test_a_plain_user_needs_no_grant_in_a_database_of_their_own(apiary):
    apiary.run(
        "bob",
        "CREATE DATABASE IF NOT EXISTS {db}_bob",
        "USE {db}_bob",
        "CREATE TABLE seed (n INT) PARTITIONED BY (day STRING)",
        "INSERT OVERWRITE TABLE seed PARTITION (day = 'a') VALUES (1)",
        "ALTER TABLE seed ADD PARTITION (day = 'b')",
        "ANALYZE TABLE seed COMPUTE STATISTICS FOR COLUMNS",
        "DROP MATERIALIZED VIEW IF EXISTS model",
        "DROP VIEW IF EXISTS model",
        "DROP TABLE IF EXISTS model",
        "CREATE OR REPLACE TEMPORARY VIEW staged AS SELECT * FROM seed",
        "CREATE TEMPORARY TABLE scratch AS SELECT * FROM staged",
        "INSERT INTO scratch SELECT * FROM scratch",
        "CREATE TABLE draft AS SELECT * FROM scratch",
        "ALTER TABLE draft RENAME TO model",
        "CREATE OR REPLACE VIEW report AS SELECT sum(n) FROM model",
        "SHOW TABLE EXTENDED IN {db}_bob LIKE '*'",
        "DESCRIBE EXTENDED model",
        "SHOW PARTITIONS seed",
        "ALTER TABLE seed RENAME TO default.{db}",
    )
    assert apiary.rows("bob", "SELECT * FROM report") == [(2,)]
    assert "DataSourceExec: " in apiary.text("bob", "EXPLAIN SELECT * FROM report")
    apiary.run("bob", "DROP TABLE default.{db}", "DROP DATABASE {db}_bob CASCADE")


def test_in_default_everyone_may_create_and_no_one_may_touch_anothers(apiary):
    apiary.run("alice", "CREATE TABLE {db} TBLPROPERTIES ('owner' = 'bob') AS SELECT 1 AS n")
    for sql in (
        "SELECT * FROM {db}",
        "DROP TABLE {db}",
        "CREATE OR REPLACE TABLE {db} AS SELECT 2",
    ):
        apiary.refuses("bob", sql)
    apiary.refuses("alice", "ALTER TABLE {db} SET OWNER USER root", "only an admin")
    apiary.refuses("bob", "ALTER DATABASE default SET DBPROPERTIES ('a' = 'b')")
    assert apiary.database not in apiary.text("bob", "SHOW TABLES")


def test_an_admin_can_stop_users_from_creating_databases(apiary):
    apiary.run(ADMIN, "REVOKE CREATE ON SERVER FROM ROLE public")
    try:
        apiary.refuses("bob", "CREATE DATABASE {db}_bob", "CREATE on the server")
    finally:
        apiary.run(ADMIN, "GRANT CREATE ON SERVER TO ROLE public")


@pytest.mark.metastore
def test_a_databases_owner_has_the_tables_of_others_in_it_who_still_see_their_own(apiary):
    apiary.grant("CREATE ON DATABASE {db}")
    apiary.run("bob", "CREATE TABLE {db}.bobs AS SELECT 1 AS n")
    apiary.revoke("CREATE ON DATABASE {db}")
    apiary.fill("{comb}")
    apiary.run("bob", "USE {db}")
    assert apiary.rows("bob", "SHOW TABLES") == [("bobs",)]
    assert apiary.rows("alice", "SELECT * FROM {db}.bobs") == [(1,)]


def test_only_an_owner_moves_a_table_to_another_database(apiary):
    apiary.grant("ALL ON DATABASE {db}")
    apiary.refuses("bob", "ALTER TABLE {comb} RENAME TO default.{db}", "only its owner")
    apiary.run("bob", "CREATE DATABASE {db}_bob")
    apiary.refuses("alice", "ALTER TABLE {comb} RENAME TO {db}_bob.comb", "CREATE on database")


def test_a_write_that_loses_its_right_while_it_runs_commits_nothing(apiary):
    apiary.grant("INSERT ON TABLE {comb}")
    slow = SLOW.replace("count(*)", "count(*), 'lime'")
    for size in range(8):
        sql = f"INSERT INTO {{comb}} {slow}".replace("7000000", str(7_000_000 << size))
        write = apiary.sessions["bob"].start(apiary.fill(sql))
        until(lambda write=write: "Planned" in str(write.log(orientation=FIRST)))
        apiary.revoke("INSERT ON TABLE {comb}")
        status = write.wait()
        if status.operationState != FINISHED:
            break
        # It was quicker than the revoke.
        apiary.grant("INSERT ON TABLE {comb}")
    assert (status.operationState, status.sqlState) == (ERROR, "42501")
    assert apiary.rows("alice", "SELECT count(*) FROM {comb}") == [(2 + size,)]


@pytest.mark.metastore
@pytest.mark.parametrize(
    "making",
    [
        ["CREATE EXTERNAL TABLE {db} (s STRING) PARTITIONED BY (p INT) LOCATION '{folder}/read'"],
        [
            "CREATE TEMPORARY EXTERNAL TABLE {db} (s STRING) PARTITIONED BY (p INT) "
            "LOCATION '{folder}/read'"
        ],
        [
            "CREATE TABLE {db} (s STRING) PARTITIONED BY (p INT) STORED AS TEXTFILE",
            "ALTER TABLE {db} ADD PARTITION (p = 1) LOCATION '{folder}/read/p=1'",
        ],
    ],
    ids=["table", "temporary", "partition"],
)
def test_a_place_that_may_only_be_read_is_not_written_through_a_table(apiary, making):
    (apiary.folder / "read" / "p=1").mkdir(parents=True)
    (apiary.folder / "read" / "p=1" / "rows").write_text("heather\n")
    apiary.grant("SELECT ON URI '{folder}'")
    apiary.run("bob", *making)
    before = {*apiary.folder.rglob("*")}
    for sql in (
        "INSERT INTO {db} VALUES ('lime', 1)",
        "INSERT OVERWRITE TABLE {db} PARTITION (p = 1) VALUES ('lime')",
        "LOAD DATA LOCAL INPATH '{folder}/drop' OVERWRITE INTO TABLE {db} PARTITION (p = 1)",
        "ALTER TABLE {db} ADD PARTITION (p = 2) LOCATION '{folder}/read/new'",
        "CREATE EXTERNAL TABLE {db}_new (n INT) LOCATION '{folder}/read/new'",
    ):
        apiary.refuses("bob", sql, "INSERT on URI")
    assert {*apiary.folder.rglob("*")} == before
    assert apiary.rows("bob", "SELECT * FROM {db}") == [("heather", 1)]
    apiary.grant("INSERT ON URI '{folder}/read'")
    apiary.run("bob", "INSERT INTO {db} VALUES ('lime', 1)")


def test_a_temporary_view_of_files_needs_the_right_on_its_place_at_each_read(apiary):
    apiary.grant("SELECT ON URI '{folder}/drop'")
    apiary.run("bob", "CREATE TEMPORARY VIEW mine USING csv OPTIONS (path '{folder}/drop')")
    assert apiary.rows("bob", "SELECT * FROM mine") == [("3", "lime")]
    apiary.revoke("SELECT ON URI '{folder}/drop'")
    apiary.refuses("bob", "SELECT * FROM mine")


@pytest.mark.parametrize("path", ["drop/../outside", "drop/link", "dropped"])
def test_a_right_on_a_place_does_not_reach_out_of_it(apiary, path):
    apiary.fill("{outside}")
    (apiary.folder / "dropped").mkdir()
    (apiary.folder / "drop" / "link").symlink_to(apiary.folder / "outside")
    apiary.grant("ALL ON URI '{folder}/drop'")
    apiary.refuses("bob", f"CREATE EXTERNAL TABLE {{db}} (s STRING) LOCATION '{{folder}}/{path}'")


def test_an_external_table_does_not_pick_up_the_files_of_another_users_dropped_one(apiary):
    create = "CREATE EXTERNAL TABLE {db} (s STRING)"
    for user in ("alice", ADMIN):
        apiary.run(user, create, f"INSERT INTO {{db}} VALUES ('{user}')", "DROP TABLE {db}")
    apiary.run("bob", create)
    assert apiary.rows("bob", "SELECT * FROM {db}") == []
    apiary.run(ADMIN, "DROP TABLE {db}", create)
    assert apiary.rows(ADMIN, "SELECT * FROM {db}") == [(ADMIN,)]


def test_no_description_shows_a_password_or_a_key(apiary, secured):
    properties = (
        "('fs.s3a.secret.key' = 'royal-jelly', 'url' = 'jdbc:x://h/d?password=royal-jelly', "
        "'mirror' = 'ftp://me:royal-jelly@h', 'colour' = 'amber')"
    )
    apiary.run(
        "alice",
        f"ALTER TABLE {{outside}} SET TBLPROPERTIES {properties}",
        f"ALTER TABLE {{outside}} SET SERDEPROPERTIES {properties}",
        f"ALTER DATABASE {{db}} SET DBPROPERTIES {properties}",
        "SET fs.s3a.secret.key = royal-jelly",
        "SET colour = amber",
    )
    for sql in (
        "SHOW CREATE TABLE {outside}",
        "SHOW TBLPROPERTIES {outside}",
        "DESCRIBE FORMATTED {outside}",
        "DESCRIBE EXTENDED {outside}",
        "DESCRIBE DATABASE {db}",
        "SET",
        "SET -v",
    ):
        text = apiary.text("alice", sql)
        assert "amber" in text
        assert "royal-jelly" not in text
    variables = "${env:PATH} ${system:user.name}"
    assert apiary.sessions["alice"].value(f"SELECT '{variables}'") == variables
    assert "royal-jelly" not in secured.server.log.read_text()
