"""What the tests of each way to log in share."""

import json
import subprocess

from protocol.client import Session
from protocol.waiting import PATIENCE
from protocol.wire import Bare, Http, request

import peers.skep
from peers.server import HOST

WRONG = "Wrong user name or password"
WHO = "SELECT current_user()"


def who(server, user, password, *, source=HOST):
    """The user that a password logs in as, or the text with which it is refused."""
    with Bare(server, source=source) as socket:
        reply = socket.call("OpenSession", client_protocol=9, username=user, password=password)
        if reply.status.statusCode:
            return reply.status.errorMessage.removeprefix("Error validating the login: ")
        return Session.without_opening(socket, reply.sessionHandle).value(WHO)


def over_http(server, **headers):
    """The status of a call with these headers, the text of any refusal, and any new cookie."""
    with Http(server, None, headers=headers) as socket:
        socket.send(request("OpenSession", client_protocol=9))
        response = socket.response()
        error = None if response.status == 200 else json.load(response)["error"]
        return response.status, error, response.getheader("Set-Cookie")


def accepts_cookie(server, set_cookie):
    status, _, _ = over_http(server, Cookie=set_cookie.split(";")[0])
    assert status in (200, 401)
    return status == 200


def manage_user(binary, data_dir, *arguments, password=""):
    """Runs `skep user` to its end."""
    command = [binary, "user", *arguments, "--data-dir", data_dir]
    command += [f"--set={key}={value}" for key, value in peers.skep.metastore(data_dir).items()]
    options = {"capture_output": True, "text": True, "timeout": PATIENCE}
    return subprocess.run(command, input=password, **options)


def failure_to_start(command, settings):
    """What `skep serve` says of settings that cannot work."""
    result = command("serve", "--port=0", *(f"--set={k}={v}" for k, v in settings.items()))
    assert result.returncode == 1
    return result.stderr
