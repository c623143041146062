"""The tool for rLLM."""

import asyncio
import copy
import gc
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ROOT, new_id, wait_until
from harness.process import clean_environment
from kernelgate.rllm import KernelgateTool


@pytest.fixture(scope="module")
def stack(start_module_stack):
    """With numpy and pandas preloaded, which every stateless call imports."""
    return start_module_stack()


@pytest.fixture
def token(stack):
    return stack.make_token(new_id())["token"]


@pytest.fixture
def make_tool(stack, token):
    yield lambda **options: KernelgateTool(url=stack.url, token=token, **options)
    gc.collect()  # While their gateway is up.


def live_sessions(stack, token):
    return [entry["session"] for entry in stack.http_as(token).get("/v1/sessions").json()["sessions"]]


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda tool: pickle.loads(pickle.dumps(tool))])
def test_a_copy_has_the_same_settings_and_its_own_sessions(make_tool, clone):
    tool = make_tool(name="py", env={"GREETING": "hello"})
    tool("x = 1")
    other = clone(tool)
    assert other.name == "py"
    assert other("import os; os.environ['GREETING'], 'x' in globals()").output == "('hello', False)"
    del other
    gc.collect()
    assert tool("x").output == "1"


def test_sandboxes_are_taken_in_turn_or_by_id(make_tool):
    tool = make_tool(n_sandboxes=2)
    tool("mine = 'first'")
    tool("mine = 'second'")
    assert [tool("mine", id=id).output for id in (0, 0, 1, 3)] == ["'first'"] * 2 + ["'second'"] * 2
    tool._restart_sandbox(0)
    assert "NameError" in tool("mine", id=0).stderr and tool("mine", id=1).output == "'second'"
    assert asyncio.run(tool("1", use_async=True)).output == "1"


def test_threads_share_one_tool(stack, token, make_tool):
    tool = make_tool(n_sandboxes=3)
    with ThreadPoolExecutor(12) as threads:
        outputs = list(threads.map(lambda n: tool(f"print({n})").stdout, range(36)))
    assert outputs == [f"{n}\n" for n in range(36)] and len(live_sessions(stack, token)) == 3
    tool._kill_sandbox()
    tool._kill_sandbox()
    assert live_sessions(stack, token) == []


def test_the_model_sees_every_error(stack, token, make_tool):
    tool = make_tool()
    for code, expected in [
        ("print('before'); 1 / 0", "ZeroDivisionError"),
        ("def (", "SyntaxError"),
        ("input()", "EOFError"),
        ("import os; os._exit(1)", "crashed"),
        (None, "Sandbox Error"),
    ]:
        output = tool(code, timeout=60)
        assert expected in output.to_string() and str(output) == output.to_string()
    assert "Time Limit Exceeded." in tool("while True: pass", timeout=0.2).to_string()
    stack.http_as(token).delete(f"/v1/sessions/{live_sessions(stack, token)[0]}")
    assert "earlier variables are gone" in tool("1").to_string()
    assert "Unauthorized" in KernelgateTool(url=stack.url, token="wrong")("1").to_string()


def test_stateless_is_like_the_local_backend(stack, token, make_tool):
    tool = make_tool(stateless=True)
    assert tool("x = Counter('aab'); [x['a'], gcd(4, 6), int(np.sum([1, 2])), time() > 0]").output == [
        2,
        2,
        3,
        True,
    ]
    assert tool("[name in globals() for name in ('x', 'json', 'pd')]").output == [False, False, True]
    assert tool("list(range(2000))", timeout="60").output == list(range(2000))
    assert tool("from math import *\nif True:\n    return floor(5.5)").output == 5
    assert live_sessions(stack, token) == []


def test_a_collected_tool_closes_its_sessions(stack, token, make_tool):
    tool = make_tool(n_sandboxes=2)
    assert [tool("1").output, tool("2").output] == ["1", "2"]
    del tool
    gc.collect()
    wait_until(lambda: live_sessions(stack, token) == [], "its sessions to close")


@pytest.mark.timeout(50)  # Less than the client would try to reconnect for.
def test_collecting_a_tool_does_not_wait_for_a_gateway_that_is_gone(stack, token):
    gateway, others = stack.add_gateway(), set(threading.enumerate())
    tool = KernelgateTool(url=gateway.url, token=token)
    assert tool("1").output == "1"
    (thread,) = (thread for thread in set(threading.enumerate()) - others if thread.name == "kernelgate")
    gateway.kill()
    del tool
    gc.collect()
    thread.join(20)
    assert not thread.is_alive()
    assert len(live_sessions(stack, token)) == 1


def test_it_subclasses_an_installed_rllm_and_tidies_up_at_exit(stack, token, tmp_path):
    module = tmp_path / "rllm/tools/code_tools/code_tool.py"
    module.parent.mkdir(parents=True)
    module.write_text((ROOT / "client/src/kernelgate/rllm/stand_ins.py").read_text())
    program = """
from kernelgate.rllm import KernelgateTool
from rllm.tools.code_tools.code_tool import CodeTool
tool = KernelgateTool(name="mine")
print(isinstance(tool, CodeTool), tool.json["function"]["name"], tool(code="6 * 7"))
"""
    variables = {"KERNELGATE_URL": stack.url, "KERNELGATE_TOKEN": token, "PYTHONPATH": ROOT / "client/src"}
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=clean_environment(variables)
    )
    assert output == b"True mine 42\n" and live_sessions(stack, token) == []


AS_PROGRAMS = [
    "x = 5",
    "print('é', end=''); {'b': [1.5, None], 'a': (b'', {2, 1}, 1j)}",
    "import sys, json\nsys.setrecursionlimit(5000)\nif __name__ == '__main__':\n    print(json.dumps(gcd(4, 6)))",
    "print(np.arange(3) * 2)\nlist(range(2000))",
    "'hidden' ;",
    "repr = None\n'text'",
    "class Last:\n    def __del__(self): print('gone')\nlast = Last()",
    "if True:\n    return floor(5.5)",
    "print('before', end='')\nwhile True: pass",
]
AS_SESSIONS = [
    "print('before'); 1 / 0",
    "Counter('a' * 3 + string.ascii_letters)",
    "np.float64(1) / 0",
    "print(1 is 1)",
    "inf",
    "def (",
    "!echo shell",
    "display(1)",
    "print('__file__' in globals())",
    "sys.stderr.write('value: 1')",
    "raise SystemExit(0)",
    "pd.Series([1]).sum().item()",
    "random.random() < 2",
]


@pytest.mark.parametrize("code", AS_PROGRAMS + AS_SESSIONS)
def test_stateless_calls_are_programs_only_where_the_result_is_a_sessions(stack, token, make_tool, code):
    def call(**options):
        output = make_tool(stateless=True, **options)(code, timeout=1 if "while True" in code else 60)
        return vars(output) | {"metadata": output.metadata | {"usage": sorted(output.metadata["usage"])}}

    def were_cells():
        user = stack.http_as(token).get("/v1/me").json()["user"]
        records = stack.http.get("/v1/audit", params={"limit": 20}).json()["records"]
        return {bool(record.get("session")) for record in records if record["user"] == user}

    result = call()
    wait_until(lambda: (code in AS_SESSIONS) in were_cells(), "its record")
    assert any(were_cells()) == (code in AS_SESSIONS)
    assert result == call(labels={"any option": "asks for a session"})
