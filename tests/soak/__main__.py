"""Sessions come and go for some minutes; what the services hold must not grow. Usage: python -m soak MINUTES"""

import itertools
import sys
import time

from harness import Stack
from harness.model import ScriptedModel
from harness.webhook import Receiver

from . import holdings
from .lives import LIVES

ROUNDS = 10
# The journals grow until their bounds, which the run must reach.
SETTINGS = {"journal.audit_records": 500, "journal.history_records": 500}
SETTINGS |= {"model.subagent_timeout_s": 60}  # Its token lasts about as long.


def main(minutes):
    lives = itertools.cycle(LIVES)
    samples, sessions = [], 0
    holdings.adopt_orphans()
    with (
        ScriptedModel() as model,
        Receiver() as receiver,
        Stack(SETTINGS | model.settings | {"notify.url": receiver.url}) as stack,
    ):
        stack.model, stack.receiver = model, receiver
        for _ in range(ROUNDS):
            deadline = time.monotonic() + minutes * 60 / ROUNDS
            while time.monotonic() < deadline:
                with stack.connect() as client:
                    session = client.create()
                    next(lives)(stack, session)
                    session.request("close")
                sessions += 1
                time.sleep(0.2)
            time.sleep(3)  # Folders are deleted and spares made in the background.
            samples.append(holdings.measure(stack))
            print(
                f"{sessions:6} sessions:",
                ", ".join(f"{n} {v:.4g}" for n, v in samples[-1].items()),
                flush=True,
            )

    # The first rounds fill caches and journals.
    grown = holdings.grown(samples[2:4], samples[-2:])
    return f"These grew: {', '.join(grown)}" if grown else print("Everything stayed flat.")


sys.exit(main(float(sys.argv[1])))
