"""What clients are told of warehouse tables."""

import pytest
from protocol.client import refused

DEFINITIONS = [
    r"""(`a b` INT COMMENT 'say "\\" \t${x}', s STRING DEFAULT 'it\'s', f DOUBLE)
        COMMENT 'žluť\n🐝'  DISTRIBUTED BY RANDOM BUCKETS 3 ORDER BY (f)""",
    "(f FLOAT, r STRUCT<`x y`: INT>, j JSON) ENGINE = OLAP",
    """(k LARGEINT, at DATETIME DEFAULT CURRENT_TIMESTAMP, n DECIMAL(5, 2) SUM DEFAULT '0',
        b BITMAP BITMAP_UNION DEFAULT '', h HLL HLL_UNION NOT NULL, INDEX i (k))
        PARTITION BY time_slice(at, INTERVAL 6 HOUR) DISTRIBUTED BY HASH (k)
        PROPERTIES ('partition_live_number' = '4', 'time_zone' = 'Europe/Lisbon')""",
    """(flag BOOLEAN, s CHAR(2), u VARCHAR(40) DEFAULT (uuid())) UNIQUE KEY (flag, s)
        PARTITION BY LIST (flag, s) (PARTITION Odd VALUES IN ((true, NULL), ('0', '")')))
        DISTRIBUTED BY HASH (s) ORDER BY (s, flag)""",
    """(d DATE, n INT) PRIMARY KEY (d, n) PARTITION BY RANGE (d, n) (
        PARTITION a VALUES LESS THAN ('2025-01-01', '-5') ('in_memory' = 'true'),
        PARTITION b VALUES [('2025-01-01', '0'), ('2025-01-01', MAXVALUE))
            DISTRIBUTED BY HASH (n) BUCKETS 7,
        PARTITION c VALUES LESS THAN MAXVALUE) DISTRIBUTED BY HASH (n)""",
    "(n INT) PARTITION BY RANGE (n) (START ('-4') END ('4') EVERY (3)) DISTRIBUTED BY HASH (n)",
    "(n INT) PARTITION BY RANGE (n) ()",
    "(d DATE, city STRING) PARTITION BY d, city",
]


@pytest.mark.parametrize("definition", DEFINITIONS)
def test_show_create_table_makes_the_same_table_again(session, definition):
    def described():
        partitions = session.records("SHOW PARTITIONS FROM t")
        for partition in partitions:
            del partition["PartitionId"], partition["VisibleVersionTime"]
        columns = session.rows("SELECT * FROM information_schema.columns WHERE table_name = 't'")
        return session.value("SHOW CREATE TABLE t"), partitions, columns

    session.run(f"CREATE OR REPLACE TABLE t {definition}")
    before = described()
    session.run("DROP TABLE t", "SET TIME ZONE 'Asia/Tokyo'", before[0])
    assert described() == before


def test_show_partitions_counts_versions_and_takes_a_filter(session):
    session.run(
        "CREATE TABLE versioned (k INT) PARTITION BY RANGE (k) (START ('0') END ('3') EVERY (1)) "
        "DISTRIBUTED BY HASH (k) BUCKETS 2 PROPERTIES ('replication_num' = '2')",
        "INSERT INTO versioned VALUES (0), (1), (1)",
        "INSERT INTO versioned VALUES (1)",
        "ALTER TABLE versioned COMPACT",
        "ALTER TABLE versioned ADD TEMPORARY PARTITION t0 VALUES LESS THAN ('1')",
    )
    shown = session.records("SHOW PARTITIONS FROM default.versioned")
    assert [(one["VisibleVersion"], one["RowCount"]) for one in shown] == [(2, 1), (3, 3), (1, 0)]
    assert " ".join(shown[1]) == (
        "PartitionId PartitionName VisibleVersion VisibleVersionTime VisibleVersionHash State "
        "PartitionKey Range DistributionKey Buckets ReplicationNum StorageMedium CooldownTime "
        "LastConsistencyCheckTime DataSize IsInMemory RowCount"
    )
    expected = {"Range": '[("1"), ("2"))', "Buckets": 2, "ReplicationNum": 2, "IsInMemory": False}
    assert expected.items() <= shown[1].items()

    def names(sql):
        return [one["PartitionName"] for one in session.records(sql)]

    chosen = "WHERE PartitionName LIKE 'p%' AND DataSize > 0 ORDER BY RowCount DESC LIMIT 1"
    assert names(f"SHOW PARTITIONS FROM versioned {chosen}") == ["p1"]
    assert names("SHOW TEMPORARY PARTITIONS FROM versioned") == ["t0"]


def test_dropped_rows_are_counted_in_the_log(session):
    session.run("CREATE TABLE lenient (k TINYINT) ENGINE = OLAP", "SET enable_insert_strict=false")
    operation = session.execute("INSERT INTO lenient VALUES (1), (300), (400)")
    warning = "Warning: dropped 2 rows that do not fit. The first: in k, '300' is not a valid"
    assert warning in "\n".join(operation.log())


def test_jdbc_sees_the_types_and_the_primary_key(jdbc_client, skep, create_database):
    database = create_database(
        "CREATE TABLE t (id LARGEINT, at DATETIME, j JSON NOT NULL DEFAULT '{}', b BITMAP, h HLL) "
        "PRIMARY KEY (id, at) DISTRIBUTED BY HASH (id)",
        f"INSERT INTO t VALUES ({2**100}, '2025-03-14 01:02:03', '[1]', to_bitmap(1), hll_hash(1))",
    )
    with jdbc_client.connect(skep.url(database=database)) as connection:
        result = connection.query("SELECT * FROM t")
        assert result.types == ["string", "timestamp", "string", "string", "string"]
        assert result.rows == [[str(2**100), "2025-03-14 01:02:03.0", "[1]", None, None]]

        metadata = connection.java.getMetaData()
        keys = metadata.getPrimaryKeys(None, database, "t").rows()
        assert [key[3:5] for key in keys] == [["id", 1], ["at", 2]]
        columns = metadata.getColumns(None, database, "t", "%").rows()
        assert [column[17] for column in columns] == ["NO", "NO", "NO", "YES", "YES"]


@pytest.mark.parametrize("length", [252, 253, 256])
def test_a_database_with_a_long_name_holds_both_kinds_of_table(session, length):
    database = "d" * length
    session.run(f"CREATE DATABASE {database}")
    for name, kind in [("warehouse", "ENGINE = OLAP"), ("hive", "STORED AS PARQUET")]:
        table = f"{database}.{name}"
        session.run(f"CREATE TABLE {table} (k INT) {kind}", f"INSERT INTO {table} VALUES (7)")
        assert session.value(f"SELECT k FROM {table}") == 7
    session.run(f"DROP DATABASE {database} CASCADE")


def test_a_longer_database_name_is_refused(session):
    with refused("not a valid name"):
        session.run(f"CREATE DATABASE {'d' * 257}")
