"""The client, for asyncio."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from .async_session import AsyncSession, listed_in
from .connection import Connection, new_id
from .discovery import find_server
from .errors import Conflict
from .execution import Tools
from .files import AsyncWorkspace
from .models import Prompt
from .options import Program, ProgramOptions, SessionOptions, check_session_options
from .pool import AsyncPool
from .programs import CONCURRENCY, ProgramResult, Programs, make_call, make_calls
from .web import Web

if TYPE_CHECKING:
    from typing_extensions import Unpack

HostTools = Tools | Iterable[Callable[..., Any]]


def _by_name(tools: HostTools) -> Tools:
    return dict(tools) if isinstance(tools, Mapping) else {tool.__name__: tool for tool in tools}


class AsyncClient:
    """One connection, made on first use, that carries any number of sessions.

    If it breaks, the client tries for `reconnect_timeout_s` to restore it, and running cells go on unharmed.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, reconnect_timeout_s: float = 60):
        self.url, token = find_server(url, token)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._connection = Connection(self.url, headers, reconnect_timeout_s)
        self._web = Web(self.url, headers)
        self._programs = Programs(self._web, reconnect_timeout_s)

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Disconnects. Sessions that were not closed live on."""
        await self._connection.close()
        await self._web.close()

    async def session(
        self, name: str | None = None, *, tools: HostTools = (), **options: Unpack[SessionOptions]
    ) -> AsyncSession:
        """Starts a session, or joins the one called `name`. Its cells can call the functions in `tools`."""
        check_session_options(options)
        return await self._start(name, tools, options)

    async def _start(self, name: str | None, tools: HostTools, options: SessionOptions) -> AsyncSession:
        functions = _by_name(tools)
        reply = await self._connection.request(
            "create", session=name or new_id(), tools=list(functions) or None, **options
        )
        # An older gateway drops these options. `close` would then delete files that were meant to last.
        lacks_workspace = options.get("workspace") and not reply.get("workspace")
        lacks_environment = options.get("environment") not in (None, reply.get("environment", "default"))
        if lacks_workspace or lacks_environment:
            if reply["created"]:
                await self._connection.request("close", session=reply["session"])
            lacked = "workspaces" if lacks_workspace else "environments"
            raise Conflict(f"This server has no {lacked}.", "Its operator can upgrade it.")
        return self._session(reply["session"], reply["incarnation"], functions, keep=bool(name))

    async def attach(self, name: str, *, tools: HostTools = ()) -> AsyncSession:
        """Joins a session that exists, or raises `NotFound`."""
        return self._session(name, await self._web.get_incarnation(name), _by_name(tools), keep=True)

    def pool(self, size: int, *, tools: HostTools = (), **options: Unpack[SessionOptions]) -> AsyncPool:
        """Up to `size` sessions for parallel work, each started when it is first needed."""
        check_session_options(options)
        functions = _by_name(tools)
        return AsyncPool(size, lambda: self._start(None, functions, options))

    async def run(self, program: str | Program, **options: Unpack[ProgramOptions]) -> ProgramResult:
        """Runs a whole program as `python FILE` would, in a sandbox of its own and with no session."""
        return (await self._programs.run(make_call(program, options)))[0]

    async def run_cases(
        self, program: str | Program, stdins: Iterable[str], **options: Unpack[ProgramOptions]
    ) -> list[ProgramResult]:
        """Runs a program once for each input, in one call."""
        return await self._programs.run(make_call(program, options, stdins))

    async def map(
        self,
        programs: Iterable[str | Program],
        *,
        concurrency: int = CONCURRENCY,
        **options: Unpack[ProgramOptions],
    ) -> list[ProgramResult]:
        """Runs many programs, `concurrency` calls at a time, and returns their results in the same order."""
        calls = make_calls(programs, options)
        return [results[0] for results in await self._programs.map(calls, concurrency)]

    async def map_cases(
        self,
        jobs: Iterable[tuple[str | Program, Iterable[str]]],
        *,
        concurrency: int = CONCURRENCY,
        **options: Unpack[ProgramOptions],
    ) -> list[list[ProgramResult]]:
        """The same for pairs of a program and its inputs, each run as by `run_cases`."""
        calls = (make_call(program, options, stdins) for program, stdins in jobs)
        return await self._programs.map(calls, concurrency)

    async def sessions(self) -> list[dict[str, Any]]:
        return await self._web.get_pages("/v1/sessions", "sessions")

    async def environments(self) -> list[dict[str, Any]]:
        """What `environment` can name, the default first."""
        return list((await self._web.get_json("/v1/environments"))["environments"])

    def workspace(self, name: str) -> AsyncWorkspace:
        """The files of one of your workspaces, with no session needed."""
        return AsyncWorkspace(self._web, name)

    async def workspaces(self) -> list[dict[str, Any]]:
        listing = await self._web.get_json("/v1/workspaces")
        if away := listing.get("unheard_workers"):
            warnings.warn(f"Workspaces on {', '.join(away)} cannot be listed just now", stacklevel=2)
        return list(listing["workspaces"])

    async def prompts(self) -> list[Prompt]:
        """The questions that wait for an answer, in all of your sessions."""
        events = listed_in(await self._web.get_json("/v1/prompts"), "prompts")
        return [Prompt.from_event(event) for event in events]

    def _session(self, name: str, incarnation: str, tools: Tools, keep: bool) -> AsyncSession:
        return AsyncSession(self._connection, self._web, self.url, name, incarnation, tools, keep)
