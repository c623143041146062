"""What the server says of a session's earlier states."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .models import Skipped


@dataclass(frozen=True)
class Mark:
    """A named state. Without `files` it keeps only the variables, and when it is made `message` says why.

    When it is made, `exact` is false if a rewind to it will go through a checkpoint.
    """

    name: str
    files: bool
    message: str | None = None
    exact: bool | None = None

    @classmethod
    def from_reply(cls, reply: dict[str, Any]) -> Mark:
        return cls(reply["mark"], reply["files"], reply.get("message"), reply.get("exact"))


@dataclass(frozen=True)
class Points:
    """Where a session can go back to. `undoable` holds executions' ids. Both lists have the oldest first."""

    history: int
    undoable: list[str]
    marks: list[Mark]

    @classmethod
    def from_reply(cls, reply: dict[str, Any]) -> Points:
        return cls(reply["history"], reply["undoable"], [Mark.from_reply(mark) for mark in reply["marks"]])


@dataclass(frozen=True)
class Rewound:
    """`exact` is false if the state went through a checkpoint. `skipped` names what did not go back."""

    undone: list[str]
    exact: bool
    skipped: list[Skipped]

    @classmethod
    def from_reply(cls, reply: dict[str, Any]) -> Rewound:
        skipped = [Skipped(entry["name"], entry["reason"]) for entry in reply["skipped"]]
        return cls(reply["undone"], reply["exact"], skipped)
