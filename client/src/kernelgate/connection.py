"""The WebSocket. It reconnects, resumes each session's events at its cursor and repeats what is safe to."""

from __future__ import annotations

import asyncio
import json
import random
import secrets
import time
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from .discovery import is_local
from .encoding import encode
from .errors import Conflict, ConnectionFailed, KernelgateError, Unavailable, error_from_json
from .models import Event
from .web import error_from_response

MAX_EVENT_BYTES = 64_000_000

Inbox = asyncio.Queue[Event | KernelgateError]


def new_id() -> str:
    return secrets.token_hex(12)


class Backoff:
    """Growing, jittered pauses between tries, up to a deadline."""

    def __init__(self, patience_s: float) -> None:
        self._deadline = time.monotonic() + patience_s
        self._pause_s = 0.05

    async def wait(self, error: KernelgateError) -> None:
        """Pauses, or raises `error` once the time is up."""
        if time.monotonic() >= self._deadline:
            raise error
        await asyncio.sleep(self._pause_s * random.uniform(0.5, 1))
        self._pause_s = min(self._pause_s * 2, 2)


@dataclass
class Feed:
    """One session's events, sorted to the executions, jobs and prompts that are waited for."""

    incarnation: str
    cursor: int
    inboxes: dict[str, Inbox] = field(default_factory=dict)
    jobs: set[str] = field(default_factory=set)

    def deliver(self, event: Event) -> None:
        if event["type"] == "gap":
            self.cursor = max(self.cursor, event["to"])
            self.tell_all(event)
        elif event["seq"] > self.cursor:
            self.cursor = event["seq"]
            self.route(event)

    def route(self, event: Event) -> None:
        if event["type"] == "status" and event["state"] == "lost":
            # A job has no other end until the session is brought back.
            for job in self.jobs:
                self.inboxes[job].put_nowait(event)
        elif inbox := self.inboxes.get(event.get("execution") or event.get("job") or event.get("prompt", "")):
            inbox.put_nowait(event)

    def tell_all(self, news: Event | KernelgateError) -> None:
        for inbox in self.inboxes.values():
            inbox.put_nowait(news)

    @contextmanager
    def listen(self, name: str, *, is_job: bool = False) -> Iterator[Inbox]:
        self.inboxes[name] = asyncio.Queue()
        if is_job:
            self.jobs.add(name)
        try:
            yield self.inboxes[name]
        finally:
            del self.inboxes[name]
            self.jobs.discard(name)


