"""What a sync copies, creates and replaces, and what it leaves alone."""

import pytest

from .syncing import VIEWS, Service, numbers, partitions

FIRST_DAY = [{"ds": "2025-03-14"}]
COLUMNS = "device STRING, n INT, ds STRING, region STRING"


@pytest.fixture
def service(server, session):
    """On the session's database, which has `VIEWS`."""
    session.run(*VIEWS)
    return Service(server, session.value("SELECT current_database()"))


@pytest.mark.metastore
def test_the_target_and_its_partitions_are_made_and_a_rerun_overwrites(service, session):
    status = service.sync(partitions=FIRST_DAY, create=True)
    assert (status["progress"], status["rows"]["loaded"], status["error"]) == (100, 3, None)
    assert session.rows("SELECT * FROM copy ORDER BY n") == [
        ("phone", 1, "2025-03-14", "PT"),
        (None, 2, "2025-03-14", "PT"),
        ("tv", 3, "2025-03-14", "ES"),
    ]
    assert list(partitions(session)) == ["p20250314_ES", "p20250314_PT"]
    assert "PARTITION BY LIST" in session.value("SHOW CREATE TABLE copy")

    session.run(
        "INSERT OVERWRITE TABLE views PARTITION (ds = '2025-03-14', region = 'PT') VALUES ('a', 5)",
        "INSERT INTO views VALUES ('b', 6, '2025-03-14', 'ES')",
    )
    service.sync(partitions=["ds=2025-03-14/region=PT", "ds=2025-03-15"], create=True)
    assert numbers(session) == [3, 4, 5]
    service.sync()
    assert numbers(session) == [3, 4, 5, 6]
    assert session.rows("SHOW TEMPORARY PARTITIONS FROM copy") == []


def test_only_the_named_combinations_are_copied(service, session):
    session.run("INSERT INTO views VALUES ('tv', 5, '2025-03-15', 'ES')")
    chosen = [{"DS": "2025-03-14", "region": "ES"}, {"region": "PT", "ds": "2025-03-15"}]
    service.sync(partitions=chosen, create=True)
    assert numbers(session) == [3, 4]


def test_a_partition_that_hive_has_dropped_stays_and_an_emptied_one_is_emptied(service, session):
    service.sync(create=True)
    session.run(
        "ALTER TABLE views DROP PARTITION (ds = '2025-03-15')",
        "TRUNCATE TABLE views PARTITION (ds = '2025-03-14', region = 'PT')",
    )
    assert service.sync(partitions=["ds=2025-03-14/region=PT"])["rows"]["loaded"] == 0
    assert numbers(session) == [3, 4]
    service.sync()
    assert numbers(session) == [3, 4]


def test_columns_are_mapped_and_defaults_fill_what_the_source_lacks(service, session):
    session.run(
        "CREATE TABLE copy (day DATE, app STRING, screen STRING, n BIGINT, price DECIMAL(30, 10), "
        "own INT DEFAULT '7', unset INT DEFAULT '8') PARTITION BY LIST (day, app) ()"
    )
    body = (
        f'{{"source": "{service.database}.views", "target": "{service.database}.copy", '
        '"partitions": ["ds=2025-03-14"], "columns": {"Day": "DS", "screen": "device"}, '
        '"defaults": {"app": "web", "screen": "none", "n": 0, "unset": null, '
        '"price": 12345678901234567890.0123456789}}'
    )
    assert service.end_of(service.call("POST", body=body).body["id"])["error"] is None
    assert session.rows("SELECT screen, n FROM copy ORDER BY n") == [
        ("phone", 1),
        ("none", 2),
        ("tv", 3),
    ]
    assert session.rows("SELECT DISTINCT day, app, string(price), own, unset FROM copy") == [
        ("2025-03-14", "web", "12345678901234567890.0123456789", 7, None)
    ]


