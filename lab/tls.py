"""A certificate authority that lasts as long as one lab, and clients that trust it."""

import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab.addresses import GATEWAY, GATEWAY6, endpoint
from lab.host import Host
from lab.messages import Connection
from lab.process import run

HTTPS_PORT = 443
SHOP_NAME = "shop.example"
KEY_KINDS = {"ecdsa": ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"], "rsa": ["rsa:2048"],
             "p384": ["ec", "-pkeyopt", "ec_paramgen_curve:P-384"], "ed25519": ["ed25519"],
             "p521": ["ec", "-pkeyopt", "ec_paramgen_curve:P-521"], "weak": ["rsa:512"],
             "unusual": ["ec", "-pkeyopt", "ec_paramgen_curve:secp256k1"]}


@dataclass(frozen=True)
class Certificate:
    cert: Path  # with its issuer after it
    key: Path

    def config(self) -> dict[str, str]:
        return {"cert": str(self.cert), "key": str(self.key)}

    def der(self) -> bytes:
        footer = ssl.PEM_FOOTER
        return ssl.PEM_cert_to_DER_cert(self.cert.read_text().partition(footer)[0] + footer)


class Authority:
    """Clients know only the root, so a server must send the issuer between it and its own."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory / "certificates"
        self.directory.mkdir()
        self._issued = 0
        root = self._sign("root", None, "basicConstraints=critical,CA:true")
        self.root = root.cert
        self._issuer = self._sign("issuer", root, "basicConstraints=critical,CA:true")

    def issue(self, *names: str, kind: str = "ecdsa", days: int = 30) -> Certificate:
        """For the shop's name and addresses, unless others are given. Days may be negative."""
        subjects = [f"DNS:{name}" for name in names] or [
            f"DNS:{SHOP_NAME}", f"IP:{GATEWAY}", f"IP:{GATEWAY6}"]
        self._issued += 1
        own = self._sign(f"server{self._issued}", self._issuer,
                         f"subjectAltName={','.join(subjects)}", kind, days)
        own.cert.write_text(own.cert.read_text() + self._issuer.cert.read_text())
        return own

    def _sign(self, name: str, issuer: Certificate | None, extension: str, kind: str = "ecdsa",
              days: int = 365) -> Certificate:
        own = Certificate(self.directory / f"{name}.pem", self.directory / f"{name}.key")
        signing_request = run("openssl", "req", "-new", "-newkey", *KEY_KINDS[kind], "-noenc",
                              "-keyout", own.key, "-subj", f"/CN=Lab {name}",
                              "-addext", extension).stdout
        signer: list[str | Path] = (["-CA", issuer.cert, "-CAkey", issuer.key] if issuer
                                    else ["-key", own.key])
        run("openssl", "x509", "-req", *signer, "-days", days, "-copy_extensions", "copy",
            "-out", own.cert, stdin=signing_request)
        return own

    def client_context(self, version: ssl.TLSVersion | None = None) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.root)
        context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
        context.set_ecdh_curve("prime256v1")  # the system's first choice may be a costly one
        if version:
            context.minimum_version = context.maximum_version = version
        return context


def https_service(*certificates: Certificate, **tls_keys: Any) -> dict[str, Any]:
    """For shop_config: HTTPS on port 443, and the same rules on port 80."""
    return {"listen": [endpoint(address, HTTPS_PORT) for address in (GATEWAY, GATEWAY6)],
            "listen_plain": [endpoint(address, 80) for address in (GATEWAY, GATEWAY6)],
            "tls": {"certificates": [each.config() for each in certificates], **tls_keys}}


def secure(connection: Connection, context: ssl.SSLContext, name: str | None = SHOP_NAME,
           session: ssl.SSLSession | None = None) -> Connection:
    """Shakes hands. A FIN without close_notify is then an error, and not the end."""
    return Connection(context.wrap_socket(connection.socket, server_hostname=name, session=session,
                                          suppress_ragged_eofs=False))


def connect(host: Host, context: ssl.SSLContext, name: str | None = SHOP_NAME,
            source: str | None = None, address: str = GATEWAY,
            session: ssl.SSLSession | None = None) -> Connection:
    return secure(Connection.open(host, address, HTTPS_PORT, source), context, name, session)
