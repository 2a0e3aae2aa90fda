"""A server with authentication on, and users who can log in to it."""

import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from protocol.client import Session
from protocol.wire import Bare

import peers.skep
from peers.server import Server

ADMIN = "root"


def password_of(user):
    return f"{user}-pollen-42"


@dataclass
class Secured:
    server: Server
    data_dir: Path
    sockets: ExitStack

    def connect(self, user, **options):
        """A session that lasts as long as the server."""
        socket = self.sockets.enter_context(Bare(self.server))
        return Session(socket, user, password=password_of(user), **options)


@contextmanager
def secure(binary, data_dir, settings=None, users=("alice", "bob")):
    """Runs a server that has the admin `root`, and these other users."""
    flags = ["--data-dir", str(data_dir)]
    flags += [f"--set={key}={value}" for key, value in peers.skep.metastore(data_dir).items()]
    for user in (ADMIN, *users):
        command = [binary, "user", "add", user, *flags, *["--admin"] * (user == ADMIN)]
        subprocess.run(command, input=password_of(user), text=True, check=True)
    settings = {"auth.methods": "password", **(settings or {})}
    with (
        peers.skep.serve(binary, data_dir=data_dir, settings=settings) as server,
        ExitStack() as sockets,
    ):
        yield Secured(server, data_dir, sockets)


@pytest.fixture(scope="module")
def secured(skep_binary, settings, tmp_path_factory):
    """The file's own, which it configures by overriding `settings`."""
    with secure(skep_binary, tmp_path_factory.mktemp("secured") / "data", settings) as secured:
        yield secured
