"""A load's ETL on a real scheduler and executors, beside the same load in the job worker."""

import hashlib
import uuid

import pytest
from loads.loading import counts, details, finished, load, show
from loads.syncing import Service

import peers.s3
from peers.server import HOST

ROWS, KEYS = 6000, 500
NOISE = "concat_ws('', transform(sequence(1, 24), i -> md5(concat(id, '-', i))))"
PLAIN = "(k INT, n BIGINT, noise STRING)"
BUCKETS = "DISTRIBUTED BY HASH (k) BUCKETS 2"
MODELS = {
    "DUPLICATE": f"{PLAIN} DUPLICATE KEY (k) {BUCKETS}",
    "AGGREGATE": f"(k INT, n BIGINT SUM, noise STRING REPLACE) AGGREGATE KEY (k) {BUCKETS}",
    "UNIQUE": f"{PLAIN} UNIQUE KEY (k) {BUCKETS}",
    "PRIMARY": f"{PLAIN} PRIMARY KEY (k) {BUCKETS}",
}
REMARKS = (
    "SELECT is_rejected, source, line, reason, record FROM information_schema.load_tracking_logs"
)


@pytest.fixture(scope="module")
def settings(cluster):
    # Only the smallest loads are below it.
    return {"cluster.scheduler": cluster.address, "cluster.min_input_size": "100KiB"}


@pytest.fixture
def database(session):
    name = f"db{uuid.uuid4().hex}"
    session.run(f"CREATE DATABASE {name}", f"USE {name}")
    return name


pytestmark = pytest.mark.usefixtures("database")


def noise(number):
    """Makes few rows large enough to be split, even when they are compressed."""
    return hashlib.shake_128(str(number).encode()).hexdigest(300)


def lines(count=ROWS):
    return [f"{number % KEYS}\t{number}\t{noise(number)}\n" for number in range(count)]


@pytest.fixture(scope="module")
def csv(tmp_path_factory):
    path = tmp_path_factory.mktemp("in") / "rows.csv"
    path.write_text("".join(lines()))
    return path


def outcome(session, execution, table, source, properties="", before=()):
    """All that a load into a new table leaves, but for what tells where it ran."""
    name = f"in_{execution}"
    session.run(f"SET skep.execution={execution}", f"CREATE TABLE {name} {table}")
    session.run(*(statement.format(name) for statement in before))
    properties = f"PROPERTIES ({properties})" if properties else ""
    shown = load(session, f"LOAD LABEL {name} ({source.format(name)}) WITH BROKER {properties}")
    found = details(shown)
    assert found.pop("EtlSites") == [{"local": "job worker", "cluster": "cluster"}[execution]]
    assert found.pop("TaskNumber") > 1 or execution == "local"
    partitions = session.records(f"SHOW PARTITIONS FROM {name}")
    return {
        "state": (shown["State"], shown["Progress"]),
        "error": (shown["ErrorMsg"] or "").partition("For more")[0],
        "counts": counts(shown),
        "details": found,
        "remarks": session.rows(f"{REMARKS} WHERE job_id = {shown['JobId']}"),
        "rows": sorted(session.rows(f"SELECT * FROM {name}"), key=repr),
        "partitions": sorted({one["PartitionName"] for one in partitions} - {name}),
    }


def same_in_both(session, *what, **options):
    on_cluster = outcome(session, "cluster", *what, **options)
    assert on_cluster == outcome(session, "local", *what, **options)
    return on_cluster


def numbers(loaded):
    return sorted(row[1] for row in loaded["rows"])


@pytest.mark.parametrize("model", MODELS)
def test_the_later_row_of_a_csv_file_wins_in_each_key_model(session, csv, model):
    stored = ["INSERT INTO {} VALUES (7, 0, 'replaced'), (-1, 0, 'kept')"]
    source = f"DATA INFILE ('{csv}') INTO TABLE {{}}"
    loaded = same_in_both(session, MODELS[model], source, before=stored)
    assert loaded["counts"] == (0, 0, ROWS)
    if model in ("UNIQUE", "PRIMARY"):
        assert numbers(loaded) == [0, *range(ROWS - KEYS, ROWS)]
    else:
        assert sum(numbers(loaded)) == sum(range(ROWS))


