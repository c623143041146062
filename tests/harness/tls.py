"""A private certificate authority, and a Redis that speaks only TLS."""

import itertools
import subprocess

from .stack import Redis, free_port

_NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
_CONFIG = """
[ca]
default_ca = own
[own]
database = index
new_certs_dir = .
rand_serial = yes
default_md = sha256
copy_extensions = copy
policy = any
[any]
commonName = supplied
"""


class Authority:
    """`path` is its own certificate. The services' user can read all its files."""

    def __init__(self, folder):
        self._folder, self._numbers = folder, itertools.count(1)
        folder.mkdir(exist_ok=True)
        (folder / "ca.conf").write_text(_CONFIG)
        (folder / "index").touch()
        self.path = folder / "ca.pem"
        usage = "-addext keyUsage=keyCertSign"  # Python 3.13 trusts no authority without it.
        self._openssl(f"req -x509 {_NEW_KEY} {usage} -subj /CN={folder.name} -keyout ca.key -out ca.pem")

    def _openssl(self, words):
        subprocess.run(["openssl", *words.split()], cwd=self._folder, check=True, capture_output=True)

    def issue(self, names="DNS:localhost,IP:127.0.0.1", *, expired=False):
        """The paths of a new certificate and its key."""
        name = f"leaf{next(self._numbers)}"
        dates = "-startdate 20200101000000Z -enddate 20200102000000Z" if expired else "-days 2"
        self._openssl(
            f"req {_NEW_KEY} -subj /CN={name} -addext subjectAltName={names} -keyout {name}.key -out csr"
        )
        self._openssl(
            f"ca -batch -config ca.conf -cert ca.pem -keyfile ca.key {dates} -in csr -out {name}.pem"
        )
        (self._folder / f"{name}.key").chmod(0o644)
        return self._folder / f"{name}.pem", self._folder / f"{name}.key"

    def client_settings(self):
        certificate, key = self.issue("DNS:client")
        return {"redis.tls_ca_file": self.path, "redis.tls_cert_file": certificate, "redis.tls_key_file": key}

    def server_options(self, port, **certificate):
        """For Redis or Sentinel, which then asks each client for a certificate."""
        certificate, key = self.issue(**certificate)
        files = ["--tls-ca-cert-file", self.path, "--tls-cert-file", certificate, "--tls-key-file", key]
        return ["--port", 0, "--tls-port", port, "--tls-replication", "yes", *files]


class TlsRedis(Redis):
    def __init__(self, folder, authority, *options, password=None, **certificate):
        port = free_port()
        super().__init__(folder, *authority.server_options(port, **certificate), *options, password=password)
        self.port, self.url = port, f"rediss://localhost:{port}"
