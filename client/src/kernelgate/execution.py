"""One cell's run: its events go to the callbacks, and its prompts and tool calls get their answers."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .connection import Connection, Feed, Inbox, new_id
from .encoding import answer_with, encode
from .errors import Conflict, Decline, KernelgateError
from .models import Collector, Event, Prompt, Result
from .options import RunOptions

Tools = Mapping[str, Callable[..., Any]]
OnOutput = Callable[[str], object]
OnPrompt = Callable[[Prompt], object]
OnEvent = Callable[[Event], object]

INTERRUPT_PATIENCE_S = 5
MAX_REASON_CHARACTERS = 1000


@dataclass(frozen=True)
class Callbacks:
    on_output: OnOutput | None
    on_prompt: OnPrompt | None
    on_event: OnEvent | None
    tools: Tools


async def settle(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


async def _call_aside(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A plain function may block, as `input` does, so it gets a thread."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    return await settle(await asyncio.to_thread(function, *args, **kwargs))


class Execution:
    def __init__(self, connection: Connection, session: str, callbacks: Callbacks) -> None:
        self._id = new_id()
        self._connection = connection
        self._session = session
        self._callbacks = callbacks
        self._collector = Collector(self._id)
        self._answering: dict[str, asyncio.Task[None]] = {}
        self._asked: set[str] = set()
        self._callback_error: BaseException | None = None

    async def run(self, feed: Feed, code: str, options: RunOptions) -> Result:
        async def submit() -> Event:
            return await self._connection.request(
                "execute", id=self._id, session=self._session, code=code, **options
            )

        with feed.listen(self._id) as inbox:
            try:
                accepted = await submit()
                if options.get("dry_run"):
                    self._collector.result.problems = accepted.get("problems", [])
                    return self._collector.finish({"status": "error" if accepted.get("problems") else "ok"})
                while True:
                    event = await self._next_event(inbox)
                    if event["type"] == "done":
                        return self._collector.finish(event)
                    if event["type"] == "gap":
                        # The end may be among what was dropped; a repeat tells without running anything.
                        done = (await submit()).get("done")
                        if done and done.get("seq", 0) <= event["to"]:
                            return self._collector.finish(done)
            except BaseException as error:
                if self._callback_error or not isinstance(error, KernelgateError):
                    await self._interrupt()
                raise
            finally:
                for task in self._answering.values():
                    task.cancel()

    async def _interrupt(self) -> None:
        """Nobody is left to read the cell's output or answer it."""
        with suppress(KernelgateError, asyncio.TimeoutError):
            request = self._connection.request("interrupt", session=self._session, execution=self._id)
            await asyncio.wait_for(request, INTERRUPT_PATIENCE_S)

    async def _next_event(self, inbox: Inbox) -> Event:
        event = await inbox.get()
        # Each reconnection lists the open prompts again, perhaps after their answers: none may be served twice.
        while isinstance(event, dict) and event["type"] == "ask_user" and event["prompt"] in self._asked:
            event = await inbox.get()
        if isinstance(event, KernelgateError):
            raise self._callback_error or event
        self._collector.add(event)
        if self._callbacks.on_event:
            await settle(self._callbacks.on_event(event))
        if event["type"] == "stream" and self._callbacks.on_output:
            await settle(self._callbacks.on_output(event["text"]))
        elif event["type"] == "ask_user":
            self._asked.add(event["prompt"])
            self._answering[event["prompt"]] = asyncio.create_task(self._answer(event, inbox))
        elif event["type"] == "answered" and (task := self._answering.pop(event["prompt"], None)):
            task.cancel()
        return event

    async def _answer(self, event: Event, inbox: Inbox) -> None:
        try:
            answer = await (self._call_tool(event) if event["kind"] == "tool" else self._ask(event))
            if answer is not None:
                with suppress(Conflict):  # Someone else was first.
                    await self._connection.request(
                        "answer", session=self._session, prompt=event["prompt"], **answer
                    )
        except Exception as error:
            self._callback_error = error
            inbox.put_nowait(KernelgateError("A prompt could not be answered."))

    async def _ask(self, event: Event) -> Event | None:
        # An approval is there to get a second opinion, so the program that sent the code never gives it.
        if not self._callbacks.on_prompt or event["kind"] == "approval":
            return None
        try:
            value = await _call_aside(self._callbacks.on_prompt, Prompt.from_event(event))
        except Decline:
            return {"decline": True}
        return None if value is None else answer_with(value)

    async def _call_tool(self, event: Event) -> Event | None:
        function = self._callbacks.tools.get(event["name"])
        if not function:
            return None
        arguments = event["arguments"]
        try:
            value = await _call_aside(function, *arguments.get("args", []), **arguments.get("kwargs", {}))
            encode({"value": value})
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"[:MAX_REASON_CHARACTERS]
            return {"decline": True, "reason": reason.encode(errors="replace").decode()}
        return {"value": value}
