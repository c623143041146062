"""The event loop behind top-level await. It lasts across cells, and runs between them while it has work.

Cells without await run outside it, so `asyncio.run` works as in a script.
"""

import ast
import asyncio
import contextvars
import functools
import selectors
from collections.abc import Coroutine
from typing import Any

from .channel import Channel

_NEED_RUNNING_LOOP = {"create_task", "get_running_loop"}
_RUN_OWN_LOOP = {"run", "run_until_complete", "run_forever"}


class Loop:
    def __init__(self) -> None:
        self._loop: Any = None
        self.cancelled_by: BaseException | None = None

    def install(self) -> None:
        """Lets a cell that awaits call asyncio.run as well; our loop stands still meanwhile."""
        run = asyncio.run

        @functools.wraps(run)
        def run_nested(*args: Any, **kwargs: Any) -> Any:
            ours = self._loop is not None and asyncio._get_running_loop() is self._loop
            if ours:
                asyncio._set_running_loop(None)
            try:
                return run(*args, **kwargs)
            finally:
                if ours:
                    asyncio._set_running_loop(self._loop)

        run_nested.__module__ = "asyncio"  # Where pickle will find it by name.
        asyncio.run = run_nested

    def get(self) -> asyncio.AbstractEventLoop:
        if self._loop is None or self._loop.is_closed():
            # An epoll instance would be shared with the standby; poll keeps no state in the operating system.
            self._loop = asyncio.SelectorEventLoop(selectors.PollSelector())
        asyncio.set_event_loop(self._loop)
        return self._loop  # type: ignore[no-any-return]

    def run_cell(self, cell: Coroutine[Any, Any, Any]) -> Any:
        """An exception that surfaces in the loop, such as an interrupt, cancels the cell and is its error."""
        contexts: list[contextvars.Context] = []

        async def run_and_keep_context() -> Any:
            try:
                return await cell
            finally:
                contexts.append(contextvars.copy_context())

        loop = self.get()
        task = loop.create_task(run_and_keep_context())
        try:
            while not task.done():
                try:
                    loop.run_until_complete(task)
                except (KeyboardInterrupt, SystemExit) as error:
                    self.cancelled_by = error
                    task.cancel()
                except RuntimeError:
                    if loop.is_closed() or loop.is_running() or task.done():
                        raise  # Otherwise the cell only stopped the loop.
                except asyncio.CancelledError as error:
                    raise self.cancelled_by or error from None
            return task.result()
        finally:
            self.cancelled_by = None
            for context in contexts:  # Such as decimal's precision, which later cells must see.
                for variable, value in context.items():
                    variable.set(value)

    def tasks(self) -> set[asyncio.Task[Any]]:
        return asyncio.all_tasks(self._loop) if self._loop else set()

    def has_work(self) -> bool:
        loop = self._loop
        if loop is None or loop.is_closed() or loop.is_running():
            return False
        return bool(
            loop._ready or loop._scheduled or len(loop._selector.get_map()) > 1 or asyncio.all_tasks(loop)
        )

    def run_until_request(self, channel: Channel, timeout_s: float | None) -> None:
        loop = self._loop
        timer = None if timeout_s is None else loop.call_later(timeout_s, loop.stop)
        loop.add_reader(channel.socket, loop.stop)
        channel.on_arrival = lambda: loop.call_soon_threadsafe(loop.stop)
        try:
            if not channel.has_request():
                loop.run_forever()
        except (KeyboardInterrupt, SystemExit):
            pass  # A background task raised it, and holds it as its result. It must not end the session.
        finally:
            channel.on_arrival = None
            loop.remove_reader(channel.socket)
            if timer:
                timer.cancel()

    def own_fds(self) -> list[int]:
        if self._loop is None or self._loop.is_closed():
            return []
        return [self._loop._ssock.fileno(), self._loop._csock.fileno()]

    def forget_listeners(self) -> None:
        """After a rollback their sockets are dead, and accepting from one would fail without end."""
        if self.own_fds():
            for key in list(self._loop._selector.get_map().values()):
                if key.data[0] and getattr(key.data[0]._callback, "__name__", "") == "_accept_connection":
                    self._loop._remove_reader(key.fd)


def starts_tasks(source: str) -> bool:
    """Whether a cell with no await still needs a running loop, as `asyncio.create_task(...)` does."""
    if not any(name in source for name in _NEED_RUNNING_LOOP):
        return False
    try:
        nodes: list[ast.AST] = [ast.parse(source)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    called = set()
    while nodes:
        node = nodes.pop()
        if isinstance(node, ast.Call):
            called.add(getattr(node.func, "attr", None) or getattr(node.func, "id", None))
        if not isinstance(node, ast.AsyncFunctionDef):
            nodes.extend(ast.iter_child_nodes(node))
    return bool(called & _NEED_RUNNING_LOOP) and not called & _RUN_OWN_LOOP
