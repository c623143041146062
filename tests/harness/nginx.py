"""Real nginx with a file from deploy/nginx/, of which only addresses and paths are changed."""

import contextlib
import os
import shutil
import subprocess

from .process import ROOT, Process, wait_until

CERTIFICATE_REQUEST = (
    "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
)


@contextlib.contextmanager
def nginx_in_front(stack, name, port, changes=None):
    """Serves the stack's gateways with TLS on `port`, and gives the path of the certificate."""
    folder = stack.make_folder("nginx")
    certificate = folder / "fullchain.pem"
    subprocess.run(
        [*CERTIFICATE_REQUEST.split(), "-keyout", folder / "privkey.pem", "-out", certificate],
        check=True,
        capture_output=True,
    )

    site = (ROOT / "deploy/nginx" / name).read_text()
    for shipped, ours in {
        "server 127.0.0.1:8787;": "".join(f"server 127.0.0.1:{gateway.port};" for gateway in stack.gateways),
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/kernelgate": folder,
        "/var/log/nginx": folder,
        **(changes or {}),
    }.items():
        assert shipped in site
        site = site.replace(shipped, str(ours))
    scratch = "".join(
        f"{use}_temp_path {folder}/{use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        f"daemon off; pid {folder}/pid; events {{}} http {{ access_log off; {scratch}\n{site} }}"
    )
    program = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
    nginx = Process([program, "-e", "stderr", "-c", folder / "nginx.conf"], folder / "nginx.log").start()
    try:
        wait_until(lambda: (folder / "pid").exists() or not nginx.running, "nginx")
        assert nginx.running, nginx.log
        yield certificate
    finally:
        nginx.discard()
