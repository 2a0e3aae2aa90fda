"""Clients of the file's own server, with logins or without. `settings` configures either."""

import uuid

import pytest
from security.conftest import password_of, secure

pytest.register_assert_rewrite("web.api")

from .api import Api  # noqa: E402


@pytest.fixture(scope="module")
def api(server):
    """Calls as alice, on a server with no logins."""
    return Api(server)


@pytest.fixture
def database(api):
    """The name of a new one."""
    name = f"db{uuid.uuid4().hex}"
    api.sql(f"CREATE DATABASE {name}")
    return name


@pytest.fixture(scope="module")
def secured(skep_binary, settings, tmp_path_factory):
    """A server with the admin root, and the users alice and bob."""
    with secure(skep_binary, tmp_path_factory.mktemp("secured") / "data", settings) as secured:
        yield secured


@pytest.fixture(scope="module")
def login(secured):
    """Gives a client of that server for a user, or for `None` one with no login."""
    return lambda user: Api(secured.server, user, password_of(user))
