"""Prompts reach a person. Each answer arrives at another gateway than the call that asked."""

import pytest
from e2e.mcp.wire import ELICITS, LEGACY, MODERN, Wire, accept, text_of
from harness import new_id

COUNTED = "runs = globals().get('runs', 0) + 1\n"


@pytest.fixture
def asking(stack, version, token):
    return Wire(stack, version, token, ELICITS)


def test_each_kind_of_prompt_is_a_form_and_the_code_runs_once(asking):
    code = """[input('Name? '), ask_user('n', kind='number'), ask_user('ok', kind='confirm', default=True),
    ask_user('one', ['a', 'b']), ask_user('own', ['a', 'b']), ask_user('many', ['a', 'b'], kind='multi'), runs]"""
    own = {"action": "accept", "content": {"other": "c"}}
    answers = [accept("Ada"), accept(3), accept(False), accept("b"), own, accept(["a", "b"])]
    assert asking.value(COUNTED + code, answers=answers) == "['Ada', 3, False, 'b', 'c', ['a', 'b'], 1]"
    fields = [form["requestedSchema"]["properties"]["value"] for form in asking.forms]
    assert [field["type"] for field in fields] == ["string", "number", "boolean", "string", "string", "array"]
    assert asking.forms[0]["message"] == "Name? " and fields[2]["default"] and fields[3]["enum"] == ["a", "b"]


def test_a_wrong_answer_is_asked_for_again_and_a_refusal_raises(asking):
    assert asking.value("ask_user('n', kind='number')", answers=[accept("many"), accept(2)]) == "2"
    assert "not accepted" in asking.forms[1]["message"]
    assert (
        "EOFError" in asking.error("execute_code", code="input()", answers=[{"action": "decline"}])["message"]
    )


def test_a_dismissed_form_leaves_the_question_open(asking):
    waiting = asking.ok("execute_code", code=COUNTED + "input(), runs", answers=[{"action": "cancel"}])
    assert waiting["status"] == "waiting"
    assert (
        asking.ok("wait", execution=waiting["execution"], answers=[accept("late")])["result"] == "('late', 1)"
    )


def test_without_elicitation_the_result_names_the_prompt_and_wait_waits(stack, version, token, person):
    mcp = Wire(stack, version, token)
    result = mcp.call("execute_code", code=COUNTED + "print('hi'); input('First?'), input('Second?'), runs")
    first = result["structuredContent"]
    assert not result["isError"] and first["notebook_url"].endswith("/?session=default")
    assert all(
        part in text_of(result) for part in ["hi", "First?", first["notebook_url"], first["execution"]]
    )

    params = {"name": "wait", "arguments": {"execution": first["execution"]}}
    with mcp.stream(mcp.message("tools/call", params, progressToken=1)) as incoming:
        next(incoming)
        person.request("answer", session="default", prompt=first["prompt"]["prompt"], value="a")
        second = list(incoming)[-1]["result"]["structuredContent"]
    assert second["prompt"]["question"] == "Second?"
    assert mcp.ok("wait", wait_s=0.05)["prompt"]["question"] == "Second?"
    person.request("answer", session="default", prompt=second["prompt"]["prompt"], value="b")
    assert mcp.ok("wait", execution=first["execution"])["result"] == "('a', 'b', 1)"


def test_a_form_is_withdrawn_when_the_notebook_answers_first(stack, token, person):
    mcp = Wire(stack, LEGACY, token, ELICITS)
    with mcp.stream(mcp.tool_message("execute_code", code="input()")) as incoming:
        form = next(incoming)
        [prompt] = person.request("attach", session="default")["prompts"]
        person.request("answer", session="default", prompt=prompt["prompt"], value="there")
        withdrawal, response = incoming
    assert withdrawal["params"]["requestId"] == form["id"]
    assert response["result"]["structuredContent"]["result"] == "'there'"


def test_a_secret_is_never_asked_for_in_a_form(stack, version, token, person):
    code = "import getpass; len(getpass.getpass())"
    forms_only = Wire(stack, version, token, {"elicitation": {}})
    waiting = forms_only.ok("execute_code", code=code)
    assert waiting["status"] == "waiting" and not forms_only.forms

    def answer_in_the_notebook():
        person.request("answer", session="default", prompt=waiting["prompt"]["prompt"], value="hunter2")
        yield {"action": "accept"}

    with_pages = Wire(stack, version, token, ELICITS)
    assert with_pages.ok("wait", answers=answer_in_the_notebook())["result"] == "7"
    assert with_pages.forms[0]["mode"] == "url" and with_pages.forms[0]["url"].endswith("/?session=default")


