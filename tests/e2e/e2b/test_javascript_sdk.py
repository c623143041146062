import subprocess
from pathlib import Path

import pytest
from harness.programs import conda_program, node_project


@pytest.fixture(scope="session")
def node_command():
    """Installs before the proxy variables are cleared. The SDK needs Node 22."""
    return [conda_program("nodejs=22", "node"), node_project(Path(__file__).parent / "js") / "sdk.mjs"]


@pytest.mark.full
def test_the_javascript_sdk(node_command):
    done = subprocess.run(node_command, capture_output=True, text=True)
    assert done.returncode == 0 and "pass 10" in done.stdout, done.stdout + done.stderr
