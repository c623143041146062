"""A bounded set of sessions that parallel jobs take turns with."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from .async_session import AsyncSession
from .errors import Conflict, NotFound
from .models import Event, Result
from .options import RunOptions
from .tasks import run_together

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncPool:
    """Each session serves one job at a time, and keeps its variables from one job to the next."""

    def __init__(self, size: int, start_session: Callable[[], Awaitable[AsyncSession]]) -> None:
        if size < 1:
            raise ValueError("A pool's size must be at least 1.")
        self._size = size
        self._start_session = start_session
        self._places = asyncio.Semaphore(size)
        self._idle: list[AsyncSession] = []
        self._all: set[AsyncSession] = set()

    async def __aenter__(self) -> AsyncPool:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        sessions, self._all, self._idle = self._all, set(), []
        await asyncio.gather(*(session.close() for session in sessions))

    @asynccontextmanager
    async def acquire(self) -> AsyncIterator[AsyncSession]:
        """Lends a session, waiting for one if all are busy. One that turns out to be gone is replaced."""
        async with self._places:
            session = self._idle.pop() if self._idle else await self._start_session()
            self._all.add(session)
            try:
                yield session
            except (NotFound, Conflict):
                # A missing file or an answered prompt raises these too.
                if await session._is_gone():
                    self._all.discard(session)
                    await session.close()
                raise
            finally:
                if session in self._all:
                    self._idle.append(session)

    async def run(self, code: str, **options: Unpack[RunOptions]) -> Result:
        """Runs a cell in any free session."""
        spare_tries = self._size
        queued = False

        def on_event(_: Event) -> None:
            nonlocal queued
            queued = True

        while True:
            try:
                async with self.acquire() as session:
                    return await session.run(code, on_event=on_event, **options)
            except (NotFound, Conflict):
                # A session that was closed or lost while idle refuses the cell. One that took it may have run it.
                spare_tries -= 1
                if queued or spare_tries < 0:
                    raise

    async def map(self, cells: Iterable[str], **options: Unpack[RunOptions]) -> list[Result]:
        """Runs the cells in parallel, and returns their results in the same order."""
        return await run_together(self.run(code, **options) for code in cells)
