"""Every kind of statement, with the rights that docs/rights.md names for it."""

from dataclasses import dataclass

# Each enum's file, and the variant that holds it.
ENUMS = {
    "Statement": ("statement.rs", None),
    "Show": ("statement.rs", "Statement::Show"),
    "Alteration": ("statement.rs", "Statement::Alter"),
    "ColumnAlteration": ("statement.rs", "Alteration::Columns"),
    "PartitionChange": ("statement.rs", "Statement::AlterPartitions"),
    "warehouse::Alteration": ("warehouse.rs", "Statement::AlterWarehouseTable"),
    "warehouse::Aspect": ("warehouse.rs", "Statement::Query"),
    "load::Statement": ("load.rs", "Statement::BulkLoad"),
    "load::Input": ("load.rs", "load::Statement::Submit"),
    "materialized::Statement": ("materialized.rs", "Statement::Materialized"),
    "materialized::Alteration": ("materialized.rs", "materialized::Statement::Alter"),
    "resource::Statement": ("resource.rs", "Statement::Resource"),
    "groups::Statement": ("groups.rs", "Statement::Group"),
    "groups::Alteration": ("groups.rs", "groups::Statement::Alter"),
    "groups::Show": ("groups.rs", "groups::Statement::Show"),
    "access::Statement": ("access.rs", "Statement::Access"),
    "access::Show": ("access.rs", "access::Statement::Show"),
}


@dataclass(frozen=True)
class Refused:
    """It needs each of `rights`. With none, no grant is enough, and `allowed` runs it."""

    sql: str
    rights: tuple[str, ...] = ()
    allowed: str = "root"
    # The admin's statements, beforehand.
    given: tuple[str, ...] = ()


@dataclass(frozen=True)
class Hidden:
    """Anyone may run it, but it shows `secret` only with `rights`, or with none to `allowed`."""

    sql: str
    secret: str
    rights: tuple[str, ...] = ()
    allowed: str = "root"
    given: tuple[str, ...] = ()


@dataclass(frozen=True)
class Open:
    """It touches nothing that is another user's."""

    sql: str


def on(thing, *privileges):
    return tuple(f"{privilege} ON TABLE {{{thing}}}" for privilege in privileges)


def uri(folder, *privileges):
    return tuple(f"{privilege} ON URI '{{folder}}/{folder}'" for privilege in privileges)


def alter(thing, change, *privileges, also=()):
    return Refused(f"ALTER TABLE {{{thing}}} {change}", on(thing, "ALTER", *privileges) + also)


def alter_view(change, *privileges, also=(), given=()):
    rights = on("tally", "ALTER", *privileges) + also
    return Refused(f"ALTER MATERIALIZED VIEW {{tally}} {change}", rights, given=given)


def alter_group(change, allowed="root"):
    given = (*GROUP, "GRANT ALL ON RESOURCE GROUP {db} TO USER bob")
    return Refused(f"ALTER RESOURCE GROUP {{db}} {change}", allowed=allowed, given=given)


def load(source="DATA INFILE ('{folder}/drop/*.csv')", clauses="", way="BROKER"):
    if "INFILE" in source:
        clauses = f"COLUMNS TERMINATED BY ',' {clauses}"
    return f"LOAD LABEL {{db}}.harvest ({source} INTO TABLE cells {clauses}) WITH {way}"


CREATE = ("CREATE ON DATABASE {db}",)
SPARK = ("CREATE RESOURCE {db} PROPERTIES ('type' = 'spark')",)
HIVE = ("CREATE RESOURCE {db} PROPERTIES ('type' = 'hive')",)
USAGE = ("USAGE ON RESOURCE {db}",)
GROUP = ("CREATE RESOURCE GROUP {db} WITH ('cpu_weight' = '1', 'mem_limit' = '1%')",)
GROUP_USAGE = ("USAGE ON RESOURCE GROUP {db}",)
ROLE = ("CREATE ROLE {db}",)
MEMBER = (*ROLE, "GRANT ROLE {db} TO USER alice")
USER = ("CREATE USER {db} PASSWORD 'pollen'",)
LABELLED = ("INSERT INTO {cells} WITH LABEL harvest VALUES (2, 'clover')",)
READ, SEE = on("comb", "SELECT"), on("comb", "INSERT")
FILL = on("cells", "INSERT")
SWAPPED = ("ALTER", "SELECT", "DROP")
SITE = "PARTITION (site = 'moor')"

