"""Resources, and tables with ENGINE=HIVE on a resource that stands for Skep's own catalog."""

import pytest
from protocol.client import refused

from peers.server import HOST, free_port

from .syncing import VIEWS, Service, numbers


def shown(session, name):
    return [row[1:] for row in session.rows("SHOW RESOURCES") if row[0] == name]


@pytest.fixture
def link(session):
    """Declares the table `linked` over `VIEWS`, through a resource named as the database."""
    name = session.value("SELECT current_database()")
    session.run(*VIEWS, f"CREATE RESOURCE {name} PROPERTIES ('type' = 'hive')")

    def link(columns="", clauses="", **properties):
        properties = {"resource": name, "database": name, "table": "views"} | properties
        pairs = ", ".join(f'"{key}" = "{value}"' for key, value in properties.items() if value)
        engine = f"ENGINE=HIVE {clauses} PROPERTIES ({pairs})"
        session.run(f"CREATE EXTERNAL TABLE linked {columns} {engine}")
        return name

    return link


@pytest.mark.metastore
def test_a_resource_is_created_altered_and_dropped(session):
    session.run('CREATE EXTERNAL RESOURCE "Etl" PROPERTIES ("type" = "SPARK")')
    assert shown(session, "etl") == [("spark", "type", "spark")]
    session.run(
        "ALTER RESOURCE etl SET PROPERTIES ('spark.master' = 'yarn', 'working_dir' = '/a')",
        "ALTER RESOURCE 'etl' SET PROPERTIES ('working_dir' = '/b')",
        "CREATE RESOURCE IF NOT EXISTS etl PROPERTIES ('type' = 'hive')",
    )
    assert [row[1:] for row in shown(session, "etl")] == [
        ("spark.master", "yarn"),
        ("type", "spark"),
        ("working_dir", "/b"),
    ]
    with refused("Resource etl already exists"):
        session.run("CREATE RESOURCE etl PROPERTIES ('type' = 'spark')")
    session.run("DROP RESOURCE etl", "DROP RESOURCE IF EXISTS etl")
    assert shown(session, "etl") == []


def test_secrets_are_masked(session, server):
    keys = ["broker.password", "broker.fs.s3a.secret.key", "spark.hadoop.fs.s3a.access.key"]
    keys += ["broker.kerberos_keytab_content", "spark.auth.TOKEN"]
    pairs = ", ".join(f"'{key}' = 'hunter2'" for key in keys)
    session.run(
        f"CREATE RESOURCE guarded PROPERTIES ('type' = 'spark', {pairs}, "
        "'working_dir' = 's3://me:hunter2@bucket/etl', 'broker.username' = 'me')"
    )
    values = {key: value for _, key, value in shown(session, "guarded")}
    assert values == dict.fromkeys([*keys, "working_dir"], "******") | {
        "type": "spark",
        "broker.username": "me",
    }
    for broken in [
        "'broker.password' = = 'hunter2'",
        "'broker.password' = hunter2",
        "'a' 'b' 'hunter2'",
    ]:
        with refused("Expected") as error:
            session.run(f"ALTER RESOURCE guarded SET PROPERTIES ({broken})")
        assert "hunter2" not in str(error.value)
    assert "hunter2" not in server.log.read_text()


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("CREATE RESOURCE r PROPERTIES ('spark.master' = 'yarn')", "needs the property 'type'"),
        ("CREATE RESOURCE r PROPERTIES ('type' = 'jdbc')", "Not supported: a resource of type"),
        ("CREATE RESOURCE r PROPERTIES ('type' = 'spark', 'workingdir' = '/')", "'working_dir'"),
        ("CREATE RESOURCE r PROPERTIES ('type' = 'hive', 'hive.metastore.uris' = 'h')", "thrift:"),
        ("CREATE RESOURCE 'a b' PROPERTIES ('type' = 'hive')", "not a valid name"),
        ("ALTER RESOURCE nothing SET PROPERTIES ('a' = 'b')", "Resource not found"),
        ("ALTER RESOURCE fixed SET PROPERTIES ('type' = 'hive')", "cannot be changed"),
        ("DROP RESOURCE nothing", "Resource not found"),
    ],
)
def test_a_wrong_statement_is_refused(session, sql, message):
    session.run("CREATE RESOURCE IF NOT EXISTS fixed PROPERTIES ('type' = 'spark')")
    with refused(message):
        session.run(sql)


