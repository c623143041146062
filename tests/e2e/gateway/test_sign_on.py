"""The gateway's side of single sign-on. The tests play the proxy, from a loopback address that is trusted."""

import secrets
import subprocess

import httpx
import pytest
from harness import BINARY, TIMEOUT_S, Client, new_id, wait_until
from harness.ports import Visitor, open_port, start_server
from harness.process import clean_environment, setting_flags
from websockets.exceptions import ConnectionClosed, InvalidStatus

HEADER = "X-Person"  # One that ports.strip_headers does not list.
SECRET = secrets.token_hex(16)
SETTINGS = {"auth.user_header": HEADER, "auth.trusted_proxies": ["fd00::/8", "127.0.0.0/30"]}


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(SETTINGS | {"auth.proxy_secret": SECRET, "launcher.preload": []})


@pytest.fixture
def address():
    return f"ada.{new_id()}+lab@example.org"


def vouched(name):
    return {HEADER: name.encode(), "Kernelgate-Proxy-Secret": SECRET}


@pytest.fixture
def sign_on(stack):
    def sign_on(name):
        http = stack.http_as(None)
        http.headers = vouched(name)
        return http

    return sign_on


def socket_of(gateway, name, **headers):
    return Client(
        gateway.url, None, additional_headers={HEADER: name, "Kernelgate-Proxy-Secret": SECRET} | headers
    )


def run(http, code, session="work"):
    reply = http.post(f"/v1/sessions/{session}/execute", json={"code": code}).raise_for_status().json()
    assert reply["status"] == "ok", reply
    return reply["stdout"]


def refusal(reply):
    return reply.status_code, reply.json()["error"]["message"]


def test_a_person_has_the_ordinary_scopes(sign_on, address):
    person = sign_on(address.upper())
    me = person.get("/v1/me").json()
    assert (me["user"], set(me["scopes"])) == (address, {"execute", "watch", "answer", "approve"})
    assert person.get("/v1/audit").status_code == 403
    assert person.get("/v1/sessions?user=operator").status_code == 403
    for more in ({"scopes": ["admin"]}, {"scopes": ["watch"], "user": "bob@example.org"}):
        assert person.post("/v1/tokens", json=more).status_code == 403


def test_only_the_proxy_is_believed(stack, address):
    def ask(source, headers):
        with httpx.Client(transport=httpx.HTTPTransport(local_address=source), timeout=TIMEOUT_S) as http:
            return http.get(f"{stack.url}/v1/me", headers=headers)

    assert ask("127.0.0.3", vouched(address)).json()["user"] == address
    status, message = refusal(ask("127.0.0.4", vouched(address) | {"X-Forwarded-For": "127.0.0.1"}))
    assert status == 401 and "not believed from 127.0.0.4" in message
    for secret in ({}, {"Kernelgate-Proxy-Secret": SECRET[::-1]}):
        status, message = refusal(ask("127.0.0.1", {HEADER: address} | secret))
        assert status == 401 and "auth.proxy_secret" in message and SECRET not in message
    assert SECRET not in stack.gateway.log


def test_the_header_means_nothing_by_default(stack, address):
    gateway = stack.add_gateway({"auth.user_header": ""})
    assert gateway.http_as(None).get("/v1/me", headers=vouched(address)).status_code == 401


@pytest.mark.parametrize(
    ("values", "status", "words"),
    [
        (["ada@example.org", "ada@example.org"], 400, "more than once"),
        (["", "ada@example.org"], 400, "more than once"),
        ([""], 400, "is empty"),
        (["Ada <ada@example.org>"], 400, "e-mail address"),
        (["../ada"], 400, "e-mail address"),
        (["ada:work"], 400, "e-mail address"),
        ([b"\xff@example.org"], 400, "e-mail address"),
        (["a" * 250 + "@example.org"], 400, "e-mail address"),
        (["ada~" + "0" * 32], 400, "e-mail address"),
        (["operator"], 403, "operator"),
        (["Operator"], 403, "operator"),
    ],
)
def test_a_bad_header_is_refused(stack, values, status, words):
    headers = [("Kernelgate-Proxy-Secret", SECRET), *((HEADER, value) for value in values)]
    got, message = refusal(stack.http_as(None).get("/v1/me", headers=headers))
    assert got == status and words in message


