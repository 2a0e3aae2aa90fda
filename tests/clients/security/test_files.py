"""With logins on, what no statement reaches, not even an admin's."""

import os
import stat
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import pytest
from loads.infile import Target
from protocol.client import HiveError, refused

from peers.server import HOST

from .conftest import ADMIN, secure

OWN_FILE, OWN_DATA = "denied.*Skep's own files", "denied.*own data folder"
OUTWARD = "denied.*must not lead out of the folder"
TEXT = "CREATE EXTERNAL TABLE {t} (a STRING) LOCATION '{path}'"

# Each way in which a statement names a place.
WAYS = {
    "location": [TEXT, "SELECT * FROM {t}"],
    "option": ["CREATE TEMPORARY VIEW {t} USING csv OPTIONS (PATH '{path}')"],
    "set location": [
        "CREATE EXTERNAL TABLE {t} (a STRING) STORED AS TEXTFILE",
        "ALTER TABLE {t} SET LOCATION '{path}'",
        "SELECT * FROM {t}",
    ],
    "partition": [
        "CREATE TABLE {t} (a STRING) PARTITIONED BY (p INT) STORED AS TEXTFILE",
        "ALTER TABLE {t} ADD PARTITION (p = 1) LOCATION '{path}'",
        "SELECT * FROM {t}",
    ],
    "load data": [
        "CREATE TABLE {t} (a STRING) STORED AS TEXTFILE",
        "LOAD DATA LOCAL INPATH '{path}' INTO TABLE {t}",
    ],
}


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    top = tmp_path_factory.mktemp("files")
    for folder in ("disk/etc", "disk/big", "disk/data", "disk/open"):
        (top / folder).mkdir(parents=True)
    (top / "root").symlink_to(top / "disk")
    (top / "disk/data/warehouse").symlink_to(top / "disk/big")
    (top / "disk/etc/audit.log.1").write_text("rotated\n")
    (top / "disk/etc/audit.logic").write_text("plain\n")
    (top / "disk/open/a.txt").write_text("plain\n")
    return top


@pytest.fixture(scope="module")
def secured(skep_binary, top):
    settings = {
        "files.allowed_roots": f"{top}/root,/proc,s3://lake",
        "audit.file": str(top / "root/etc/audit.log"),
    }
    umask = os.umask(0)
    try:
        with secure(skep_binary, top / "disk/data", settings, users=["alice", "bob"]) as secured:
            os.umask(umask)
            yield secured
    finally:
        os.umask(umask)


@pytest.fixture(scope="module")
def root(secured):
    return secured.connect(ADMIN)


@pytest.fixture
def t():
    return f"t{uuid4().hex}"


@pytest.fixture
def folder(top, t):
    (top / "disk" / t).mkdir()
    return top / "disk" / t


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("disk/etc/audit.log", OWN_FILE),
        ("root/open/../etc/audit.log.1", OWN_FILE),
        ("disk/etc", OWN_FILE),
        ("disk/data/catalog.db", OWN_DATA),
        ("disk/big", OWN_DATA),
        ("/proc/1/environ", "denied.*environment of processes"),
        ("disk/..", "denied.*files.allowed_roots"),
    ],
)
def test_no_statement_reaches_the_servers_own_files(root, top, t, way, path, reason):
    with refused(reason):
        root.run(*(sql.format(t=t, path=top / path) for sql in WAYS[way]))


@pytest.mark.parametrize("way", WAYS)
def test_each_way_reaches_other_files_through_a_root_that_is_a_link(root, top, t, way):
    root.run(*(sql.format(t=t, path=top / "root/open") for sql in WAYS[way]))
    assert root.rows(f"SELECT * FROM {t}")[0][0] == "plain"


def test_a_file_whose_name_only_begins_alike_is_not_the_servers(root, top, t):
    root.run(*(sql.format(t=t, path=top / "disk/etc/audit.logic") for sql in WAYS["load data"]))


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        ("disk/etc/*", "own files"),
        ("disk/{open,etc}/a*.1", "own files"),
        ("disk/d*/catalog.db", "own data folder"),
        ("disk/o*/../../*", "files.allowed_roots"),
    ],
)
def test_no_wildcard_reaches_the_servers_own_files(root, top, pattern, reason):
    assert reason in Target(root).failure(top / pattern)


