import select
import socket
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, new_id, python_environment
from harness.model import ScriptedModel
from harness.programs import locked_python

HERE = Path(__file__).parent
RECIPES = ROOT / "examples/frameworks"


@pytest.fixture(scope="module")
def stack(start_module_stack):
    """Offline, so that a framework which made a session download something would fail."""
    return start_module_stack({"packages.offline": True})


@pytest.fixture(scope="session")
def python():
    return locked_python(HERE / "requirements.txt")


@pytest.fixture(scope="session")
def openai_python():
    return python_environment("openai-agents", HERE.parent / "e2b/requirements-agents.txt")


@pytest.fixture(scope="session")
def open_webui_python():
    return locked_python(HERE / "requirements-open-webui.txt")


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def token(stack):
    return stack.make_token(new_id())["token"]


@pytest.fixture
def sessions(stack, token):
    return lambda: [entry["session"] for entry in stack.http_as(token).get("/v1/sessions").json()["sessions"]]


@pytest.fixture
def run(stack, token, model, tmp_path):
    """Runs a command among the recipes, and returns its output. Any call beyond loopback would go to our proxy."""
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        environment = {
            "KERNELGATE_URL": stack.url,
            "KERNELGATE_TOKEN": token,
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": "none",
            "MODEL": "scripted",
            "E2B_DOMAIN": f"localhost:{stack.gateway.port}",
            "HF_HUB_OFFLINE": "1",
            "LANGSMITH_TRACING": "false",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "WEBUI_SECRET_KEY": "none",
            "DATA_DIR": str(tmp_path),
            "HOME": str(tmp_path),
            "PYTHONPATH": f"{ROOT}/client/src:{RECIPES}",
        }
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        for name, value in {
            "http_proxy": address,
            "https_proxy": address,
            "no_proxy": "127.0.0.1,localhost",
        }.items():
            environment |= {name: value, name.upper(): value}

        def run(*command):
            done = subprocess.run(
                command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=300
            )
            assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]
            assert not select.select([proxy], [], [], 0)[0], proxy.accept()[0].recv(200)
            return done.stdout

        yield run