@pytest.mark.metastore
def test_a_linked_table_shows_its_columns_of_the_hive_table_as_that_is_now(session, link):
    link("(region varchar(65533) NULL COMMENT 'where', N int(11))", "COMMENT 'theirs'")
    assert session.rows("DESCRIBE linked") == [("region", "string", "where"), ("n", "int", "")]
    assert session.rows("SELECT * FROM linked WHERE region = 'ES'") == [("ES", 3)]
    assert session.rows("SELECT * FROM linked WHERE region = 'FR'") == []
    session.run("INSERT INTO views VALUES ('tv', 5, '2025-03-16', 'FR')")
    assert session.value("SELECT count(*) FROM linked") == 5
    assert session.rows("SELECT region FROM linked WHERE n > 4") == [("FR",)]

    declared = session.value("SHOW CREATE TABLE linked")
    assert ("Engine:", "HIVE", None) in session.rows("DESCRIBE FORMATTED linked")
    session.run("DROP TABLE linked", declared)
    assert session.value("SHOW CREATE TABLE linked") == declared
    session.run("ALTER TABLE linked RENAME TO moved")
    assert numbers(session, "moved") == numbers(session, "views") == [1, 2, 3, 4, 5]


def test_a_linked_table_is_a_source_and_never_a_target(server, session, link):
    service = Service(server, link())
    for sql in [
        "INSERT INTO linked SELECT * FROM views",
        "INSERT OVERWRITE TABLE linked SELECT * FROM views WHERE false",
        "TRUNCATE TABLE linked",
        "ALTER TABLE linked DROP PARTITION (ds = '2025-03-14')",
        "ALTER TABLE linked ADD COLUMNS (more INT)",
        "ANALYZE TABLE linked COMPUTE STATISTICS",
        "MSCK REPAIR TABLE linked",
    ]:
        with refused("ENGINE=HIVE"):
            session.run(sql)
    assert session.rows("SHOW PARTITIONS linked") == session.rows("SHOW PARTITIONS views")
    service.sync("linked", create=True, partitions=["region=PT"])
    assert numbers(session) == [1, 2, 4]


def test_a_link_that_does_not_fit_is_refused(session, link):
    session.run("CREATE RESOURCE IF NOT EXISTS fixed PROPERTIES ('type' = 'spark')")
    for fields, message in [
        ({"columns": "(devise STRING)"}, "did you mean 'device'"),
        ({"columns": "(n STRING)"}, "n is int in the Hive table"),
        ({"columns": "(n INT, n INT)"}, "Duplicate column"),
        ({"columns": "(n INT NOT NULL)"}, "Not supported: NOT NULL"),
        ({"clauses": "DISTRIBUTED BY RANDOM"}, "the DISTRIBUTED clause"),
        ({"table": "nothing"}, "has no table"),
        ({"table": None}, "needs the property 'table'"),
        ({"resource": "nothing"}, "does not exist"),
        ({"resource": "fixed"}, "not of type hive"),
        ({"more": "x"}, "not 'more'"),
    ]:
        with refused(message):
            link(**fields)


def test_a_linked_table_follows_its_resource(session, link):
    name, dead = link(), f"thrift://{HOST}:{free_port()}"
    session.run(f"ALTER RESOURCE {name} SET PROPERTIES ('hive.metastore.uris' = '{dead}')")
    with refused(f"does not answer at {dead}"):
        numbers(session, "linked")
    session.run(f"DROP RESOURCE {name}")
    with refused(f"The resource {name} does not exist"):
        numbers(session, "linked")
    session.run("DROP TABLE linked")
    assert numbers(session, "views") == [1, 2, 3, 4]
