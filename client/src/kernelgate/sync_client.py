"""The client for plain programs. Each method is its asyncio namesake, and is safe to call from any thread."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, overload

from .async_client import AsyncClient, HostTools
from .async_session import AsyncSession
from .commands import CommandResult, ExecOptions
from .execution import Callbacks, OnEvent, OnOutput, OnPrompt
from .files import AsyncFiles, AsyncWorkspace
from .models import FileEntry, MimeBundle, Prompt, Result, Skipped
from .options import (
    Program,
    ProgramOptions,
    RunOptions,
    SessionOptions,
    check_run_options,
    check_session_options,
)
from .points import Mark, Points, Rewound
from .pool import AsyncPool
from .portal import Errands, Portal
from .ports import Port
from .programs import CONCURRENCY, ProgramResult, make_call, make_calls

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Files:
    def __init__(self, portal: Portal, files: AsyncFiles) -> None:
        self._portal = portal
        self._files = files

    def read_file(self, path: str) -> bytes:
        return self._portal.call(self._files.read_file(path))

    def write_file(self, path: str, content: bytes | str) -> None:
        self._portal.call(self._files.write_file(path, content))

    def list_files(self, path: str = "") -> list[FileEntry]:
        return self._portal.call(self._files.list_files(path))

    def delete_file(self, path: str) -> None:
        self._portal.call(self._files.delete_file(path))

    def upload(
        self, source: str | os.PathLike[str], path: str | None = None, *, exclude: Sequence[str] = ()
    ) -> None:
        """Copies a local file or a whole folder in, by default under its own name.

        `exclude` has patterns, such as ".git" or "*.pyc", for the names and paths to leave out of a folder.
        """
        self._portal.call(self._files.upload(source, path, exclude=exclude))

    def download(self, path: str, target: str | os.PathLike[str], *, exclude: Sequence[str] = ()) -> None:
        """Copies a file or a whole folder out, as `target`. A file is replaced only by a whole copy."""
        self._portal.call(self._files.download(path, target, exclude=exclude))


class Workspace(Files):
    """A named folder that never expires. Its first file or session makes it."""

    def __init__(self, portal: Portal, inner: AsyncWorkspace) -> None:
        super().__init__(portal, inner)
        self.name = inner.name
        self._inner = inner

    def delete(self) -> None:
        """Deletes it with all of its files, or raises `Conflict` while a session uses it."""
        self._portal.call(self._inner.delete())


class Session(Files):
    """A live Python interpreter. Leaving its `with` closes it, unless you chose its name."""

    def __init__(self, portal: Portal, inner: AsyncSession) -> None:
        super().__init__(portal, inner)
        self.name = inner.name
        self.notebook_url = inner.notebook_url
        self.skipped = inner.skipped
        self.exact = inner.exact
        self._inner = inner

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        self._portal.call(self._inner.__aexit__(*exception))

    def run(
        self,
        code: str,
        *,
        on_output: OnOutput | None = None,
        on_prompt: OnPrompt | None = None,
        on_event: OnEvent | None = None,
        **options: Unpack[RunOptions],
    ) -> Result:
        """Runs a cell to its end. Callbacks and host tools run in this thread; Ctrl-C interrupts the cell.

        `on_prompt` returns the answer, raises `Decline`, or returns None to leave the question to someone else.
        """
        check_run_options(options)
        errands = Errands()
        callbacks = Callbacks(
            errands.wrap(on_output) if on_output else None,
            errands.wrap(on_prompt) if on_prompt else None,
            errands.wrap(on_event) if on_event else None,
            {name: errands.wrap(tool) for name, tool in self._inner.tools.items()},
        )
        return self._portal.call(self._inner._run(code, callbacks, options), errands)

    def exec(
        self, command: str, *, on_output: OnOutput | None = None, **options: Unpack[ExecOptions]
    ) -> CommandResult:
        """Runs a bash command to its end; Ctrl-C kills it. With `background`, only starts it."""
        errands = Errands()
        running = self._inner.exec(
            command, on_output=errands.wrap(on_output) if on_output else None, **options
        )
        return self._portal.call(running, errands)

    def info(self) -> dict[str, Any]:
        """Its entry in `sessions()`, with its `state`. Asking does not wake it."""
        return self._portal.call(self._inner.info())

    def jobs(self) -> list[dict[str, Any]]:
        """The commands that are running, and the latest that have ended."""
        return self._portal.call(self._inner.jobs())

    def read_job(self, job: str, *, after: int = 0, wait_s: float = 0) -> CommandResult:
        """A command's result so far, or after waiting for its end. `after` is an earlier result's `seq`."""
        return self._portal.call(self._inner.read_job(job, after=after, wait_s=wait_s))

    def kill(self, job: str, signal: str = "kill") -> None:
        """Signals a command and all that it started. `signal` may also be "terminate" or "interrupt"."""
        self._portal.call(self._inner.kill(job, signal))

    def ask_user(
        self,
        question: str,
        options: Sequence[str] | None = None,
        *,
        kind: str | None = None,
        default: Any = None,
        timeout_s: float | None = None,
    ) -> Any:
        """Asks whoever watches the session. Raises `Decline`, or `TimeoutError` if there is no default."""
        asking = self._inner.ask_user(question, options, kind=kind, default=default, timeout_s=timeout_s)
        return self._portal.call(asking)

    def answer(self, prompt: str, value: Any) -> None:
        self._portal.call(self._inner.answer(prompt, value))

    def decline(self, prompt: str) -> None:
        self._portal.call(self._inner.decline(prompt))

    def interrupt(self) -> None:
        """Stops the running cell and cancels those that wait."""
        self._portal.call(self._inner.interrupt())

    def restart(self) -> None:
        """Clears the variables and keeps the files."""
        self._portal.call(self._inner.restart())

    def close(self) -> None:
        self._portal.call(self._inner.close())

    def pause(self) -> list[Skipped]:
        """Saves the session and frees its process; the next cell resumes it. Returns what was not saved."""
        return self._portal.call(self._inner.pause())

    def resume(self) -> list[Skipped]:
        return self._portal.call(self._inner.resume())

    @overload
    def fork(self, name: str | None = None, *, live: bool = False, mark: str | None = None) -> Session: ...
    @overload
    def fork(
        self, name: str | None = None, *, count: int, live: bool = False, mark: str | None = None
    ) -> list[Session]: ...
    def fork(
        self,
        name: str | None = None,
        *,
        count: int | None = None,
        live: bool = False,
        mark: str | None = None,
    ) -> Session | list[Session]:
        """A copy of the session or of one of its marks; with `count`, a list of copies.

        A `live` one is a fork of the process, and shares memory and file contents until it writes. A copy's
        `exact` is false if it went through a checkpoint, and its `skipped` lists what it lacks.
        """
        if count is None:
            return Session(self._portal, self._portal.call(self._inner.fork(name, live=live, mark=mark)))
        copies = self._portal.call(self._inner.fork(name, count=count, live=live, mark=mark))
        return [Session(self._portal, copy) for copy in copies]

    def open_port(self, port: int, *, expires_in_s: float | None = None) -> Port:
        """Makes a new URL for a server that listens in the session, or will."""
        return self._portal.call(self._inner.open_port(port, expires_in_s=expires_in_s))

    def ports(self) -> list[dict[str, Any]]:
        return self._portal.call(self._inner.ports())

    def revoke_port(self, port: Port | str) -> None:
        self._portal.call(self._inner.revoke_port(port))

    def mark(self, name: str, *, files: bool = True) -> Mark:
        """Names the present state and keeps it, with the working folder unless `files` is false."""
        return self._portal.call(self._inner.mark(name, files=files))

    def unmark(self, name: str) -> None:
        self._portal.call(self._inner.unmark(name))

    def rewind(
        self, mark: str | None = None, *, files: bool = False, before: Result | str | None = None
    ) -> Rewound:
        """Goes back to a mark, with `files` the folder too; or to before a cell, by default the last.

        Raises `Conflict`, and changes nothing, if that point is no longer kept.
        """
        return self._portal.call(self._inner.rewind(mark, files=files, before=before))

    def points(self) -> Points:
        return self._portal.call(self._inner.points())

    def variables(self) -> list[dict[str, Any]]:
        return self._portal.call(self._inner.variables())

    def complete(self, code: str, cursor: int | None = None) -> list[str]:
        return self._portal.call(self._inner.complete(code, cursor))

    def inspect(self, code: str, cursor: int | None = None) -> MimeBundle | None:
        return self._portal.call(self._inner.inspect(code, cursor))


class Pool:
    """Each session serves one job at a time, and keeps its variables from one job to the next."""

    def __init__(self, portal: Portal, inner: AsyncPool) -> None:
        self._portal = portal
        self._inner = inner

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._portal.call(self._inner.close())

    @contextmanager
    def acquire(self) -> Iterator[Session]:
        """Lends a session, waiting for one if all are busy."""
        loan = self._inner.acquire()
        session = Session(self._portal, self._portal.call(loan.__aenter__()))
        try:
            yield session
        except Exception as error:
            self._portal.call(loan.__aexit__(type(error), error, error.__traceback__))
            raise
        except BaseException:
            self._portal.call(loan.__aexit__(None, None, None))
            raise
        self._portal.call(loan.__aexit__(None, None, None))

    def run(self, code: str, **options: Unpack[RunOptions]) -> Result:
        """Runs a cell in any free session."""
        return self._portal.call(self._inner.run(code, **options))

    def map(self, cells: Iterable[str], **options: Unpack[RunOptions]) -> list[Result]:
        """Runs the cells in parallel, and returns their results in the same order."""
        return self._portal.call(self._inner.map(list(cells), **options))


class Client:
    """One connection, made on first use, that carries any number of sessions.

    If it breaks, the client tries for `reconnect_timeout_s` to restore it, and running cells go on unharmed.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, reconnect_timeout_s: float = 60):
        self._inner = AsyncClient(url, token, reconnect_timeout_s=reconnect_timeout_s)
        self._portal = Portal()
        self.url = self._inner.url

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Disconnects. Sessions that were not closed live on."""
        self._portal.close(self._inner.close)

    def _close_with(self, sessions: list[Session], patience_s: float) -> None:
        async def close_all() -> None:
            closing = asyncio.gather(
                *(session._inner.close() for session in sessions), return_exceptions=True
            )
            await asyncio.wait([closing], timeout=patience_s)
            await self._inner.close()

        self._portal.close(close_all)

    def session(
        self, name: str | None = None, *, tools: HostTools = (), **options: Unpack[SessionOptions]
    ) -> Session:
        """Starts a session, or joins the one called `name`. Its cells can call the functions in `tools`."""
        check_session_options(options)
        return Session(self._portal, self._portal.call(self._inner._start(name, tools, options)))

    def attach(self, name: str, *, tools: HostTools = ()) -> Session:
        """Joins a session that exists, or raises `NotFound`."""
        return Session(self._portal, self._portal.call(self._inner.attach(name, tools=tools)))

    def pool(self, size: int, *, tools: HostTools = (), **options: Unpack[SessionOptions]) -> Pool:
        """Up to `size` sessions for parallel work, each started when it is first needed."""
        return Pool(self._portal, self._inner.pool(size, tools=tools, **options))

    def run(self, program: str | Program, **options: Unpack[ProgramOptions]) -> ProgramResult:
        """Runs a whole program as `python FILE` would, in a sandbox of its own and with no session."""
        return self._portal.call(self._inner._programs.run(make_call(program, options)))[0]

    def run_cases(
        self, program: str | Program, stdins: Iterable[str], **options: Unpack[ProgramOptions]
    ) -> list[ProgramResult]:
        """Runs a program once for each input, in one call."""
        return self._portal.call(self._inner._programs.run(make_call(program, options, stdins)))

    def map(
        self,
        programs: Iterable[str | Program],
        *,
        concurrency: int = CONCURRENCY,
        **options: Unpack[ProgramOptions],
    ) -> list[ProgramResult]:
        """Runs many programs, `concurrency` calls at a time, and returns their results in the same order."""
        calls = list(make_calls(programs, options))
        return [results[0] for results in self._portal.call(self._inner._programs.map(calls, concurrency))]

    def map_cases(
        self,
        jobs: Iterable[tuple[str | Program, Iterable[str]]],
        *,
        concurrency: int = CONCURRENCY,
        **options: Unpack[ProgramOptions],
    ) -> list[list[ProgramResult]]:
        """The same for pairs of a program and its inputs, each run as by `run_cases`."""
        calls = [make_call(program, options, stdins) for program, stdins in jobs]
        return self._portal.call(self._inner._programs.map(calls, concurrency))

    def sessions(self) -> list[dict[str, Any]]:
        return self._portal.call(self._inner.sessions())

    def environments(self) -> list[dict[str, Any]]:
        """What `environment` can name, the default first."""
        return self._portal.call(self._inner.environments())

    def workspace(self, name: str) -> Workspace:
        """The files of one of your workspaces, with no session needed."""
        return Workspace(self._portal, self._inner.workspace(name))

    def workspaces(self) -> list[dict[str, Any]]:
        return self._portal.call(self._inner.workspaces())

    def prompts(self) -> list[Prompt]:
        """The questions that wait for an answer, in all of your sessions."""
        return self._portal.call(self._inner.prompts())
