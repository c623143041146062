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

from harness import BINARY, Client, Refused, public_folder, wait_until
from harness.process import DEV_HOME

from . import faults, losses
from .actor import Actor
from .checker import check
from .hosts import CHECKPOINT_INTERVAL_S, Cluster
from .writer import CALL, Writer

SHARED_SESSIONS, CLIENTS_EACH, WRITERS = 3, 2, 3
SESSIONS = SHARED_SESSIONS + WRITERS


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
        assert actor.is_alive(), "a client crashed"
        actor.listening = False
        actor.join()
        actor.record["is_stuck"] = not actor.settled


def find_files(cluster, record, destructions):
    """The names of a writer's whole files. Those of a worker that has just come back take a moment to arrive."""
    found = set()

    def has_all():
        faults.revive(cluster.hosts)
        with contextlib.suppress(Refused, OSError), Client(cluster.urls[0], cluster.token) as client:
            session = client.attach(record["session"])
            session.request("resume")
            found.clear()
            found.update(session.run(CALL.format(name="list_whole_files", arguments="")).stdout.split())
            return not losses.missing_files(record, found, destructions)

    with contextlib.suppress(TimeoutError):  # The checker names what is missing.
        wait_until(has_all)
    return sorted(found)


def run(options, folder):
    seeds = random.Random(options.seed)
    cluster = Cluster(folder)
    cluster.start()
    with Client(cluster.urls[0], cluster.token) as client:
        mounts = [{"host_path": str(cluster.shared), "path": "/shared", "read_only": False}]
        sessions = [client.create(session=f"s{number}", mounts=mounts).name for number in range(SESSIONS)]
    writers = [Writer(cluster, name, random.Random(seeds.random())) for name in sessions[:WRITERS]]
    actors = writers + [
        Actor(cluster, name, random.Random(seeds.random()), options.plant)
        for name in sessions[WRITERS:] * CLIENTS_EACH
    ]
    for actor in actors:
        actor.start()
    window_s = CHECKPOINT_INTERVAL_S + options.slack
    schedule = faults.plan(random.Random(options.seed), cluster.parts, options.faults, window_s)
    counts, destroyed_at = faults.play(cluster, schedule)
    settle(cluster, actors)
    # A reply that was already on its way may arrive just after its host is gone.
    destructions = [(moment - window_s, moment + 0.2) for moment in destroyed_at]
    found = {writer.session: find_files(cluster, writer.record, destructions) for writer in writers}
    for host in cluster.hosts:
        host.check_sound()
        host.discard()
    print(f"{counts.total()} faults:", ", ".join(f"{kind} {count}" for kind, count in sorted(counts.items())))
    return {
        "records": [actor.record for actor in actors],
        "ledger": (cluster.shared / "ledger").read_text().split(),
        "states": [json.loads(line) for line in (cluster.shared / "states").read_text().splitlines()],
        "found": found,
        "destructions": destructions,
    }


def summarise(records, states, found, **_):
    events = [event for record in records[:SESSIONS] for event in record["events"]]
    ends = collections.Counter(event["status"] for event in events if event["type"] == "done")
    kinds = collections.Counter(event["type"] for event in events)
    print(
        f"{ends.total()} executions:", ", ".join(f"{count} {status}" for status, count in ends.most_common())
    )
    print(f"{kinds['ask_user']} prompts, {len(events)} events, {kinds['gap']} gaps")
    writers = records[:WRITERS]
    gone = sum(len(record["files"].keys() - found[record["session"]]) for record in writers)
    print(f"{sum(len(record['files']) for record in writers)} acknowledged files, of which {gone} are gone")
    print(
        f"variables went back {sum(len(list(losses.setbacks(record, states))) for record in writers)} times"
    )


def main():
    parser = argparse.ArgumentParser(prog="chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--plant", action="store_true", help="retry under new ids, so that code runs twice")
    parser.add_argument("--records", type=Path, help="also write the records to this file")
    parser.add_argument(
        "--slack", type=float, default=0, help="seconds that a busy machine may add to a save"
    )
    options = parser.parse_args()
    enter_own_namespaces()

    folder = public_folder()
    evidence = run(options, folder)
    for path in filter(None, [folder / "records.json", options.records]):
        path.write_text(json.dumps(evidence))
    summarise(**evidence)
    problems = check(**evidence)
    if problems and not options.plant:
        print(f"The logs and records are in {folder}.")
    else:
        shutil.rmtree(folder, ignore_errors=True)
    return "\n".join(problems[:50]) if problems else print("Every promise held.")


sys.exit(main())
