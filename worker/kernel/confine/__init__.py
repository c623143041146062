"""The steps that shut a process in. Each raises OSError if it fails, and then nothing may run."""

import contextlib
import ctypes
import os
import resource
import stat
import threading
from collections.abc import Iterable
from pathlib import Path

_library = ctypes.PyDLL(str(Path(__file__).parents[1] / "libconfine.so"), use_errno=True)

# Landlock's rights, from linux/landlock.h.
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _REMOVE_FILE = 1 << 0, 1 << 1, 1 << 2, 1 << 3, 1 << 5
_MAKE_REGULAR, _TRUNCATE = 1 << 8, 1 << 14
_RIGHTS_ON_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_RIGHTS_BY_VERSION = {1: (1 << 13) - 1, 2: (1 << 14) - 1, 3: (1 << 15) - 1}
_SCOPES_SINCE_VERSION, _SCOPE_SOCKETS_AND_SIGNALS = 6, 3
_RIGHTS = {
    "list": _READ_DIR,
    "read": _EXECUTE | _READ_FILE | _READ_DIR,
    "use": _READ_FILE | _WRITE_FILE | _TRUNCATE,
    # For /dev/shm, which all sessions share: semaphores have random names, and this cannot list them.
    "blind": _READ_FILE | _WRITE_FILE | _TRUNCATE | _MAKE_REGULAR | _REMOVE_FILE,
    "write": _RIGHTS_BY_VERSION[3],
}


# ctypes builds a function at its first use, which each fork would pay for in copied pages.
for _name in ("drop_capabilities", "filter", "fork", "fork_inside"):
    getattr(_library, f"confine_{_name}")


def _call(name: str, *arguments: object) -> int:
    result: int = getattr(_library, f"confine_{name}")(*arguments)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name.replace('_', ' ')}: {os.strerror(number)}")
    return result


def die_with_parent() -> None:
    _call("die_with_parent")


def adopt_orphans() -> None:
    _call("adopt_orphans")


def fork_inside(pidfd: int, *, with_network: bool) -> bool:
    """Forks into a sandbox's namespaces; true in the child. Python's fork hooks are not run."""
    return _call("fork_inside", pidfd, with_network) == 0


def fork_quietly() -> int:
    """Forks a process that has one thread, without running Python's fork hooks."""
    pid = _call("fork")
    if pid == 0:
        vars(threading.main_thread())["_native_id"] = threading.get_native_id()
    return pid


def fill_heap_holes() -> None:
    for size in (65536, 16384, 4096, 2048, 1024, 520, 256, 128, 64, 24):
        _call("fill_holes", ctypes.PyDLL(None).malloc, ctypes.c_size_t(size), max(4, 60000 // size))
    for size in range(16, 513, 16):
        _call("fill_holes", ctypes.pythonapi.PyObject_Malloc, ctypes.c_size_t(size), 12000 // size)


def drop_capabilities() -> None:
    _call("drop_capabilities")


def load_filter(program: bytes, *, supervised: bool = False) -> int:
    """Loads a seccomp program. If it is `supervised`, returns the descriptor for the keeper."""
    return _call("filter", program, len(program), supervised)


def keep_to_cpus(count: str, pinning_filter: bytes | None) -> None:
    """Starts at a random CPU, so that sessions spread over them all. Tier `none` has no filter."""
    if not count.isdecimal() or int(count) == 0:
        raise ValueError(f"SANDBOX_CPUS must be a whole number of CPUs, not {count!r}")
    cpus = sorted(os.sched_getaffinity(0))
    first = int.from_bytes(os.urandom(2), "big") % len(cpus)
    os.sched_setaffinity(0, (cpus[first:] + cpus[:first])[: int(count)])
    if pinning_filter:
        load_filter(pinning_filter)


def set_limits(limits: dict[str, list[int]]) -> None:
    for name, wanted in limits.items():
        which = getattr(resource, f"RLIMIT_{name}")
        ceiling = resource.getrlimit(which)[1]
        soft, hard = (value if ceiling == resource.RLIM_INFINITY else min(value, ceiling) for value in wanted)
        resource.setrlimit(which, (soft, hard))


def landlock_rules(grants: Iterable[tuple[str, str]]) -> tuple[int, int, list[tuple[str, int]]]:
    """The rights and scopes that this Linux can govern, and each path's rights. A missing path counts as a folder."""
    version = _call("landlock_version")
    handled = _RIGHTS_BY_VERSION[min(version, 3)]
    rules = []
    for path, access in grants:
        rights = _RIGHTS[access] & handled
        with contextlib.suppress(FileNotFoundError, PermissionError):
            if not stat.S_ISDIR(os.stat(path).st_mode):
                rights &= _RIGHTS_ON_FILES
        rules.append((path, rights))
    return handled, _SCOPE_SOCKETS_AND_SIGNALS if version >= _SCOPES_SINCE_VERSION else 0, rules


def restrict_paths(grants: Iterable[tuple[str, str]]) -> None:
    """Leaves only these paths reachable, each with the named kind of access. Missing ones are passed over."""
    handled, scopes, rules = landlock_rules(grants)
    ruleset = _call("landlock_create", ctypes.c_uint64(handled), ctypes.c_uint64(scopes))
    for path, rights in rules:
        try:
            fd = os.open(path, os.O_PATH)
        except (FileNotFoundError, PermissionError):
            continue
        _call("landlock_allow", ruleset, fd, ctypes.c_uint64(rights))
        os.close(fd)
    _call("landlock_enforce", ruleset)
    os.close(ruleset)
