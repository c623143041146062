"""What a stack holds, and whether that has grown."""

import contextlib
import ctypes
import json
import os
import re
import subprocess
import time
from pathlib import Path

import psutil

_PR_SET_CHILD_SUBREAPER = 36
# A closed session leaves keys for up to this long, so their number follows the rate of sessions.
_BRIEF_S = 600

# The growth that is only noise.
NOISE = {
    "lasting Redis keys": 5,
    "Redis MB": 2,
    "gateway MB": 4,
    "worker MB": 4,
    "template MB": 8,
    "gateway fds": 8,
    "worker fds": 8,
    "processes": 4,
    "disk MB": 1,
    "files": 20,
}


def adopt_orphans():
    """So that a process which outlives its parent is still counted."""
    assert ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0


def _count_descriptors(pid):
    """The services hide theirs from all but root. Linux 6.2 still gives the number, and older ones a bound."""
    folder = Path(f"/proc/{pid}/fd")
    if os.access(folder, os.R_OK):
        return len(os.listdir(folder))
    return folder.stat().st_size or int(
        re.search(r"FDSize:\s+(\d+)", (folder.parent / "status").read_text())[1]
    )


def _megabytes(process):
    return process.memory_info().rss / 1e6


def _is_template(process, stack):
    return process.ppid() == stack.worker.pid and "template" in process.cmdline()


def _is_dead_orphan(process):
    return process.ppid() == os.getpid() and process.status() == psutil.STATUS_ZOMBIE


def _du(stack, *options):
    folders = [stack.worker.state_dir, stack.store_dir]
    return int(subprocess.run(["du", "-sc", *options, *folders], capture_output=True).stdout.split()[-2])


def _lasting_keys(db):
    keys = {key.decode() for key in db.scan_iter() if (ttl := db.ttl(key)) == -1 or ttl > _BRIEF_S}
    # Records expire through a list, and a shelf goes with its last record.
    for member in db.zrangebyscore("kernelgate:record_expiry", 0, (time.time() + _BRIEF_S) * 1000):
        shelf, name = json.loads(member)
        keys -= {f"kernelgate:record:{shelf}:{name}", f"kernelgate:shelf:{shelf}"}
    return keys


def measure(stack):
    db = stack.redis.db
    figures = {
        "lasting Redis keys": len(_lasting_keys(db)),
        "Redis MB": db.info()["used_memory"] / 1e6,
        "processes": 0,
        "template MB": 0,
    }
    for name, service in (("gateway", stack.gateway), ("worker", stack.worker)):
        figures[f"{name} MB"] = _megabytes(psutil.Process(service.pid))
        figures[f"{name} fds"] = _count_descriptors(service.pid)
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            figures["processes"] += not _is_dead_orphan(process)
            figures["template MB"] += _megabytes(process) if _is_template(process, stack) else 0
    return figures | {"disk MB": _du(stack, "-k") / 1000, "files": _du(stack, "--inodes")}


def grown(early, late):
    """The figures that every late sample has above every early one."""
    return [
        name
        for name, noise in NOISE.items()
        if min(sample[name] for sample in late) > max(sample[name] for sample in early) + noise
    ]
