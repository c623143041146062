"""Tokens, scopes, share links, revocation, rates and the operator's routes."""

import hashlib
import socket

import pytest
from harness import BINARY, Process, new_id, wait_until
from websockets.exceptions import ConnectionClosed, InvalidStatus


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": []}, gateways=2)


def derive(stack, maker, **fields):
    return stack.http_as(maker["token"]).post("/v1/tokens", json=fields)


def close_code(client):
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            client.receive()
    return closed.value.rcvd.code


def test_a_token_is_hex_and_stored_only_as_a_hash(stack):
    made = stack.make_token("keeper", label="laptop")
    assert made["token"] == bytes.fromhex(made["token"]).hex()
    listed = stack.http.get("/v1/tokens?user=keeper").json()["tokens"]
    assert [(token["id"], token["label"], "token" in token) for token in listed] == [
        (made["id"], "laptop", False)
    ]

    stack.redis.db.config_set("rdbcompression", "no")
    stored = b"".join(stack.redis.db.dump(key) or b"" for key in stack.redis.db.scan_iter())
    assert hashlib.sha256(made["token"].encode()).hexdigest().encode() in stored
    assert made["token"].encode() not in stored and made["token"] not in stack.gateway.log


@pytest.mark.parametrize("token", ["wrong", "0" * 64])
def test_an_unknown_token_is_refused(stack, token):
    with pytest.raises(InvalidStatus, match="401"):
        stack.connect(token)


def test_users_do_not_see_each_other(stack):
    first, second = (stack.make_token(new_id())["token"] for _ in range(2))
    stack.connect(first).create(session="mine").run("x = 1")
    other = stack.connect(second)
    assert other.refusal("attach", session="mine")["code"] == "not_found"
    assert stack.http_as(second).get("/v1/sessions").json()["sessions"] == []
    assert other.create(session="mine").run("x").error["ename"] == "NameError"


def test_a_share_link_watches_one_session(stack):
    owner = stack.make_token(new_id())
    client = stack.connect(owner["token"])
    shared, _ = client.create(session="shared"), client.create(session="private")
    link = derive(stack, owner, scopes=["watch"], session="shared").json()["token"]
    guest = stack.gateways[1].connect(link)
    watched = guest.attach("shared")
    assert watched.finish(shared.start("print('hello')")).stdout == "hello\n"
    assert watched.refusal("execute", code="1")["code"] == "forbidden"
    assert guest.refusal("attach", session="private")["code"] == "not_found"
    assert [s["session"] for s in stack.http_as(link).get("/v1/sessions").json()["sessions"]] == ["shared"]


def test_a_token_makes_only_narrower_ones(stack):
    maker = stack.make_token("narrow", ["execute", "watch"], session="s", expires_in_s=1000, approval=True)
    child = derive(stack, maker, scopes=["watch"], expires_in_s=9999, approval=False).json()
    assert (child["user"], child["session"], child["approval"]) == ("narrow", "s", True)
    assert child["expires_at"] == maker["expires_at"]
    for wider in ({"scopes": ["approve"]}, {"user": "other"}, {"session": "other"}):
        assert derive(stack, maker, **{"scopes": ["watch"]} | wider).status_code == 403
    assert stack.http_as(child["token"]).delete(f"/v1/tokens/{maker['id']}").status_code == 404


def test_revoking_closes_sockets_and_streams_on_every_gateway(stack):
    parent = stack.make_token(new_id())
    child = derive(stack, parent, scopes=["watch"]).json()
    near, far = stack.connect(parent["token"]), stack.gateways[1].connect(child["token"])
    name = near.create().name
    with stack.gateways[1].http_as(child["token"]).stream("GET", f"/v1/sessions/{name}/events") as stream:
        stack.http.delete(f"/v1/tokens/{parent['id']}").raise_for_status()
        with pytest.raises(Exception, match="incomplete chunked read"):
            stream.read()
    assert (close_code(near), close_code(far)) == (1008, 1008)
    for gateway in stack.gateways:
        assert gateway.http_as(child["token"]).get("/v1/me").status_code == 401
    assert stack.http.get(f"/v1/tokens?user={parent['user']}").json()["tokens"] == []


def test_a_token_can_revoke_itself(stack):
    made = stack.make_token(new_id())
    assert stack.http_as(made["token"]).delete(f"/v1/tokens/{made['id']}").status_code == 200
    assert stack.http_as(made["token"]).get("/v1/me").status_code == 401


def test_expiry_closes_sockets(stack):
    token = stack.make_token(new_id(), expires_in_s=3)["token"]
    assert close_code(stack.connect(token)) == 1008
    assert stack.http_as(token).get("/v1/me").status_code == 401


def test_only_a_token_outside_the_submitters_line_approves(stack):
    agent = stack.make_token("careful", approval=True)
    session = stack.connect(agent["token"]).create()
    execution = session.start("print('approved')")
    answer = {
        "session": session.name,
        "prompt": session.wait("ask_user", kind="approval")["prompt"],
        "value": True,
    }
    for token in (agent, derive(stack, agent, scopes=["approve"]).json()):
        assert stack.connect(token["token"]).refusal("answer", **answer)["code"] == "forbidden"
    stack.connect(stack.make_token("careful", ["approve"])["token"]).request("answer", **answer)
    assert session.finish(execution).stdout == "approved\n"