@pytest.mark.parametrize("function", ["bitmap_dict", "bitmap_hash"])
def test_a_function_fills_a_bitmap(service, session, function):
    session.run(
        "CREATE TABLE copy (ds DATE, n INT SUM, uv BITMAP BITMAP_UNION) AGGREGATE KEY (ds) "
        "PARTITION BY date_trunc('day', ds) DISTRIBUTED BY HASH (ds)"
    )
    service.sync(columns={"uv": {"column": "device", "function": function}})
    assert session.rows("SELECT n, bitmap_count(uv) FROM copy ORDER BY ds") == [(6, 2), (4, 1)]


def test_a_new_table_has_the_key_and_the_names_that_are_asked_for(service, session):
    create = {"model": "primary", "key": ["id"], "buckets": 3, "properties": {"in_memory": True}}
    service.sync(create=create, columns={"id": "n", "day": "ds"})
    assert session.rows("SELECT * FROM copy WHERE id = 3") == [(3, "2025-03-14", "ES", "tv")]
    declared = session.value("SHOW CREATE TABLE copy").replace("`", "")
    for clause in ["PRIMARY KEY(id, day, region)", "HASH(id) BUCKETS 3", '"in_memory" = "true"']:
        assert clause.replace(" ", "") in declared.replace(" ", "")


def test_a_new_table_holds_every_value_of_each_type(skep, connect, every_type_query):
    source, session = every_type_query.split()[3], connect(to=skep)
    Service(skep).sync(source, f"{source}_copy", create=True)
    copied = session.rows(every_type_query.replace(source, f"{source}_copy"))
    assert copied == session.rows(every_type_query)


def test_wide_characters_fit_and_any_type_of_partition_is_found(service, session):
    session.run(
        "CREATE TABLE wide (a VARCHAR(2), b ARRAY<VARCHAR(1)>) "
        "PARTITIONED BY (c CHAR(3), d DATE, t TIMESTAMP, f BOOLEAN, i SMALLINT)",
        "INSERT INTO wide SELECT '🐝🐝', array('ž'), 'é', DATE '2024-02-29', "
        "TIMESTAMP '2024-02-29 01:02:03', true, -1S",
    )
    service.sync("wide", "wider", create=True, partitions=[{"f": True, "i": -1, "c": "é"}])
    query = "SELECT a, b, rtrim(c), d, t, f, i FROM "
    assert session.rows(query + "wider") == session.rows(query + "wide")


def test_odd_values_get_partitions_of_their_own_and_are_never_sql(service, session):
    values = [
        "a-b",
        "a.b",
        "ab",
        "AB",
        "null",
        "x' OR '1'='1",
        "a/b=c%41",
        "`\\;--",
        "žluť",
        "${x}",
    ]
    values += ["y" * 80 + "1", "y" * 80 + "2"]
    rows = ", ".join(f"({n}, string(X'{value.encode().hex()}'))" for n, value in enumerate(values))
    session.run(
        "CREATE TABLE odd (n INT) PARTITIONED BY (p STRING)",
        f"INSERT INTO odd VALUES {rows}, (99, NULL)",
    )
    service.sync("odd", create=True, partitions=[{"p": value} for value in values[:6]])
    assert numbers(session) == list(range(6))
    service.sync("odd", partitions=[{"p": value} for value in values[6:]] + [{"p": None}])
    service.sync("odd", partitions=["p=__HIVE_DEFAULT_PARTITION__", "p=a%2Fb%3Dc%2541", "p=ab"])
    assert session.rows("SELECT * FROM copy ORDER BY n") == [*enumerate(values), (99, None)]
    assert len(partitions(session)) == len(values) + 1

    hostile = "'); DROP TABLE odd; --"
    service.sync("odd", "filled", create=True, defaults={"p": hostile})
    assert session.value("SELECT p FROM filled WHERE n = 99") == hostile


