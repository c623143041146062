"""What a fork of the template does once it is shut in: serve a session, run a command, fetch packages or call a model."""

import contextlib
import fcntl
import importlib
import json
import os
import shutil
import signal
import socket
import sys
import sysconfig
import tempfile
import termios
import time
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

from . import confine, server
from .live_copy import renaming
from .packages import install, live

CONTROL_FD = 3
_preloaded: set[str] = set()
_FINDS_PACKAGES = os.path.exists(f"{sysconfig.get_path('purelib')}/kernelgate.pth")


def read_json(fd: int) -> dict[str, Any]:
    """Reads one of the worker's memory files, and closes it."""
    value: dict[str, Any] = json.loads(os.pread(fd, os.fstat(fd).st_size, 0))
    os.close(fd)
    return value


def keep_only(fds: Sequence[int], *, first: int) -> None:
    """Renumbers `fds` from `first` upwards, and closes every descriptor above them."""
    end = first + len(fds)
    for number, copy in enumerate([fcntl.fcntl(fd, fcntl.F_DUPFD, end) for fd in fds], first):
        os.dup2(copy, number)
    # The template has few descriptors, and new ones take the lowest numbers.
    os.closerange(end, 1024)


def remember_modules() -> None:
    _preloaded.update(name.partition(".")[0] for name in sys.modules)


def move_runtime(old: str, new: str) -> None:
    """Lets this package go on importing its own modules where the sandbox shows it under another path."""
    sys.path[:] = [new if path == old else path for path in sys.path]
    sys.modules[__name__.partition(".")[0]].__path__[:] = [f"{new}/{__package__}"]


def perform(task: dict[str, Any]) -> NoReturn:
    try:
        confine.set_limits(task["limits"])
        if not _FINDS_PACKAGES:
            _use_python_path(task["env"])
        _set_environment(task["env"])
        tempfile.tempdir = None
        sys.dont_write_bytecode |= bool(task["env"].get("PYTHONDONTWRITEBYTECODE"))
        if "TZ" in task["env"]:
            time.tzset()
        {
            "kernel": _serve,
            "command": _run_command,
            "install": _install,
            "index": _serve_index,
            "subagent": _call_model,
            "search": _call_model,
        }[task["kind"]](task)
    except BaseException:
        traceback.print_exc()
    sys.stderr.flush()
    os._exit(1)


def _use_python_path(variables: dict[str, str]) -> None:
    """See packages/on_path/sitecustomize.py."""
    folder = f"{os.path.dirname(variables['SANDBOX_SITE'])}/on_path"
    variables["PYTHONPATH"] = ":".join(filter(None, [folder, variables.get("PYTHONPATH")]))


def _set_environment(variables: dict[str, str]) -> None:
    """Plain loops, since set operations and `update` would copy eighty of the template's pages."""
    for name in [name for name in os.environ if name not in variables]:
        del os.environ[name]
    for name, value in variables.items():
        os.environ[name] = value


def _serve(task: dict[str, Any]) -> NoReturn:
    packages = task["packages"]
    installed = os.listdir(packages)
    if not os.path.isdir(task["cwd"]):
        os.makedirs(task["cwd"], exist_ok=True)
    if task["cold"] or any(
        name.partition(".")[0] in _preloaded for name in installed if name != "__pycache__"
    ):
        # From here, no file of the user's can stand in for a module of ours.
        os.chdir(task["runtime"])
        os.execv(sys.executable, [sys.executable, "-m", str(__package__), "cold", task["cwd"]])
    live.add_folder(packages)
    if task["layered"]:
        renaming.install()
    os.chdir(task["cwd"])
    if installed:
        live.read_path_files()
    os.set_inheritable(CONTROL_FD, False)
    server.serve(CONTROL_FD)


def serve_cold(folder: str, plan: dict[str, Any] | None = None) -> NoReturn:
    """It starts in the runtime's folder."""
    control = plan["control"] if plan else CONTROL_FD
    os.set_inheritable(control, False)
    # Building matplotlib's list of fonts takes seconds, so start from the template's.
    with contextlib.suppress(OSError):
        shutil.copytree("matplotlib-cache", os.environ["MPLCONFIGDIR"], dirs_exist_ok=True)
    live.add_folder(os.environ["SANDBOX_PACKAGES"])
    live.read_path_files()
    server.prepare([])
    os.chdir(folder)
    server.serve(control, plan)


def serve_renewed(plan_fd: int) -> NoReturn:
    plan = read_json(plan_fd)
    for number, name in enumerate(("stdout", "stderr"), 1):
        os.dup2(plan[name], number)
        os.close(plan[name])
    os.makedirs(plan["folder"], exist_ok=True)
    serve_cold(plan["folder"], plan)


def _run_command(task: dict[str, Any]) -> NoReturn:
    os.dup2(CONTROL_FD, 0)
    os.close(CONTROL_FD)
    if task.get("terminal"):
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    # Python ignores these two, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.chdir(task["cwd"])
        os.execvp(task["argv"][0], task["argv"])
    except OSError as error:
        os.write(2, f"{error.filename or task['argv'][0]}: {error.strerror}\n".encode(errors="replace"))
    os._exit(127)


def _install(task: dict[str, Any]) -> NoReturn:
    os.close(CONTROL_FD)
    os.chdir(task["cwd"])
    os._exit(install.run(task))


def _serve_index(task: dict[str, Any]) -> NoReturn:
    """Imported only now, so that the template does without it."""
    sys.modules[f"{__package__}.packages"].__path__[:] = [os.path.dirname(task["env"]["SANDBOX_SITE"])]
    index = importlib.import_module(".packages.index", __package__)
    os._exit(index.run(task, socket.socket(fileno=CONTROL_FD)))


def _call_model(task: dict[str, Any]) -> NoReturn:
    control = socket.socket(fileno=CONTROL_FD)
    try:
        module = importlib.import_module(f".model.{task['kind']}", __package__)
    except ImportError as error:
        lack = {"type": "bug", "text": f"the default environment cannot import {error.name}"}
        control.sendall(json.dumps(lack).encode() + b"\n")
        control.makefile("rb").read()
    else:
        module.run(task, control)
    os._exit(1)
