"""What a sign-in's cookie opens, and when it ends."""

import httpx
import pytest
from harness import new_id
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

# Gateways behind one address share their cookie's name.
SHARED = {"launcher.preload": [], "gateway.public_url": "http://kernelgate.test"}


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(SHARED, gateways=2)


class SignIn:
    """What a browser holds after signing in."""

    def __init__(self, gateway, token, replacing=None):
        headers = {"Cookie": replacing.cookie} if replacing else {}
        reply = httpx.post(f"{gateway.url}/sign-in", json={"token": token}, headers=headers, trust_env=False)
        assert reply.status_code == 204
        self.cookie = reply.headers["set-cookie"].split(";")[0]
        self.name, self.value = self.cookie.split("=")
        self.proof = reply.headers["sign-in-proof"]
        self.headers = {"Cookie": f"theme=dark; {self.cookie}", "Sign-In-Proof": self.proof}

    def ask(self, gateway, method="GET", path="/v1/me", headers=None, **options):
        headers = self.headers | (headers or {})
        return httpx.request(method, gateway.url + path, headers=headers, trust_env=False, **options)

    def socket(self, gateway, query=None, **options):
        query = f"?proof={self.proof}" if query is None else query
        url = f"ws{gateway.url.removeprefix('http')}/v1/ws{query}"
        return connect(url, additional_headers={"Cookie": self.cookie}, proxy=None, **options)


def expect_closed(socket):
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(timeout=20)
    assert closed.value.rcvd.code == 1008


def test_the_cookie_alone_opens_nothing(stack):
    browser, other = SignIn(stack, stack.token), SignIn(stack, stack.token)
    assert stack.token not in browser.cookie + browser.proof
    assert browser.ask(stack).json()["token_id"] == "operator"
    for headers in (
        {"Cookie": browser.cookie},
        {"Cookie": browser.cookie, "Sign-In-Proof": ""},
        {"Cookie": browser.cookie, "Sign-In-Proof": other.proof},
        {"Cookie": f"{browser.name}={stack.token}", "Sign-In-Proof": browser.proof},
        {"Cookie": f"kernelgate_token={stack.token}"},
        {"Sign-In-Proof": browser.proof},
        {"Authorization": f"Bearer {browser.value}"},
        {"Authorization": f"Bearer {browser.value[-64:]}"},
        {"Authorization": f"Bearer {browser.proof}"},
    ):
        reply = stack.http_as(None).post("/v1/tokens", json={"scopes": ["watch"]}, headers=headers)
        assert reply.status_code == 401, headers
    with pytest.raises(InvalidStatus, match="401"):
        browser.socket(stack, "")


def test_the_proof_in_a_files_address_only_reads_files(stack, session):
    browser = SignIn(stack, stack.token)
    path = f"/v1/sessions/{session.name}/files/a.txt"
    browser.ask(stack, "PUT", path, content=b"kept").raise_for_status()
    proof = browser.ask(stack, path="/sign-in").json()["file_proof"]
    holder = stack.http_as(None)
    holder.headers["Cookie"] = browser.cookie
    assert holder.get(path, params={"file_proof": proof}).text == "kept"
    assert holder.get(path).status_code == 401
    for query in ({"file_proof": proof}, {"proof": proof}):
        assert holder.delete(path, params=query).status_code == 401
        assert holder.get("/v1/me", params=query).status_code == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Origin": "http://localhost:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "elsewhere.example", "Origin": "http://elsewhere.example"}, 403),
    ],
)
def test_the_cookie_works_only_from_our_own_pages(stack, headers, status):
    assert SignIn(stack, stack.token).ask(stack, headers=headers).status_code == status


def test_an_allowed_origin_opens_the_socket_without_a_proof_but_nothing_else(stack):
    origin = "http://app.kernelgate.test"
    gateway = stack.add_gateway({"gateway.allowed_origins": [origin]})
    browser = SignIn(gateway, stack.token)
    with browser.socket(gateway, "", origin=origin) as socket:
        assert socket.response.status_code == 101
    headers = {"Cookie": browser.cookie, "Origin": origin}
    reply = gateway.http_as(None).post("/v1/tokens", json={"scopes": ["watch"]}, headers=headers)
    assert reply.status_code == 401


def test_the_cookie_is_named_for_its_port(stack):
    gateway = stack.add_gateway({"gateway.public_url": ""})
    assert SignIn(gateway, stack.token).name == f"kernelgate_sign_in_{gateway.port}"
    assert SignIn(stack, stack.token).name == "kernelgate_sign_in_80"


