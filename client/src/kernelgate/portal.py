"""Runs the asyncio client on a thread of its own, for programs that do not use asyncio."""

from __future__ import annotations

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable, Coroutine
from queue import SimpleQueue
from typing import Any, TypeVar

from .errors import ConnectionFailed

T = TypeVar("T")


class Errands:
    """Callbacks that the loop's thread hands back to the thread that waits for a call."""

    def __init__(self) -> None:
        self.queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    def wrap(self, function: Callable[..., T]) -> Callable[..., Coroutine[Any, Any, T]]:
        async def call(*args: Any, **kwargs: Any) -> T:
            outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

            def errand() -> None:
                if outcome.set_running_or_notify_cancel():
                    try:
                        outcome.set_result(function(*args, **kwargs))
                    except Exception as error:
                        outcome.set_exception(error)

            self.queue.put(errand)
            return await asyncio.wrap_future(outcome)

        return call


class Portal:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._lock = threading.Lock()
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="kernelgate", daemon=True)
        self._thread.start()

    def call(self, work: Coroutine[Any, Any, T], errands: Errands | None = None) -> T:
        """Waits for `work`, running its errands meanwhile. Ctrl-C cancels it and waits for it to tidy up."""
        queue = (errands or Errands()).queue
        tasks: list[asyncio.Task[T]] = []

        def start() -> None:
            tasks.append(self._loop.create_task(work))
            tasks[0].add_done_callback(lambda _: queue.put(None))

        with self._lock:
            if self._closed:
                work.close()
                raise ConnectionFailed("The client was closed.")
            self._loop.call_soon_threadsafe(start)
        try:
            while errand := queue.get():
                errand()
        except BaseException:
            self._loop.call_soon_threadsafe(lambda: tasks[0].cancel())
            while not (tasks and tasks[0].done()) and queue.get():
                pass
            raise
        if tasks[0].cancelled():
            raise ConnectionFailed("The client was closed.")
        return tasks[0].result()

    def close(self, last_work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        async def finish() -> None:
            try:
                await last_work()
                others = asyncio.all_tasks() - {asyncio.current_task()}
                for task in others:
                    task.cancel()
                await asyncio.gather(*others, return_exceptions=True)
            finally:
                self._loop.stop()

        with self._lock:
            if self._closed:
                return
            self._closed = True
            asyncio.run_coroutine_threadsafe(finish(), self._loop)
        if threading.current_thread() is not self._thread:  # A finalizer may run on it.
            self._thread.join()

    def _serve(self) -> None:
        self._loop.run_forever()
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        self._loop.close()
