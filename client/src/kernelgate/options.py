"""The keyword arguments that several calls share."""

from collections.abc import Mapping, Sequence
from typing import TypedDict


class Mount(TypedDict):
    host_path: str
    path: str
    read_only: bool


class SessionOptions(TypedDict, total=False):
    env: Mapping[str, str]
    dependencies: Sequence[str]
    limits: Mapping[str, float]
    idle_timeout_s: float
    network: bool
    mounts: Sequence[Mount]
    approval: bool
    recovery: bool


class RunOptions(TypedDict, total=False):
    timeout_s: float
    dependencies: Sequence[str]
    dry_run: bool
    interactive: bool
    stop_on_error: bool
