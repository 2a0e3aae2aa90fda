"""Signs JWTs with `openssl`, and publishes their keys on loopback."""

import base64
import hmac
import json
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from peers.server import HOST

ISSUER, AUDIENCE = "https://issuer.example.com", "skep"
SETTINGS = {"auth.methods": "jwt", "jwt.issuer": ISSUER, "jwt.audience": AUDIENCE}
KINDS = {
    "RS256": ["RSA"],
    "ES256": ["EC", "-pkeyopt", "ec_paramgen_curve:P-256"],
    "EdDSA": ["ED25519"],
}


class Signer:
    """A subclass has an `algorithm`, a `name` and a way to `sign`."""

    def token(self, *, header=None, **changes):
        """A good one for `jo`, but for these changes. A claim that is None is left out."""
        claims = {"iss": ISSUER, "aud": AUDIENCE, "sub": "jo", "exp": int(time.time()) + 3600}
        parts = [{"alg": self.algorithm, "kid": self.name, **(header or {})}, claims | changes]
        parts = [{key: value for key, value in part.items() if value is not None} for part in parts]
        text = ".".join(encode(json.dumps(part).encode()) for part in parts)
        return f"{text}.{encode(self.sign(text.encode()))}"


class Secret(Signer):
    algorithm, name = "HS256", None

    def __init__(self, secret):
        self.secret = secret

    def sign(self, message):
        return hmac.digest(self.secret, message, "sha256")


class Key(Signer):
    def __init__(self, folder, name, algorithm="RS256"):
        self.name, self.algorithm = name, algorithm
        self.private, self.public = folder / f"{name}.key", folder / f"{name}.pem"
        _openssl("genpkey", "-out", self.private, "-algorithm", *KINDS[algorithm])
        _openssl("pkey", "-in", self.private, "-pubout", "-out", self.public)

    def sign(self, message):
        path = self.private.with_suffix(".message")
        path.write_bytes(message)
        digest = [] if self.algorithm == "EdDSA" else ["-digest", "sha256"]
        signed = _openssl(
            "pkeyutl", "-sign", "-rawin", "-inkey", self.private, "-in", path, *digest
        )
        if self.algorithm != "ES256":
            return signed
        # From a DER sequence of two integers.
        r, s = signed[4 : 4 + signed[3]], signed[6 + signed[3] :]
        return b"".join(int.from_bytes(number).to_bytes(32) for number in (r, s))

    def jwk(self):
        der = _openssl("pkey", "-in", self.private, "-pubout", "-outform", "DER")
        first, second = encode(der[-64:-32]), encode(der[-32:])
        return {"kid": self.name} | {
            "RS256": {"kty": "RSA", "n": encode(der[-261:-5]), "e": encode(der[-3:])},
            "ES256": {"kty": "EC", "crv": "P-256", "x": first, "y": second},
            "EdDSA": {"kty": "OKP", "crv": "Ed25519", "x": second},
        }[self.algorithm]


@contextmanager
def publish(keys, certificates):
    """An HTTPS server with a `url`, a count of `fetches`, and `keys`, which None makes it fail."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.fetches += 1
            self.send_response(500 if server.keys is None else 200)
            body = json.dumps({"keys": server.keys}).encode()
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates.certificate, certificates.key)
    with HTTPServer((HOST, 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.keys, server.fetches = keys, 0
        server.url = f"https://{HOST}:{server.server_port}/keys"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()


def encode(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _openssl(*arguments):
    return subprocess.run(["openssl", *arguments], capture_output=True, check=True).stdout