@pytest.mark.parametrize("user", ["operator", "someone"])
def test_signing_out_ends_that_sign_in_on_every_gateway(stack, user):
    token = stack.token if user == "operator" else stack.make_token(user)["token"]
    here, there = stack.gateways[:2]
    browser, other = SignIn(here, token), SignIn(here, token)
    with browser.socket(here) as near, browser.socket(there) as far:
        assert browser.ask(here, "DELETE", "/sign-in").status_code == 204
        expect_closed(near)
        expect_closed(far)
    assert [browser.ask(gateway).status_code for gateway in (here, there)] == [401, 401]
    assert other.ask(there).status_code == there.http_as(token).get("/v1/me").status_code == 200


def test_a_sign_in_and_the_tokens_made_through_it_end_with_their_makers(stack):
    first, narrower = stack.make_token(new_id()), {"scopes": ["watch"]}
    second = stack.http_as(first["token"]).post("/v1/tokens", json=narrower).json()
    browser, there = SignIn(stack, second["token"]), stack.gateways[1]
    third = browser.ask(there, "POST", "/v1/tokens", json=narrower).json()
    with browser.socket(there) as socket, there.connect(third["token"]) as client:
        stack.http.delete(f"/v1/tokens/{first['id']}").raise_for_status()
        expect_closed(socket)
        with pytest.raises(ConnectionClosed):
            client.receive()
    assert browser.ask(there).status_code == 401


def test_a_sign_in_ends_when_the_operators_token_is_changed(stack):
    operator, user = SignIn(stack, stack.token), SignIn(stack, stack.make_token(new_id())["token"])
    changed = stack.add_gateway({"auth.token": "another"})
    assert [browser.ask(changed).status_code for browser in (operator, user)] == [401, 200]


def test_a_sign_in_made_without_tokens_opens_no_gateway_that_has_them(stack):
    assert SignIn(stack.add_gateway({"auth.disabled": True}), "anything").ask(stack).status_code == 401


def test_signing_in_again_keeps_the_same_tokens_sign_in_and_ends_anothers(stack):
    first = SignIn(stack, stack.token)
    assert SignIn(stack, stack.token, replacing=first).headers == first.headers
    SignIn(stack, stack.make_token(new_id())["token"], replacing=first)
    stack.http.get("/v1/tokens").raise_for_status()  # Redis has now answered all that came before.
    assert first.ask(stack).status_code == 401


def test_the_oldest_sign_in_makes_room_but_not_for_a_guest(stack):
    gateway, user = stack.add_gateway({"auth.max_tokens_per_user": 2}), new_id()
    own, link = (stack.make_token(user, **fields)["token"] for fields in ({}, {"session": "shared"}))
    browsers = [SignIn(gateway, token) for token in (own, link, link, link)]
    assert sorted(browser.ask(gateway).status_code for browser in browsers[1:]) == [200, 200, 401]
    assert [browsers[at].ask(gateway).status_code for at in (0, 3)] == [200, 200]


def test_a_person_can_sign_in_while_redis_is_full(start_stack):
    stack = start_stack(workers=0)
    token = stack.make_token("user")["token"]
    stack.redis.db.config_set("maxmemory", 1)
    assert SignIn(stack.gateway, token).ask(stack.gateway).json()["user"] == "user"


def test_a_token_may_be_the_password_of_basic_authentication(stack):
    def ask(path="/v1/me", **options):
        return httpx.get(stack.url + path, trust_env=False, **options)

    token = stack.make_token("trainer")["token"]
    for name in ("anything", ""):
        assert ask(auth=(name, token)).json()["user"] == "trainer"
    assert ask("/api/kernels", auth=("", token)).json() == []
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    assert httpx.post(f"{stack.url}/mcp", json=ping, auth=("", token), trust_env=False).status_code != 401
    for header in ({"Origin": "http://elsewhere.example"}, {"Host": "elsewhere.example"}):
        assert ask(auth=("", token), headers=header).status_code == 403

    refused = [ask(), ask(auth=(token, "")), ask(auth=("", "wrong")), ask(auth=("", f"{token}\0more"))]
    refused += [ask(headers={"Authorization": f"Basic {text}".strip()}) for text in ("", "!", "bm8gY29sb24=")]
    for reply in refused:
        assert reply.status_code == 401 and "basic" not in reply.headers.get("www-authenticate", "").lower()
    assert token not in stack.gateway.log


def test_a_sign_in_works_behind_a_proxy_that_has_its_own_password(stack):
    assert SignIn(stack, stack.token).ask(stack, auth=("me", "for the proxy")).json()["user"] == "operator"
