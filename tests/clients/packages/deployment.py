"""Follows docs/production.md, with the unit that it installs, as far as one machine can."""

import configparser
import re
import shlex
import shutil
import ssl
import subprocess
from contextlib import contextmanager

from protocol.client import Session
from protocol.waiting import PATIENCE
from protocol.wire import Sasl

import peers.postgres
import peers.skep
from peers.server import HOST

from .manual import conf, page, statements
from .stand_ins import folders, localize

GUIDE = page("production")
ZOOKEEPERS = "zk1.example.com:2181,zk2.example.com:2181,zk3.example.com:2181"
POSTGRES_PASSWORD = "queen-excluder"
PASSWORDS = {"root": "royal-jelly-42"} | dict(
    re.findall(r"CREATE USER (\w+) IDENTIFIED BY '(.*)'", "".join(GUIDE.blocks("sql")))
)


def unit():
    """The [Service] section of the systemd unit."""
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(conf("systemd/skep.service"))
    return parser["Service"]


@contextmanager
def database(certificates):
    """Gives the HOST:PORT of a PostgreSQL whose database `skep` needs TLS and a password."""
    with peers.postgres.serve() as server:
        data, admin = server.folder / "data", f"{server.url}/postgres"
        shutil.copy(certificates.certificate, data / "server.crt")
        shutil.chown(shutil.copy(certificates.key, data / "server.key"), data.owner())
        peers.postgres.database(server.url, "skep")
        peers.postgres.query(admin, f"ALTER USER skep PASSWORD '{POSTGRES_PASSWORD}'")
        peers.postgres.query(admin, "ALTER SYSTEM SET ssl = on")
        (data / "pg_hba.conf").write_text(f"hostssl skep skep {HOST}/32 scram-sha-256\n")
        server.stop()
        server.start()
        yield f"{HOST}:{server.port}"


def add_admin(command, **options):
    """Runs a page's `skep user add root`."""
    password = PASSWORDS["root"]
    subprocess.run(command, input=password, text=True, check=True, timeout=PATIENCE, **options)


def trusting(certificates):
    return ssl.create_default_context(cafile=certificates.ca)


@contextmanager
def log_in(gateway, user, tls, **options):
    with Sasl(gateway, user, password=PASSWORDS[user], tls=tls) as socket:
        session = Session(socket, user, **options)
        yield session
        session.call("CloseSession")


class Deployment:
    def __init__(self, binary, folder, certificates, stand_ins, running):
        """`running` is the ExitStack that ends the gateways."""
        self.certificates, self.tls, self._running = certificates, trusting(certificates), running
        self.stand_ins = stand_ins | {
            "/usr/local/bin/skep": binary,
            "PASSWORD": POSTGRES_PASSWORD,
            "gw1.example.com": HOST,
            "10.1.0.0/16": HOST,
            **folders(folder / "shared", f"/var/lib/{unit()['StateDirectory']}"),
        }
        self.hosts = [self._install(folder / name) for name in ("gw1", "gw2")]
        arguments = shlex.split(localize(GUIDE.command("sudo -u skep skep "), self.hosts[0]))
        add_admin([binary, *arguments], cwd=folder)
        self.gateways = [self.start(host) for host in self.hosts]
        with log_in(self.gateways[0], "root", self.tls) as admin:
            for block in GUIDE.blocks("sql"):
                admin.run(*statements(localize(block, self.stand_ins)))

    def start(self, host):
        command = shlex.split(localize(unit()["ExecStart"], host))
        log = host[unit()["WorkingDirectory"]].parent / f"journal-{self.hosts.index(host)}"
        return self._running.enter_context(peers.skep.run([*command, "--port", "0"], log))

    def _install(self, root):
        """Returns the host's stand-ins. It has no folders but those that the unit can write."""
        service = unit()
        own = [f"/var/cache/{service['CacheDirectory']}", f"/var/log/{service['LogsDirectory']}"]
        host = self.stand_ins | folders(root, "/etc/skep", *own)
        for file in (self.certificates.certificate, self.certificates.key, self.certificates.ca):
            shutil.copy(file, host["/etc/skep"])
        [settings] = GUIDE.blocks("toml")
        (host["/etc/skep"] / "skep.toml").write_text(localize(settings, host))
        return host
