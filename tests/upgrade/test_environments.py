"""A released worker or gateway would ignore `environment`, and run the session in its only Python."""

import subprocess

import pytest
from harness import BINARY
from harness.process import clean_environment

pytestmark = pytest.mark.full


def test_environments_are_off_while_a_released_worker_runs(release, start_stack):
    stack = start_stack({"launcher.preload": []})
    released = stack.add_worker(binary=release.binary)
    client = stack.connect()
    error = client.refusal("create", environment="data")
    assert error["code"] == "conflict" and released.name in error["message"]
    [listed] = stack.http.get("/v1/environments").json()["environments"]
    assert (listed["environment"], listed["workers"]) == ("default", 2)
    stack.worker.stop()
    assert client.create(environment="default").value("1") == "1"


def test_a_released_gateway_is_not_taken_to_have_them(release, start_stack):
    stack = start_stack({"launcher.preload": []})
    released = stack.add_gateway(binary=release.binary)
    command = [BINARY, "run", "--url", released.url, "--environment", "data", "-c", "1"]
    env = clean_environment({"KERNELGATE_TOKEN": stack.token})
    assert "has no environments" in subprocess.run(command, env=env, capture_output=True, text=True).stderr
    assert stack.http.get("/v1/sessions").json()["sessions"] == []