KINDS = {
    "warehouse::Aspect::Rows": [Refused("SELECT * FROM {comb}", READ)],
    "warehouse::Aspect::Partitions": [
        Refused("SELECT * FROM {cells} PARTITION (low)", on("cells", "SELECT"))
    ],
    "warehouse::Aspect::Stored": [
        Refused("DELETE FROM {cells} WHERE id = 1", (*on("cells", "DELETE", "SELECT (id)"),)),
        Refused(
            "UPDATE {cells} SET nectar = upper(nectar) WHERE id = 1",
            on("cells", "UPDATE", "SELECT (id)", "SELECT (nectar)"),
        ),
    ],
    "warehouse::Aspect::PartitionList": [
        Refused("SHOW PARTITIONS FROM {cells}", on("cells", "SELECT"))
    ],
    "warehouse::Aspect::TabletList": [Refused("SHOW TABLETS FROM {cells}", on("cells", "SELECT"))],
    "Statement::Explain": [
        Refused(f"EXPLAIN {mode} SELECT * FROM {{comb}}", READ)
        for mode in ("", "EXTENDED", "ANALYZE")
    ],
    "Statement::Insert": [
        Refused("INSERT INTO {comb} VALUES (3, 'lime')", on("comb", "INSERT")),
        Refused("INSERT OVERWRITE TABLE {comb} VALUES (3, 'lime')", on("comb", "INSERT", "DELETE")),
        Refused(
            "INSERT OVERWRITE {cells} SELECT * FROM {comb}", FILL + on("cells", "DELETE") + READ
        ),
        Refused(
            "FROM (SELECT 3 AS n) s INSERT INTO {comb} SELECT n, 'a' "
            "INSERT INTO {frames} SELECT n, 'a', 'b'",
            on("comb", "INSERT") + on("frames", "INSERT"),
        ),
    ],
    "Statement::Load": [
        Refused(
            f"LOAD DATA INPATH '{{folder}}/drop/*.csv' OVERWRITE INTO TABLE {{outside}} {SITE}",
            on("outside", "INSERT", "DELETE") + uri("drop", "SELECT", "INSERT"),
        ),
        Refused(
            f"LOAD DATA LOCAL INPATH '{{folder}}/drop/rows.csv' INTO TABLE {{outside}} {SITE}",
            on("outside", "INSERT") + uri("drop", "SELECT"),
        ),
    ],
    "Statement::Modify": [
        Refused("DELETE FROM {cells} WHERE true", on("cells", "DELETE")),
        Refused("UPDATE {cells} SET nectar = 'lime' WHERE true", on("cells", "UPDATE")),
    ],
    "Statement::Use": [Refused("USE {db}", READ), Open("USE default")],
    "Statement::Set": [Open("SET hive.exec.parallel = true")],
    "Statement::ShowSettings": [Open("SET -v")],
    "Statement::Reset": [Open("RESET")],
    "Statement::CreateDatabase": [Open("CREATE DATABASE {db}_of_bob")],
    "Statement::DropDatabase": [
        Refused("DROP DATABASE {db} CASCADE", ("DROP ON DATABASE {db}",), given=("DESC {comb}",))
    ],
    "Statement::AlterDatabase": [
        Refused("ALTER DATABASE {db} SET DBPROPERTIES ('a' = 'b')", ("ALTER ON DATABASE {db}",))
    ],
    "Statement::CreateTable": [
        Refused("CREATE TABLE {db}.new (n INT)", CREATE),
        Refused("CREATE TABLE {db}.new AS SELECT * FROM {comb}", CREATE + READ),
        Refused("CREATE TABLE {db}.new LIKE {comb}", CREATE + READ),
        Refused("CREATE TABLE {db}.new LIKE {cells}", CREATE + on("cells", "SELECT")),
        Refused(
            "CREATE OR REPLACE TABLE {comb} (n INT) USING parquet", CREATE + on("comb", "DROP")
        ),
        Refused(
            "CREATE EXTERNAL TABLE {db}.new (n INT) LOCATION '{folder}/drop'",
            CREATE + uri("drop", "SELECT"),
        ),
        Refused(
            "CREATE TABLE {db}.new USING parquet LOCATION '{folder}/new' AS SELECT 1 AS n",
            CREATE + uri("new", "SELECT", "INSERT"),
        ),
        Refused(
            "CREATE TEMPORARY VIEW new USING csv OPTIONS (PATH '{folder}/drop')",
            uri("drop", "SELECT"),
        ),
        Refused(
            "CREATE TEMPORARY EXTERNAL TABLE new (n INT) LOCATION '{folder}/drop'",
            uri("drop", "SELECT"),
        ),
        Open("CREATE TEMPORARY TABLE new (n INT)"),
    ],
    "Statement::CreateWarehouseTable": [
        Refused(
            "CREATE TABLE {db}.new DISTRIBUTED BY HASH(id) AS SELECT * FROM {comb}", CREATE + READ
        )
    ],
    "Statement::CreateView": [
        Refused("CREATE VIEW {db}.new AS SELECT * FROM {comb}", CREATE + READ),
        Refused("CREATE OR REPLACE VIEW {peephole} AS SELECT 1", CREATE + on("peephole", "DROP")),
        Refused("CREATE TEMPORARY VIEW new AS SELECT * FROM {comb}", READ),
    ],
    "Statement::Drop": [
        Refused("DROP TABLE IF EXISTS {comb}", on("comb", "DROP")),
        Refused("DROP VIEW {peephole}", on("peephole", "DROP")),
    ],
    "Statement::Analyze": [
        Refused("ANALYZE TABLE {comb} COMPUTE STATISTICS", on("comb", "SELECT", "INSERT"))
    ],
    "Statement::Refresh": [Refused("REFRESH TABLE {comb}", SEE)],
    "Alteration::Rename": [alter("comb", "RENAME TO new", "SELECT", "DROP", also=CREATE)],
    "Alteration::SetProperties": [
        alter("comb", "SET TBLPROPERTIES ('a' = 'b')"),
        alter("outside", "SET TBLPROPERTIES ('field.delim' = '|')", "SELECT"),
    ],
    "Alteration::UnsetProperties": [alter("comb", "UNSET TBLPROPERTIES ('wax')")],
    "Alteration::SetOwner": [Refused("ALTER TABLE {comb} SET OWNER USER bob")],
    "Alteration::SetLocation": [
        alter(
            "outside",
            "SET LOCATION '{folder}/drop'",
            "SELECT",
            also=uri("drop", "SELECT", "INSERT"),
        )
    ],
    "Alteration::SetFormat": [alter("comb", "SET FILEFORMAT textfile", "SELECT")],
    "Alteration::SetQuery": [Refused("ALTER VIEW {peephole} AS SELECT 1", allowed="alice")],
    "ColumnAlteration::Add": [
        alter("comb", "ADD COLUMNS (n INT)"),
        alter("comb", "ADD COLUMN n INT FIRST", "SELECT"),
    ],
    "ColumnAlteration::Replace": [alter("comb", "REPLACE COLUMNS (id INT)", "SELECT")],
    "ColumnAlteration::Drop": [alter("comb", "DROP COLUMN nectar", "SELECT")],
    "ColumnAlteration::Change": [
        alter("comb", "CHANGE id id INT COMMENT 'The cell'"),
        alter("comb", "RENAME COLUMN nectar TO plant", "SELECT"),
    ],
    "PartitionChange::Add": [
        alter("frames", "ADD PARTITION (site = 'fen')"),
        alter(
            "frames",
            "ADD PARTITION (site = 'fen') LOCATION '{folder}/drop'",
            "SELECT",
            also=uri("drop", "SELECT", "INSERT"),
        ),
    ],
    "PartitionChange::Drop": [alter("frames", f"DROP {SITE}", "DELETE")],
    "PartitionChange::Rename": [
        alter("frames", f"{SITE} RENAME TO PARTITION (site = 'fen')", "SELECT")
    ],
    "PartitionChange::SetLocation": [
        alter(
            "outside",
            f"{SITE} SET LOCATION '{{folder}}/drop'",
            "SELECT",
            also=uri("drop", "SELECT", "INSERT"),
        )
    ],
    "PartitionChange::SetFormat": [alter("frames", f"{SITE} SET FILEFORMAT textfile", "SELECT")],
    "PartitionChange::Truncate": [
        Refused("TRUNCATE TABLE {comb}", on("comb", "DELETE")),
        Refused("TRUNCATE TABLE {cells}", on("cells", "DELETE")),
    ],
    "PartitionChange::Repair": [Refused("MSCK REPAIR TABLE {frames}", on("frames", "ALTER"))],
    "warehouse::Alteration::AddPartitions": [
        alter("cells", 'ADD PARTITION high VALUES LESS THAN ("20")')
    ],
    "warehouse::Alteration::DropPartitions": [alter("cells", "DROP PARTITION low", "DELETE")],
    "warehouse::Alteration::ReplacePartitions": [
        alter("spare", "REPLACE PARTITION (low) WITH TEMPORARY PARTITION (next)", "DELETE")
    ],
    "warehouse::Alteration::RenamePartition": [alter("cells", "RENAME PARTITION low lower")],
    "warehouse::Alteration::Truncate": [
        Refused("TRUNCATE TABLE {cells} PARTITION low", on("cells", "DELETE"))
    ],
    "warehouse::Alteration::Swap": [
        alter("cells", "SWAP WITH spare", "SELECT", "DROP", also=on("spare", *SWAPPED))
    ],
    "warehouse::Alteration::Compact": [alter("cells", "COMPACT")],
    "load::Input::Files": [
        Refused(load(), FILL + uri("drop", "SELECT")),
        Refused(load(way="RESOURCE '{db}'"), FILL + uri("drop", "SELECT") + USAGE, given=SPARK),
        Refused(
            load(clauses="(id, nectar) SET (__op = 1)"),
            on("cells", "INSERT", "DELETE") + uri("drop", "SELECT"),
        ),
    ],
    "load::Input::Table": [Refused(load("DATA FROM TABLE {comb}"), FILL + READ)],
    "load::Statement::Show": [Hidden("SHOW LOAD FROM {db}", "harvest", given=LABELLED)],
    # These fail for anyone, as the load has ended. test_jobs.py has one that waits.
    "load::Statement::Cancel": [
        Refused("CANCEL LOAD FROM {db} WHERE LABEL = 'harvest'", allowed="", given=LABELLED)
    ],
    "load::Statement::Alter": [
        Refused(
            "ALTER LOAD FOR {db}.harvest PROPERTIES ('priority' = 'low')",
            allowed="",
            given=LABELLED,
        )
    ],
    "materialized::Statement::Create": [
        Refused(
            "CREATE MATERIALIZED VIEW {db}.new REFRESH DEFERRED MANUAL AS SELECT id FROM {comb}",
            CREATE + READ,
        )
    ],
    "materialized::Statement::Refresh": [
        Refused("REFRESH MATERIALIZED VIEW {tally} WITH SYNC MODE", on("tally", "ALTER"))
    ],
    "materialized::Statement::CancelRefresh": [
        Refused("CANCEL REFRESH MATERIALIZED VIEW {tally}", allowed="alice")
    ],
    "materialized::Statement::Drop": [
        Refused("DROP MATERIALIZED VIEW {tally}", on("tally", "DROP"))
    ],
    "materialized::Statement::Show": [
        Hidden("SHOW MATERIALIZED VIEWS FROM {db}", "tally", on("tally", "SELECT"))
    ],
    "materialized::Statement::ShowCreate": [
        Refused("SHOW CREATE MATERIALIZED VIEW {tally}", on("tally", "SELECT"))
    ],
    "materialized::Alteration::Activate": [
        alter_view("ACTIVE", given=("ALTER MATERIALIZED VIEW {tally} INACTIVE",))
    ],
    "materialized::Alteration::Deactivate": [alter_view("INACTIVE")],
    "materialized::Alteration::Rename": [alter_view("RENAME new", "SELECT", "DROP", also=CREATE)],
    "materialized::Alteration::Swap": [
        alter_view("SWAP WITH recount", "SELECT", "DROP", also=on("recount", *SWAPPED))
    ],
    "materialized::Alteration::Refresh": [alter_view("REFRESH ASYNC")],
    "materialized::Alteration::Set": [alter_view("SET ('session.query_timeout' = '100')")],
    "resource::Statement::Create": [Refused(SPARK[0])],
    "resource::Statement::Alter": [
        Refused(
            "ALTER RESOURCE {db} SET PROPERTIES ('spark.a' = 'b')",
            ("ALTER ON RESOURCE {db}",),
            given=SPARK,
        ),
        Refused(
            "ALTER RESOURCE {db} SET PROPERTIES ('hive.metastore.uris' = 'thrift://127.0.0.1:1')",
            given=(*HIVE, "GRANT ALL ON RESOURCE {db} TO USER bob"),
        ),
    ],
    "resource::Statement::Drop": [
        Refused("DROP RESOURCE {db}", ("DROP ON RESOURCE {db}",), given=SPARK)
    ],
    "resource::Statement::Show": [Hidden("SHOW RESOURCES", "{db}", USAGE, given=SPARK)],
    "resource::Statement::CreateTable": [
        Refused(
            "CREATE EXTERNAL TABLE {db}.new ENGINE=HIVE "
            "PROPERTIES ('resource' = '{db}', 'database' = '{db}', 'table' = 'comb')",
            CREATE + USAGE + READ,
            given=HIVE,
        )
    ],
    "groups::Statement::Create": [Refused(GROUP[0])],
    "groups::Statement::Drop": [Refused("DROP RESOURCE GROUP {db}", given=GROUP)],
    "groups::Alteration::AddClassifiers": [alter_group("ADD (user = '{db}')")],
    "groups::Alteration::DropClassifiers": [alter_group("DROP (1)", allowed="")],
    "groups::Alteration::DropAllClassifiers": [alter_group("DROP ALL")],
    "groups::Alteration::Set": [alter_group("WITH ('mem_limit' = '100%')")],
    "groups::Show::One": [Refused("SHOW RESOURCE GROUP {db}", GROUP_USAGE, given=GROUP)],
    "groups::Show::Own": [Hidden("SHOW RESOURCE GROUPS", "{db}", GROUP_USAGE, given=GROUP)],
    "groups::Show::All": [Refused("SHOW RESOURCE GROUPS ALL")],
    "Show::Catalogs": [Open("SHOW CATALOGS")],
    "Show::Databases": [Hidden("SHOW DATABASES", "{db}", SEE)],
    "Show::Tables": [
        Hidden("SHOW TABLES IN {db}", "comb", SEE),
        Hidden("SHOW VIEWS IN {db}", "peephole", on("peephole", "SELECT")),
    ],
    "Show::TablesExtended": [Hidden("SHOW TABLE EXTENDED IN {db} LIKE '*'", "nectar", SEE)],
    "Show::Columns": [Refused("SHOW COLUMNS IN {comb}", SEE)],
    "Show::Partitions": [
        Refused("SHOW PARTITIONS {frames}", on("frames", "SELECT (site)")),
        Refused("SHOW PARTITIONS {cells}", on("cells", "SELECT (id)")),
    ],
    "Show::Properties": [Refused("SHOW TBLPROPERTIES {comb}", SEE)],
    "Show::Create": [Refused("SHOW CREATE TABLE {comb}", SEE)],
    "Show::Indexes": [Refused("SHOW INDEX ON {indexed}", on("indexed", "SELECT"))],
    "Show::Functions": [Open("SHOW FUNCTIONS")],
    "Show::Function": [Open("DESCRIBE FUNCTION upper")],
    "Show::Table": [
        Refused("DESCRIBE FORMATTED {comb}", SEE),
        Refused(f"DESCRIBE EXTENDED {{frames}} {SITE}", on("frames", "SELECT (site)")),
    ],
    "Show::Column": [Refused("DESCRIBE {comb} nectar", SEE)],
    "Show::Query": [Refused("DESCRIBE QUERY SELECT * FROM {comb}", READ)],
    "Show::Database": [Refused("DESCRIBE DATABASE {db}", SEE)],
    "access::Statement::Grant": [Refused("GRANT SELECT ON {comb} TO USER carol", allowed="alice")],
    "access::Statement::Revoke": [
        Refused(
            "REVOKE SELECT ON TABLE {comb} FROM USER carol",
            given=("GRANT SELECT ON TABLE {comb} TO USER carol",),
        )
    ],
    "access::Statement::GrantRoles": [Refused("GRANT ROLE {db} TO USER bob", given=ROLE)],
    "access::Statement::RevokeRoles": [Refused("REVOKE ROLE {db} FROM USER alice", given=MEMBER)],
    "access::Statement::CreateRole": [Refused(ROLE[0])],
    "access::Statement::DropRole": [Refused("DROP ROLE {db}", given=ROLE)],
    "access::Statement::CreateUser": [Refused(USER[0])],
    "access::Statement::AlterUser": [Refused("ALTER USER {db} PASSWORD 'other'", given=USER)],
    "access::Statement::DropUser": [Refused("DROP USER {db}", given=USER)],
    "access::Statement::SetOwner": [Refused("ALTER DATABASE {db} SET OWNER USER bob")],
    "access::Show::Grants": [
        Hidden("SHOW GRANT USER alice", "{db}"),
        Hidden("SHOW GRANTS", "{db}", SEE, given=("GRANT SELECT ON TABLE {comb} TO USER carol",)),
    ],
    "access::Show::Roles": [Refused("SHOW ROLES")],
    "access::Show::CurrentRoles": [Open("SHOW CURRENT ROLES")],
    "access::Show::RoleGrant": [Refused("SHOW ROLE GRANT USER alice")],
    "access::Show::Principals": [Refused("SHOW PRINCIPALS {db}", given=MEMBER)],
    "access::Show::Users": [Refused("SHOW USERS")],
}

# Each call's fields, and what it shows only to one who may read `cells`, if anything.
CALLS = {
    "GetCatalogs": ({}, None),
    "GetTableTypes": ({}, None),
    "GetTypeInfo": ({}, None),
    "GetFunctions": ({"functionName": "*"}, None),
    "GetCrossReference": ({"parentSchemaName": "{db}", "parentTableName": "cells"}, None),
    "GetSchemas": ({}, "{db}"),
    "GetTables": ({"schemaName": "{db}"}, "cells"),
    "GetColumns": ({"schemaName": "{db}"}, "nectar"),
    "GetPrimaryKeys": ({"schemaName": "{db}", "tableName": "cells"}, "cells"),
}
