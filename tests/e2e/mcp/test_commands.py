"""The tools exec, jobs and kill_job."""

from e2e.mcp.wire import MODERN, Wire, text_of
from harness import new_id


def test_exec_gives_the_output_and_exit_code_and_starts_the_session(mcp):
    result = mcp.call("exec", command="printf '\\033[31mout\\033[0m\\n'; touch made; echo err >&2; exit 2")
    assert result["isError"]
    assert sorted(text_of(result).splitlines()) == ["Exit code 2.", "err", "out"]
    found = result["structuredContent"]
    assert (found["status"], found["exit_code"], found["stdout"], found["stderr"]) == (
        "error",
        2,
        "out\n",
        "err\n",
    )
    assert "made" in text_of(mcp.call("execute_code", code="import os; os.listdir()"))
    assert "larger timeout_s" in text_of(mcp.call("exec", command="sleep 600", timeout_s=0.1))


def test_long_output_is_cut_and_read_in_pages(mcp):
    result = mcp.call("exec", command="seq 20000")
    assert "offset 0" in text_of(result) and text_of(result).endswith("20000\nExit code 0.")
    pages, page = [], {"next_offset": 0}
    while "next_offset" in page:
        page = mcp.call("jobs", job=result["structuredContent"]["job"], offset=page["next_offset"])[
            "structuredContent"
        ]
        pages.append(page["text"])
    assert "".join(pages).split() == [str(n) for n in range(1, 20001)]


def test_a_background_job_is_listed_killed_and_waited_for(mcp):
    job = mcp.call("exec", command="echo up; touch go; sleep 600", background=True)["structuredContent"][
        "job"
    ]
    mcp.call("exec", command="until [ -e go ]; do sleep 0.02; done")
    assert mcp.call("jobs", job=job)["structuredContent"]["status"] == "running"
    assert mcp.call("jobs")["structuredContent"]["jobs"][0]["job"] == job
    mcp.call("kill_job", job=job)
    ended = mcp.call("wait", execution=job)["structuredContent"]
    assert (ended["status"], ended["output"]) == ("killed", "up\n")
    assert mcp.call("jobs", job="none")["structuredContent"]["error"]["code"] == "not_found"


def test_a_command_that_needs_approval_returns_and_is_waited_for(stack):
    user = new_id()
    agent = Wire(stack, MODERN, stack.make_token(user, ["execute"], approval=True)["token"])
    person = stack.connect(stack.make_token(user)["token"])
    for approved in (True, False):
        waiting = agent.call("exec", command="echo ran")["structuredContent"]
        assert waiting["status"] == "waiting"
        assert (
            agent.call("wait", execution=waiting["job"], wait_s=0.05)["structuredContent"]["status"]
            == "waiting"
        )
        person.request(
            "answer", session=waiting["session"], prompt=waiting["prompt"]["prompt"], value=approved
        )
        if approved:
            person.attach(waiting["session"], after=0).wait("job_started")
        result = text_of(agent.call("wait", execution=waiting["job"]))
        assert ("ran\nExit code 0." if approved else "approval, that was not given") in result


def test_a_saved_tool_comes_before_a_newer_built_in_of_its_name(mcp):
    saved = mcp.call(
        "create_tool", name="jobs", description="Mine.", code="def run(args):\n    return 'my own'"
    )
    assert not saved.get("isError"), saved
    assert [tool["description"] for tool in mcp.request("tools/list")["tools"] if tool["name"] == "jobs"] == [
        "Mine."
    ]
    assert "my own" in text_of(mcp.call("jobs"))
