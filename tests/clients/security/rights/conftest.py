"""A server on which alice, bob and carol have logins, and SQL may touch one folder."""

import pytest

from ..conftest import ADMIN, password_of
from .apiary import Apiary


@pytest.fixture(scope="module")
def root_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("places")


@pytest.fixture(scope="module")
def settings(root_folder):
    return {"files.allowed_roots": str(root_folder)}


@pytest.fixture(scope="module")
def sessions(secured):
    """Shared, since each login takes a password's hashing."""
    secured.connect(ADMIN).run(f"CREATE USER carol PASSWORD '{password_of('carol')}'")
    return {user: secured.connect(user) for user in (ADMIN, "alice", "carol")}


@pytest.fixture
def apiary(secured, sessions, root_folder):
    """Bob's session is new, so a test may change it."""
    bob = secured.connect("bob")
    yield Apiary.make({**sessions, "bob": bob}, root_folder)
    bob.call("CloseSession")
