"""The official clients for Python and npm, and the official conformance scenarios."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from e2e.mcp.wire import LEGACY, MODERN, text_of
from harness import conda_program, node_project, python_environment

HERE = Path(__file__).parent
CELLS = [
    "runs = globals().get('runs', 0) + 1\nprint('working')\ninput('First?'), input('Second?'), runs",
    "from PIL import Image\nopen('a.txt', 'w').close()\nImage.new('RGB', (2, 2))",
    "1 / 0",
    "import os\nprint('a noisy picture')\nImage.frombytes('RGB', (600, 600), os.urandom(1080000))",
]


def check_client(command, mode, version, stack, token):
    arguments = [*command, mode, token, *(gateway.url for gateway in stack.gateways)]
    report = json.loads(subprocess.check_output(arguments, input=json.dumps(CELLS), text=True, timeout=150))
    asking, picture, failing, large = report["results"]
    assert report["version"] == version and "execute_code" in report["tools"]
    assert report["asked"] == ["First?", "Second?"] and "working" in report["progress"]
    assert asking["structuredContent"]["result"] == "('Ada', 'Ada', 1)"
    assert [item["type"] for item in picture["content"]] == ["text", "image", "resource_link"]
    assert failing["isError"] and "ZeroDivisionError" in text_of(failing)
    assert "a noisy picture" in text_of(large)
    assert "Session ID: default" in report["sessions"]


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("generation", "mode", "version"),
    [("legacy", "1.x", LEGACY), ("modern", "legacy", LEGACY), ("modern", "auto", MODERN)],
)
def test_the_python_client(stack, token, generation, mode, version):
    python = python_environment(f"mcp-{generation}", HERE / f"requirements-{generation}.txt")
    check_client([python, HERE / "python_client.py"], mode, version, stack, token)


@pytest.mark.timeout(900)
def test_the_first_npm_client(stack, token):
    check_client(["node", node_project(HERE / "npm") / "client.mjs"], "1.x", LEGACY, stack, token)


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.parametrize(("mode", "version"), [("legacy", LEGACY), ("auto", MODERN)])
def test_the_second_npm_client(stack, token, mode, version):
    command = [conda_program("nodejs=22", "node"), node_project(HERE / "npm") / "client.mjs"]
    check_client(command, mode, version, stack, token)


BOTH_ERAS = ["tools-list", "resources-list", "dns-rebinding-protection", "server-sse-multiple-streams"]
SCENARIOS = {
    LEGACY: [*BOTH_ERAS, "server-initialize", "server-session-lifecycle", "ping"],
    MODERN: [
        *BOTH_ERAS,
        "http-header-validation",
        "sep-2164-resource-not-found",
        "input-required-result-unsupported-methods",
        "caching",
        "server-stateless",
    ],
}


@pytest.fixture(scope="module")
def open_stack(start_module_stack):
    """The conformance tool cannot send a token."""
    return start_module_stack({"auth.disabled": True, "launcher.preload": []})


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.parametrize(("version", "scenario"), [(v, name) for v in SCENARIOS for name in SCENARIOS[v]])
def test_conformance(open_stack, tmp_path, version, scenario):
    project = node_project(HERE / "conformance")
    command = [conda_program("nodejs=22", "node"), project / "node_modules/.bin/conformance", "server"]
    command += ["--url", f"{open_stack.url}/mcp", "--spec-version", version, "--scenario", scenario]
    command += ["--expected-failures", project / "not-applicable.yml", "-o", tmp_path]
    run = subprocess.run(
        command, capture_output=True, text=True, timeout=150, env=os.environ | {"NO_COLOR": "1"}
    )
    assert run.returncode == 0, run.stdout + run.stderr
    [checks] = tmp_path.glob("**/checks.json")
    assert any(check["status"] == "SUCCESS" for check in json.loads(checks.read_text()))
