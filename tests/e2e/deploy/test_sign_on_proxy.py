"""The shipped nginx file for single sign-on, with a stand-in that answers as oauth2-proxy does."""

import html
import os
import secrets
import ssl
import threading
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest
from harness import TIMEOUT_S
from harness.browser import Tab, chromium, steady
from harness.nginx import nginx_in_front
from harness.ports import open_port, start_server
from harness.stack import free_port
from harness.webhook import Receiver
from playwright.sync_api import expect

FORGED = {"X-Forwarded-Email": "boss@example.org", "X-Auth-Request-Email": "boss@example.org"}


class SignOn(BaseHTTPRequestHandler):
    """The server's `people` has the address behind each cookie, and `seen` the headers of each request."""

    def log_message(self, *_):
        pass

    def reply(self, status, headers=None, page=""):
        self.send_response(status)
        for name, value in {"Content-Type": "text/html; charset=utf-8", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(page.encode())

    def do_GET(self):
        self.server.seen.append(self.headers)
        target = urlsplit(self.path)
        if target.path == "/oauth2/auth":
            cookie = SimpleCookie(self.headers["Cookie"]).get("_oauth2_proxy")
            address = cookie and self.server.people.get(cookie.value)
            self.reply(*((202, {"X-Auth-Request-Email": address}) if address else (401,)))
        elif target.path == "/oauth2/start":
            back = html.escape(self.headers["X-Auth-Request-Redirect"])
            fields = (
                f'<input name="address" aria-label="Address"><input type="hidden" name="back" value="{back}">'
            )
            self.reply(200, page=f'<form action="/oauth2/callback">{fields}<button>Go on</button></form>')
        elif target.path == "/oauth2/sign_out":
            gone = "_oauth2_proxy=; Path=/; Secure; Max-Age=0"
            self.reply(302, {"Location": self.headers["X-Auth-Request-Redirect"], "Set-Cookie": gone})
        else:
            form, cookie = dict(parse_qsl(target.query)), secrets.token_hex(8)
            self.server.people[cookie] = form["address"].encode().decode("latin-1")  # Headers are sent so.
            self.reply(
                302, {"Location": form["back"], "Set-Cookie": f"_oauth2_proxy={cookie}; Path=/; Secure"}
            )


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def front(start_module_stack, receiver):
    port, secret = free_port(), secrets.token_hex(32)
    stack = start_module_stack(
        {
            "gateway.public_url": f"https://localhost:{port}",
            "ports.url": f"https://*.ports.example.net:{port}",
            "auth.user_header": "X-Forwarded-Email",
            "auth.trusted_proxies": ["127.0.0.1"],
            "auth.proxy_secret": secret,
            "auth.sign_out_url": "/oauth2/sign_out",
            "notify.url": receiver.url,
            "notify.users": ["*"],
            "launcher.preload": [],
        }
    )
    stack.front_url = f"https://localhost:{port}"
    with ThreadingHTTPServer(("127.0.0.1", 0), SignOn) as stack.sign_on:
        stack.sign_on.people, stack.sign_on.seen = {}, []
        threading.Thread(target=stack.sign_on.serve_forever, daemon=True).start()
        changes = {
            "127.0.0.1:4180": f"127.0.0.1:{stack.sign_on.server_port}",
            "THE-SAME-AS-auth.proxy_secret": secret,
        }
        try:
            with nginx_in_front(stack, "sign-on.conf", port, changes) as certificate:
                stack.trust = ssl.create_default_context(cafile=certificate)
                yield stack
        finally:
            stack.sign_on.shutdown()


@pytest.fixture
def https(front):
    with httpx.Client(
        base_url=front.front_url, verify=front.trust, timeout=TIMEOUT_S, trust_env=False
    ) as https:
        yield https


def sign_on(https, address):
    https.get("/oauth2/callback", params={"address": address, "back": "/"})


def test_a_forged_header_is_replaced(front, https):
    assert https.get("/v1/me", headers=FORGED).status_code == 401
    for excuse in ({"X-API-Key": "x"}, {"Authorization": "Basic eDp5"}, {"Cookie": "kernelgate_sign_in_1=x"}):
        assert https.get("/v1/me", headers=FORGED | excuse).status_code == 401
    assert https.get("/v1/me?token=x", headers=FORGED).status_code == 401
    sign_on(https, "ada@example.org")
    assert https.get("/v1/me", headers=FORGED).json()["user"] == "ada@example.org"
    assert [headers for headers in front.sign_on.seen if "Kernelgate-Proxy-Secret" in headers] == []

    content = os.urandom(2_000_000)
    https.put("/v1/workspaces/default/files/big", content=iter([content])).raise_for_status()
    assert https.get("/v1/workspaces/default/files/big").content == content


def test_agents_and_ports_need_no_sign_on(front, https):
    token = front.make_token("bot")["token"]
    session = front.connect(token).create()
    host = open_port(front.http_as(token), session.name, start_server(session))["url"].removeprefix(
        "https://"
    )
    asked = len(front.sign_on.seen)
    assert https.get("/v1/me", headers=FORGED | {"Authorization": f"Bearer {token}"}).json()["user"] == "bot"
    assert https.get("/api/kernels", params={"token": token}).status_code == 200
    assert https.get("/v2/sandboxes", headers={"X-API-Key": token}).status_code == 200
    seen = https.get("/", headers=FORGED | {"Host": host, "Cookie": "_oauth2_proxy=x"}).json()["headers"]
    assert not {"x-forwarded-email", "kernelgate-proxy-secret", "cookie"} & set(seen)
    assert len(front.sign_on.seen) == asked


def test_a_guest_who_signs_out_is_led_to_the_sign_on(front, https):
    https.get("/", params={"token": front.make_token("bot")["token"]})
    assert "/oauth2/callback" not in https.get("/").text
    https.delete("/sign-in").raise_for_status()
    assert "/oauth2/callback" in https.get("/").text


def answer_sign_on(tab, address):
    tab.page.get_by_label("Address").fill(address)
    tab.button("Go on").click()
    expect(tab.light).to_be_visible()


def test_a_person_in_a_browser(front, https):
    with chromium() as browser:
        tab = Tab(
            browser.new_context(ignore_https_errors=True, permissions=["clipboard-read", "clipboard-write"]),
            front.front_url,
        )
        answer_sign_on(tab, "Grace+lab@example.org")
        tab.expect_result("6 * 7", "42")
        tab.wait_until_saved()
        tab.page.get_by_label("More", exact=True).click()
        expect(tab.page.get_by_text("Signed in as Grace+lab@example.org")).to_be_visible()

        tab.button("Tokens for agents").click()
        dialog = tab.page.get_by_role("dialog")
        dialog.get_by_label("Name").fill("laptop")
        tab.button("Make a token").click()
        token = dialog.get_by_label("Token", exact=True).input_value()
        dialog.get_by_role("button", name="Copy: Command").click()
        expect(dialog).to_contain_text("Copied")
        command = tab.page.evaluate("navigator.clipboard.readText()")
        assert f'"{front.front_url}/mcp?tools=core" --header "Authorization: Bearer {token}"' in command
        assert tab.serious_accessibility_findings() == []

        agent = {"Authorization": f"Bearer {token}"}
        assert https.get("/v1/me", headers=agent).json()["user"] == "grace+lab@example.org"
        hello = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "a", "version": "1"},
        }
        message = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
        assert "serverInfo" in https.post("/mcp?tools=core", json=message, headers=agent).text

        tab.button("Close").click()
        tab.command("Tokens for agents")
        expect(dialog.get_by_role("listitem")).to_contain_text("laptop: can run code")
        expect(dialog.get_by_label("Token", exact=True)).to_have_count(0)
        tab.button("Revoke").click()
        expect(dialog.get_by_role("listitem")).to_have_count(0)
        assert https.get("/v1/me", headers=agent).status_code == 401
        tab.button("Close").click()

        # A guest has no sign-on, and needs none, even on coming from another site.
        link = front.make_token("grace+lab@example.org", ["watch"], session=tab.session)["token"]
        guest = Tab(
            browser.new_context(ignore_https_errors=True),
            f"data:text/html,<a href={front.front_url}/?token={link}>Look</a>",
        )
        guest.page.get_by_text("Look").click()
        expect(guest.page.locator(".outputs")).to_have_text("42")

        # The tab must not go on as the next person in this browser.
        front.sign_on.people.update(dict.fromkeys(front.sign_on.people, "eve@example.org"))
        tab.page.evaluate("dispatchEvent(new Event('offline'))")  # It connects again, and asks who it is.
        expect(tab.page.get_by_text("Someone else has signed on")).to_be_visible()
        front.sign_on.people.clear()
        tab.button("Use single sign-on").click()
        answer_sign_on(tab, "grace+lab@example.org")
        expect(tab.cells.first).to_contain_text("6 * 7")
        assert tab.errors + guest.errors == []


