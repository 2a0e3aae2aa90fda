"""`skep serve`: what it prints, and where its settings come from."""

import re
from contextlib import contextmanager
from pathlib import Path

import pytest
from protocol.client import Session, refused
from protocol.wire import Bare

from peers.server import Server, spawn

EXAMPLE = Path(__file__).parents[3] / "conf/skep.toml"
PLACE = ["--data-dir", "data", "--port", "0"]


@pytest.fixture
def serve(skep_binary, tmp_path):
    """Gives a connection to a new server, and what it printed up to its beeline line."""

    @contextmanager
    def serve(*arguments):
        log = tmp_path / "skep.log"
        with spawn(
            [skep_binary.absolute(), "serve", *PLACE, *arguments], log, pipe_stdout=True
        ) as process:
            printed = ""
            for line in process.stdout:
                printed += line
                if "beeline -u" in line:
                    break
            port = re.search(r"127\.0\.0\.1:(\d+)", printed)
            assert port, log.read_text()
            with Bare(Server(process, int(port[1]), log)) as connection:
                yield connection, printed

    return serve


def test_it_prints_the_url_and_a_beeline_line(serve):
    with serve() as (connection, printed):
        url = f"jdbc:hive2://127.0.0.1:{connection.socket.getpeername()[1]}/default"
        assert printed.count(url) >= 2
        assert re.search(f"beeline -u ['\"]?{url}", printed)
        assert Session(connection).rows("SHOW DATABASES") == [("default",)]


def test_the_demo_makes_tpch_once(serve):
    for _ in range(2):
        with serve("--demo") as (connection, _):
            session = Session(connection)
            assert len(session.rows("SHOW TABLES IN tpch")) == 8
            assert session.value("SELECT count(*) FROM tpch.lineitem") == 60_175


@pytest.mark.parametrize(("arguments", "limit"), [([], 1), (["--set", "session.max_count=2"], 2)])
def test_a_file_gives_settings_and_the_command_line_overrides_it(serve, tmp_path, arguments, limit):
    (tmp_path / "skep.toml").write_text('[session]\nmax_count = 1\nidle_timeout = "600s"\n')
    with serve("--config", "skep.toml", *arguments) as (connection, _):
        for _ in range(limit):
            Session(connection)
        with refused("session.max_count"):
            Session(connection)


def test_sql_cannot_read_the_file_of_settings(serve, tmp_path):
    (tmp_path / "skep.toml").write_text("[session]\nmax_count = 1\n")
    with serve("--config", "skep.toml") as (connection, _), refused("one of Skep's own files"):
        Session(connection).run(f"CREATE TABLE t (line STRING) LOCATION '{tmp_path}/skep.toml'")


def test_the_example_file_is_what_skep_config_prints_and_is_accepted(serve, command):
    assert command("config").stdout == EXAMPLE.read_text()
    with serve("--config", EXAMPLE) as (connection, _):
        assert Session(connection).value("SELECT 1") == 1


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("session.max_cuont=1", "session.max_count"),
        ("wroker.spares=1", "worker.spares"),
        ("worker.spares='many'", "worker.spares"),
        ("worker.spares=-1", "worker.spares"),
        ("server.stall_timeout='soon'", "server.stall_timeout"),
        ("worker.memory_limit='big'", "worker.memory_limit"),
    ],
)
@pytest.mark.parametrize("in_file", [False, True])
def test_a_bad_setting_stops_the_start_and_names_the_real_one(
    command, tmp_path, setting, named, in_file
):
    (tmp_path / "skep.toml").write_text(setting)
    source = ["--config", "skep.toml"] if in_file else ["--set", setting.replace("'", "")]
    result = command("serve", *PLACE, *source)
    assert result.returncode != 0
    assert named in result.stderr


@pytest.mark.parametrize("name", ["absent.toml", "broken.toml"])
def test_a_file_that_cannot_be_read_is_named(command, tmp_path, name):
    (tmp_path / "broken.toml").write_text("[session")
    result = command("serve", *PLACE, "--config", name)
    assert result.returncode != 0
    assert name in result.stderr


def test_a_fault_in_the_file_is_placed_without_repeating_a_password(command, tmp_path):
    (tmp_path / "skep.toml").write_text('[zookeeper]\npassword = "beeswax\n')
    result = command("serve", *PLACE, "--config", "skep.toml")
    assert result.returncode != 0
    assert "line 2" in result.stderr
    assert "beeswax" not in result.stderr


def test_a_port_that_is_taken_is_named(command, server):
    result = command("serve", "--data-dir", "data", "--port", str(server.port))
    assert result.returncode != 0
    assert str(server.port) in result.stderr
