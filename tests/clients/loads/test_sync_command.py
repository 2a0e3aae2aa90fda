"""`skep sync`."""

import http.client
import json
import os
import pty
import signal
import socket
import subprocess
import termios
from contextlib import ExitStack

import pytest
from protocol.waiting import PATIENCE, until

from peers.server import HOST, free_port

from .syncing import SYNCS, VIEWS, Service, numbers

WAITING = {"jobs.builder": "false"}


@pytest.fixture
def start_sync(skep_binary, environment):
    with ExitStack() as stack:

        def start(port, *arguments, stderr=subprocess.PIPE):
            command = [skep_binary, "sync", "-u", f"{HOST}:{port}", "views", "copy", *arguments]
            options = {"stdout": subprocess.PIPE, "stderr": stderr, "env": environment}
            process = stack.enter_context(subprocess.Popen(command, text=True, **options))
            stack.callback(process.kill)
            return process

        yield start


def submitted(process):
    """The id of its sync."""
    line = next(line for line in process.stderr if line.startswith("Sync "))
    return int(line.split()[1].rstrip(":"))


def test_the_exit_code_tells_how_it_ended(server, session, command, tmp_path):
    session.run("USE default", *VIEWS)

    def sync(*arguments):
        return command("sync", "-u", server.url(), *arguments)

    mapping = ["-c", "screen=device", "-d", "screen=a=b", "--property", "priority=HIGH"]
    done = sync("views", "copy", "--create", "-p", "ds=2025-03-14", "--label", "once", *mapping)
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith("finished: 3 rows from default.views into default.copy\n")
    assert session.value("SELECT screen FROM copy WHERE n = 2") == "a=b"

    request = {"source": "views", "target": "copy", "partitions": [{"ds": "2025-03-15"}]}
    (tmp_path / "sync.json").write_text(json.dumps(request), encoding="utf-8-sig")
    assert sync("-f", "sync.json").returncode == 0

    for arguments, code, message in [
        (["views", "copy", "-p", "ds=2025-03-16"], 1, "Partition not found"),
        (["views", "copy", "--label", "once"], 2, "already been used"),
        (["views", "copy", "-p", "ds="], 2, "not a partition's name"),
        (["views", "copy", "-d", "n=1", "-d", "n=2"], 2, "given twice"),
        (["-f", "missing.json"], 2, "cannot read"),
        (["-f", "sync.json", "--create"], 2, "cannot be used with"),
    ]:
        done = sync(*arguments)
        assert (done.returncode, done.stdout, message in done.stderr) == (code, "", True), done
    assert numbers(session) == [1, 2, 3, 4]


def test_it_gives_up_when_no_gateway_answers(start_sync):
    process = start_sync(free_port(), "--retry-for", "300ms")
    assert "no answer from" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 3


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_terminal_gets_a_bar_and_a_signal_cancels(start_skep, start_sync, stop):
    server = start_skep(settings=WAITING)
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    with os.fdopen(ours, "rb", buffering=0) as screen:
        process, shown = start_sync(server.port, stderr=theirs), b""
        os.close(theirs)
        while b"PENDING [" not in shown:
            shown += screen.read(1000)
        process.send_signal(stop)
        assert process.wait(PATIENCE) == 130
    [sync] = Service(server).call("GET").body["syncs"]
    assert sync["error"]["type"] == "USER_CANCEL"


def test_it_waits_for_room_in_the_queue(start_skep, start_sync):
    service = Service(server := start_skep(settings=WAITING | {"jobs.max_waiting": 1}))
    first, process = service.submit(), start_sync(server.port)
    assert "jobs.max_waiting" in process.stderr.readline()
    service.call("DELETE", f"{SYNCS}/{first}")
    service.call("DELETE", f"{SYNCS}/{submitted(process)}")
    assert process.wait(PATIENCE) == 1


def test_a_sync_whose_answer_was_lost_is_found_again(start_skep, start_sync):
    service = Service(server := start_skep(settings=WAITING))

    def relay(listener, *, answers):
        """Passes one call on, and returns the gateway's status code."""
        with listener.accept()[0] as client, client.makefile("rb") as request:
            method, path, _ = request.readline().decode().split()
            size = int(http.client.parse_headers(request).get("Content-Length", 0))
            answer = service.call(method, path, request.read(size))
            if answers:
                client.sendall(
                    f"HTTP/1.0 {answer.status} \r\n\r\n{json.dumps(answer.body)}".encode()
                )
            return answer.status

    with socket.create_server((HOST, 0)) as listener:
        listener.settimeout(PATIENCE)
        process = start_sync(listener.getsockname()[1])
        assert [relay(listener, answers=it) for it in (False, True, True)] == [202, 409, 200]
        assert [one["id"] for one in Service(server).call("GET").body["syncs"]] == [
            submitted(process)
        ]


def test_it_rides_out_a_restart_of_the_gateway(start_skep, start_sync, connect, tmp_path):
    first = start_skep(data_dir=tmp_path / "data", settings=WAITING)
    connect(to=first).run(*VIEWS)
    process = start_sync(first.port, "--create")
    sync = submitted(process)
    first.process.kill()
    until(lambda: first.process.poll() is not None)

    second = start_skep(data_dir=tmp_path / "data", port=first.port)
    assert process.wait(PATIENCE) == 0
    assert numbers(connect(to=second)) == [1, 2, 3, 4]
    assert [one["id"] for one in Service(second).call("GET").body["syncs"]] == [sync]
    assert Service(second).call("DELETE", f"{SYNCS}/{sync}").status == 409
