"""Which files a load's paths name, in each kind of store, and how it gets at them."""

import os
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from tables.columnar import data_file

import peers.hdfs
import peers.s3
from peers.s3 import ACCESS_KEY, SECRET_KEY
from peers.server import HOST

from .infile import Target, saved
from .loading import load

FILES = [
    "d=1/r=PT/a.csv",
    "d=1/r=PT/b.tsv",
    "d=1/r=ES/a.csv",
    "d=2/r=PT/a.csv",
    "d=2/r=PT/_SUCCESS",
    "d=2/r=PT/.a.csv.crc",
    "d=2/r=PT/c.csv._COPYING_",
    "d=2/r=PT/old/a.csv",
    "d=2/_temporary/a.csv",
    "d=2/a [1] é.csv",
]


@pytest.fixture(scope="module")
def s3():
    with peers.s3.serve() as server:
        yield server


@pytest.fixture(scope="module")
def hdfs():
    with peers.hdfs.serve() as cluster:
        yield cluster


class Disk:
    def __init__(self, folder):
        self.uri = folder

    def write(self, path, contents):
        saved(self.uri / path, contents)


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    return Disk(tmp_path_factory.mktemp("allowed"))


@pytest.fixture(scope="module")
def settings(disk, s3, hdfs):
    return {
        **s3.settings,
        "files.allowed_roots": f"{disk.uri},{s3.uri}/in,{hdfs.uri}/in,hdfs://lake",
        "hdfs.dfs.ha.namenodes.lake": "only",
        "hdfs.dfs.namenode.rpc-address.lake.only": f"{HOST}:{hdfs.port}",
    }