class Connection:
    def __init__(self, url: str, headers: Mapping[str, str], patience_s: float) -> None:
        self._url = "ws" + url.removeprefix("http") + "/v1/ws"
        self._headers = headers
        self._patience_s = patience_s
        self._feeds: dict[str, Feed] = {}
        self._attaching: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._replies: dict[str, asyncio.Future[Event | None]] = {}
        self._opening: asyncio.Task[ClientConnection] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._has_connected = False
        self._closed = False

    async def request(self, kind: str, /, *, repeatable: bool = True, **fields: Any) -> Event:
        """Sends a request and returns its `ok`. One whose outcome is unknown is sent again if `repeatable`."""
        request = {"type": kind, "id": new_id()} | {k: v for k, v in fields.items() if v is not None}
        text = encode(request)
        backoff = None
        while True:
            socket = await self._socket()
            try:
                return await self._exchange(socket, request["id"], text)
            except Unavailable as error:
                if not repeatable:
                    raise
                backoff = backoff or Backoff(self._patience_s)
                await backoff.wait(error)

    async def follow(self, session: str, incarnation: str) -> Feed:
        """Follows a session's events from now on."""
        # A second attach on a socket replaces the first, so there must never be two.
        async with self._attaching.setdefault(session, asyncio.Lock()):
            feed = self._feeds.get(session)
            if feed and feed.incarnation == incarnation:
                return feed
            if feed and feed.inboxes:
                raise Conflict(f"The session {session} was closed, and another now has its name.")
            self.forget(session)
            reply = await self.request("attach", session=session, incarnation=incarnation)
            feed = self._feeds[session] = Feed(incarnation, reply["seq"])
            return feed

    def forget(self, session: str) -> None:
        self._feeds.pop(session, None)

    async def close(self) -> None:
        self._closed = True
        opening, self._opening = self._opening, None
        if opening:
            opening.cancel()
            with suppress(asyncio.CancelledError, KernelgateError):
                await (await opening).close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._fail_listeners(ConnectionFailed("The client was closed."))

    async def _exchange(self, socket: ClientConnection, request_id: str, text: str) -> Event:
        waiting: asyncio.Future[Event | None] = asyncio.get_running_loop().create_future()
        self._replies[request_id] = waiting
        try:
            await socket.send(text)
            reply = await waiting
        except ConnectionClosed:
            reply = None
        finally:
            del self._replies[request_id]
        if reply is None:
            raise ConnectionFailed("The connection broke before the reply came, so the outcome is unknown.")
        if reply["type"] == "refused":
            raise error_from_json(reply["error"])
        return reply

    async def _socket(self) -> ClientConnection:
        if self._closed:
            raise ConnectionFailed("The client was closed.")
        self._opening = self._opening or asyncio.create_task(self._open())
        return await asyncio.shield(self._opening)

    async def _open(self) -> ClientConnection:
        # A server that was never reached is most likely a wrong address: say so at once.
        backoff = Backoff(self._patience_s if self._has_connected else 0)
        try:
            while True:
                try:
                    socket = await self._dial()
                    break
                except KernelgateError as error:
                    if not error.retryable:
                        raise
                    await backoff.wait(error)
        except KernelgateError as error:
            self._opening = None
            self._fail_listeners(error)
            raise
        self._has_connected = True
        self._spawn(self._read(socket))
        for session, feed in self._feeds.items():
            self._spawn(self._resume(socket, session, feed))
        return socket

    async def _dial(self) -> ClientConnection:
        try:
            return await connect(
                self._url,
                additional_headers=self._headers,
                compression=None,
                max_size=MAX_EVENT_BYTES,
                proxy=None if is_local(self._url) else True,
            )
        except InvalidStatus as refusal:
            raise error_from_response(refusal.response.status_code, refusal.response.body or b"") from None
        except (OSError, asyncio.TimeoutError, WebSocketException) as error:
            raise ConnectionFailed(
                f"Cannot reach {self._url}: {error}", "Start `kernelgate up`, or set KERNELGATE_URL."
            ) from error

    async def _read(self, socket: ClientConnection) -> None:
        try:
            with suppress(ConnectionClosed):
                async for text in socket:
                    self._dispatch(socket, json.loads(text))
        finally:
            self._opening = None
            for waiting in self._replies.values():
                if not waiting.done():
                    waiting.set_result(None)
        if any(feed.inboxes for feed in self._feeds.values()):
            with suppress(KernelgateError):  # The listeners are told.
                await self._socket()

    def _dispatch(self, socket: ClientConnection, message: Event) -> None:
        feed = self._feeds.get(message.get("session", ""))
        if message["type"] in ("ok", "refused"):
            waiting = self._replies.get(message["id"])
            if waiting and not waiting.done():
                waiting.set_result(message)
        elif feed and message["type"] == "detached":
            self._spawn(self._resume(socket, message["session"], feed))
        elif feed and ("seq" in message or message["type"] == "gap"):
            feed.deliver(message)

    async def _resume(self, socket: ClientConnection, session: str, feed: Feed) -> None:
        backoff = Backoff(self._patience_s)
        request = {"type": "attach", "id": new_id(), "session": session, "incarnation": feed.incarnation}
        try:
            while True:
                try:
                    text = json.dumps(request | {"after": feed.cursor})
                    reply = await self._exchange(socket, request["id"], text)
                    break
                except ConnectionFailed:
                    return  # The next socket resumes it.
                except KernelgateError as error:
                    if not error.retryable:
                        raise
                    await backoff.wait(error)
        except KernelgateError as error:
            feed.tell_all(error)
            if self._feeds.get(session) is feed:
                self.forget(session)
            return
        # A question may have been asked in a part of the log that is no longer kept.
        for prompt in reply.get("prompts", []):
            feed.route(prompt)

    def _fail_listeners(self, error: KernelgateError) -> None:
        for feed in self._feeds.values():
            feed.tell_all(error)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
