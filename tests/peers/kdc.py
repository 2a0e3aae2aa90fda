"""Starts and stops MIT's Kerberos KDC, with two realms of which the first trusts the second."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from peers.server import HOST, free_port, spawn, wait_until_listening

REALM, TRUSTED_REALM = "SKEP.TEST", "PARTNER.TEST"
SERVICE, HTTP_SERVICE = f"hive/localhost@{REALM}", f"HTTP/localhost@{REALM}"

# Nothing is looked up in DNS, and the machine's own Kerberos settings are not read.
_SETTINGS = """\
[libdefaults]
default_realm = {realm}
dns_lookup_kdc = false
dns_lookup_realm = false
dns_uri_lookup = false
dns_canonicalize_hostname = false
qualify_shortname = ""
rdns = false
udp_preference_limit = 1

[domain_realm]
localhost = {realm}

[kdcdefaults]
kdc_listen = {address}
kdc_tcp_listen = {address}

[logging]
kdc = STDERR

[realms]
"""
_REALM = """\
{realm} = {{
    kdc = {address}
    database_name = {folder}/{realm}.db
    key_stash_file = {folder}/{realm}.stash
}}
"""


@dataclass(frozen=True)
class Kdc:
    """A running KDC, which has the principals SERVICE and HTTP_SERVICE."""

    folder: Path

    def environment(self) -> dict[str, str]:
        """What points MIT's library and Java at this KDC, with no ticket."""
        settings = self.folder / "krb5.conf"
        # Without a Hadoop site's core-site.xml, drivers before 4 find the ticket only this way.
        java = (
            f"-Djava.security.krb5.conf={settings} -Djavax.security.auth.useSubjectCredsOnly=false"
        )
        return {
            "KRB5_CONFIG": str(settings),
            "KRB5_KDC_PROFILE": str(settings),
            "KRB5RCACHEDIR": str(self.folder),
            "KRB5CCNAME": str(self.folder / "no-ticket"),
            "JAVA_TOOL_OPTIONS": java,
        }

    def settings(self) -> dict[str, object]:
        """What makes Skep take this KDC's tickets, once `kerberos` is among its methods."""
        return {
            "kerberos.principal": f"hive/_HOST@{REALM}",
            "kerberos.http_principal": HTTP_SERVICE,
            "kerberos.keytab": self.folder / "skep.keytab",
            "zookeeper.advertised_host": "localhost",
        }

    def add(self, principal: str, keytab: Path) -> None:
        """Makes a principal with a random key, and adds that key to a keytab."""
        for query in (["addprinc", "-randkey"], ["ktadd", "-k", str(keytab)]):
            self.run("kadmin.local", "-r", principal.split("@")[1], *query, principal)

    def ticket(self, principal: str) -> Path:
        """The value of KRB5CCNAME that logs in as this principal, who is made if need be."""
        cache = self.folder / principal.replace("/", "_")
        if not cache.exists():
            keytab = self.folder / f"{cache.name}.keytab"
            self.add(principal, keytab)
            self.run("kinit", "-k", "-t", str(keytab), "-c", str(cache), principal)
        return cache

    def run(self, *command: str) -> None:
        """Runs one of MIT's tools."""
        subprocess.run(command, env=_environment(self), stdout=subprocess.DEVNULL, check=True)


@contextmanager
def serve() -> Iterator[Kdc]:
    """Runs a KDC on loopback until the block ends."""
    with tempfile.TemporaryDirectory(prefix="kdc-") as name:
        kdc, port, realms = Kdc(Path(name)), free_port(), (REALM, TRUSTED_REALM)
        address = f"{HOST}:{port}"
        sections = [_SETTINGS.format(realm=REALM, address=address)]
        sections += [_REALM.format(realm=realm, address=address, folder=name) for realm in realms]
        (kdc.folder / "krb5.conf").write_text("".join(sections))
        for realm in realms:
            kdc.run("kdb5_util", "-r", realm, "-P", "royal-jelly", "create", "-s")
            trust = f"krbtgt/{REALM}@{TRUSTED_REALM}"
            kdc.run("kadmin.local", "-r", realm, "addprinc", "-pw", "nectar", trust)
        for principal in (SERVICE, HTTP_SERVICE):
            kdc.add(principal, kdc.folder / "skep.keytab")
        log = kdc.folder / "kdc.log"
        command = ["krb5kdc", "-n", "-r", REALM, "-r", TRUSTED_REALM]
        with spawn(command, log, env=_environment(kdc)) as process:
            wait_until_listening("The KDC", process, port, log)
            yield kdc


def _environment(kdc: Kdc) -> dict[str, str]:
    return {**os.environ, **kdc.environment(), "PATH": f"{os.environ['PATH']}:/usr/sbin"}
