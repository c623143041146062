"""What the server sends, as typed values."""

from __future__ import annotations

import base64
import re
from dataclasses import dataclass, field
from typing import Any

from .errors import ExecutionFailed

Event = dict[str, Any]
MimeBundle = dict[str, Any]

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_ENDINGS = {
    "ok": "The cell finished.",
    "error": "The cell failed.",
    "interrupted": "The cell was interrupted.",
    "timeout": "The cell ran past its time limit and was stopped.",
    "crashed": "Python crashed while running the cell.",
    "lost": "The worker that ran the cell died.",
    "cancelled": "The cell was cancelled before it started.",
    "denied": "A person refused to approve the cell, so it did not run.",
}


@dataclass(frozen=True)
class Prompt:
    """A question that waits for an answer."""

    id: str
    session: str
    question: str
    kind: str
    options: list[str]
    free_text: bool
    default: Any
    execution: str | None

    @classmethod
    def from_event(cls, event: Event) -> Prompt:
        return cls(
            id=event["prompt"],
            session=event["session"],
            question=event.get("question", ""),
            kind=event["kind"],
            options=event.get("options", []),
            free_text=event.get("free_text", False),
            default=event.get("default"),
            execution=event.get("execution"),
        )


@dataclass(frozen=True)
class Skipped:
    """A variable that a pause or a fork could not save, or something that a rewind could not bring back."""

    name: str
    reason: str


@dataclass(frozen=True)
class FileEntry:
    name: str
    is_folder: bool
    size: int


@dataclass(frozen=True)
class CellError:
    """An exception that a cell raised. The traceback has no colour codes."""

    name: str
    value: str
    traceback: str

    @classmethod
    def from_event(cls, event: Event) -> CellError:
        return cls(event["ename"], event["evalue"], _COLOUR.sub("", "\n".join(event["traceback"])))


@dataclass
class Result:
    """All that one execution produced."""

    execution: str
    status: str = "ok"
    stdout: str = ""
    stderr: str = ""
    result: MimeBundle | None = None
    displays: list[MimeBundle] = field(default_factory=list)
    exception: CellError | None = None
    cause: str | None = None
    variables: str = "kept"
    undone: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    usage: dict[str, float] = field(default_factory=dict)
    problems: list[dict[str, Any]] = field(default_factory=list)
    truncated: bool = False
    files_truncated: bool = False
    undoable: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def text(self) -> str | None:
        """The last expression's value, as Python shows it."""
        return self.result.get("text/plain") if self.result else None

    @property
    def images(self) -> list[bytes]:
        """Every PNG and JPEG that the cell showed."""
        bundles = [*self.displays, self.result or {}]
        encoded = (bundle.get("image/png") or bundle.get("image/jpeg") for bundle in bundles)
        return [base64.b64decode(image) for image in encoded if image]

    @property
    def explanation(self) -> str:
        """How the cell ended and what became of the variables, in plain words."""
        parts = [_ENDINGS.get(self.status, f"The cell ended with status {self.status}.")]
        if self.status == "error" and self.exception:
            parts = [f"The cell raised {self.exception.name}: {self.exception.value}"]
        elif self.cause:
            parts.append(self.cause.rstrip(".") + ".")
        if self.variables == "rolled_back" and self.undone:
            parts.append(
                f"The variables went back to an earlier state: this cell and the {len(self.undone)} before it"
                " are undone, so run those again. Files were not rolled back."
            )
        elif self.variables == "rolled_back":
            parts.append("The variables are as they were before this cell. Files were not rolled back.")
        elif self.variables == "lost":
            parts.append("The variables are gone, so run the earlier cells again.")
        return " ".join(parts)

    def check(self) -> Result:
        """Returns this result, or raises `ExecutionFailed` unless its status is `ok`."""
        if not self.ok:
            raise ExecutionFailed(self)
        return self


class Collector:
    """Builds a `Result` from one execution's events."""

    def __init__(self, execution: str) -> None:
        self.result = Result(execution)
        self._streams: dict[str, list[str]] = {"stdout": [], "stderr": []}
        self._display_positions: dict[str, list[int]] = {}

    def add(self, event: Event) -> None:
        match event["type"]:
            case "stream":
                self._streams[event["name"]].append(event["text"])
            case "display":
                self._add_display(event)
            case "result":
                self.result.result = event["data"]
            case "error":
                self.result.exception = CellError.from_event(event)
            case "truncated" | "gap":
                self.result.truncated = True

    def _add_display(self, event: Event) -> None:
        displays = self.result.displays
        positions = self._display_positions.setdefault(event.get("display_id", ""), [])
        if event.get("update") and positions:
            for position in positions:
                displays[position] = event["data"]
        else:
            positions.append(len(displays))
            displays.append(event["data"])

    def finish(self, done: Event) -> Result:
        result = self.result
        result.stdout = "".join(self._streams["stdout"])
        result.stderr = "".join(self._streams["stderr"])
        result.status = done["status"]
        result.variables = done.get("variables", "kept")
        result.undone = done.get("undone", [])
        result.undoable = done.get("undoable", [])
        result.files = done.get("files", [])
        result.files_truncated = done.get("files_truncated", False)
        result.usage = done.get("usage", {})
        result.cause = done.get("error", {}).get("message")
        return result