@pytest.mark.parametrize(
    ("column", "values", "bounds"),
    [
        ("DATE", ["2024-02-29", "2024-12-31"], "2025-01-01"),
        ("INT", ["-1", "20241231"], "20241232"),
        ("DATE", ["20240229", "20241231"], "2025-01-01"),
    ],
)
def test_a_range_is_made_for_each_day_or_number(service, session, column, values, bounds):
    session.run(
        "CREATE TABLE days (n INT) PARTITIONED BY (p STRING)",
        f"INSERT INTO days VALUES (1, '{values[0]}'), (2, '{values[1]}')",
        f"CREATE TABLE copy (p {column}, n INT) PARTITION BY RANGE (p) ()",
    )
    service.sync("days")
    service.sync("days", partitions=[{"p": values[0]}])
    assert numbers(session) == [1, 2]
    assert bounds in list(partitions(session).values())[1]


@pytest.mark.parametrize(
    "partitioning",
    [
        "LIST (ds) (PARTITION march VALUES IN ('2025-03-14', '2025-03-15', '2025-03-16'))",
        "RANGE (ds) (PARTITION march VALUES [('2025-03-01'), ('2025-04-01')))",
        "date_trunc('month', ds)",
    ],
)
def test_a_partition_that_also_holds_other_days_is_not_replaced(service, session, partitioning):
    session.run(f"CREATE TABLE copy (ds DATE, n INT) PARTITION BY {partitioning}")
    service.sync(partitions=FIRST_DAY)
    message = service.failure(partitions=[{"ds": "2025-03-15"}])
    assert "also holds rows with ds = '2025-03-14'" in message
    assert numbers(session) == [1, 2, 3]

    service.sync(partitions=[*FIRST_DAY, {"ds": "2025-03-15"}])
    assert numbers(session) == [1, 2, 3, 4]
    service.sync(partitions=[{"ds": "2025-03-15"}], overwrite_other_rows=True)
    assert numbers(session) == [4]


@pytest.mark.parametrize("layout", ["ENGINE=OLAP", "PARTITION BY (ds)"])
def test_a_part_of_what_a_partition_holds_does_not_replace_all_of_it(service, session, layout):
    session.run(f"CREATE TABLE copy ({COLUMNS}) {layout}")
    service.sync()
    assert "not partitioned by region" in service.failure(partitions=["region=ES"])
    assert numbers(session) == [1, 2, 3, 4]
    service.sync(partitions=["region=ES"], overwrite_other_rows=True)
    assert numbers(session) == ([3, 4] if "ds" in layout else [3])


def test_hive_partitions_that_become_one_are_copied_together(service, session):
    session.run(
        "CREATE TABLE hours (n INT) PARTITIONED BY (ds STRING)",
        "INSERT INTO hours VALUES (1, '2025-03-14 07'), (2, '2025-03-14 08'), (3, 'latest')",
        "CREATE TABLE copy (ds DATE, n INT) PARTITION BY (ds)",
    )
    service.sync("hours", partitions=["ds=2025-03-14 07", "ds=2025-03-14 08"])
    assert "ds=2025-03-14 07 belongs to" in service.failure(
        "hours", partitions=["ds=2025-03-14 08"]
    )
    assert numbers(session) == [1, 2]


def test_a_table_with_no_partitions_goes_where_the_defaults_say(service, session):
    session.run(
        "CREATE TABLE flat AS SELECT * FROM VALUES (1, true, '3'), (NULL, NULL, NULL) v(n, f, s)",
        "CREATE TABLE copy (ds DATE, n STRING, f INT, s INT) PARTITION BY LIST (ds) ()",
    )
    for day in ("2025-03-14", "2025-03-15", "20250314"):
        service.sync("flat", defaults={"ds": day, "n": "none", "f": -1, "s": 5})
    assert session.rows("SELECT * FROM copy ORDER BY ds, n") == [
        (day, *row)
        for day in ("2025-03-14", "2025-03-15")
        for row in [("1", 1, 3), ("none", -1, 5)]
    ]


