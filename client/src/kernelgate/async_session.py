"""A session, for asyncio."""

from __future__ import annotations

import asyncio
import functools
import json
import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, overload

from .commands import Command, CommandResult, ExecOptions, check_exec_options
from .connection import Connection, new_id
from .encoding import answer_with
from .errors import Decline, KernelgateError, NotFound
from .execution import Callbacks, Execution, OnEvent, OnOutput, OnPrompt, Tools
from .files import AsyncFiles
from .models import MimeBundle, Result, Skipped
from .options import RunOptions, check_run_options
from .points import Mark, Points, Rewound
from .ports import AsyncPorts
from .web import Web, check_name

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncSession(AsyncFiles, AsyncPorts):
    """A live Python interpreter. Leaving its `async with` closes it, unless you chose its name."""

    def __init__(
        self,
        connection: Connection,
        web: Web,
        url: str,
        name: str,
        incarnation: str,
        tools: Tools,
        keep: bool,
    ) -> None:
        super().__init__(web, f"/v1/sessions/{name}")
        self.name = name
        self.tools = tools
        self.skipped: list[Skipped] = []
        self.exact = True
        self._connection = connection
        self._url = url
        self._incarnation = incarnation
        self._keep = keep

    async def __aenter__(self) -> AsyncSession:
        return self

    async def __aexit__(self, *exception: object) -> None:
        if not self._keep:
            await self.close()

    @property
    def notebook_url(self) -> str:
        """Where a person can watch this session and answer its prompts."""
        return f"{self._url}/?session={self.name}"

    async def run(
        self,
        code: str,
        *,
        on_output: OnOutput | None = None,
        on_prompt: OnPrompt | None = None,
        on_event: OnEvent | None = None,
        **options: Unpack[RunOptions],
    ) -> Result:
        """Runs a cell to its end. Cancelling this call interrupts the cell.

        `on_prompt` returns the answer, raises `Decline`, or returns None to leave the question to someone else.
        """
        check_run_options(options)
        return await self._run(code, Callbacks(on_output, on_prompt, on_event, self.tools), options)

    async def _run(self, code: str, callbacks: Callbacks, options: RunOptions) -> Result:
        feed = await self._connection.follow(self.name, self._incarnation)
        return await Execution(self._connection, self.name, callbacks).run(feed, code, options)

    async def exec(
        self, command: str, *, on_output: OnOutput | None = None, **options: Unpack[ExecOptions]
    ) -> CommandResult:
        """Runs a bash command to its end; cancelling this call kills it. With `background`, only starts it."""
        check_exec_options(options)
        job = Command(self._connection, self.name, command, options)
        if not options.get("background"):
            return await job.run(await self._connection.follow(self.name, self._incarnation), on_output)
        if on_output:
            raise TypeError("A command in the background takes no on_output: use read_job.")
        return await job.start()

    async def info(self) -> dict[str, Any]:
        """Its entry in `sessions()`, with its `state`. Asking does not wake it."""
        return dict(await self._web.get_json(self._route))

    async def jobs(self) -> list[dict[str, Any]]:
        """The commands that are running, and the latest that have ended."""
        return list((await self._request("jobs"))["jobs"])

    async def read_job(self, job: str, *, after: int = 0, wait_s: float = 0) -> CommandResult:
        """A command's result so far, or after waiting for its end. `after` is an earlier result's `seq`."""
        route = f"{self._route}/jobs/{check_name(job, 'job')}"
        return CommandResult.from_json(
            await self._web.get_json(route, after=str(after), wait_s=str(math.ceil(wait_s)))
        )

    async def kill(self, job: str, signal: str = "kill") -> None:
        """Signals a command and all that it started. `signal` may also be "terminate" or "interrupt"."""
        await self._request("kill", job=job, signal=signal)

    async def ask_user(
        self,
        question: str,
        options: Sequence[str] | None = None,
        *,
        kind: str | None = None,
        default: Any = None,
        timeout_s: float | None = None,
    ) -> Any:
        """Asks whoever watches the session. Raises `Decline`, or `TimeoutError` if there is no default."""
        prompt = new_id()
        fields = {"question": question, "options": options, "kind": kind, "default": default}
        ask = functools.partial(self._request, "ask_user", id=prompt, timeout_s=timeout_s, **fields)
        feed = await self._connection.follow(self.name, self._incarnation)
        with feed.listen(prompt) as inbox:
            await ask()
            while not isinstance(event := await inbox.get(), KernelgateError):
                if event["type"] == "gap":
                    # The answer may be among what was dropped; a repeat tells without asking again.
                    event = (await ask()).get("answered") or event
                if event["type"] != "answered":
                    continue
                if event["outcome"] == "answered":
                    return json.loads(event["value_json"]) if "value_json" in event else event["value"]
                if event["outcome"] != "timeout":
                    raise Decline(f"The question was {event['outcome']}.")
                if default is None:
                    raise TimeoutError("Nobody answered in time.")
                return default
            raise event

    async def answer(self, prompt: str, value: Any) -> None:
        await self._request("answer", prompt=prompt, **answer_with(value))

    async def decline(self, prompt: str) -> None:
        await self._request("answer", prompt=prompt, decline=True)

    async def interrupt(self) -> None:
        """Stops the running cell and cancels those that wait."""
        await self._request("interrupt", repeatable=False)

    async def restart(self) -> None:
        """Clears the variables and keeps the files."""
        await self._request("restart", repeatable=False)

    async def close(self) -> None:
        with suppress(NotFound):
            await self._request("close")
        self._connection.forget(self.name)

    async def pause(self) -> list[Skipped]:
        """Saves the session and frees its process; the next cell resumes it. Returns what was not saved."""
        return _skipped(await self._request("pause"))

    async def resume(self) -> list[Skipped]:
        return _skipped(await self._request("resume"))

    @overload
    async def fork(
        self, name: str | None = None, *, live: bool = False, mark: str | None = None
    ) -> AsyncSession: ...
    @overload
    async def fork(
        self, name: str | None = None, *, count: int, live: bool = False, mark: str | None = None
    ) -> list[AsyncSession]: ...
    async def fork(
        self,
        name: str | None = None,
        *,
        count: int | None = None,
        live: bool = False,
        mark: str | None = None,
    ) -> AsyncSession | list[AsyncSession]:
        """A copy of the session or of one of its marks; with `count`, a list of copies.

        A `live` one is a fork of the process, and shares memory and file contents until it writes. A copy's
        `exact` is false if it went through a checkpoint, and its `skipped` lists what it lacks.
        """
        reply = await self._request("fork", into=name or new_id(), count=count, live=live or None, mark=mark)
        names = reply.get("sessions", [reply["session"]])
        copies = await asyncio.gather(*(self._open_copy(copy, reply, keep=bool(name)) for copy in names))
        if "sessions" not in reply and (count or mark):
            await copies[0].close()
            raise KernelgateError("This gateway is too old for a fork's `count` or `mark`.")
        if "reason" in reply:
            warnings.warn(f"The fork went through a checkpoint. {reply['reason']}", stacklevel=2)
        return copies[0] if count is None else copies

    async def _open_copy(self, name: str, reply: dict[str, Any], keep: bool) -> AsyncSession:
        incarnation = await self._web.get_incarnation(name)
        copy = AsyncSession(self._connection, self._web, self._url, name, incarnation, self.tools, keep)
        copy.skipped, copy.exact = _skipped(reply), reply.get("exact", False)
        return copy

    async def mark(self, name: str, *, files: bool = True) -> Mark:
        """Names the present state and keeps it, with the working folder unless `files` is false."""
        return Mark.from_reply(await self._request("mark", mark=name, files=files))

    async def unmark(self, name: str) -> None:
        await self._request("unmark", mark=name)

    async def rewind(
        self, mark: str | None = None, *, files: bool = False, before: Result | str | None = None
    ) -> Rewound:
        """Goes back to a mark, with `files` the folder too; or to before a cell, by default the last.

        Raises `Conflict`, and changes nothing, if that point is no longer kept.
        """
        execution = before.execution if isinstance(before, Result) else before
        reply = await self._request(
            "rewind", repeatable=mark is not None, mark=mark, files=files, before=execution
        )
        return Rewound.from_reply(reply)

    async def points(self) -> Points:
        return Points.from_reply(await self._request("points"))

    async def variables(self) -> list[dict[str, Any]]:
        return listed_in(await self._request("variables"), "variables")

    async def complete(self, code: str, cursor: int | None = None) -> list[str]:
        reply = await self._request("complete", code=code, cursor=len(code) if cursor is None else cursor)
        return listed_in(reply, "matches")

    async def inspect(self, code: str, cursor: int | None = None) -> MimeBundle | None:
        reply = await self._request("inspect", code=code, cursor=len(code) if cursor is None else cursor)
        return dict(reply["data"]) if reply["found"] else None

    async def _is_gone(self) -> bool:
        try:
            listed = await self._web.get_json(f"/v1/sessions/{self.name}")
        except KernelgateError as error:
            return isinstance(error, NotFound)
        return listed["incarnation"] != self._incarnation or listed["state"] in ("lost", "closed")

    async def _request(self, request_type: str, /, **fields: Any) -> dict[str, Any]:
        return await self._connection.request(request_type, session=self.name, **fields)


def listed_in(reply: dict[str, Any], name: str) -> list[Any]:
    if reply.get("more"):
        warnings.warn(f"{reply['more']} more {name} are not listed", stacklevel=3)
    return list(reply[name])


def _skipped(reply: dict[str, Any]) -> list[Skipped]:
    return [Skipped(entry["name"], entry["reason"]) for entry in reply.get("skipped", [])]
