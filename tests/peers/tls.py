"""Certificates for servers on loopback, made with `openssl`."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from peers.server import HOST

TRUST_STORE_PASSWORD = "beeswax"


@dataclass(frozen=True)
class Certificates:
    """PEM files: an authority, a certificate that it has signed, and that certificate's key."""

    ca: Path
    certificate: Path
    key: Path

    def settings(self) -> dict[str, Path]:
        """What makes Skep take TLS."""
        return {"tls.certificate": self.certificate, "tls.key": self.key}

    def jdbc_options(self) -> str:
        """The part of a JDBC URL that asks for TLS and trusts the authority."""
        store = self.ca.with_suffix(".jks")
        if not store.exists():
            command = ["keytool", "-importcert", "-noprompt", "-file", str(self.ca)]
            command += ["-storetype", "JKS", "-keystore", str(store)]
            command += ["-storepass", TRUST_STORE_PASSWORD]
            subprocess.run(command, capture_output=True, check=True)
        return f"ssl=true;sslTrustStore={store};trustStorePassword={TRUST_STORE_PASSWORD}"


def certificates(folder: Path, names: str = f"DNS:localhost,IP:{HOST}") -> Certificates:
    """Makes a new authority in `folder`, and a server's certificate for `names`."""
    folder.mkdir(parents=True, exist_ok=True)
    ca, ca_key = folder / "ca.pem", folder / "ca.key"
    made = Certificates(ca, folder / "server.pem", folder / "server.key")
    authority = ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign"]
    _issue("Test authority", ca, ca_key, authority)
    server = ["basicConstraints=CA:FALSE", "extendedKeyUsage=serverAuth", f"subjectAltName={names}"]
    signer = ["-CA", str(ca), "-CAkey", str(ca_key)]
    _issue("Test server", made.certificate, made.key, server, *signer)
    return made


def _issue(name: str, certificate: Path, key: Path, extensions: list[str], *signer: str) -> None:
    # The system's own configuration would add extensions.
    command = ["openssl", "req", "-config", "/dev/null", "-x509", "-days", "2", "-nodes"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", f"/CN={name}"]
    command += ["-out", str(certificate), "-keyout", str(key), *signer]
    command += [word for extension in extensions for word in ("-addext", extension)]
    subprocess.run(command, capture_output=True, check=True)
