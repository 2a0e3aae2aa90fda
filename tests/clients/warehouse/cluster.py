"""Gateways that share a data folder, and what can be seen of them from outside."""

import subprocess
import time
from contextlib import ExitStack, contextmanager

import psutil
from protocol.client import FINISHED, RUNNING
from protocol.files import files_in
from protocol.waiting import PATIENCE, until

import peers.skep

MODELS = ["DUPLICATE", "AGGREGATE", "UNIQUE", "PRIMARY"]
# With so little memory, a write makes its first files long before it commits.
EARLY_FILES = {"worker.memory_limit": "16MiB"}


class Cluster:
    """`tablets` is where the test finds the tables' files, if not in the data folder."""

    def __init__(self, stack, connect, settings, *, binary, data_dir, tablets=None):
        self._stack, self._connect = stack, connect
        self.binary, self.data_dir, self.settings = binary, data_dir, settings
        self.tablets = tablets or data_dir / "tablets"
        self.gateway = self.start_gateway()

    def start_gateway(self):
        serving = peers.skep.serve(self.binary, data_dir=self.data_dir, settings=self.settings)
        gateway = self._stack.enter_context(serving)
        # pytest shows this only if the test fails.
        self._stack.callback(lambda: print(gateway.log.read_text(errors="replace")[-5000:]))
        return gateway

    def connect(self, user="alice", *, to=None):
        return self._connect(user, to=to or self.gateway)

    def worker_of(self, user):
        session = self.connect(user)
        session.run("SELECT 1")
        [pid] = [
            engine["pid"]
            for engine in session.records("SHOW ENGINES")
            if f"user {user}" in engine.values()
        ]
        [worker] = [worker for worker in self.gateway.workers() if worker.pid == pid]
        return worker

    def files(self):
        return set(files_in(self.tablets))

    def check(self):
        """`skep admin check` finds no damage, and no file that the catalog has lost track of."""
        arguments = self.gateway.process.args
        # These include the metastore's URL.
        settings = arguments[arguments.index("--port") + 2 :]
        command = [arguments[0], "admin", "check", "--data-dir", self.data_dir, *settings]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        report = done.stdout + done.stderr
        assert done.returncode == 0, report
        assert "not part of the table" not in report

    def until_tidy(self, session, *tables):
        """Returns once the segments of these tables are the only files."""
        until(lambda: len(self.files()) == sum(total(session, one, "Segments") for one in tables))
        self.check()

    def until_grace_has_passed(self, session):
        """Returns once files that are let go of now have been removed."""
        before = self.files()
        session.run("CREATE TABLE witness (k INT) DUPLICATE KEY (k)")
        session.run("INSERT INTO witness VALUES (1)")
        [file] = self.files() - before
        session.run("DROP TABLE witness")
        until(lambda: not file.exists())

    def bystander(self):
        """A session whose worker is ready."""
        session = self.connect("bystander")
        session.run("SELECT 1")
        return session

    @contextmanager
    def frozen_in(self, user, write, settings=None):
        """Starts a long write, and stops its worker from its first file until the block ends."""
        worker, before = self.worker_of(user), self.files()
        bystander = self.bystander()
        operation = self.connect(user).start(write, confOverlay=settings)
        until(lambda: self.files() - before)
        try:
            freeze(worker, bystander)
            yield operation
        finally:
            worker.resume()


@contextmanager
def clusters(binary, data_dir, connect):
    with ExitStack() as stack:

        def start(settings=None, **options):
            options = {"binary": binary, "data_dir": data_dir} | options
            return Cluster(stack, connect, settings or {}, **options)

        yield start


def total(session, table, figure):
    """The sum of a column of SHOW TABLETS."""
    return sum(tablet[figure] for tablet in session.records(f"SHOW TABLETS FROM {table}"))


def is_compacted(session, table):
    tablets = session.records(f"SHOW TABLETS FROM {table}")
    return all(tablet["Runs"] <= 1 and tablet["DeletedRows"] == 0 for tablet in tablets)


def freeze(worker, bystander):
    while not _freeze_outside_the_catalog(worker, bystander):
        pass


def _freeze_outside_the_catalog(worker, bystander):
    """A worker that is stopped in a heartbeat's transaction would hold up every other writer."""
    worker.suspend()
    until(lambda: worker.status() == psutil.STATUS_STOPPED)
    probe = bystander.start("CREATE OR REPLACE VIEW probe AS SELECT 1 AS one")
    deadline = time.monotonic() + 1
    until(lambda: probe.status().operationState != RUNNING or time.monotonic() > deadline)
    is_free = probe.status().operationState != RUNNING
    if not is_free:
        worker.resume()
    assert probe.wait().operationState == FINISHED
    return is_free
