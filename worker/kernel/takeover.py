"""Mends what a fork does not carry over, so that after a rollback it works or fails but never hangs."""

import gc
import os
import queue
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from . import transactions
from .open_files import OpenFiles

_POOL_GONE = "The pool's processes were lost when the session rolled back or was forked. Make a new pool."
UNKNOWN_EXIT_CODE = 255  # What asyncio gives when a child's status is lost.
_POLL_S = 0.02


opened: OpenFiles | None = None  # As the point that this process was had them.


def repair(files: OpenFiles, mend_child: Callable[[Any], None] | None = None) -> None:
    """`mend_child` is for each `Popen`, where its process is out of reach."""
    global opened
    opened = files
    files.lock_again()
    if mend_child is None:  # A live copy has the files as its point knew them.
        transactions.check_before_next_cell(files)
    if processes := sys.modules.get("multiprocessing.process"):
        processes._children.clear()
    _repair_objects(mend_child or _follow_child)


def _repair_objects(mend_child: Callable[[Any], None]) -> None:
    menders = {
        getattr(sys.modules[module], name): mend
        for module, name, mend in (
            ("concurrent.futures.thread", "ThreadPoolExecutor", _mend_thread_pool),
            ("concurrent.futures.process", "ProcessPoolExecutor", _break_executor),
            ("multiprocessing.pool", "Pool", _close_pool),
            ("joblib.externals.loky.process_executor", "ProcessPoolExecutor", _retire_joblib_pool),
            ("subprocess", "Popen", mend_child),
        )
        if module in sys.modules
    }
    # An instance refers to its class, which finds them without a Python loop over every object.
    classes = {subclass: mend for base, mend in menders.items() for subclass in _family(base)}
    for candidate in gc.get_referrers(*classes) if classes else ():
        if mend := classes.get(type(candidate)):
            mend(candidate)


def _family(base: type) -> list[type]:
    children: list[type] = base.__subclasses__()
    return [base, *(member for child in children for member in _family(child))]


def _mend_thread_pool(pool: Any) -> None:
    """It starts new threads when it is next given work."""
    pool._threads = set()
    pool._idle_semaphore = threading.Semaphore(0)
    pool._work_queue = queue.SimpleQueue()


def _break_executor(pool: Any) -> None:
    if pool._executor_manager_thread is not None:
        pool._broken = _POOL_GONE
        _forget_manager_thread(pool)


def _forget_manager_thread(pool: Any) -> None:
    if pool._executor_manager_thread_wakeup is not None:
        pool._executor_manager_thread_wakeup.close()  # Or discarding the pool would write to a dead pipe.
    pool._executor_manager_thread = pool._executor_manager_thread_wakeup = None


def _close_pool(pool: Any) -> None:
    pool._state = "TERMINATE"
    pool._terminate.cancel()
    pool._pool = []


def _retire_joblib_pool(pool: Any) -> None:
    """joblib, and so scikit-learn's n_jobs, makes a new pool when it has none."""
    _forget_manager_thread(pool)
    pool._flags.shutdown = True
    if reusable := sys.modules.get("joblib.externals.loky.reusable_executor"):
        vars(reusable)["_executor"] = None


def _follow_child(child: Any) -> None:
    """It was the dead kernel's child. waitpid fails for it here, which Popen would take for an exit with 0."""
    if not child._child_created or child.returncode is not None:
        return

    def poll(_deadstate: object = None) -> Any:
        if child.returncode is None and not _is_running(child.pid):
            child.returncode = UNKNOWN_EXIT_CODE
            if _deadstate is None:  # Otherwise the Popen is being discarded, and nobody has asked.
                print(
                    f"Process {child.pid} has ended, but its exit status was lost when the session rolled back. "
                    f"Its returncode is given as {UNKNOWN_EXIT_CODE}.",
                    file=sys.stderr,
                )
        return child.returncode

    def try_wait(flags: int) -> tuple[int, int]:
        """Answers as waitpid does. Popen calls it again for as long as the pid is 0."""
        if poll() is None and not flags & os.WNOHANG:
            time.sleep(_POLL_S)
        return (0, 0) if child.returncode is None else (child.pid, UNKNOWN_EXIT_CODE << 8)

    child._internal_poll, child._try_wait = poll, try_wait
    child._waitpid_lock = threading.Lock()  # A thread that is gone may have held it.


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
