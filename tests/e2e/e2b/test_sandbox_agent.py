import os
import subprocess
from pathlib import Path

import pytest
from harness import python_environment

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def agents_python():
    """Installs before the proxy variables are cleared. It pins older E2B SDKs than the other tests use."""
    return python_environment("openai-agents", HERE / "requirements-agents.txt")


@pytest.mark.parametrize("story", ["agent", pytest.param("resume", marks=pytest.mark.full)])
def test_openais_sandbox_agent(agents_python, stack, tmp_path, story):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")} | {
        "OPENAI_BASE_URL": stack.url,
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "HOME": str(tmp_path),
    }
    command = [agents_python, HERE / "sandbox_agent.py", story]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
