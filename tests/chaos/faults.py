"""A seeded schedule of faults, several of which may overlap."""

import collections
import contextlib
import os
import signal
import time
from pathlib import Path
from typing import NamedTuple

from .hosts import CHECKPOINT_INTERVAL_S, HEARTBEAT_TIMEOUT_S, SUBNET

MOST_AT_ONCE = 2
ANY_HOST = ["kill", "kill", "freeze", "partition", "isolate"]
KINDS = {
    "redis": ANY_HOST,
    "gateway": ANY_HOST,
    "worker": [*ANY_HOST, "stop", "fill", "fill", "kill in a save"] * 2 + ["destroy"],
    "store": ["fill", "take away"],
}
# Nobody can save while a worker, Redis or the store is broken, nor in the moments after.
RECOVERY_S = 2


class Fault(NamedTuple):
    start: float
    end: float
    part: str
    kind: str


def _role(part):
    return part.rstrip("0123456789")


def plan(random, parts, count, window_s):
    """Times are in seconds. Some faults outlast the heartbeat timeout and some do not.

    A destruction may take the files of the last `window_s`. For that long, all that is needed to save works.
    """
    faults, now = [], 0.0
    while len(faults) < count:
        now += random.uniform(0.2, 1.6)
        busy = [fault.part for fault in faults if fault.end > now]
        if len(busy) >= MOST_AT_ONCE:
            continue
        part = random.choice([part for part in parts if part not in busy])
        kind = random.choice(KINDS[_role(part)])
        if kind == "destroy":
            mended = max((fault.end for fault in faults if _role(fault.part) != "gateway"), default=0)
            now = max(now, mended + RECOVERY_S + window_s)
        length = random.choice([0.1, 0.3, 0.6, 2.0]) * HEARTBEAT_TIMEOUT_S * random.uniform(0.5, 1)
        faults.append(Fault(now, now + length, part, kind))
    return faults


def _catch_saving(cluster, worker):
    """Waits a while for the worker to have a file of the store open to write, and says whether it has."""
    deadline = time.monotonic() + CHECKPOINT_INTERVAL_S
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            for link in Path(f"/proc/{worker.pid}/fd").iterdir():
                if link.lstat().st_mode & 0o200 and os.readlink(link).startswith(str(cluster.store.folder)):
                    return True
        time.sleep(0.0005)
    return False


def _restart(host):
    if host.running:
        host.kill()
    host.check_sound()
    host.start()


def _inflict(cluster, part, kind):
    """Returns what mends it."""
    if kind == "take away":
        part.take_away()
        return part.bring_back
    if kind == "fill":
        part.disk.fill()
        return part.disk.make_room
    if kind == "freeze":
        part.freeze()
        return part.thaw
    if kind in ("partition", "isolate"):
        everyone = [f"{SUBNET}.0/24"]
        part.cut_off(everyone if kind == "isolate" or part is cluster.redis else [cluster.redis.address])
        return part.rejoin
    if kind == "stop":
        part.signal(signal.SIGTERM)
    else:
        part.kill()
    if kind == "destroy":
        part.disk.replace()
    return lambda: _restart(part)


def play(cluster, faults):
    """Carries out a plan and mends each fault. Returns how many there were of each kind, and when each host was
    destroyed."""
    steps = sorted(
        (moment, number) for number, (start, end, *_) in enumerate(faults) for moment in (start, end)
    )
    menders, counts, destroyed_at, previous = {}, collections.Counter(), [], 0
    for moment, number in steps:
        # Each wait is whole, however long the step before took.
        ends = time.monotonic() + moment - previous
        while (left := ends - time.monotonic()) > 0:
            time.sleep(min(left, 0.2))
            revive(host for host in cluster.hosts if all(faults[n].part != host.name for n in menders))
        previous, (_, _, name, kind) = moment, faults[number]
        if number in menders:
            menders.pop(number)()
            continue
        if kind == "kill in a save" and not _catch_saving(cluster, cluster.parts[name]):
            kind = "kill"
        menders[number] = _inflict(cluster, cluster.parts[name], kind)
        counts[f"{_role(name)}: {kind}"] += 1
        print(
            f"{time.time():.3f} {name}: {kind} for {faults[number].end - moment:.1f} s",
            file=cluster.fault_log,
        )
        if kind == "destroy":
            destroyed_at.append(time.time())
    return counts, destroyed_at


def revive(hosts):
    """As a service manager would: a part that started while Redis was away has exited."""
    for host in hosts:
        if not host.running:
            _restart(host)