def test_request_state_works_once_and_only_for_its_own_call(stack, token):
    mcp = Wire(stack, MODERN, token, ELICITS)
    call = mcp.tool_message("execute_code", code=COUNTED + "input()")
    interim = mcp.post(call).json()["result"]
    state, responses = interim["requestState"], dict.fromkeys(interim["inputRequests"], accept("x"))
    stranger = Wire(stack, MODERN, stack.make_token(new_id())["token"], ELICITS)
    for client, wrong in [
        (mcp, mcp.repeat(call, "0" * 32, responses)),
        (mcp, mcp.repeat(call, None, responses)),
        (mcp, mcp.repeat(mcp.tool_message("execute_code", code="2"), state, responses)),
        (stranger, mcp.repeat(call, state, responses)),
    ]:
        assert client.post(wrong).json()["error"]["code"] == -32602
    again = mcp.post(mcp.repeat(call, state, {})).json()["result"]
    assert again["inputRequests"] == interim["inputRequests"]
    right = mcp.repeat(call, again["requestState"], responses)
    assert text_of(mcp.post(right).json()["result"]) == "'x'"
    assert mcp.post(right).json()["error"]["code"] == -32602
    assert mcp.value("runs") == "1"


def test_many_questions_stay_within_a_clients_limit_of_rounds(stack, token):
    mcp = Wire(stack, MODERN, token, ELICITS)
    answers = iter([accept("x")] * 12)
    waiting = mcp.ok("execute_code", code="''.join(input() for _ in range(12))", answers=answers)
    assert waiting["status"] == "waiting" and len(mcp.forms) < 10
    assert mcp.ok("wait", execution=waiting["execution"], answers=answers)["result"] == repr("x" * 12)


def test_an_approval_is_never_sought_through_the_agent(stack, version):
    user = new_id()
    mcp = Wire(stack, version, stack.make_token(user, approval=True)["token"], ELICITS)
    person = stack.connect(stack.make_token(user)["token"])
    for tool, code in [("execute_code", "6 * 7"), ("run_temp_code", "def run(args): return 6 * 7")]:
        waiting = mcp.ok(tool, code=code)
        assert waiting["prompt"]["kind"] == "approval" and not mcp.forms
        person.request("answer", session=waiting["session"], prompt=waiting["prompt"]["prompt"], value=True)
        assert mcp.ok("wait", session=waiting["session"], execution=waiting["execution"])["result"] == "42"


def test_the_ask_user_tool(stack, asking, token, person):
    answered = asking.ok("ask_user", question="Which?", options=["a", "b"], answers=[accept("b")])
    assert (answered["status"], answered["answer"]) == ("answered", "b")
    assert asking.ok("ask_user", question="Why?", answers=[{"action": "decline"}])["status"] == "declined"

    plain = Wire(stack, asking.version, token)
    prompt = plain.ok("ask_user", question="How many?", kind="number")["prompt"]["prompt"]
    assert plain.ok("wait", prompt=prompt, wait_s=0.05)["status"] == "waiting"
    person.request("answer", session="default", prompt=prompt, value=5)
    assert plain.ok("wait", prompt=prompt)["answer"] == 5


def test_a_long_answer_arrives_whole(stack, asking, token, person):
    essay = "word " * 2000
    assert asking.ok("ask_user", question="Why?", answers=[accept(essay)])["answer"] == essay
    plain = Wire(stack, asking.version, token)
    prompt = plain.ok("ask_user", question="And?")["prompt"]["prompt"]
    person.request("answer", session="default", prompt=prompt, value=essay)
    assert plain.ok("wait", prompt=prompt)["answer"] == essay


def test_a_write_that_needs_approval_returns_a_link(stack):
    user = new_id()
    mcp = Wire(stack, MODERN, stack.make_token(user, approval=True)["token"])
    person = stack.connect(stack.make_token(user)["token"])

    def write(content, approved):
        waiting = mcp.ok("write_file", path="a.txt", content=content)
        assert waiting["notebook_url"].endswith("/?session=default")
        assert mcp.ok("wait", execution=waiting["execution"], wait_s=0.05)["status"] == "waiting"
        person.request("answer", session="default", prompt=waiting["prompt"]["prompt"], value=approved)
        return waiting["execution"]

    assert mcp.ok("wait", execution=write("x" * 3_000_000, True))["size"] == 3_000_000
    assert mcp.error("wait", execution=write("no", False))["code"] == "forbidden"
    assert mcp.ok("read_file", path="a.txt")["size"] == 3_000_000
    mcp.ok("write_file", path="open when the gateway stops", content="")
