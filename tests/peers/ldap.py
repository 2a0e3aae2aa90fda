"""A real OpenLDAP server on loopback."""

import base64
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from peers.server import HOST, free_port, spawn, wait_until_listening
from peers.tls import Certificates

BASE = "dc=example,dc=com"
PEOPLE, GROUPS = f"ou=people,{BASE}", f"ou=groups,{BASE}"
READER, READER_PASSWORD = f"cn=reader,{BASE}", "royal-jelly-7"

_SCHEMAS = ("core", "cosine", "inetorgperson", "dyngroup")
# As many directories do, it takes a name with no password for an anonymous login. Anonymous
# clients can read nothing.
_CONFIGURATION = f"""
moduleload back_mdb
moduleload dynlist
allow bind_anon_dn
database mdb
suffix "{BASE}"
directory .
dbnosync
access to attrs=userPassword by * auth
access to * by users read by * auth
overlay dynlist
dynlist-attrset groupOfURLs memberURL member+memberOf@groupOfNames
"""


@dataclass(frozen=True)
class Directory:
    """`url` also takes StartTLS. That and `secure_url` work only with certificates."""

    port: int
    url: str
    secure_url: str


@contextmanager
def serve(
    passwords: Mapping[str, str],
    groups: Mapping[str, Sequence[str]],
    *,
    certificates: Certificates | None = None,
    port: int = 0,
) -> Iterator[Directory]:
    """Runs slapd until the block ends. With certificates, it checks passwords only under TLS."""
    slapd = shutil.which("slapd", path=f"{os.environ['PATH']}:/usr/sbin") or "slapd"
    schemas = next(Path("/etc").glob("*ldap/schema"))
    lines = [f"include {schemas / name}.schema" for name in _SCHEMAS]
    if certificates:
        lines += [f"TLSCertificateFile {certificates.certificate}"]
        lines += [f"TLSCertificateKeyFile {certificates.key}", "security simple_bind=128"]
    port = port or free_port()
    directory = Directory(port, f"ldap://{HOST}:{port}", f"ldaps://{HOST}:{free_port()}")
    urls = f"{directory.url} {directory.secure_url}" if certificates else directory.url
    with tempfile.TemporaryDirectory(prefix="slapd-") as folder:
        configuration, log = Path(folder, "slapd.conf"), Path(folder, "slapd.log")
        configuration.write_text("\n".join(lines) + _CONFIGURATION)
        ldif = "\n".join(_entries(passwords, groups))
        load = [slapd, "-T", "add", "-f", str(configuration)]
        subprocess.run(load, input=ldif, text=True, cwd=folder, check=True)
        with spawn([slapd, "-f", configuration, "-h", urls, "-d", "stats"], log) as process:
            wait_until_listening("slapd", process, port, log)
            yield directory


def _entries(passwords: Mapping[str, str], groups: Mapping[str, Sequence[str]]) -> Iterator[str]:
    yield _entry(BASE, objectClass=["domain"], dc=["example"])
    yield _entry(PEOPLE, objectClass=["organizationalUnit"], ou=["people"])
    yield _entry(GROUPS, objectClass=["organizationalUnit"], ou=["groups"])
    yield _entry(READER, objectClass=["person"], sn=["-"], userPassword=[READER_PASSWORD])
    for name, password in passwords.items():
        person = {"cn": [name], "sn": [name], "userPassword": [password]}
        mail = [f"{name}@example.com"] if name.isascii() else []
        yield _entry(_dn("uid", name, PEOPLE), objectClass=["inetOrgPerson"], mail=mail, **person)
    for name, members in groups.items():
        dns = [_dn("uid", member, PEOPLE) for member in members]
        yield _entry(_dn("cn", name, GROUPS), objectClass=["groupOfNames"], member=dns)


def _dn(attribute: str, value: str, parent: str) -> str:
    return f"{attribute}=" + "".join(f"\\{byte:02x}" for byte in value.encode()) + f",{parent}"


def _entry(dn: str, **attributes: list[str]) -> str:
    pairs = [("dn", dn), *((key, value) for key, values in attributes.items() for value in values)]
    return "".join(f"{key}:: {base64.b64encode(text.encode()).decode()}\n" for key, text in pairs)
