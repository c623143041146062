"""How soon a terminal echoes a key, and what a command costs."""

import time

from harness.terminal import Terminal

from .timing import elapsed_ms, percentile

KEYS = 500
COMMANDS = 100


def measure(bench):
    with bench.stack() as stack, stack.connect() as client:
        session = client.create()
        with Terminal(stack.gateway, session.name) as terminal:
            terminal.run("true")
            terminal.expect(r"\$ ")

            def press(key):
                terminal.type(key)
                terminal.receive()

            echoes_ms = []
            for number in range(KEYS):
                time.sleep(0.01)  # As when a person types, every part has gone back to sleep.
                echoes_ms.append(elapsed_ms(lambda number=number: press("\x7f" if number % 2 else "x")))

        def run():
            stack.http.post(f"/v1/sessions/{session.name}/exec", json={"command": "true"}).raise_for_status()

        commands_ms = [elapsed_ms(run) for _ in range(COMMANDS)]

    bench.record("a key's echo from bash in a terminal, p50", percentile(echoes_ms, 50), "ms", at_most=5)
    bench.record("a key's echo from bash in a terminal, p99", percentile(echoes_ms, 99), "ms")
    bench.record("`exec` of `true` over REST, p50", percentile(commands_ms, 50), "ms")
