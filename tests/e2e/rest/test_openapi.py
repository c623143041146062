"""/openapi.json, checked against the server."""

import subprocess
from pathlib import Path

import pytest
from harness import python_environment

CHECKS = [
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
    "ignored_auth",
]

CONFIG = """
hooks = "hooks"

[parameters]
"path.session" = "{session}"

[checks.negative_data_rejection]
expected-statuses = ["4xx", "503"]
"""

# Generated requests run in one real session, never wait for a person, and never reach for packages or a network.
HOOKS = """
import schemathesis

@schemathesis.hook
def before_call(context, case, kwargs):
    if isinstance(case.body, dict):
        if isinstance(case.body.get("dependencies"), list) and all(
            isinstance(name, str) and 0 < len(name) <= 256 for name in case.body["dependencies"]
        ) and len(case.body["dependencies"]) <= 100:
            case.body["dependencies"] = []
        if case.path.endswith(("execute", "ask_user")) and case.body.get("timeout_s") is None:
            case.body["timeout_s"] = 0.05
        elif type(case.body.get("timeout_s")) in (int, float) and 1 < case.body["timeout_s"] <= 31536000:
            case.body["timeout_s"] = 0.05
"""


def test_the_document_has_the_request_table(stack):
    paths = stack.http.get("/openapi.json").json()["paths"]
    body = paths["/v1/sessions/{session}/execute"]["post"]["requestBody"]["content"]["application/json"][
        "schema"
    ]
    assert body["required"] == ["code"] and body["properties"]["code"]["maxLength"] == 1_000_000
    assert "/v1/sessions/{session}/attach" not in paths and "/v1/sessions/{session}/file_read" not in paths
    assert paths["/healthz"]["get"]["security"] == []


@pytest.mark.full
@pytest.mark.timeout(600)
def test_the_server_conforms(stack, session, tmp_path):
    python = python_environment("schemathesis", Path(__file__).with_name("requirements.txt"))
    (tmp_path / "hooks.py").write_text(HOOKS)
    (tmp_path / "schemathesis.toml").write_text(CONFIG.format(session=session.name))
    command = [python.with_name("schemathesis"), "run", f"{stack.url}/openapi.json", "--no-color"]
    command += ["--header", f"Authorization: Bearer {stack.token}", "--checks", ",".join(CHECKS)]
    command += [
        "--phases",
        "fuzzing",
        "--max-examples",
        "8",
        "--seed",
        "1",
        "--suppress-health-check",
        "all",
    ]
    # A stream that never ends, and the two that would end the session under test.
    command += ["--exclude-operation-id-regex", "^(follow_events|close|delete_session)$"]
    run = subprocess.run(
        command, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout[-12000:] + run.stderr
