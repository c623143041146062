"""A seeded schedule of faults, several of which may overlap."""

import collections
import time

from .hosts import HEARTBEAT_TIMEOUT_S, SUBNET

MOST_AT_ONCE = 2


def _inflict(cluster, host, kind):
    """Returns what mends it."""
    if kind == "kill":
        host.kill()
        return host.start
    if kind == "freeze":
        host.freeze()
        return host.thaw
    everyone = [f"{SUBNET}.0/24"]
    host.cut_off(everyone if kind == "isolate" or host is cluster.redis else [cluster.redis.address])
    return host.rejoin


def plan(random, host_count, count):
    """A list of (start, end, host index, kind), in seconds. Some outlast the heartbeat timeout and some do not."""
    faults, now = [], 0.0
    while len(faults) < count:
        now += random.uniform(0.2, 1.6)
        busy = [host for _, end, host, _ in faults if end > now]
        if len(busy) < MOST_AT_ONCE:
            host = random.choice([index for index in range(host_count) if index not in busy])
            length = random.choice([0.1, 0.3, 0.6, 2.0]) * HEARTBEAT_TIMEOUT_S * random.uniform(0.5, 1)
            faults.append(
                (now, now + length, host, random.choice(["kill", "kill", "freeze", "partition", "isolate"]))
            )
    return faults


def play(cluster, faults):
    """Carries out a plan and mends each fault. Returns how many there were of each kind."""
    steps = sorted(
        (moment, number) for number, (start, end, *_) in enumerate(faults) for moment in (start, end)
    )
    begun, menders, counts = time.monotonic(), {}, collections.Counter()
    for moment, number in steps:
        time.sleep(max(0, begun + moment - time.monotonic()))
        host, kind = cluster.hosts[faults[number][2]], faults[number][3]
        if number in menders:
            menders.pop(number)()
        else:
            menders[number] = _inflict(cluster, host, kind)
            counts[f"{kind} {host.name.rstrip('0123456789')}"] += 1
        revive(
            other for index, other in enumerate(cluster.hosts) if all(faults[n][2] != index for n in menders)
        )
    return counts


def revive(hosts):
    """As a service manager would: a part that started while Redis was away has exited."""
    for host in hosts:
        if not host.running:
            host.check_sound()
            host.start()
