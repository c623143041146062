"""What is left for one user while another wants every CPU."""

import os
import time

from .timing import elapsed_ms, median

SPIN = "while :; do :; done"
SHARE = """
import time
def share(seconds):
    begun, used = time.monotonic(), time.process_time()
    while time.monotonic() < begun + seconds: pass
    return 100 * (time.process_time() - used) / seconds
"""


def _start_spinners(session, count, setsid):
    popen = f"subprocess.Popen(['sh', '-c', {SPIN!r}], start_new_session={setsid})"
    session.value(f"import subprocess; spinners = [{popen} for _ in range({count})]")


def measure(bench):
    many = min(10 * os.cpu_count(), 200)
    with bench.stack() as stack:
        greedy, other = (stack.connect(stack.make_token(user)["token"]) for user in ("greedy", "other"))
        bystander = other.create()
        bystander.value(SHARE)
        for name, sessions, each, setsid in (
            ("nobody", 0, 0, False),
            (f"{many} children", 1, many, False),
            (f"{many} children with setsid", 1, many, True),
            (f"{many} sessions of one user", many, 1, False),
        ):
            crowd = [greedy.create() for _ in range(sessions)]
            for session in crowd:
                _start_spinners(session, each, setsid)
            time.sleep(2)
            round_trip_ms = median(elapsed_ms(lambda: bystander.run("1")) for _ in range(21))
            bench.record(f"round trip beside {name}", round_trip_ms, "ms", at_most=100)
            lost = 100 - float(bystander.value("share(2); share(4)"))
            bench.record(f"of a CPU lost by a busy cell beside {name}", lost, "%", at_most=25)
            for session in crowd:
                session.request("close")