@pytest.fixture
def endpoint():
    """The address of a server that refuses everything, and the paths that it was asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(403)

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{HOST}:{server.server_port}", asked
        server.shutdown()


def test_a_loads_own_endpoint_needs_a_grant_of_its_own(secured, root, endpoint):
    (url, asked), table = endpoint, Target(secured.connect("alice"))

    def failure(path):
        try:
            return table.failure(path, broker=f"'aws.s3.endpoint' = '{url}'")
        except HiveError as error:
            return str(error)

    root.run("GRANT SELECT ON URI 's3://lake/alice' TO USER alice")
    assert "Permission denied" in failure("s3://lake/alice/a.csv")
    root.run(f"GRANT SELECT ON URI '{url}' TO USER alice")
    assert "Permission denied" in failure("s3://lake/bob/a.csv")
    assert asked == []
    assert "403" in failure("s3://lake/alice/a.csv")
    assert asked == ["/lake/alice/a.csv"]


def test_a_hard_link_to_one_of_the_servers_files_is_that_file(root, top, folder, t):
    root.run(TEXT.format(t=t, path=folder))
    (folder / "a.txt").hardlink_to(top / "disk/etc/audit.log")
    with refused(OWN_FILE):
        root.run(f"SELECT * FROM {t}")


@pytest.mark.parametrize(("link", "target"), [("p=1/a.txt", "open/a.txt"), ("p=1", "open")])
def test_a_link_made_later_does_not_lead_a_table_to_other_files(
    secured, root, top, folder, t, link, target
):
    alice = secured.connect("alice")
    root.run(f"GRANT ALL ON URI '{folder}' TO USER alice")
    alice.run(
        f"CREATE EXTERNAL TABLE {t} (a STRING) PARTITIONED BY (p INT) LOCATION '{folder}'",
        f"ALTER TABLE {t} ADD PARTITION (p = 1)",
    )
    if link == "p=1":
        (folder / link).rmdir()
    (folder / link).symlink_to(top / "disk" / target)
    for sql in (f"SELECT * FROM {t}", f"INSERT OVERWRITE TABLE {t} PARTITION (p = 1) VALUES ('x')"):
        with refused(OUTWARD):
            alice.run(sql)
    assert [file.name for file in (top / "disk/open").iterdir()] == ["a.txt"]


def test_a_link_may_lead_deeper_but_not_be_followed_by_dots(root, folder, t):
    (folder / "versions/2").mkdir(parents=True)
    (folder / "versions/2/a.txt").write_text("second\n")
    (folder / "current").symlink_to("versions/2")
    with refused("must not follow a link"):
        root.run(TEXT.format(t=t, path=folder / "current/../2"))
    root.run(TEXT.format(t=t, path=folder / "current"))
    assert root.value(f"SELECT a FROM {t}") == "second"


def test_a_partitions_value_stays_one_folder_inside_the_table(root, folder, t):
    root.run(
        f"CREATE EXTERNAL TABLE {t} (a INT) PARTITIONED BY (p STRING) LOCATION '{folder}/t'",
        f"INSERT INTO {t} VALUES (1, '/../../out'), (2, '..')",
        f"ALTER TABLE {t} ADD PARTITION (p = 'a/../../added')",
    )
    assert [file.name for file in folder.iterdir()] == ["t"]
    assert len(list(folder.glob("t/p=*"))) == 3


@pytest.mark.parametrize("leave", ["DROP TABLE {0}", "ALTER TABLE {0} RENAME TO {0}_2"])
def test_an_external_table_does_not_find_the_files_of_another_users(secured, t, leave):
    alice, bob = secured.connect("alice"), secured.connect("bob")
    create = f"CREATE EXTERNAL TABLE {t} (a INT)"
    alice.run(create, f"INSERT INTO {t} VALUES (1)", leave.format(t))
    bob.run(create)
    assert bob.rows(f"SELECT * FROM {t}") == []


def test_state_is_private_to_the_servers_account_whatever_the_umask(secured, root, t):
    root.run(f"CREATE TEMPORARY TABLE {t} AS SELECT 1 AS a")
    data = secured.data_dir
    files = [data / f"{name}.db{end}" for name in ("catalog", "sessions") for end in ("", "-wal")]
    files += [
        *data.glob("*.db-shm"),
        *data.glob("*.lock"),
        data / "scratch",
        *data.glob("scratch/*"),
    ]
    assert [file for file in files if stat.S_IMODE(file.stat().st_mode) & 0o077] == []