def test_a_request_that_does_not_fit_fails_and_changes_nothing(service, session):
    service.sync(create=True)
    session.run(
        "CREATE VIEW seen AS SELECT * FROM views",
        "CREATE TABLE unrelated (x INT) ENGINE=OLAP",
        "CREATE TABLE empty (n INT) PARTITIONED BY (p INT)",
        f"CREATE TABLE by_device ({COLUMNS}) PARTITION BY (device)",
        "CREATE TABLE by_number (region INT, n INT) PARTITION BY (region)",
        "CREATE TABLE by_time (ds DATETIME, n INT) PARTITION BY RANGE (ds) ()",
        "CREATE MATERIALIZED VIEW kept REFRESH DEFERRED MANUAL AS SELECT n FROM copy",
    )
    before = session.rows("SHOW TABLES"), session.rows("SHOW PARTITIONS FROM copy")
    for fields, message in [
        ({"partitions": [*FIRST_DAY, "ds=2025-03-16"]}, "Partition not found in"),
        ({"partitions": ["ds=2025-03-15/region=ES"]}, "ds=2025-03-15/region=ES"),
        ({"partitions": ["device=tv"]}, "device is not a partition column"),
        ({"columns": {"device": "devise"}}, "did you mean 'device'"),
        ({"defaults": {"regoin": "x"}}, "did you mean 'region'"),
        ({"defaults": {"n": "many"}}, "The default 'many' for n is not a valid int"),
        ({"source": "nothing"}, "Table not found"),
        ({"source": "seen"}, "must be a Hive table"),
        ({"source": "empty"}, "has no partitions"),
        ({"target": "views"}, "must be a warehouse table"),
        ({"target": "kept"}, "materialized view"),
        ({"target": "unrelated"}, "no column's name in common"),
        ({"target": "by_device"}, "must come from a partition column"),
        ({"target": "by_number"}, "'ES' is not a valid int"),
        ({"target": "by_time"}, "Add the partition first"),
        ({"target": "new"}, 'Set "create"'),
        ({"target": "new", "create": {"key": ["nope"]}}, "nope"),
        ({"target": "new", "create": True, "defaults": {"n": "x"}}, "not a valid int"),
        ({"target": "new", "create": True, "defaults": {"more": 1}}, "with SQL first"),
    ]:
        assert message in service.failure(**fields), fields
    assert (session.rows("SHOW TABLES"), session.rows("SHOW PARTITIONS FROM copy")) == before
    assert numbers(session) == [1, 2, 3, 4]


def test_a_rejected_row_leaves_the_old_data_unless_the_ratio_allows_it(service, session):
    session.run(
        "CREATE TABLE copy (ds STRING, device STRING NOT NULL, n INT) PARTITION BY (ds)",
        "INSERT INTO copy VALUES ('2025-03-14', 'old', 0)",
    )
    status = service.end_of(service.submit())
    assert status["error"]["type"] == "ETL_QUALITY_UNSATISFIED"
    assert numbers(session) == [0]
    assert session.rows("SHOW TEMPORARY PARTITIONS FROM copy") == []
    logs = f"information_schema.load_tracking_logs WHERE job_id = {status['id']}"
    assert "device is NOT NULL" in session.value(f"SELECT tracking_log FROM {logs}")

    rows = service.sync(properties={"max_filter_ratio": 0.25})["rows"]
    assert (rows["loaded"], rows["rejected"]) == (3, 1)
    assert numbers(session) == [1, 3, 4]


@pytest.mark.metastore
def test_syncs_of_one_target_run_one_after_another(service, session):
    ended = [service.end_of(sync) for sync in [service.submit(create=True) for _ in range(6)]]
    assert [one["error"] for one in ended] == [None] * 6
    times = [time for one in ended for time in (one["started"], one["ended"])]
    assert times == sorted(times)
    assert numbers(session) == [1, 2, 3, 4]
