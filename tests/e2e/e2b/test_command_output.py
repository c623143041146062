"""A command's output, as it rides its stream."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b import SandboxException
from e2b_code_interpreter import Sandbox


@pytest.fixture
def fragile(start_stack, monkeypatch):
    """A stack that the test may break. The SDK uses the first of its two gateways."""
    settings = {"launcher.preload": "[]", "bus.request_timeout_s": 5, "worker.heartbeat_timeout_s": 5}
    stack = start_stack(settings, gateways=2)
    monkeypatch.setenv("E2B_API_URL", stack.url)
    monkeypatch.setenv("E2B_SANDBOX_URL", stack.url)
    monkeypatch.setenv("E2B_API_KEY", f"e2b_{stack.token}")
    return stack


def test_output_goes_on_after_a_reconnection_to_redis(stack, sandbox):
    commands = sandbox.commands
    cat = commands.run("echo before; cat", background=True, stdin=True)

    def reconnect(_):
        if not cuts:
            cuts.append(stack.redis.db.client_kill_filter(_type="pubsub"))
            stack.gateway.wait_for_log("Redis is back")
            stack.worker.wait_for_log("Redis is back")
            commands.send_stdin(cat.pid, "after")
            commands.close_stdin(cat.pid)

    cuts = []
    assert cat.wait(on_stdout=reconnect).stdout == "before\nafter"


def test_two_readers_both_get_all_of_it(sandbox):
    commands = sandbox.commands
    first = commands.run("read; seq 100000; seq 3 >&2", background=True, stdin=True)
    second = commands.connect(first.pid)
    with ThreadPoolExecutor() as pool:
        results = pool.map(lambda reader: reader.wait(), [first, second])
        commands.send_stdin(first.pid, "\n")
        expected = "".join(f"{n}\n" for n in range(1, 100001)), "1\n2\n3\n"
        assert [(result.stdout, result.stderr) for result in results] == [expected] * 2


def test_a_workers_death_ends_the_wait_for_a_command(fragile):
    command = Sandbox.create().commands.run("echo started; sleep 600", background=True, timeout=0)
    with pytest.raises(SandboxException, match="lost with its worker"):
        command.wait(on_stdout=lambda _: fragile.worker.kill())


def test_a_command_outlasts_the_gateway_that_was_reading_it(fragile, monkeypatch):
    sandbox = Sandbox.create()
    first = sandbox.commands.run("echo started; read; seq 300000", background=True, stdin=True)
    next(iter(first))
    fragile.gateway.kill()
    for name in "E2B_API_URL", "E2B_SANDBOX_URL":
        monkeypatch.setenv(name, fragile.gateways[1].url)
    commands = Sandbox.connect(sandbox.sandbox_id).commands
    second = commands.connect(first.pid)
    commands.send_stdin(first.pid, "\n")
    assert second.wait().stdout == "".join(f"{n}\n" for n in range(1, 300001))
