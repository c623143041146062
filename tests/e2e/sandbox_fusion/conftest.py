import json
import subprocess
from pathlib import Path

import pytest
from harness import new_id, python_environment
from harness.programs import exclusive

HERE = Path(__file__).parent
VERL = "verl==0.9.1"


@pytest.fixture(scope="session")
def callers_python():
    python = python_environment("sandbox-fusion", HERE / "requirements.txt")
    install = [python.with_name("uv"), "pip", "install", "--quiet", "--system-certs", "--link-mode", "copy"]
    with exclusive("verl"):
        subprocess.run([*install, "--python", python, "--no-deps", VERL], check=True)
    return python


@pytest.fixture
def token(stack):
    return stack.make_token(new_id(), scopes=["execute"])["token"]


@pytest.fixture
def http(stack, token):
    return stack.http_as(token)


@pytest.fixture
def call(stack, token, callers_python):
    """Makes calls, each the name of a client's function and its arguments, with the token in the URL."""

    def call(*calls):
        command = [callers_python, HERE / "caller.py", stack.url.replace("//", f"//trainer:{token}@")]
        done = subprocess.run(command, input=json.dumps(calls), env={}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return call
