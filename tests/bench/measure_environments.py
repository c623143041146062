"""How soon a session starts in an image, against the default environment."""

import subprocess
import time

from harness.environments import add_prepared_worker, debian_image, pinned_index

from .timing import median

STARTS = 15
PAUSE_S = 0.2  # As from a person. The spare that was taken is replaced meanwhile.
# A `cwd` outside the home folder rules a spare out, as a workspace, a mount or a resume does.
KINDS = {"from a spare": {}, "with a new sandbox": {"cwd": "/app"}}


def _start_ms(client, **options):
    time.sleep(PAUSE_S)
    begun = time.perf_counter()
    session = client.create(**options)
    assert session.value("1 + 1") == "2"
    taken_ms = (time.perf_counter() - begun) * 1000
    session.request("close")
    return taken_ms


def measure(bench):
    subprocess.run(["tools/install-packages", "test-full"], check=True)
    settings = {
        "environments.image.image": debian_image(),
        "environments.image.packages": ["numpy", "pandas", "matplotlib"],
    }
    with bench.stack(workers=0) as stack:
        add_prepared_worker(stack, settings, pinned_index(stack.folder))
        stack.gateway.wait_until_ready()
        with stack.connect() as client:
            bench.record(
                "the first session in an image, until its first result",
                _start_ms(client, environment="image"),
                "ms",
            )
            for kind, options in KINDS.items():
                pairs = [
                    [_start_ms(client, environment=name, **options) for name in ("default", "image")]
                    for _ in range(STARTS)
                ]
                default_ms, image_ms = map(median, zip(*pairs, strict=True))
                bench.record(f"a start in the default environment, {kind}", default_ms, "ms")
                bench.record(
                    f"a start in an image, {kind}, against that", image_ms / default_ms, "×", at_most=2
                )
