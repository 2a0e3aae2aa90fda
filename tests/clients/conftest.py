"""Fixtures for the tests that drive the built binary with real clients."""

import os
import signal
import subprocess
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import pyhive.hive
import pytest

import peers.skep
import peers.spark
import peers.tpch
from peers import hive, jdbc
from peers.server import HOST

pytest.register_assert_rewrite("protocol.client", "protocol.wire")

from protocol.client import Session  # noqa: E402
from protocol.columns import EVERY_TYPE  # noqa: E402
from protocol.waiting import PATIENCE  # noqa: E402
from protocol.wire import Bare  # noqa: E402

# A shell's background job ignores SIGINT, and so would the clients that tests send Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _only_our_own_servers():
    """Keeps Skep from the user's own cloud and cluster, and from an instance metadata service."""
    with pytest.MonkeyPatch.context() as patch:
        for key in [key for key in os.environ if key.startswith(("AWS_", "HADOOP_"))]:
            patch.delenv(key)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture(scope="session")
def skep_binary():
    """The binary under test."""
    if "SKEP_BIN" not in os.environ:
        pytest.fail("set SKEP_BIN to the skep binary, or use tests/run", pytrace=False)
    return Path(os.environ["SKEP_BIN"])


@pytest.fixture(scope="session")
def skep(skep_binary):
    """The server that tests share. One that kills or configures a server uses `start_skep`."""
    with peers.skep.serve(skep_binary) as server:
        yield server


@pytest.fixture(scope="session")
def spark():
    """The Spark Thrift Server that tests share."""
    with peers.spark.serve() as server:
        yield server


@pytest.fixture
def start_skep(skep_binary):
    """Starts private servers, with the options of `peers.skep.serve`, that end with the test."""
    with ExitStack() as servers:

        def start(**options):
            server = servers.enter_context(peers.skep.serve(skep_binary, **options))
            # pytest shows this only if the test fails.
            servers.callback(lambda: print(server.log.read_text(errors="replace")))
            return server

        yield start


@pytest.fixture(scope="session", params=hive.VERSIONS)
def hive_version(request):
    """Repeats a test for each version of the Java clients."""
    return request.param


@pytest.fixture(scope="session")
def jdbc_client(hive_version):
    """A running JVM with that version of hive-jdbc."""
    with jdbc.client(hive_version) as client:
        yield client


@pytest.fixture(scope="session")
def tpch():
    """TPC-H at scale 0.01: files, queries and answers, not yet attached to any server."""
    return peers.tpch.dataset(0.01)


@pytest.fixture(scope="session")
def create_database(skep):
    """Makes a database on the shared server, runs statements in it, and returns its name."""

    def create(*statements):
        name = f"db{uuid.uuid4().hex}"
        with pyhive.hive.connect(HOST, skep.port, username=jdbc.USER) as connection:
            cursor = connection.cursor()
            for statement in (f"CREATE DATABASE {name}", f"USE {name}", *statements):
                cursor.execute(statement)
        return name

    return create


@pytest.fixture(scope="session")
def every_type_query(create_database):
    """Reads a table with a column of each type that can be stored: values, and then NULLs."""
    columns = ", ".join(f"{name} {type_name}" for name, type_name, _ in EVERY_TYPE)
    database = create_database(
        f"CREATE TABLE every_type ({columns}) STORED AS PARQUET",
        f"INSERT INTO every_type SELECT {', '.join(value for *_, value in EVERY_TYPE)}",
        f"INSERT INTO every_type SELECT {', '.join('NULL' for _ in EVERY_TYPE)}",
    )
    return f"SELECT * FROM {database}.every_type ORDER BY an_int NULLS LAST"


@pytest.fixture(scope="session")
def endless_query():
    """Runs until it is stopped, and gives no row before that."""
    return "SELECT sum(id % 7) FROM range(1000000000000000)"


@pytest.fixture(scope="session")
def late_failure_query():
    """Fails with "stung" at its last row, further on than a worker reads ahead of its client."""
    return (
        "SELECT CASE WHEN id < 19999 THEN id ELSE raise_error('stung') END, repeat('x', 4000) "
        "FROM range(20000)"
    )


@pytest.fixture(scope="session")
def distant_failure_query():
    """The same, but it cannot fail until several pages have been read, in any order of batches."""
    return "SELECT if(id < 99999, id, raise_error('stung')), repeat('x', 1000) FROM range(100000)"


@pytest.fixture(scope="module")
def settings():
    """A file that uses `server` has one of its own, which it configures by overriding this."""
    return {}


@pytest.fixture(scope="module")
def server(skep_binary, settings):
    with peers.skep.serve(skep_binary, settings=settings) as server:
        yield server


@pytest.fixture
def connect(request):
    """Opens sessions that end with the test, by default on the file's server."""
    with ExitStack() as stack:

        def connect(user="alice", *, to=None, **options):
            socket = stack.enter_context(Bare(to or request.getfixturevalue("server")))
            session = Session(socket, user, **options)
            stack.callback(_close, session)
            return session

        yield connect


@pytest.fixture
def session(connect):
    return connect()


def _close(session):
    # The test may have stopped its server.
    with suppress(ConnectionError, EOFError):
        session.connection.call("CloseSession", sessionHandle=session.handle)


@pytest.fixture
def environment(tmp_path):
    """Keeps the history and any default data folder out of the real home."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith("XDG_")}
    return kept | {"HOME": str(tmp_path), "TERM": "xterm"}


@pytest.fixture
def command(skep_binary, environment, tmp_path):
    """Runs `skep` to its end."""

    def command(*arguments, stdin=""):
        return subprocess.run(
            [skep_binary.absolute(), *arguments],
            input=stdin,
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=environment,
            timeout=PATIENCE,
        )

    return command
