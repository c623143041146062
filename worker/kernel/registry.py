"""The queries that the kernel answers between cells. `server.py` imports each module that adds some."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .shell import Shell

Json = dict[str, Any]


class Refusal(Exception):
    """A failure with one of the protocol's error codes. A handler raises it."""

    def __init__(self, code: str, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.hint = hint


@dataclass
class Query:
    """One `link_query` from the worker."""

    shell: Shell  # Its `user_ns` holds the variables; `user_ns_hidden` names those that are not the user's.
    fields: Json
    fd: int | None  # Closed when the handler returns.


@dataclass(frozen=True)
class Handler:
    run: Callable[[Query], Json]
    changes_state: bool


HANDLERS: dict[str, Handler] = {}


def handler(
    name: str, *, changes_state: bool = False
) -> Callable[[Callable[[Query], Json]], Callable[[Query], Json]]:
    """Answers queries of that name. `changes_state` has the standby made again afterwards."""

    def register(run: Callable[[Query], Json]) -> Callable[[Query], Json]:
        HANDLERS[name] = Handler(run, changes_state)
        return run

    return register
