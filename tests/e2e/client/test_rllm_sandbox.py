"""rLLM's `Sandbox` protocol."""

import gc
import subprocess
import sys

import pytest
from harness import ROOT, new_id, wait_until
from kernelgate import KernelgateError
from kernelgate.rllm import KernelgateSandbox, SandboxCommandTimeout


@pytest.fixture
def token(stack):
    return stack.make_token(new_id(), scopes=["execute", "watch"])["token"]


@pytest.fixture
def sandbox(stack, token):
    with KernelgateSandbox(url=stack.url, token=token, env={"WHO": "Ada"}) as sandbox:
        yield sandbox


def test_a_command_gives_its_output_or_raises(sandbox):
    assert sandbox.exec("echo $WHO; echo aside >&2", user="root") == "Ada\n"
    with pytest.raises(RuntimeError, match="Exit code 3.\nwrong\nso far") as failed:
        sandbox.exec("echo so far; echo wrong >&2; exit 3")
    assert not isinstance(failed.value, SandboxCommandTimeout)
    with pytest.raises(SandboxCommandTimeout):
        sandbox.exec("sleep 600", timeout=0.1)
    with pytest.raises(RuntimeError, match="timeout_s"):
        sandbox.exec("true", timeout=-1)


def test_dropped_output_is_warned_of(stack, token):
    with (
        KernelgateSandbox(url=stack.url, token=token, limits={"output_mb": 1}) as sandbox,
        pytest.warns(UserWarning, match="dropped"),
    ):
        sandbox.exec("seq 400000")


def test_files_go_in_and_out(sandbox, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/blob").write_bytes(bytes(range(256)))
    script = tmp_path / "test.sh"
    script.write_text("#!/bin/sh\nwc -c </workspace/task/data/blob\n")
    script.chmod(0o755)
    sandbox.upload_dir(str(tmp_path), "/workspace/task")
    sandbox.upload_file(str(script), "/tmp/rllm/run.sh")
    assert sandbox.exec("/tmp/rllm/run.sh && task/test.sh") == "256\n256\n"
    assert sandbox.download_file("/workspace/task/data/blob") == bytes(range(256))
    with pytest.raises(FileNotFoundError):
        sandbox.download_file("/tmp/missing")
    with pytest.raises(IsADirectoryError):
        sandbox.upload_file(str(tmp_path), "a")
    with pytest.raises(NotADirectoryError):
        sandbox.upload_dir(str(script), "a")
    with pytest.raises(KernelgateError, match="outside the session's working folder"):
        sandbox.upload_dir(str(tmp_path), "/tests")


def test_it_lives_while_its_session_can_be_used(stack, token, sandbox):
    assert sandbox.is_alive()
    sandbox.session.pause()
    assert sandbox.is_alive() and sandbox.session.info()["state"] == "paused"
    assert sandbox.exec("echo back") == "back\n"
    stack.http_as(token).delete(f"/v1/sessions/{sandbox.session.name}").raise_for_status()
    wait_until(lambda: not sandbox.is_alive(), "the session's end")
    with pytest.raises(RuntimeError, match="could not be run"):
        sandbox.exec("true")


def test_closing_or_dropping_it_ends_its_session(stack, token, sandbox):
    dropped = KernelgateSandbox(url=stack.url, token=token)
    routes = [f"/v1/sessions/{one.session.name}" for one in (sandbox, dropped)]
    sandbox.close()
    del dropped
    gc.collect()
    wait_until(
        lambda: [stack.http_as(token).get(route).status_code for route in routes] == [404, 404], "their end"
    )
    assert not sandbox.is_alive()
    with pytest.raises(RuntimeError, match="closed"):
        sandbox.exec("true")


def test_a_timeout_is_of_an_installed_rllms_class(tmp_path):
    module = tmp_path / "rllm/sandbox/protocol.py"
    module.parent.mkdir(parents=True)
    module.write_text("class SandboxCommandTimeout(RuntimeError): pass")
    program = "from kernelgate.rllm import SandboxCommandTimeout as kind; print(kind.__module__)"
    variables = {"PYTHONPATH": ROOT / "client/src"}
    assert (
        subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=variables)
        == b"rllm.sandbox.protocol\n"
    )
