"""The recipes in examples/frameworks, each with its real framework and two conversations of a scripted model."""

import json
from pathlib import Path

import pytest
from e2e.mcp.test_core import CORE
from harness import ROOT, wait_until
from harness.model import call, last_text, say

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

HERE = Path(__file__).parent
RECIPES = ROOT / "examples/frameworks"
# No result is in its code, which a framework may echo.
REMEMBER = "x = 6006; open('note.txt', 'w').write('7'); print(x + 1)"
RECALL = "print(x * int(open('note.txt').read()))"
LOOK = "import os; print(f\"sees-{'x' in globals()}-{os.path.exists('note.txt')}\")"
PLOT = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()"


def cell(code):
    return call("execute_code", code=code)


def script(model, step, *traps, end=say):
    """The first conversation leaves things, meets `traps` and finds them again. The second looks for them."""
    model.script(
        step(REMEMBER), *map(step, traps), step(RECALL), end("first done"), step(LOOK), end("second done")
    )


def shell(model, step):
    commands = {
        REMEMBER: "echo 6006 >/tmp/x; echo 7 >note.txt; echo $((6006 + 1))",
        RECALL: "echo $(($(cat /tmp/x) * $(cat note.txt)))",
        LOOK: "has() { [ -e $1 ] && echo True || echo False; }; echo sees-$(has /tmp/x)-$(has note.txt)",
    }
    script(model, lambda code: step(commands.get(code, code)), "cat missing")


def check(model, output):
    """Returns what the model was told about each trap."""
    _, remembered, *traps, recalled, _, looked = map(last_text, model.chats)
    assert "6007" in remembered and "42042" in recalled, "a conversation keeps its variables and files"
    assert "sees-False-False" in looked, "another conversation has neither"
    assert "first done" in output and "second done" in output
    return traps


def wait_for_none(sessions):
    wait_until(lambda: not sessions(), "the sessions to be closed")


def offered(model):
    return [tool["function"]["name"] for tool in model.chats[0]["tools"]]


def test_smolagents(python, model, run, sessions):
    def code(text):
        return say(f"Thought: go on.\n<code>\n{text}\n</code>")

    # The answer travels in an exception's value.
    script(model, code, "1 / 0", end=lambda text: code(f"final_answer('a' * 150000 + {text!r})"))
    output = run(python, RECIPES / "smolagents_agent.py", "One.", "Two.")
    assert "ZeroDivisionError" in check(model, output)[0]
    assert f"\n{'a' * 150000}first done\n" in output
    wait_for_none(sessions)


def test_langchain(python, model, run, sessions):
    script(model, cell, "open('table.csv', 'w').close(); print('y' * 50000)", "1 / 0")
    written, failed = check(model, run(python, RECIPES / "langchain_agent.py", "One.", "Two."))
    assert "Files made or changed: table.csv" in written and "read_output" in written
    assert "ZeroDivisionError" in failed and len(sessions()) == 2


def test_deepagents(python, model, run, sessions):
    script(model, cell)
    check(model, run(python, RECIPES / "deep_agent.py", "One.", "Two."))
    names = offered(model)
    assert len(set(names)) == len(names) and CORE | {"ls", "read_file", "write_file"} <= set(names)
    # It would hide one of its own tools behind ours, rather than offer both.
    own = "from deepagents import create_deep_agent as make; print(*make('openai:m').nodes['tools'].bound.tools_by_name)"
    theirs = set(run(python, "-c", own).split())
    assert {"read_file", "execute"} <= theirs and not theirs & CORE and len(sessions()) == 2


def test_pydantic_ai(python, model, run, sessions):
    script(model, cell, "1 / 0", "2 / 0", "3 / 0")
    failures = check(model, run(python, RECIPES / "pydantic_agent.py", "One.", "Two."))
    assert ["ZeroDivisionError" in failure for failure in failures] == [True] * 3 and len(sessions()) == 2


def test_openai_agents_over_mcp(openai_python, model, run, sessions):
    script(model, cell, "import time; time.sleep(8); print('slept', 2 * 4)")
    assert "slept 8" in check(model, run(openai_python, RECIPES / "openai_mcp_agent.py", "One.", "Two."))[0]
    assert set(offered(model)) == CORE and len(sessions()) == 2


def test_openais_sandbox_agent(openai_python, model, run, sessions):
    shell(model, lambda command: call("exec_command", cmd=command, yield_time_ms=120000))
    failed = check(model, run(openai_python, RECIPES / "openai_sandbox_agent.py", "One.", "Two."))[0]
    assert "No such file" in failed
    wait_for_none(sessions)


def test_autogen(python, model, run, sessions, tmp_path):
    script(model, lambda code: call("CodeExecutor", code=code), "1 / 0", PLOT)
    failed, plotted = check(model, run(python, RECIPES / "autogen_agent.py", "One.", "Two."))
    [plot] = tmp_path.glob("*.png")
    assert "ZeroDivisionError" in failed and plot.name in plotted and plot.read_bytes().startswith(b"\x89PNG")
    wait_for_none(sessions)


@pytest.fixture
def open_webui(open_webui_python, run):
    with_settings = "sh", "-ac", '. "$0" && exec "$@"', RECIPES / "open_webui.env"
    return lambda *arguments: run(*with_settings, open_webui_python, HERE / "drive_open_webui.py", *arguments)


def test_open_webui_as_a_tool_server(open_webui, model, sessions):
    saved, temporary = "0b1f6a52-3c1d-4e57-9a55-6a1f0c6f2b7e", "local:Zx-_9aQ"
    script(model, cell, "1 / 0")
    assert "ZeroDivisionError" in check(model, open_webui("chat", saved, temporary))[0]
    assert last_text(model.chats[-1]).count("sees-") == 1, "it appends structuredContent to the text"
    assert saved in sessions() and len(sessions()) == 2


def test_open_webuis_code_interpreter(open_webui, sessions):
    output = open_webui("interpret", f"{REMEMBER}\n{PLOT}", LOOK, "1 / 0")
    first, second, failed = map(json.loads, output.splitlines()[-3:])
    assert first["stdout"] == "6007" and first["result"].startswith("data:image/png;base64,")
    assert second["stdout"] == "sees-False-False" and "ZeroDivisionError" in failed["stderr"]
    wait_for_none(sessions)


def test_verl(python, model, run, sessions):
    script(model, lambda code: call("python", code=code), "print('before'); 1 / 0")
    [failed] = check(model, run(python, HERE / "drive_verl.py", RECIPES / "verl_tools.yaml", "One.", "Two."))
    assert failed.startswith("before\n") and "ZeroDivisionError" in failed
    assert offered(model) == ["python"]
    wait_for_none(sessions)


def test_rllm(python, model, run, sessions):
    shell(model, lambda command: say(f"```bash\n{command}\n```"))
    [failed] = check(model, run(python, RECIPES / "rllm_rollout.py", "One.", "Two."))
    assert "Exit code 1" in failed and "No such file" in failed
    wait_for_none(sessions)
