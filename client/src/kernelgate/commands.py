"""Shell commands in a session."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any, TypedDict

from .connection import Connection, Feed, Inbox, new_id
from .errors import CommandFailed, KernelgateError
from .execution import INTERRUPT_PATIENCE_S, OnOutput, settle
from .models import Event


class ExecOptions(TypedDict, total=False):
    cwd: str | None
    env: dict[str, str] | None
    stdin: str | None
    timeout_s: float | None
    background: bool


def check_exec_options(options: ExecOptions) -> None:
    """The server ignores a field that it does not know, so a misspelt `timeout_s` would go unnoticed."""
    if unknown := options.keys() - ExecOptions.__annotations__.keys():
        raise TypeError(
            f"exec() has no option {min(unknown)!r}; it takes {', '.join(ExecOptions.__annotations__)}"
        )


@dataclass
class CommandResult:
    """What a command has done so far. `job` names it, and `seq` is how far its output has been read."""

    job: str
    status: str = "running"
    exit_code: int | None = None
    stdout: str = ""
    stderr: str = ""
    reason: str | None = None
    notice: str | None = None
    truncated: bool = False
    seq: int = 0

    @classmethod
    def from_json(cls, reply: dict[str, Any]) -> CommandResult:
        known = {field.name: reply[field.name] for field in fields(cls) if field.name in reply}
        return cls(**known, truncated=bool(reply.get("truncated_bytes") or reply.get("incomplete")))

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def explanation(self) -> str:
        if self.status == "running":
            return "The command is still running."
        ending = f"The command was stopped. {self.reason}" if self.reason else f"Exit code {self.exit_code}."
        return f"{ending}\n{self.stderr[-2000:]}".rstrip()

    def check(self) -> CommandResult:
        """Returns this result, or raises `CommandFailed` unless its status is `ok`."""
        if not self.ok:
            raise CommandFailed(self)
        return self


class Command:
    def __init__(self, connection: Connection, session: str, command: str, options: ExecOptions) -> None:
        self._id = new_id()
        self._connection = connection
        self._session = session
        self._fields: dict[str, Any] = {"command": command, **options}

    async def start(self) -> CommandResult:
        return CommandResult(self._id, seq=(await self._submit())["seq"] - 1)

    async def run(self, feed: Feed, on_output: OnOutput | None) -> CommandResult:
        with feed.listen(self._id, is_job=True) as inbox:
            try:
                return await self._collect(inbox, (await self._submit())["seq"], on_output)
            except BaseException as error:
                if not isinstance(error, KernelgateError):
                    await self._kill()
                raise

    async def _submit(self) -> Event:
        return await self._connection.request("exec", id=self._id, session=self._session, **self._fields)

    async def _kill(self) -> None:
        """Nobody is left to read its output."""
        with suppress(KernelgateError, asyncio.TimeoutError):
            request = self._connection.request("kill", session=self._session, job=self._id)
            await asyncio.wait_for(request, INTERRUPT_PATIENCE_S)

    async def _collect(self, inbox: Inbox, first_seq: int, on_output: OnOutput | None) -> CommandResult:
        streams: dict[str, list[str]] = {"stdout": [], "stderr": []}
        known: dict[str, Any] = {"job": self._id}
        done: Event | None = None
        while not done:
            event = await inbox.get()
            if isinstance(event, KernelgateError):
                raise event
            match event["type"]:
                case "job_started":
                    known["notice"] = event.get("notice")
                case "job_output":
                    streams[event["name"]].append(event["text"])
                    if on_output:
                        await settle(on_output(event["text"]))
                case "job_truncated":
                    known["incomplete"] = True
                case "job_done":
                    done = event
                case "status" if event["seq"] > first_seq:
                    done = {"status": "lost", "reason": event.get("reason"), "seq": event["seq"]}
                case "gap" if event["to"] >= first_seq:
                    # The end may be among what was dropped; a repeat tells without running anything.
                    known["incomplete"] = True
                    done = (await self._submit()).get("done")
                    if done and done["seq"] > event["to"]:
                        done = None
        return CommandResult.from_json(known | done | {name: "".join(text) for name, text in streams.items()})
