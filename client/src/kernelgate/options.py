"""The keyword arguments that several calls share."""

import difflib
import inspect
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict


class Mount(TypedDict):
    host_path: str
    path: str
    read_only: bool


LIMITS = ("memory_mb", "disk_mb", "processes", "output_mb", "timeout_s")


class SessionOptions(TypedDict, total=False):
    env: Mapping[str, str]
    dependencies: Sequence[str]
    limits: Mapping[str, float]
    idle_timeout_s: float
    network: bool
    mounts: Sequence[Mount]
    approval: bool
    recovery: bool
    history: int
    fallback_history: int
    cwd: str
    rich_results: bool
    labels: Mapping[str, str]
    lifetime_s: float
    on_expiry: Literal["close", "pause"]
    parent: str
    workspace: str
    environment: str


class RunOptions(TypedDict, total=False):
    timeout_s: float
    dependencies: Sequence[str]
    dry_run: bool
    interactive: bool
    stop_on_error: bool
    fallback_timeout_s: float
    requires: str
    stdin: str
    env: Mapping[str, str]
    rules: Sequence[str]
    silent: bool
    store_history: bool
    user_expressions: Mapping[str, str]
    comm: Mapping[str, Any]
    client: Mapping[str, Any]


class ProgramOptions(TypedDict, total=False):
    stdin: str
    files: Mapping[str, bytes | str]
    fetch: Sequence[str]
    timeout_s: float
    memory_mb: float
    environment: str


class Program(ProgramOptions, total=False):
    """A program with options of its own. It has either `code`, which is Python, or `command`, which is bash."""

    code: str
    command: str


def check_session_options(options: SessionOptions) -> None:
    known = {name: name for name in SessionOptions.__annotations__}
    _warn_of_unknown(options, known | {name: f'limits={{"{name}": …}}' for name in LIMITS})
    _warn_of_unknown(options.get("limits") or {}, {name: name for name in LIMITS})


def check_run_options(options: RunOptions) -> None:
    _warn_of_unknown(options, {name: name for name in RunOptions.__annotations__})


def check_program_options(options: Iterable[str]) -> None:
    _warn_of_unknown(options, {name: name for name in Program.__annotations__})


def _warn_of_unknown(names: Iterable[str], spellings: Mapping[str, str]) -> None:
    """The server ignores what it does not know. They are still sent, since it may be newer than this client."""
    for name in names:
        if spellings.get(name) == name:
            continue
        close = difflib.get_close_matches(name, spellings, 1)
        advice = f"Did you mean {spellings[close[0]]}?" if close else f"It knows {', '.join(spellings)}."
        warnings.warn(f"kernelgate has no option {name!r}. {advice}", stacklevel=_callers_level())


def _callers_level() -> int:
    """The `stacklevel` of the first frame outside this package, as its caller counts."""
    level, frame = 0, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        level, frame = level + 1, frame.f_back
    return level
