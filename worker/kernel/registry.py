"""How the package's other modules add to the kernel. A module is listed in `server.py`, which imports it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .channel import Channel
    from .shell import Shell

Json = dict[str, Any]


class Refusal(Exception):
    """A failure with one of the protocol's error codes. A handler raises it, and so does `Channel.call`."""

    def __init__(self, code: str, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.hint = hint


@dataclass
class Query:
    """One `link_query` from the worker."""

    shell: Shell  # Its `user_ns` holds the variables; `user_ns_hidden` names those that are not the user's.
    channel: Channel
    fields: Json
    fd: int | None  # Closed when the handler returns.


@dataclass(frozen=True)
class Handler:
    run: Callable[[Query], Json]
    changes_state: bool


HANDLERS: dict[str, Handler] = {}
SHELL_HOOKS: list[Callable[[Shell], None]] = []


def handler(
    name: str, *, changes_state: bool = False
) -> Callable[[Callable[[Query], Json]], Callable[[Query], Json]]:
    """Answers queries of that name. `changes_state` has the standby made again afterwards."""

    def register(run: Callable[[Query], Json]) -> Callable[[Query], Json]:
        HANDLERS[name] = Handler(run, changes_state)
        return run

    return register


def on_shell(hook: Callable[[Shell], None]) -> Callable[[Shell], None]:
    """Runs once the shell is built, in the template: the place to add magics.

    Inside a cell, `shell.channel.call(name, fields)` asks the worker for something and waits for the reply.
    `shell.command_hooks` may take over a `!command`: each is given the line and returns whether it did.
    """
    SHELL_HOOKS.append(hook)
    return hook
