"""Prompts from code and from agents, host tools, and approval."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import new_id, wait_until


def audit(stack, **fields):
    def matching():
        records = stack.http.get("/v1/audit", params={"limit": 1000}).json()["records"]
        return [record for record in records if fields.items() <= record.items()]

    return wait_until(matching, f"an audit record with {fields}")


def test_a_prompt_outlives_its_socket_and_takes_one_valid_answer(stack):
    with stack.connect() as first:
        asking = first.create()
        execution = asking.start("ask_user('How many?', kind='number') * 2")
        asked = asking.wait("ask_user")
    session = stack.connect().attach(asking.name)
    assert session.info["prompts"] == [asked]
    assert session.refusal("answer", prompt=asked["prompt"], value="many")["code"] == "bad_request"
    session.request("answer", prompt=asked["prompt"], value=21.0)
    assert session.refusal("answer", prompt=asked["prompt"], value=1)["code"] == "conflict"
    assert session.finish(execution).result == "42"


def test_waiting_for_a_person_does_not_count_towards_a_timeout(session):
    outcome = session.run("ask_user('Go on?', default='yes', timeout=2.5)", timeout_s=2)
    assert (outcome.status, outcome.result) == ("ok", "'yes'")
    assert outcome.of_type("answered")[0]["outcome"] == "timeout"


def test_an_agent_asks_with_no_cell_running(session):
    question = {"id": new_id(), "question": "Which?", "options": ["red", "blue"]}
    session.request("ask_user", **question)
    asked = session.wait("ask_user", prompt=question["id"])
    assert (asked["kind"], asked["free_text"]) == ("choice", True)
    session.request("answer", prompt=question["id"], value="green")
    answered = session.wait("answered", prompt=question["id"])
    assert (answered["value"], answered["by"]["user"]) == ("green", "operator")
    assert session.request("ask_user", **question)["answered"] == answered
    assert "options" in session.refusal("ask_user", question="Which?", kind="multi")["message"]


def test_a_secret_is_in_no_event_record_or_log(stack, session):
    secret = new_id()
    assert session.run("from getpass import getpass; len(getpass())", [secret]).result == "16"
    audit(stack, session=session.name, action="answer", kind="secret")
    assert secret not in str(session.events) + stack.http.get("/v1/audit").text
    assert not [process for process in stack.processes if secret in process.log]


def test_stdin_takes_the_place_of_prompts(session):
    outcome = session.run("import sys; input(), sys.stdin.read()", stdin="one\ntwo\n")
    assert (outcome.result, outcome.of_type("ask_user")) == ("('one', 'two\\n')", [])


def test_code_calls_the_host_s_tools(client):
    session = client.create(tools=["lookup"])
    outcome = session.run("lookup('plum', limit=2), lookup()", [{"price": 3}, None], interactive=False)
    asked = outcome.of_type("ask_user")[0]
    assert (asked["kind"], asked["name"]) == ("tool", "lookup")
    assert asked["arguments"] == {"args": ["plum"], "kwargs": {"limit": 2}}
    assert outcome.result == "({'price': 3}, None)"
    execution = session.start("lookup()")
    prompt = session.wait("ask_user", execution=execution)["prompt"]
    session.request("answer", prompt=prompt, decline=True, reason="The shop is shut.")
    assert "The shop is shut." in session.finish(execution).error["evalue"]


@pytest.fixture
def user():
    return new_id()


def test_only_an_unrelated_token_of_the_user_approves(stack, user):
    agent, person = stack.make_token(user), stack.make_token(user)
    child = stack.http_as(agent["token"]).post(
        "/v1/tokens", json={"user": user, "scopes": ["approve", "watch"]}
    )
    session = stack.connect(agent["token"]).create(approval=True)
    execution = session.start("print('approved')")
    asked = session.wait("ask_user", kind="approval")
    assert "print('approved')" in asked["question"]
    answer = {"session": session.name, "prompt": asked["prompt"], "value": True}
    for token in (agent, child.json(), stack.make_token(user, ["answer", "watch"])):
        assert stack.connect(token["token"]).refusal("answer", **answer)["code"] == "forbidden"
    stack.connect(person["token"]).request("answer", **answer)
    assert session.finish(execution).stdout == "approved\n"
    audit(stack, action="approval", execution=execution, token_id=person["id"], outcome="approved")


def test_a_token_s_approval_gates_its_code_installs_and_writes(stack, user):
    agent = stack.make_token(user, approval=True)["token"]
    session = stack.connect(agent).create(dependencies=["six"])
    person = stack.connect(stack.make_token(user)["token"]).attach(session.name)
    execution = session.start("open('ran', 'w')")
    asked = person.wait("ask_user", execution=execution)
    assert asked["dependencies"] == ["six"]
    person.request("answer", prompt=asked["prompt"], value=False)
    outcome = session.finish(execution)
    assert (outcome.status, outcome.of_type("started")) == ("denied", [])

    http = stack.http_as(agent)
    for name, approve, status in (("no.txt", False, 404), ("yes.txt", True, 200)):
        url = f"/v1/sessions/{session.name}/files/{name}"
        with ThreadPoolExecutor() as pool:
            upload = pool.submit(http.put, url, content=b"data")
            asked = person.wait("ask_user", lambda event, name=name: name in event["question"])
            person.request("answer", prompt=asked["prompt"], value=approve)
            assert upload.result().is_success == approve
        assert http.get(url).status_code == status


def test_the_audit_and_the_log_name_each_execution(stack, session):
    done = session.run("1 / 0").done
    (record,) = audit(stack, action="execute", execution=done["execution"])
    assert record["code_sha256"] == hashlib.sha256(b"1 / 0").hexdigest()
    assert (record["user"], record["session"], record["outcome"]) == ("operator", session.name, "error")
    assert done["usage"].items() <= record.items()
    (line,) = [line for line in stack.worker.log.splitlines() if done["execution"] in line]
    assert json.loads(line)["session"] == session.name


def test_a_thread_s_prompt_stops_the_clock_only_while_the_cell_waits_for_it(session):
    session.value("import asyncio, threading, time")
    for own_business in ("while True: pass", "time.sleep(600)"):
        busy = session.run(f"threading.Thread(target=input).start()\n{own_business}", timeout_s=0.5)
        assert busy.status == "timeout"
    resting = session.start(
        "await asyncio.to_thread(ask_user, 'Ready?', default='late', timeout=1.5)", timeout_s=1
    )
    assert session.finish(resting).result == "'late'"
