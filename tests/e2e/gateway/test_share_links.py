"""A token for one session, when another session takes that name."""

import pytest
from harness import new_id


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": []})


def test_a_link_opens_no_later_session_of_the_same_name(stack):
    user, scopes = new_id(), ["execute", "watch", "answer"]
    owner = stack.connect(stack.make_token(user)["token"])
    first = owner.create(session="default")
    link = stack.make_token(user, scopes, session="default", later_sessions=False)
    assert link["incarnation"] == first.info["incarnation"]
    passed_on = stack.http_as(link["token"]).post("/v1/tokens", json={"scopes": scopes}).json()
    assert stack.connect(passed_on["token"]).attach("default").value("1") == "1"
    first.request("close")
    assert stack.connect(link["token"]).refusal("create", session="default")["code"] == "not_found"

    second = stack.connect(stack.make_token(user)["token"]).create(session="default")
    execution = second.start("open('a.txt', 'w').close(); input()")
    prompt = second.wait("ask_user")["prompt"]
    made_since = stack.http_as(link["token"]).post("/v1/tokens", json={"scopes": scopes}).json()
    for token in (link, passed_on, made_since):
        guest, http = stack.connect(token["token"]), stack.http_as(token["token"])
        requests = {
            "attach": {},
            "create": {},
            "variables": {},
            "execute": {"code": "1"},
            "answer": {"prompt": prompt, "value": "x"},
            "close": {},
        }
        for type, fields in requests.items():
            assert guest.refusal(type, session="default", **fields)["code"] == "not_found", type
        for path in ("", "/files/a.txt", "/events", f"/executions/{execution}"):
            assert http.get(f"/v1/sessions/default{path}").status_code == 404, path
        assert http.get("/v1/sessions").json()["sessions"] == []
        assert http.get("/v1/prompts").json()["prompts"] == []


def test_only_an_agents_token_follows_the_name_by_default(stack):
    user = new_id()
    stack.connect(stack.make_token(user)["token"]).create(session="work")
    agent = stack.connect(stack.make_token(user, session="work")["token"])
    guest = stack.connect(stack.make_token(user, ["watch"], session="work")["token"])
    agent.request("close", session="work")
    assert agent.create(session="work").value("1") == "1"
    assert guest.refusal("attach", session="work")["code"] == "not_found"


def test_a_token_made_before_its_session_goes_by_the_name(stack):
    token = stack.make_token(new_id(), session="later")
    assert "incarnation" not in token
    for _ in range(2):
        session = stack.connect(token["token"]).create(session="later")
        assert session.value("1") == "1"
        session.request("close")
