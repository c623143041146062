"""The two entry points that the template calls."""

import atexit
import gc
import os
import socket
import sys
import tempfile
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from . import (  # noqa: F401 - some only register handlers.
    census,
    checkpoint,
    cpu_count,
    dill_modules,
    e2b,
    fonts,
    policy,
    queries,
    restored_files,
    seeds,
    spawning,
    warmup,
)
from .checkpoint.settings import PANDAS_DEFAULTS
from .confine import memory
from .imports import when_imported
from .kernel import Kernel
from .packages import live
from .registry import Json

_kernel: Kernel
_READY_PATHS = {"/home/user": Path("/home/user")}  # Making one would copy twenty of the template's pages.


def prepare(preload: Sequence[str]) -> None:
    """Builds and warms the shell, then freezes the garbage collector. Call it once, before any fork."""
    global _kernel
    with tempfile.TemporaryDirectory() as folder:
        _kernel = Kernel(folder)
        atexit.unregister(_kernel.shell.atexit_operations)
        when_imported("pandas", _widen_tables)
        spawning.install()
        dill_modules.install()
        fonts.install()
        warmup.preload(preload)
        warmup.exercise(_kernel.shell)
    live.install()
    seeds.prepare()
    # Displacing an entry of this cache writes to the page of its name, so keep only the entries that cells use.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    for _ in range(warmup.REPEATS):
        limber_up()
    gc.collect()
    gc.freeze()


def limber_up() -> None:
    """Has a spare copy the pages that any first cell writes to, before someone waits for that."""
    _kernel.rehearse()
    seeds.renew()
    checkpoint.mark_baseline(_kernel.shell)


def serve(control_fd: int, plan: Json | None = None) -> NoReturn:
    """Runs a session. Descriptors 0 to 2, the working folder and `os.environ` must be the session's by now.

    With a `plan`, it goes on from where an earlier Python in this process left off; see renewal.py.
    """
    try:
        _become_session()
        options = _kernel.connect(socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, control_fd), plan)
        if options.get("rich_results"):
            e2b.install(_kernel.shell)
        checkpoint.mark_baseline(_kernel.shell)
        _kernel.serve(plan)
    except BaseException:  # Whatever it was, this process must not return into the template's code.
        traceback.print_exc(file=sys.__stderr__)
    os._exit(1)


def _become_session() -> None:
    seeds.renew()
    cpu_count.heed_variable()
    if processes := sys.modules.get("multiprocessing.process"):  # A preloaded library may import it.
        processes.current_process().authkey = os.urandom(32)
        vars(processes)["ORIGINAL_DIR"] = os.getcwd()
    sys.argv = [""]
    if "" not in sys.path:
        sys.path.insert(0, "")
    tempfile.tempdir = None
    os.environ.setdefault("PYTHONUNBUFFERED", "1")  # Python children print as they go, as on a terminal.
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # Or gRPC remarks on stderr at each fork of a standby.
    shell = _kernel.shell
    shell.events.register("post_execute", memory.make_hook())
    shell.home_dir = os.path.expanduser("~")
    folder = os.getcwd()
    shell.user_ns["_dh"][:] = [_READY_PATHS.get(folder) or Path(folder)]


def _widen_tables(pandas: Any) -> None:
    for name, value in PANDAS_DEFAULTS.items():
        pandas.set_option(name, value)