@pytest.fixture(scope="module", params=["disk", "s3", "hdfs"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def tree(store):
    """Each file has one row, with its place in FILES."""
    for number, path in enumerate(FILES):
        store.write(f"in/tree/{path}", f"{number}\tx\n".encode())
    return f"{store.uri}/in/tree"


@pytest.mark.parametrize(
    ("patterns", "numbers"),
    [
        (["*/*/*"], [0, 1, 2, 3]),
        (["d=?/r=PT/a.csv"], [0, 3]),
        (["d=[^2]/r=[A-F]*/*"], [2]),
        (["{d=1/r=PT,d=2/r={PT/old,XX}}/*.{csv,tsv}"], [0, 1, 7]),
        (["d=1/r=PT/*", "d=1/*/a.csv"], [0, 1, 2]),
        ([r"d=2/a \\[1\\] é.csv", "d=2/_temp*/a.csv"], [8, 9]),
    ],
)
def test_wildcards_match_at_any_level_and_each_file_once(session, tree, patterns, numbers):
    rows = Target(session).loaded([f"{tree}/{pattern}" for pattern in patterns])
    assert [number for number, _ in rows] == numbers


def test_a_path_that_matches_no_file_cancels_the_job(session, tree):
    table = Target(session)
    for pattern, cause in {
        "d=3/*": "No file matches",
        "d=2/r=PT/_SUCCESS": "are skipped",
        "d=1/r=PT": "is a folder. Add /*",
        "d=1/*": "is a folder. Add /*",
        "d=2/a [1] é.csv": "are wildcards",
        "**/a.csv": "** is not supported",
        "{d=1/*": "is not closed",
        "{a,b}" * 13: "more than 4096 paths",
    }.items():
        message = table.failure([f"{tree}/{FILES[0]}", f"{tree}/{pattern}"])
        assert cause in message
        assert pattern in message


def test_columns_come_from_the_path(session, store):
    folders = ["City=a%2Fb%3A c/n=1", "City=__HIVE_DEFAULT_PARTITION__/n=2"]
    for number, folder in enumerate(folders):
        store.write(f"in/n=0/{folder}/x/n=9", f"{number}\n".encode())
    table, paths = Target(session, "k INT, n INT, city VARCHAR(9)"), f"{store.uri}/in/n=0/*/*/x/*"
    assert "in no folder day=value" in table.failure(paths, "(k) COLUMNS FROM PATH AS (day)")
    assert table.loaded(paths, "COLUMNS FROM PATH AS (city, n)") == [(0, 1, "a/b: c"), (1, 2, None)]


def test_the_later_file_by_path_wins(session, store):
    for name in "bca":
        store.write(f"in/order/{name}", f"1\tfirst\n1\t{name}\n".encode())
    table = Target(session, model="UNIQUE KEY (k) DISTRIBUTED BY HASH (k)")
    assert table.loaded([f"{store.uri}/in/order/{name}" for name in "cab"]) == [(1, "c")]


def test_no_wildcard_or_link_leads_out_of_the_allowed_roots(session, disk, s3, hdfs, tmp_path):
    saved(tmp_path / "outside/f", "1\ta\n")
    (disk.uri / "links").mkdir()
    (disk.uri / "links/out").symlink_to(tmp_path / "outside")
    table, above = Target(session), os.path.relpath(tmp_path / "outside", disk.uri / "links")
    for path in [
        tmp_path / "outside/*",
        disk.uri / "links/*/f",
        disk.uri / "l*" / above / "f",
        f"{s3.uri}/i*/*",
        f"{hdfs.uri}/{{in,out}}/*",
    ]:
        assert "files.allowed_roots" in table.failure(path)


def properties(values):
    return ", ".join(f"'{key}' = '{value}'" for key, value in values.items())


@pytest.fixture
def in_s3(s3):
    s3.write("in/keys/f", b"1\ta\n")
    return f"{s3.uri}/in/keys/*".replace("s3:", "s3a:")


def test_a_load_may_bring_its_own_keys_and_endpoint(session, s3, in_s3):
    starrocks = {
        "aws.s3.access_key": ACCESS_KEY,
        "aws.s3.secret_key": SECRET_KEY,
        "aws.s3.endpoint": f"{HOST}:{s3.port}",
        "aws.s3.enable_ssl": "false",
        "aws.s3.enable_path_style_access": "true",
        "aws.s3.use_instance_profile": "false",
    }
    hadoop = {"fs.s3a.access.key": ACCESS_KEY, "fs.s3a.secret.key": SECRET_KEY}
    for login in (starrocks, hadoop, hadoop | {"fs.s3a.endpoint": f"http://{HOST}:{s3.port}"}):
        assert Target(session).loaded(in_s3, broker=properties(login)) == [(1, "a")]


def test_wrong_keys_are_used_by_their_load_alone(session, in_s3):
    table = Target(session)
    login = {"aws.s3.access_key": ACCESS_KEY, "aws.s3.secret_key": "not-the-secret"}
    assert "SignatureDoesNotMatch" in table.failure(in_s3, broker=properties(login))
    assert table.loaded(in_s3) == [(1, "a")]


@pytest.fixture
def echo():
    """An endpoint that refuses each request and quotes its headers, and those headers."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(str(self.headers))
            self.send_error(403, explain=seen[-1])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"aws.s3.endpoint": f"http://{HOST}:{server.server_port}"}, seen
        server.shutdown()


def test_a_loads_own_endpoint_never_gets_the_servers_credentials(session, in_s3, echo):
    endpoint, seen = echo
    assert "403" in Target(session).failure(in_s3, broker=properties(endpoint))
    assert seen
    assert not [text for text in seen if "authorization" in text.lower() or ACCESS_KEY in text]


def test_an_error_shows_no_secret_that_the_endpoint_quotes(server, session, in_s3, echo):
    endpoint, seen = echo
    keys = {
        f"aws.s3.{key}": uuid.uuid4().hex for key in ("access_key", "secret_key", "session_token")
    }
    message = Target(session).failure(in_s3, broker=properties(endpoint | keys))
    assert keys["aws.s3.session_token"] in seen[0]
    assert "x-amz-security-token: ***" in message
    assert not [secret for secret in keys.values() if secret in message + server.log.read_text()]


def test_a_way_in_that_is_not_honoured_is_refused_by_name(session, s3, hdfs, in_s3):
    table, endpoint = Target(session), f"http://{HOST}:{s3.port}"
    for path, login in [
        (in_s3, {"aws.s3.iam_role_arn": "arn"}),
        (in_s3, {"aws.s3.access_key": ACCESS_KEY}),
        (in_s3, {"aws.s3.region": "a/b"}),
        (in_s3, {"aws.s3.endpoint": f"{endpoint}/path"}),
        (in_s3, {"aws.s3.use_instance_profile": "true", "aws.s3.endpoint": endpoint}),
        (f"{hdfs.uri}/in/*", {"hadoop.security.authentication": "kerberos"}),
    ]:
        assert next(iter(login)) in table.failure(path, broker=properties(login))


def test_hives_orc_files_on_hdfs_load_into_a_temporary_partition(session, hdfs, disk):
    rows = "SELECT /*+ COALESCE(1) */ * FROM VALUES ('tv', 3L), ('null', NULL) t(_col0, _col1)"
    session.run(
        f"CREATE EXTERNAL TABLE by_hive STORED AS ORC LOCATION '{disk.uri}/by_hive' AS {rows}",
        "CREATE DATABASE IF NOT EXISTS mart",
        "CREATE RESOURCE etl_pool PROPERTIES ('type' = 'spark')",
        """CREATE TABLE mart.screen_views (is_member varchar(65533), region varchar(65533),
          ds varchar(65533), device varchar(65533), shown bigint(20)
        ) ENGINE=OLAP DUPLICATE KEY(is_member, region, ds)
        PARTITION BY LIST(region,ds)(PARTITION pPT_20250314 VALUES IN (('PT', '2025-03-14')))
        DISTRIBUTED BY HASH(device) BUCKETS 48""",
        "ALTER TABLE mart.screen_views "
        "ADD TEMPORARY PARTITION tp_pt_0314 VALUES IN (('PT', '2025-03-14'))",
        "USE mart",
    )
    folder = "ods/views/ds=2025-03-14/region=PT"
    hdfs.write(f"{folder}/000000_0", data_file(disk.uri / "by_hive").read_bytes())
    hdfs.write(f"{folder}/_SUCCESS", b"")
    job = load(
        session,
        """LOAD LABEL mart.views_pt_0314 (
          DATA INFILE("hdfs://lake/ods/views/ds=2025-03-14/region=PT/*")
          INTO TABLE screen_views TEMPORARY PARTITION(tp_pt_0314) FORMAT AS "ORC" (device, shown)
          SET (device = if(device is null or device = "null", null, device),
            shown = if(shown is null or shown = "null", null, shown),
            ds = "2025-03-14", region = "PT")
        ) WITH RESOURCE 'etl_pool' ("spark.yarn.tags" = "nightly", "spark.executor.memory" = "4g",
          "spark.dynamicAllocation.maxExecutors" = "40")
        PROPERTIES ("timeout" = "36000", "spark_load_submit_timeout" = "7200")""",
    )
    assert job["State"] == "FINISHED", job["ErrorMsg"]
    assert session.rows("SELECT * FROM screen_views") == []
    staged = "SELECT * FROM screen_views TEMPORARY PARTITION (tp_pt_0314) ORDER BY shown"
    assert session.rows(staged) == [
        (None, "PT", "2025-03-14", None, None),
        (None, "PT", "2025-03-14", "tv", 3),
    ]
