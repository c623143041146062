"""The manual's way to single sign-on, with the real oauth2-proxy and a provider that takes anyone's word."""

import base64
import html
import json
import re
import secrets
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
import tomllib
from harness import wait_until
from harness.browser import Tab, chromium
from harness.nginx import nginx_in_front
from harness.process import ROOT, Process
from harness.programs import conda_program
from harness.stack import free_port
from playwright.sync_api import expect

pytestmark = pytest.mark.full

MANUAL = (ROOT / "docs/sign-on.md").read_text()


def encode(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def openssl(*words, input=None):
    return subprocess.run(["openssl", *words], input=input, capture_output=True, check=True).stdout


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Provider(BaseHTTPRequestHandler):
    """OpenID Connect, in which the code is the address. The server has a `url` and the path of a `key`."""

    def log_message(self, *_):
        pass

    def reply(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "text/html" if isinstance(body, str) else "application/json")
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def do_GET(self):
        target, url = urlsplit(self.path), self.server.url
        if target.path == "/authorize":
            query = {name: html.escape(value) for name, value in parse_qsl(target.query)}
            self.reply(
                f'<form action="{query["redirect_uri"]}"><input name="code" aria-label="Address">'
                f'<input type="hidden" name="state" value="{query["state"]}"><button>Go on</button></form>'
            )
        elif target.path == "/keys":
            modulus = openssl("rsa", "-in", self.server.key, "-noout", "-modulus").decode().split("=")[1]
            self.reply({"keys": [{"kty": "RSA", "e": "AQAB", "n": encode(bytes.fromhex(modulus))}]})
        else:
            places = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
            self.reply({"issuer": url} | {name: f"{url}/{path}" for name, path in places.items()})

    def do_POST(self):
        address = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))["code"]
        claims = {"iss": self.server.url, "aud": "kernelgate", "sub": address, "email": address}
        parts = ({"alg": "RS256"}, claims | {"exp": int(time.time()) + 3600})
        signed = ".".join(encode(json.dumps(part).encode()) for part in parts)
        signature = openssl("dgst", "-sha256", "-sign", self.server.key, input=signed.encode())
        self.reply({"access_token": "x", "token_type": "Bearer", "id_token": f"{signed}.{encode(signature)}"})


@pytest.fixture
def provider(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        server.url, server.key = f"http://127.0.0.1:{server.server_port}", tmp_path / "key.pem"
        openssl("genrsa", "-out", server.key, "2048")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.url
        server.shutdown()


@pytest.fixture
def front(start_stack, provider, tmp_path):
    port, proxy_port, secret = free_port(), free_port(), secrets.token_hex(32)
    url = f"https://localhost:{port}"
    auth = tomllib.loads(re.search(r"```toml\n(.*?)```", MANUAL, re.S)[1])["auth"] | {"proxy_secret": secret}
    settings = {f"auth.{name}": value for name, value in auth.items()}
    stack = start_stack(settings | {"gateway.public_url": url, "launcher.preload": []})
    flags = (
        re.search(r"^oauth2-proxy (.*?)```", MANUAL, re.S | re.M)[1]
        .replace("\\\n", "")
        .replace("4180", str(proxy_port))
        .replace("https://login.example.org", provider)
        .replace("https://kernelgate.example.org", url)
    )
    proxy = Process(
        [conda_program("oauth2-proxy", "oauth2-proxy"), *flags.split()],
        tmp_path / "oauth2-proxy.log",
        env={"OAUTH2_PROXY_CLIENT_SECRET": "x", "OAUTH2_PROXY_COOKIE_SECRET": secrets.token_hex(16)},
    ).start()
    try:
        wait_until(lambda: is_listening(proxy_port) or not proxy.running, "oauth2-proxy")
        assert proxy.running, proxy.log
        changes = {"127.0.0.1:4180": f"127.0.0.1:{proxy_port}", "THE-SAME-AS-auth.proxy_secret": secret}
        with nginx_in_front(stack, "sign-on.conf", port, changes):
            yield url
    finally:
        proxy.discard()


def sign_on(tab, address):
    tab.page.get_by_label("Address").fill(address)
    tab.button("Go on").click()
    expect(tab.light).to_be_visible()


def test_signing_on_and_out(front):
    with chromium() as browser:
        link = f"{front}/?{urlencode({'inbox': 'ada+lab@example.org/gone/0123456789/7'}, safe='/')}"
        tab = Tab(browser.new_context(ignore_https_errors=True), link)
        sign_on(tab, "Ada+lab@example.org")
        expect(tab.page.get_by_text("The session “gone” has ended")).to_be_visible()

        tab.page.goto(f"{front}/oauth2/sign_out")
        sign_on(tab, "bob@example.org")
        tab.expect_result("6 * 7", "42")

        tab.command("Sign out")
        tab.button("Sign in with OpenID Connect").click()
        sign_on(tab, "eve@example.org")
        tab.page.get_by_label("More", exact=True).click()
        expect(tab.page.get_by_text("Signed in as eve@example.org")).to_be_visible()