@pytest.mark.parametrize("kind", ["parquet", "orc"])
def test_columnar_files_are_split_and_read_in_the_types_of_all(session, tmp_path, kind):
    queries = {
        "part=1": f"SELECT cast(id % {KEYS} AS INT) AS k, cast(id AS INT) AS n, {NOISE} AS noise "
        f"FROM range({ROWS})",
        "part=2": f"SELECT 'last' AS noise, {2**40} AS n, 3 AS k",
    }
    for number, (folder, query) in enumerate(queries.items()):
        place = f"STORED AS {kind} LOCATION '{tmp_path / folder}'"
        session.run(f"CREATE EXTERNAL TABLE f{number} {place} AS {query} ORDER BY n")
    table = f"(k INT, n BIGINT, noise STRING, part INT) PRIMARY KEY (k) {BUCKETS}"
    source = f"DATA INFILE ('{tmp_path}/*/*') INTO TABLE {{}} FORMAT AS '{kind}' "
    loaded = same_in_both(session, table, source + "COLUMNS FROM PATH AS (part)")
    assert loaded["counts"] == (0, 0, ROWS + 1)
    assert (3, 2**40, "last", 2) in loaded["rows"]
    assert numbers(loaded)[0] == ROWS - KEYS


def test_set_where_defaults_and_zones_fill_automatic_partitions(session, csv):
    table = (
        "(day DATE, n BIGINT, at DATETIME, tags ARRAY<INT>, app STRING DEFAULT 'web') "
        "DUPLICATE KEY (day) PARTITION BY date_trunc('month', day)"
    )
    # Neighbouring tasks call for some of the same months.
    source = (
        f"DATA INFILE ('{csv}') INTO TABLE {{}} (k, n, noise) "
        "SET (day = date_add(DATE '2025-01-01', cast(n / 50 AS INT)), at = from_unixtime(n), "
        "tags = transform(array(1, 2), x -> x + length(noise))) WHERE n % 3 > 0"
    )
    stored = ["INSERT INTO {} (day, n) VALUES ('2025-02-02', -1)"]
    loaded = same_in_both(session, table, source, "'timezone' = 'Asia/Tokyo'", before=stored)
    assert loaded["counts"] == (ROWS // 3, 0, ROWS - ROWS // 3)
    assert loaded["partitions"] == ["p202501", "p202502", "p202503", "p202504"]
    assert ("2025-01-01", 1, "1970-01-01 09:00:01", "[601,602]", "web") in loaded["rows"]


def test_each_task_draws_random_numbers_of_its_own(session, csv):
    source = f"DATA INFILE ('{csv}') INTO TABLE {{}} (k, n, noise) SET (drawn = rand(7))"
    loaded = outcome(session, "cluster", "(k INT, drawn DOUBLE) DUPLICATE KEY (k)", source)
    assert len(set(numbers(loaded))) == ROWS


@pytest.mark.parametrize(
    ("properties", "state", "rejected"),
    [
        ("'max_filter_ratio' = '0.1', 'log_rejected_record_num' = '2'", "FINISHED", 3),
        ("'max_filter_ratio' = '0.1', 'strict_mode' = 'true'", "FINISHED", 6),
        ("'max_filter_ratio' = '0.0001'", "CANCELLED", 3),
    ],
)
def test_bad_rows_are_counted_and_told_by_file_and_line(
    session, tmp_path, properties, state, rejected
):
    rows, path = lines(), tmp_path / "bad.csv"
    for line in (100, 3000, 5900):
        rows[line - 1 : line + 1] = ["too\tfew\n", "1\tx1\tnot a number\n"]
    path.write_text("".join(rows))
    source = f"DATA INFILE ('{path}') INTO TABLE {{}}"
    if "record_num" in properties:
        # Which of them are kept in the job worker depends on which thread is first.
        loaded = outcome(session, "cluster", MODELS["UNIQUE"], source, properties)
        assert [one[2:5:2] for one in loaded["remarks"] if one[4]] == [
            (100, "too\tfew"),
            (3000, "too\tfew"),
        ]
    else:
        loaded = same_in_both(session, MODELS["UNIQUE"], source, properties)
    assert (loaded["state"][0], loaded["counts"]) == (state, (0, rejected, ROWS - rejected))
    assert [one[1:3] for one in loaded["remarks"]] == [
        (str(path), line) for line in (100, 101, 3000, 3001, 5900, 5901)
    ]
    assert bool(loaded["rows"]) == (state == "FINISHED")


def test_a_task_that_fails_cancels_the_load_with_its_own_cause(session, tmp_path):
    (tmp_path / "a.csv").write_text("".join(lines()))
    (tmp_path / "b.csv").write_bytes(b"PK\x03\x04" + bytes(100))
    source = f"DATA INFILE ('{tmp_path}/*') INTO TABLE {{}}"
    failed = [outcome(session, site, MODELS["UNIQUE"], source) for site in ("cluster", "local")]
    assert failed[0]["error"] == failed[1]["error"]
    assert "b.csv is loaded as CSV, but is a ZIP archive" in failed[0]["error"]
    assert failed[0]["rows"] == []


@pytest.fixture
def hive_table(session, database):
    """Each key is in both of its files."""
    session.run("CREATE TABLE h (k INT, n BIGINT, noise STRING) PARTITIONED BY (ds STRING)")
    for day in (1, 2):
        rows = f"SELECT id, id + {day * 1000}, {NOISE} FROM range({KEYS})"
        session.run(f"INSERT INTO h PARTITION (ds = 'd{day}') {rows}")


@pytest.mark.usefixtures("hive_table")
def test_a_hive_table_is_loaded_in_order_with_its_unselected_rows_counted(session):
    source = "DATA FROM TABLE h INTO TABLE {} WHERE k % 5 > 0"
    loaded = same_in_both(session, MODELS["PRIMARY"], source)
    assert loaded["counts"] == (200, 0, 800)
    assert numbers(loaded) == [2000 + k for k in range(KEYS) if k % 5]


@pytest.mark.usefixtures("hive_table")
def test_a_view_with_a_scalar_subquery_is_loaded_when_the_cluster_is_asked_for(session):
    session.run(
        "SET skep.execution=cluster",
        "CREATE VIEW v AS SELECT k, n, noise FROM h WHERE n > (SELECT avg(n) FROM h)",
        f"CREATE TABLE t {MODELS['DUPLICATE']}",
    )
    finished(session, "LOAD LABEL v (DATA FROM TABLE v INTO TABLE t) WITH BROKER")
    assert session.rows("SELECT count(*), min(n) FROM t") == [(KEYS, 2000)]


@pytest.mark.usefixtures("hive_table")
def test_a_large_sync_overwrites_on_the_cluster(session, server, database):
    service = Service(server, database)
    service.sync("h", "copy", create=True)
    session.run("INSERT INTO copy VALUES (-1, -1, 'overwritten', 'd1')")
    status = service.sync("h", "copy")
    assert details(show(session, status["label"]))["EtlSites"] == ["cluster"]
    assert status["rows"]["loaded"] == 2 * KEYS
    assert sorted(session.rows("SELECT * FROM copy")) == sorted(session.rows("SELECT * FROM h"))


def test_each_source_says_where_it_ran_and_why(session, csv, tmp_path):
    small = tmp_path / "small.csv"
    small.write_text("1\t-1\tsmall\n")
    session.run(
        f"CREATE TABLE t {MODELS['PRIMARY']}",
        f"CREATE TABLE merged {MODELS['PRIMARY']}",
        f"CREATE TABLE counted (k INT, uv BITMAP BITMAP_UNION) AGGREGATE KEY (k) {BUCKETS}",
    )
    sources = [
        f"DATA INFILE ('{csv}') INTO TABLE t",
        f"DATA INFILE ('{small}') INTO TABLE t",
        f"DATA INFILE ('{csv}') INTO TABLE merged SET (__op = if(k < 10, 0, 1))",
        f"DATA INFILE ('{csv}') INTO TABLE counted (k, n, noise) SET (uv = bitmap_dict(k))",
    ]
    shown = finished(session, f"LOAD LABEL l ({', '.join(sources)}) WITH BROKER")
    large, tiny, merged, counted = details(shown)["EtlSites"]
    assert (large, tiny) == ("cluster", "job worker")
    assert merged.startswith("job worker: with __op")
    assert counted.startswith("job worker: bitmap_dict")
    assert session.rows("SELECT count(*), min(n) FROM t") == [(KEYS, -1)]
    assert session.rows("SELECT count(*) FROM merged") == [(10,)]


def test_executors_read_and_write_s3_with_no_settings_of_their_own(start_skep, settings, connect):
    with peers.s3.serve() as s3:
        s3.write("in/rows.csv", "".join(lines()).encode())
        places = {"files.allowed_roots": f"{s3.uri}/in", "warehouse.location": f"{s3.uri}/w"}
        session = connect(to=start_skep(settings=settings | s3.settings | places))
        session.run(f"CREATE TABLE t {MODELS['AGGREGATE']}")
        own = (
            f"('aws.s3.access_key' = '{peers.s3.ACCESS_KEY}', "
            f"'aws.s3.secret_key' = '{peers.s3.SECRET_KEY}', "
            f"'aws.s3.endpoint' = 'http://{HOST}:{s3.port}')"
        )
        for label, login in [("servers", ""), ("own", own)]:
            source = f"DATA INFILE ('{s3.uri}/in/*') INTO TABLE t"
            shown = finished(session, f"LOAD LABEL {label} ({source}) WITH BROKER {login}")
            assert details(shown)["EtlSites"] == ["cluster"]
        assert session.rows("SELECT sum(n) FROM t") == [(2 * sum(range(ROWS)),)]
        assert all(name.endswith(".parquet") for name in s3.files("w"))
