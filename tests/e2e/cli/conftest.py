import subprocess

import pytest
from harness import BINARY, TIMEOUT_S
from harness.process import clean_environment


@pytest.fixture
def kernelgate(tmp_path):
    """Runs the command line to its end, in a folder of the test's own."""

    def run(*words, input="", env=None):
        return subprocess.run(
            [BINARY, *words],
            input=input,
            env=clean_environment(env),
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
        )

    return run
