"""Runs clients against a cluster that is being broken, then checks what they saw."""

import argparse
import collections
import contextlib
import json
import os
import random
import shutil
import sys
from pathlib import Path

from harness import BINARY, Client, public_folder, wait_until
from harness.process import DEV_HOME

from . import faults
from .actor import Actor
from .checker import check
from .hosts import Cluster

SESSIONS, CLIENTS_EACH = 4, 2


def enter_own_namespaces():
    """Nothing in the run can reach the host's network, and every process ends with it."""
    if os.getpid() == 1:
        return
    variables = [f"KG_BINARY={BINARY}", f"KG_DEV_HOME={DEV_HOME}", f"PYTHONPATH={Path(__file__).parents[1]}"]
    command = ["unshare", "--net", "--pid", "--kill-child", "--mount-proc", "env", *variables]
    command += [sys.executable, "-B", "-m", "chaos", *sys.argv[1:]]
    if os.geteuid() != 0:
        command.insert(0, "sudo")
    os.execvp(command[0], command)


def settle(cluster, actors):
    def caught_up():
        faults.revive(cluster.hosts)
        cursors = {(actor.session, actor.cursor) for actor in actors}
        return all(actor.settled for actor in actors) and len(cursors) == SESSIONS

    for actor in actors:
        actor.submitting = False
    with contextlib.suppress(TimeoutError):  # The checker names whatever never ended.
        wait_until(caught_up)
    for actor in actors:
        actor.listening = False
    for actor in actors:
        assert actor.is_alive() or actor.settled, "a client crashed"
        actor.join()


def run(options, folder):
    seeds = random.Random(options.seed)
    cluster = Cluster(folder)
    cluster.start()
    with Client(cluster.urls[0], cluster.token) as client:
        mounts = [{"host_path": str(cluster.shared), "path": "/shared", "read_only": False}]
        sessions = [client.create(session=f"s{number}", mounts=mounts).name for number in range(SESSIONS)]
    actors = [
        Actor(cluster, name, random.Random(seeds.random()), options.plant) for name in sessions * CLIENTS_EACH
    ]
    for actor in actors:
        actor.start()
    counts = faults.play(cluster, faults.plan(seeds, len(cluster.hosts), options.faults))
    settle(cluster, actors)
    for host in cluster.hosts:
        host.check_sound()
        host.discard()
    print(f"{counts.total()} faults:", ", ".join(f"{count} {kind}" for kind, count in sorted(counts.items())))
    return [actor.record for actor in actors], (cluster.shared / "ledger").read_text().split()


def summarise(records):
    events = [event for record in records[:SESSIONS] for event in record["events"]]
    ends = collections.Counter(event["status"] for event in events if event["type"] == "done")
    kinds = collections.Counter(event["type"] for event in events)
    print(
        f"{ends.total()} executions:", ", ".join(f"{count} {status}" for status, count in ends.most_common())
    )
    print(f"{kinds['ask_user']} prompts, {len(events)} events, {kinds['gap']} gaps")


def main():
    parser = argparse.ArgumentParser(prog="chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--plant", action="store_true", help="retry under new ids, so that code runs twice")
    parser.add_argument("--records", type=Path, help="also write the records to this file")
    options = parser.parse_args()
    enter_own_namespaces()

    folder = public_folder()
    records, ledger = run(options, folder)
    for path in filter(None, [folder / "records.json", options.records]):
        path.write_text(json.dumps({"records": records, "ledger": ledger}))
    summarise(records)
    problems = check(records, ledger)
    if problems and not options.plant:
        print(f"The logs and records are in {folder}.")
    else:
        shutil.rmtree(folder, ignore_errors=True)
    return "\n".join(problems[:50]) if problems else print("Every promise held.")


sys.exit(main())
