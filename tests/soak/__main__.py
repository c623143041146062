"""Sessions come and go for some minutes; what the services hold must not grow. Usage: python -m soak MINUTES"""

import itertools
import sys
import time

from harness import Stack

from . import holdings

ROUNDS = 10
# The journals grow until their bounds, which the run must reach.
SETTINGS = {"journal.audit_records": 500, "journal.history_records": 500}


def chatter(stack, session):
    assert len(session.run("for i in range(20000): print(i)").stdout) > 100_000
    assert session.run("input()", answers=["yes"]).result == "'yes'"
    assert session.run("from PIL import Image; Image.effect_noise((300, 300), 50)").bundle["image/png"]


def interruption(stack, session):
    execution = session.start("import subprocess; print('go'); subprocess.run(['sleep', '60'])")
    session.wait_for_output(execution, "go")
    session.request("interrupt")
    assert session.finish(execution).status == "interrupted"


def crash(stack, session):
    session.value("kept = 1")
    assert session.run("import os; os.abort()").status == "crashed"
    session.request("restart")


def files(stack, session):
    path = f"/v1/sessions/{session.name}/files/data"
    stack.http.put(path, content=bytes(2_000_000)).raise_for_status()
    assert len(stack.http.get(path).content) == 2_000_000


def moves(stack, session):
    session.value("n = 5")
    session.client.request("close", session=session.request("fork")["session"])
    session.request("pause")
    assert session.value("n") == "5"


def busy_folder(stack, session):
    for i in range(15):
        assert session.run(f"open('{i}', 'w').close()").done["files"] == [str(i)]


def other_doors(stack, session):
    assert stack.http.post("/v1/execute", json={"code": "print(1)"}).json()["stdout"] == "1\n"
    kernel = stack.http.post("/api/kernels").raise_for_status().json()
    stack.http.delete(f"/api/kernels/{kernel['id']}").raise_for_status()


def main(minutes):
    lives = itertools.cycle([chatter, interruption, crash, files, moves, busy_folder, other_doors])
    samples, sessions = [], 0
    holdings.adopt_orphans()
    with Stack(SETTINGS) as stack:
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
