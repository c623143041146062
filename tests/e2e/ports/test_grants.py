"""Who may give a port a URL, and when the URL ends."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2e.idle.idling import LIGHT
from harness import TIMEOUT_S, wait_until
from harness.ports import open_port, start_server
from websockets.exceptions import ConnectionClosed


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(LIGHT, gateways=2)


def listed(http, session):
    return http.get(f"/v1/sessions/{session.name}/ports").raise_for_status().json()["ports"]


def audited(stack, session):
    entries = stack.http.get("/v1/audit", params={"limit": 1000}).raise_for_status().json()["records"]
    return {(e["action"], e["port"]) for e in entries if e.get("session") == session.name and "port" in e}


def assert_ended(visitor):
    reply = visitor.get("/")
    assert reply.status_code == 404
    assert "expired or was revoked" in reply.json()["error"]["message"]


def test_each_grant_has_an_origin_of_its_own_that_is_stored_nowhere(stack, session, grant, visit):
    other = open_port(stack.http, session.name, 8000)
    assert other["url"] != grant["url"]
    label = re.fullmatch(rf"http://(\w+)\.localhost:{stack.gateway.port}", grant["url"])[1]
    assert visit(grant).get("/").status_code == visit(other, stack.gateway).get("/").status_code == 200
    assert_ended(visit({"url": grant["url"].replace(label, label[:20] + "0" * 32)}))

    db = stack.redis.db
    db.config_set("rdbcompression", "no")
    stored = b"".join(key + (db.dump(key) or b"") for key in db.scan_iter())
    assert grant["id"].encode() in stored
    assert label[20:].encode() not in stored
    assert not any(label[20:] in process.log for process in stack.processes)


def test_listing_and_revoking(stack, client, session, grant, visitor, visit):
    kept = open_port(stack.http, session.name, 8000)
    assert {each["id"]: each for each in listed(stack.http, session)} == {
        each["id"]: {name: value for name, value in each.items() if name != "url"} for each in (grant, kept)
    }
    assert stack.http.delete(f"/v1/sessions/{client.create().name}/ports/{grant['id']}").status_code == 404

    with visitor.websocket("/socket") as connection:
        stack.http.delete(f"/v1/sessions/{session.name}/ports/{grant['id']}").raise_for_status()
        with pytest.raises(ConnectionClosed):
            connection.recv(TIMEOUT_S)
    assert_ended(visitor)
    assert visit(kept).get("/").status_code == 200
    assert [each["id"] for each in listed(stack.http, session)] == [kept["id"]]
    assert stack.http.delete(f"/v1/sessions/{session.name}/ports/{grant['id']}").status_code == 404
    wait_until(lambda: audited(stack, session) == {("port_open", 8000), ("port_revoke", 8000)}, "the audit")


def test_a_grant_expires(stack, session, grant, visit):
    assert grant["expires_at"] - grant["created_at"] == 86_400_000
    brief = visit(open_port(stack.http, session.name, 8000, expires_in_s=0.3))
    wait_until(lambda: brief.get("/").status_code == 404, "the expiry")
    assert [each["id"] for each in listed(stack.http, session)] == [grant["id"]]


def test_a_grant_ends_with_its_token_and_that_ones_maker(stack, visit):
    parent = stack.make_token("ada", expires_in_s=3600)
    child = stack.http_as(parent["token"]).post("/v1/tokens", json={"scopes": ["execute"]}).json()
    owner = stack.make_token("ada")["token"]
    session = stack.connect(owner).create()
    grant = open_port(stack.http_as(child["token"]), session.name, start_server(session))
    assert (grant["made_by"], grant["expires_at"]) == (child["id"], parent["expires_at"])

    visitor = visit(grant)
    with visitor.websocket("/socket") as connection:
        stack.http.delete(f"/v1/tokens/{parent['id']}").raise_for_status()
        with pytest.raises(ConnectionClosed):
            connection.recv(TIMEOUT_S)
    assert_ended(visitor)
    assert listed(stack.http_as(owner), session) == []


def test_the_operators_grants_end_with_the_operators_token(stack, grant, visit):
    renewed = stack.add_gateway({"auth.token": "another"})
    stack.gateways.remove(renewed)
    try:
        assert_ended(visit(grant, renewed))
    finally:
        renewed.close_clients()
        renewed.close()


def test_a_grant_does_not_open_a_later_session_of_the_same_name(stack, client, session, visitor):
    assert visitor.get("/").status_code == 200
    session.request("close")
    assert_ended(visitor)
    again = client.create(session=session.name)
    start_server(again)
    assert_ended(visitor)
    assert listed(stack.http, again) == []


def test_who_may_ask(stack, client, session):
    route = f"/v1/sessions/{session.name}/ports"
    for token, status in [
        (None, 401),
        (stack.make_token("operator", ["watch", "answer"])["token"], 403),
        (stack.make_token("ada")["token"], 404),
        (stack.make_token("operator", session=client.create().name)["token"], 404),
        (stack.make_token("operator", session=session.name)["token"], 200),
    ]:
        assert stack.http_as(token).post(route, json={"port": 80}).status_code == status
    for body in ({}, {"port": 0}, {"port": 65536}, {"port": "80"}, {"port": 80, "expires_in_s": 3e7}):
        assert stack.http.post(route, json=body).status_code == 400
    assert session.refusal("port_connect", port=80)["code"] == "bad_request"


@pytest.mark.parametrize("approved", [True, False])
def test_a_token_that_needs_approval_waits_for_it(stack, session, visit, approved):
    start_server(session)
    http = stack.http_as(stack.make_token("operator", ["execute"], approval=True)["token"])
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(http.post, f"/v1/sessions/{session.name}/ports", json={"port": 8000})
        prompt = session.wait("ask_user")
        assert "port 8000" in prompt["question"]
        session.request("answer", prompt=prompt["prompt"], value=approved)
    assert asking.result().status_code == (200 if approved else 403)
    assert len(listed(stack.http, session)) == approved
    if approved:
        assert visit(asking.result().json()).get("/").status_code == 200


def test_a_gateway_with_no_wildcard_name_says_so(stack, session):
    reply = stack.http.post(
        f"/v1/sessions/{session.name}/ports", json={"port": 80}, headers={"Host": "10.0.0.1"}
    )
    assert reply.status_code == 409
    assert "ports.url" in reply.json()["error"]["hint"]