def test_links_and_signing_out(front, receiver):
    address = "José+lab@example.org"
    agent = front.connect(front.make_token(address, approval=True)["token"]).create()
    execution = agent.start("6 * 7")
    colleague = front.connect(front.make_token("bob@example.org")["token"]).create()
    share = front.make_token("bob@example.org", ["watch"], session=colleague.name)["token"]
    colleague.run("'of Bob'")
    with chromium() as browser:
        link = receiver.wait(session=agent.name)[0].body["link"]
        tab = Tab(browser.new_context(ignore_https_errors=True), link)
        answer_sign_on(tab, address)
        steady(tab.button("Approve")).click()
        assert agent.finish(execution).result == "42"

        # A colleague's share link holds for that session, and the person is still themselves elsewhere.
        guest = tab.another(f"{front.front_url}/?token={share}&session={colleague.name}")
        expect(guest.page.locator(".outputs")).to_have_text("'of Bob'")
        tab.page.reload()
        expect(tab.page.get_by_text("This was already answered")).to_be_visible()
        guest.page.reload()
        expect(guest.page.locator(".outputs")).to_have_text("'of Bob'")

        other = tab.another(f"{front.front_url}/?inbox")
        expect(other.light).to_have_text("Connected")
        tab.button("Sign out").click()
        expect(tab.page.get_by_label("Address")).to_be_visible()
        for each in (other, guest):
            expect(each.button("Use single sign-on")).to_be_visible()
        assert tab.errors + guest.errors + other.errors == []
