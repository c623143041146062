"""Tokens, limits, policy, approval and the audit apply to programs."""

import base64
import hashlib

import pytest
from e2e.program_queue.calls import (
    ENDLESS,
    Call,
    add_worker,
    assert_all_ran,
    audited,
    await_waiting,
    fill,
    leave,
    metric,
    numbered,
    sleepers,
)
from harness import wait_until

SETTINGS = {
    "quota.open_programs": 8,
    "quota.open_programs_mb": 3,
    "limits.max_timeout_s": 1000,
    "limits.output_mb": 1,
    "limits.program_results_mb": 3,
    "policy.forbidden_imports": ["socket"],
    "policy.forbidden_commands": ["curl"],
}


@pytest.fixture(scope="module")
def stack(start_module_stack):
    stack = start_module_stack(SETTINGS, workers=0)
    add_worker(stack)
    return stack


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ({}, "bad_request", "either `code` or `command`"),
        ({"code": "", "command": ""}, "bad_request", "either `code` or `command`"),
        ({"code": 1}, "bad_request", "`code` must be a string"),
        ({"code": "", "stdin": "", "cases": [{}]}, "bad_request", "`stdin` belongs in each case"),
        ({"code": "", "cases": []}, "bad_request", "`cases` must not be empty"),
        ({"code": "", "cases": [{"stdin": 1}]}, "bad_request", "`cases[0].stdin` must be a string"),
        ({"code": "", "cases": [{"stdin": ""}] * 1001}, "too_large", "the limit is 1000"),
        ({"code": "", "cases": [{}] * 1000, "fetch": ["a"] * 21}, "too_large", "21000 files in all"),
        ({"code": "", "timeout_s": 0}, "bad_request", "`timeout_s` must be at least"),
        ({"code": "", "timeout_s": 1001}, "bad_request", "the operator's ceiling is 1000"),
        ({"code": "", "memory_mb": 20000}, "bad_request", "the operator's ceiling is 16384"),
        ({"code": "", "environment": "other"}, "bad_request", "No worker has the environment `other`"),
        ({"code": "", "files": {"a": "?"}}, "bad_request", "base64"),
        ({"code": "1\nimport socket"}, "policy", "line 2: importing socket is forbidden"),
        ({"command": "true\nls | curl"}, "policy", "line 2: the shell command curl is forbidden"),
        (
            {"command": "python a.py", "files": {"a.py": encoded("import socket")}},
            "policy",
            "forbidden (in a.py)",
        ),
        ({"code": "", "files": {"a.py": "////"}}, "policy", "a.py is not Python text"),
        ({"code": "", "files": {"a.py": encoded("#" * 1_100_000)}}, "too_large", "policy can check at most"),
        ({"code": "print('\\0' * 900_000)"}, "too_large", "pass 3 MB in all, as JSON"),
        ({"code": "print('x' * 900_000)", "cases": [{}] * 4}, "too_large", "pass 3 MB in all"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_says_why(stack, body, code, words):
    error = Call(stack.gateway, **body).error()
    assert error["code"] == code and words in error["message"], error


def test_a_syntax_error_is_a_verdict_under_a_policy(stack):
    [result] = Call(stack.gateway, code="(").reply()["results"]
    assert result["exit_code"] == 1 and "SyntaxError" in result["stderr"]


def test_endless_output_in_many_cases_gives_each_its_status(stack):
    results = Call(stack.gateway, code="while True: print('é' * 1000)", cases=[{}] * 7).reply()["results"]
    assert [result["status"] for result in results] == ["output"] * 7
    assert all(
        result["truncated_bytes"] > 800_000 and set(result["stdout"]) == {"é", "\n"} for result in results
    )


def test_a_program_without_a_timeout_gets_the_gateways(stack):
    gateway = stack.add_gateway({"gateway.execute_timeout_s": 0.1})
    assert Call(gateway, **ENDLESS).reply()["results"][0]["status"] == "timeout"


def test_a_full_queue_refuses_only_the_user_who_filled_it(stack):
    busy = fill(stack.gateway, stack.worker)
    calls = numbered(stack.gateway, 8 - len(busy))
    error = Call(stack.gateway, code="").error()
    assert error["code"] == "rate_limited" and error["hint"].endswith("quota.open_programs.")
    other = Call(stack.gateway, stack.make_token("other")["token"], code="print(1)")
    assert other.outputs() == ["1\n"]
    leave(busy)
    assert_all_ran(calls)


def test_the_queue_is_bounded_in_bytes_too(stack):
    first = Call(stack.gateway, stdin="x" * 2_000_000, **ENDLESS)
    wait_until(lambda: sleepers(stack.worker), "it to start")
    assert (
        Call(stack.gateway, code="", stdin="x" * 2_000_000)
        .error()["hint"]
        .endswith("quota.open_programs_mb.")
    )
    first.leave()
    wait_until(lambda: not sleepers(stack.worker), "it to end")
    assert Call(stack.gateway, code="", stdin="x" * 2_000_000).outputs() == [""]


@pytest.mark.parametrize("rights", [{"scopes": ["watch", "answer", "approve"]}, {"session": "only"}])
def test_a_token_needs_execute_and_more_than_one_session(stack, rights):
    token = stack.make_token("narrow", **rights)["token"]
    assert Call(stack.gateway, token, code="").error()["code"] == "forbidden"


def test_the_socket_does_not_know_the_requests_of_programs(client, session):
    assert {session.refusal(type, code="")["code"] for type in ("run", "approve_program")} == {"bad_request"}


def test_revoking_a_token_ends_its_programs(stack):
    token = stack.make_token("revoked")
    calls = [
        *fill(stack.gateway, stack.worker, token["token"]),
        Call(stack.gateway, token["token"], **ENDLESS),
    ]
    await_waiting(stack.gateway, 1)
    stack.http.delete(f"/v1/tokens/{token['id']}").raise_for_status()
    assert {call.error()["code"] for call in calls} == {"unauthorized"}
    wait_until(lambda: not sleepers(stack.worker), "them to end")


@pytest.mark.parametrize("decision", ["yes", "no", "leave", "revoke"])
def test_a_token_that_needs_approval_waits_for_a_person(stack, decision):
    user = f"watched-{decision}"
    agent, person = stack.make_token(user, approval=True), stack.http_as(stack.make_token(user)["token"])
    body = {
        "code": "print(6 * 7)",
        "files": {"a": encoded("a text"), "b": "////"},
        "cases": [{"stdin": "given"}],
    }
    call = Call(stack.gateway, agent["token"], **body)
    [prompt] = wait_until(lambda: person.get("/v1/prompts").json()["prompts"], "the prompt")
    assert {detail["title"]: detail["text"] for detail in prompt["details"]} == {
        "Its code": "print(6 * 7)",
        "Its file a": "a text",
        "Its file b, in base64": "////",
        "Its options": '{"cases":[{"stdin":"given"}]}',
    }
    path, answer = (
        f"/v1/sessions/{prompt['session']}/answer",
        {"prompt": prompt["prompt"], "value": decision != "no"},
    )
    assert stack.http_as(agent["token"]).post(path, json=answer | {"value": True}).status_code == 403
    assert metric(stack.gateway, "programs_waiting") == 1
    if decision == "leave":
        call.leave()
    elif decision == "revoke":
        stack.http.delete(f"/v1/tokens/{agent['id']}").raise_for_status()
        assert call.error()["code"] == "unauthorized"
    else:
        person.post(path, json=answer).raise_for_status()
        assert call.outputs() == ["42\n"] if decision == "yes" else call.error()["code"] == "forbidden"
    wait_until(lambda: not person.get("/v1/sessions").json()["sessions"], "the prompt's session to close")


def test_nobody_is_asked_to_approve_more_than_can_be_shown(stack):
    token = stack.make_token("watched", approval=True)["token"]
    assert Call(stack.gateway, token, code="", stdin="x" * 1_100_000).error()["code"] == "too_large"


def test_each_call_is_audited_and_counted(stack):
    token = stack.make_token("audited")
    assert Call(stack.gateway, token["token"], code="pass", cases=[{}] * 3, files={"a": ""}).outputs()
    record = audited(stack, user="audited", token_id=token["id"], outcome="exited", cases=3, worker="worker1")
    assert (record["code_sha256"], record["files_sha256"]) == (digest("pass"), digest('{"a":""}'))
    assert record["wall_ms"] > 0
    assert Call(stack.gateway, token["token"], command="curl").error()["code"] == "policy"
    assert audited(stack, user="audited", outcome="refused", refusal="policy")["code_sha256"] == digest(
        "curl"
    )
    assert metric(stack.gateway, 'program_calls_total{outcome="policy"') >= 1
    wait_until(lambda: metric(stack.gateway, "program_runs_total") >= 3, "the worker's count")


def test_the_route_is_in_the_openapi_document(stack):
    operation = stack.http.get("/openapi.json").json()["paths"]["/v1/run"]["post"]
    assert "cases" in operation["requestBody"]["content"]["application/json"]["schema"]["properties"]