def test_rate_and_quota_bind_one_user(stack):
    gateway = stack.add_gateway(
        {"auth.requests_per_s": 0.01, "auth.request_burst": 3, "quota.live_sessions": 1}
    )
    token = stack.make_token(new_id())["token"]
    client = gateway.connect(token)
    client.create()
    assert "quota" in str(client.refusal("create"))
    assert "auth.requests_per_s" in client.refusal("detach", session="s")["hint"]
    limited = gateway.http_as(token).get("/v1/me")
    assert (limited.status_code, limited.headers["retry-after"]) == (429, "1")
    assert gateway.http.get("/v1/me").status_code == 200


def test_no_token_is_needed_only_when_the_operator_says_so(stack):
    anyone = stack.add_gateway({"auth.disabled": True}).http_as(None)
    assert anyone.get("/v1/me").json()["user"] == "operator"
    assert anyone.get("/v1/me", headers={"Origin": "http://elsewhere.example"}).status_code == 403


@pytest.mark.parametrize(
    ("host", "flags", "advice"),
    [
        ("127.0.0.1", [], "--token"),
        ("127.0.0.1", ["--token", "secret\n"], "line break"),
        ("0.0.0.0", ["--set", "auth.disabled=true"], "loopback"),
        ("0.0.0.0", ["--token", "secret", "--set", "codebox.user=local"], "loopback"),
    ],
)
def test_a_gateway_that_would_be_open_or_locked_does_not_start(stack, tmp_path, host, flags, advice):
    with socket.create_server((host, 0)) as listener:
        command = [
            BINARY,
            "gateway",
            "--redis",
            stack.redis.url,
            "--listen",
            f"fd:{listener.fileno()}",
            *flags,
        ]
        process = Process(command, tmp_path / "log", pass_fds=[listener.fileno()]).start()
    try:
        assert process.wait() == 78 and advice in process.log
    finally:
        process.discard()


def test_the_audit_pages_and_names_who_did_what(stack):
    made = stack.make_token(new_id())
    stack.connect(made["token"]).create().run("6 * 7")
    stack.http.delete(f"/v1/tokens/{made['id']}")

    def mentions():
        records = stack.http.get("/v1/audit").json()["records"]
        return [record for record in records if made["id"] in str(record)]

    wait_until(lambda: len(mentions()) >= 3, "the audit")
    assert {"token_create", "token_revoke"} <= {record["action"] for record in mentions()}
    assert hashlib.sha256(b"6 * 7").hexdigest() in str(mentions())
    first = stack.http.get("/v1/audit?order=oldest&limit=1").json()
    second = stack.http.get(
        "/v1/audit", params={"order": "oldest", "limit": 1, "after": first["next"]}
    ).json()
    assert (
        first["records"] + second["records"]
        == stack.http.get("/v1/audit?order=oldest&limit=2").json()["records"]
    )


def test_the_operators_routes(stack):
    user = stack.http_as(stack.make_token(new_id())["token"])
    for method, path in [
        ("GET", "/metrics"),
        ("GET", "/v1/audit"),
        ("GET", "/v1/workers"),
        ("POST", "/v1/workers/worker1/drain"),
    ]:
        assert user.request(method, path).status_code == 403
    assert [worker["name"] for worker in stack.http.get("/v1/workers").json()["workers"]] == ["worker1"]
    assert stack.http.post("/v1/workers/nobody/drain").status_code == 404
    wait_until(lambda: 'worker="worker1"' in stack.http.get("/metrics").text, "the worker's metrics")
    samples = [line for line in stack.http.get("/metrics").text.splitlines() if not line.startswith("#")]
    assert "kernelgate_ready 1" in samples and all(line.startswith("kernelgate_") for line in samples)


def test_tokens_in_use_outlast_an_outage_but_not_their_records(start_stack):
    stack = start_stack(workers=0)
    used, unused = (stack.make_token("user")["token"] for _ in range(2))
    client = stack.connect(used)
    stack.redis.kill()
    assert stack.http_as(used).get("/v1/me").status_code == 200
    assert stack.http_as(unused).get("/v1/me").json()["error"]["code"] == "unavailable"
    assert "kernelgate_ready 0" in stack.http.get("/metrics").text
    stack.redis.start()
    assert close_code(client) == 1008


def test_a_token_that_needs_approval_cannot_get_it_from_its_own_family(stack):
    person = stack.make_token("family")
    agent = derive(stack, person, scopes=["execute", "watch", "approve"], approval=True).json()
    child, sibling = (
        derive(stack, agent, scopes=scopes).json() for scopes in (["execute", "watch"], ["approve"])
    )
    session = stack.connect(child["token"]).create()
    execution = session.start("1")
    answer = {"session": session.name, "prompt": session.wait("ask_user")["prompt"], "value": True}
    for token in (agent, sibling):
        assert stack.connect(token["token"]).refusal("answer", **answer)["code"] == "forbidden"
    stack.connect(person["token"]).request("answer", **answer)
    assert session.finish(execution).status == "ok"


@pytest.mark.parametrize("field", ["aproval", "expires_in", "delegated"])
def test_an_unknown_field_makes_no_token(stack, field):
    reply = stack.http.post("/v1/tokens", json={"scopes": ["watch"], field: True})
    assert reply.status_code == 400 and f"`{field}`" in reply.json()["error"]["message"]
