"""A command's output, as it rides its stream."""

from concurrent.futures import ThreadPoolExecutor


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