def test_a_token_is_what_counts(stack, sign_on, address):
    person, token = sign_on(address), stack.make_token("bot", ["watch"])["token"]
    assert person.get("/v1/me", headers={"Authorization": f"Bearer {token}"}).json()["user"] == "bot"
    assert person.get("/v1/me", auth=("me", token)).json()["user"] == "bot"
    assert person.get("/v1/me", auth=("ada", "a password for the proxy")).json()["user"] == address
    for wrong in (
        {"Authorization": "Bearer " + "0" * 64},
        {"Authorization": "Bearer"},
        {"Sign-In-Proof": "0"},
    ):
        assert person.get("/v1/me", headers=wrong).status_code == 401

    proof = person.post("/sign-in", json={"token": token}).headers["Sign-In-Proof"]
    assert person.get("/v1/me", headers={"Sign-In-Proof": proof}).json()["user"] == "bot"
    assert person.get("/v1/me").json()["user"] == address


def test_other_sites_are_refused(stack, sign_on, address):
    person = sign_on(address)
    for headers in (
        {"Origin": "https://elsewhere.example"},
        {"Origin": "null"},
        {"Host": "rebound.example"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert person.get("/v1/sessions", headers=headers).status_code == 403, headers
        assert person.post("/v1/tokens", json={"scopes": ["watch"]}, headers=headers).status_code == 403
    with pytest.raises(InvalidStatus, match="403"):
        socket_of(stack, address, Origin="https://elsewhere.example")
    with socket_of(stack, address, Origin=stack.url) as client:
        assert client.refusal("attach", session="missing")["code"] == "not_found"
    assert person.get("/v1/me", headers={"Signed-On-As": "bob@example.org"}).status_code == 401


def test_addresses_are_apart_everywhere(stack, sign_on):
    long = "a" * 64 + "@example."
    addresses = [
        *("k.l@example.org", "kl@example.org", "k+l@example.org", "k%2bl@example.org", "k/l@example.org"),
        *(
            "\N{KELVIN SIGN}l@example.org",
            "o'k@example.org",
            "operator@example.org",
            f"{long}org",
            f"{long}net",
        ),
    ]
    people = {address: sign_on(address) for address in addresses}
    for address, person in people.items():
        person.put("/v1/workspaces/default/files/mine", content=address).raise_for_status()
    names = {address: person.get("/v1/me").json()["user"] for address, person in people.items()}
    assert len(set(names.values())) == len(addresses)
    for address, person in people.items():
        assert person.get("/v1/workspaces/default/files/mine").text == address
        assert [each["workspace"] for each in person.get("/v1/workspaces").json()["workspaces"]] == [
            "default"
        ]

    first, second = f"{long}org", "o'k@example.org"
    for address in (first, second):
        people[address].post(
            "/v1/sessions", json={"session": "work", "workspace": "default"}
        ).raise_for_status()
        run(people[address], "me = open('mine').read()")
        people[address].post("/v1/sessions/work/pause").raise_for_status()
    for address in (first, second):
        assert run(people[address], "print(me, end='')") == address
    assert people[f"{long}net"].get("/v1/sessions").json()["sessions"] == []
    assert {names[first], second} <= {each["user"] for each in stack.http.get("/v1/users").json()["users"]}

    for spelling in (first, first.upper(), names[first]):
        listed = stack.http.get("/v1/sessions", params={"user": spelling}).json()["sessions"]
        assert [each["session"] for each in listed] == ["work"]
    stack.http.delete("/v1/sessions/work", params={"user": first}).raise_for_status()
    wait_until(lambda: people[first].get("/v1/sessions/work").status_code == 404, "the session to end")
    assert run(people[second], "print(me, end='')") == second

    def audited():
        return {
            (r["action"], r["user"], r.get("owner")) for r in stack.http.get("/v1/audit").json()["records"]
        }

    wanted = {("execute", second, None), ("close_session", "operator", names[first])}
    wait_until(lambda: wanted <= audited(), "the audit")


def test_a_person_manages_only_their_own_tokens_and_approves_their_work(stack, sign_on, address):
    person, other = sign_on(address), sign_on(f"other.{address}")
    made = person.post("/v1/tokens", json={"scopes": ["execute", "watch"], "approval": True}).json()
    assert [token["id"] for token in person.get("/v1/tokens").json()["tokens"]] == [made["id"]]
    assert other.get("/v1/tokens").json()["tokens"] == []
    assert other.delete(f"/v1/tokens/{made['id']}").status_code == 404

    session = stack.connect(made["token"]).create()
    execution = session.start("6 * 7")
    answer = {"prompt": session.wait("ask_user")["prompt"], "value": True}
    sibling = person.post("/v1/tokens", json={"scopes": ["approve"], "approval": True}).json()["token"]
    assert stack.http_as(sibling).post(f"/v1/sessions/{session.name}/answer", json=answer).status_code == 403
    person.post(f"/v1/sessions/{session.name}/answer", json=answer).raise_for_status()
    assert session.finish(execution).result == "42"

    person.delete(f"/v1/tokens/{made['id']}").raise_for_status()
    assert stack.http_as(made["token"]).get("/v1/me").status_code == 401


def test_a_port_sees_nothing_of_the_sign_on(stack, sign_on, address):
    with socket_of(stack, address) as client:
        session = client.create()
        url = open_port(sign_on(address), session.name, start_server(session))["url"]
    sent = vouched(address) | {
        "Authorization": "Bearer the.providers.token",
        "Cookie": "_oauth2_proxy=s; own=1",
    }
    with Visitor(stack.gateway, url) as visitor:
        seen = visitor.get("/v1/me", headers=sent).json()["headers"]
    assert seen["cookie"] == "own=1"
    assert not {HEADER.lower(), "kernelgate-proxy-secret", "authorization"} & set(seen)


def test_a_socket_must_pass_the_proxy_again(stack, address):
    gateway = stack.add_gateway({"auth.sign_on_socket_s": 0.1, "gateway.ping_interval_s": 1})
    with socket_of(gateway, address) as client, pytest.raises(ConnectionClosed) as closed:
        client.receive()
    assert closed.value.rcvd.code == 1012 and "sign-on" in closed.value.rcvd.reason


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"auth.trusted_proxies": []}, "needs auth.trusted_proxies"),
        ({"auth.trusted_proxies": ["proxy.example.org"]}, "proxy.example.org"),
        ({"auth.trusted_proxies": ["0.0.0.0/0"]}, "anyone could name any user"),
        ({"auth.user_header": "X-Email:"}, "must name a header"),
        ({"auth.disabled": True}, "auth.disabled"),
        ({"auth.proxy_secret": "short"}, "at least 16"),
        ({"auth.sign_out_url": "oauth2/sign_out"}, "auth.sign_out_url must start"),
        ({"sandbox.tier": "none"}, "Set auth.proxy_secret"),
        ({"sandbox.network": True, "sandbox.network_allow": ["127.0.0.1:5432"]}, "Set auth.proxy_secret"),
    ],
)
def test_unsafe_settings_stop_the_gateway(stack, settings, words):
    flags = setting_flags({"redis.url": stack.redis.url, "auth.token": stack.token} | SETTINGS | settings)
    ended = subprocess.run(
        [BINARY, "gateway", "--listen", "127.0.0.1:0", *flags],
        env=clean_environment(None),
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )
    assert ended.returncode == 78 and words in ended.stderr
