"""`packaging/archive`, and the archive as its user meets it."""

import os
import subprocess
import tarfile
import urllib.request

import pytest
from protocol.waiting import PATIENCE

import peers.skep
from peers.server import HOST

from .manual import REPOSITORY

SCRIPT = REPOSITORY / "packaging/archive"
BARE = {"AWS_EC2_METADATA_DISABLED": "true"}


def test_the_unpacked_binary_runs_the_demo_from_any_folder(skep_binary, command, tmp_path):
    packing = [SCRIPT, "--binary", skep_binary.absolute(), "--out", "two words"]
    # A debug build is large.
    quickly = os.environ | {"GZIP": "-1"}
    printed = subprocess.check_output(packing, cwd=tmp_path, env=quickly, text=True)
    archive = tmp_path / printed.strip()
    check = ["sha256sum", "--check", f"{archive.name}.sha256"]
    subprocess.run(check, cwd=archive.parent, check=True)
    with tarfile.open(archive) as contents:
        contents.extractall(tmp_path / "opt", filter="data")
        assert {(member.uid, member.mode & 0o022) for member in contents} == {(0, 0)}

    [top] = (tmp_path / "opt").iterdir()
    assert archive.name == f"{top.name}.tar.gz"
    assert top.name.startswith(command("--version").stdout.strip().replace(" ", "-"))
    assert (top / "completions/skep.bash").read_text() == command("completions", "bash").stdout
    for name in ("README.md", "docs/production.md", "conf/systemd/skep.service"):
        assert (top / name).read_text() == (REPOSITORY / name).read_text()

    # The binary goes alone, and finds nothing through its folder or its variables.
    binary = (top / "bin/skep").rename(tmp_path / "skep")
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    demo = [binary, "serve", "--demo", "--port", "0"]
    with peers.skep.run(demo, elsewhere / "log", env=BARE) as server:
        query = "SELECT count(*) AS n FROM tpch.nation"
        client = [binary, "sql", "-u", server.url(), "--format", "csv", "-e", query]
        rows = subprocess.check_output(client, cwd=elsewhere, env=BARE, text=True, timeout=PATIENCE)
        assert rows.split() == ["n", "25"]
        with urllib.request.urlopen(f"http://{HOST}:{server.port}", timeout=PATIENCE) as console:
            assert console.headers.get_content_type() == "text/html"
    assert (elsewhere / "skep-data/catalog.db").is_file()
    # pytest keeps its folders, and these files are large.
    binary.unlink()
    archive.unlink()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--binary", "absent"], "absent is not a skep"),
        (["--binary", "/bin/true"], "/bin/true is not a skep"),
        (["--binary"], "usage"),
        (["--bniary", "skep"], "usage"),
    ],
)
def test_a_mistake_is_named_and_packs_nothing(tmp_path, arguments, complaint):
    command = [SCRIPT, "--out", "out", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode != 0
    assert complaint in done.stderr
    assert list(tmp_path.iterdir()) == []
