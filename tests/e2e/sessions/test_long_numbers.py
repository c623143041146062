"""A number keeps all its digits on the way to Python, whichever door it comes through."""

import subprocess

import pytest
from e2e.mcp.wire import ELICITS, LEGACY, MODERN, Wire, accept
from harness.jupyter import Channels
from harness.process import BINARY, TIMEOUT_S, clean_environment

NUMBERS = [2**53 + 1, 2**63, -(10**25) - 1]
ASK = f"[ask_user('n', kind='number') for _ in range({len(NUMBERS)})]"


def test_on_the_socket(session):
    outcome = session.run(ASK, NUMBERS)
    assert outcome.result == str(NUMBERS)
    assert [event["value_json"] for event in outcome.of_type("answered")] == [str(n) for n in NUMBERS]


def test_over_rest(stack, session):
    for number in NUMBERS:
        execution = session.start("ask_user('n', kind='number')")
        answer = {"value": number, "prompt": session.wait("ask_user", execution=execution)["prompt"]}
        stack.http.post(f"/v1/sessions/{session.name}/answer", json=answer).raise_for_status()
        assert session.finish(execution).result == str(number)


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_in_an_mcp_form(stack, version):
    mcp = Wire(stack, version, stack.token, ELICITS)
    assert mcp.value(ASK, answers=[accept(number) for number in NUMBERS]) == str(NUMBERS)
    assert (
        int(mcp.ok("ask_user", question="n", kind="number", answers=[accept(2**64 + 1)])["answer"])
        == 2**64 + 1
    )


def test_in_jupyter(stack):
    with Channels(stack, stack.http.post("/api/kernels").json()["id"]) as channels:
        request = channels.start(ASK, allow_stdin=True)
        for number in NUMBERS:
            while channels.receive()["type"] != "input_request":
                pass
            channels.send("input_reply", "stdin", value=str(number))
        assert channels.wait("execute_result", request)["content"]["data"]["text/plain"] == str(NUMBERS)


def test_at_a_terminal(stack):
    ran = subprocess.run(
        [BINARY, "run", "-c", f"print({ASK}, ask_user('n', kind='number', default=2**64 + 1))"],
        input="".join(f"{number}\n" for number in NUMBERS) + "\n",
        env=clean_environment({"KERNELGATE_URL": stack.url, "KERNELGATE_TOKEN": stack.token}),
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )
    assert ran.stdout == f"{NUMBERS} {2**64 + 1}\n", ran.stderr


def test_within_what_a_host_tool_returns(client):
    value = {"ids": NUMBERS, "value": "1" * 30, "share": 0.1}
    assert client.create(tools=["lookup"]).run("repr(lookup())", [value]).result == repr(repr(value))


def test_what_cannot_be_taken_leaves_the_prompt_open(session):
    execution = session.start("ask_user('n', kind='number')")
    prompt = session.wait("ask_user")["prompt"]
    assert "308 digits" in session.refusal("answer", prompt=prompt, value_json="9" * 400)["hint"]
    for text in ("", "1 2", '"1"', "NaN"):
        assert session.refusal("answer", prompt=prompt, value_json=text)["code"] == "bad_request"
    session.request("answer", prompt=prompt, value_json="9007199254740993.0")
    assert session.finish(execution).result == "9007199254740993"
