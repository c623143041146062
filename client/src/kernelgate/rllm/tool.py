"""The tool, and its output, which always shows the model what went wrong."""

from __future__ import annotations

import asyncio
import copy
import itertools
import threading
import time
import weakref
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..errors import Conflict, KernelgateError, NotFound
from ..models import Result
from ..options import SessionOptions, check_session_options
from ..sync_client import Client, Session
from .shortcut import try_as_program
from .stateless import PRELUDE, allow_return, as_object

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .stand_ins import CodeTool, CodeToolOutput
else:
    try:
        from rllm.tools.code_tools.code_tool import CodeTool, CodeToolOutput
    except ImportError:
        from .stand_ins import CodeTool, CodeToolOutput

DESCRIPTION = "Runs Python in a sandbox, and returns what it printed, its last value and any error."
TIMEOUT_S = 12
START_PAUSES_S = (0.1, 0.5, 2)
COLLECTED_PATIENCE_S = 2


@dataclass
class KernelgateOutput(CodeToolOutput):
    def to_string(self) -> str:
        """Everything. rLLM's own version shows only the first part that is set, which hides tracebacks."""
        parts = [self.stdout, None if self.output is None else str(self.output), self.stderr]
        parts.append(f"Error: {self.error}" if self.error else None)
        return "\n".join(part.rstrip("\n") for part in parts if part)

    __str__ = to_string


class Sandboxes:
    """The client and its sessions, apart from the tool so that they can be closed once it is collected."""

    def __init__(self, url: str | None, token: str | None, options: SessionOptions) -> None:
        self._address = (url, token)
        self._options = options
        self._lock = threading.Lock()
        self._client: Client | None = None
        self._sessions: dict[int, Session] = {}
        self._slot_locks: dict[int, threading.Lock] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Sandboxes, (*self._address, self._options)

    def _connect(self) -> Client:
        with self._lock:
            self._client = self._client or Client(*self._address)
            return self._client

    def run_alone(self, code: str, timeout_s: float) -> Result:
        # A program has none of a session's options.
        if not self._options and (result := try_as_program(self._connect(), code, timeout_s)):
            return result
        with self.start() as session:
            session.run(PRELUDE).check()
            return session.run(code, timeout_s=timeout_s, interactive=False)

    def start(self) -> Session:
        client = self._connect()
        for pause_s in START_PAUSES_S:
            try:
                return client.session(**self._options)
            except KernelgateError as error:
                if not error.retryable:
                    raise
            time.sleep(pause_s)
        return client.session(**self._options)

    def get(self, slot: int) -> Session:
        with self._slot_locks.setdefault(slot, threading.Lock()):
            if slot not in self._sessions:
                self._sessions[slot] = self.start()
            return self._sessions[slot]

    def discard(self, slot: int, only: Session | None = None) -> None:
        with self._slot_locks.setdefault(slot, threading.Lock()):
            session = self._sessions.get(slot)
            if session and only in (None, session):
                del self._sessions[slot]
                with suppress(KernelgateError):
                    session.close()

    def close(self) -> None:
        for slot in list(self._sessions):
            self.discard(slot)
        with self._lock:
            client, self._client = self._client, None
        if client:
            client.close()

    def close_when_collected(self) -> None:
        """The collector holds up whichever thread it runs on, so a gateway that is gone is not waited for."""
        if self._client:
            self._client._close_with(list(self._sessions.values()), COLLECTED_PATIENCE_S)


class KernelgateTool(CodeTool):
    """Runs code in `n_sandboxes` sessions that keep their variables, or in a new sandbox each time if `stateless`.

    One object may be called from many threads. Sessions start on first use. A pickled or deep copy has the same
    settings, the token among them, and sessions of its own.
    """

    def __init__(
        self,
        name: str = "python",
        description: str = DESCRIPTION,
        n_sandboxes: int = 1,
        *,
        stateless: bool = False,
        url: str | None = None,
        token: str | None = None,
        **options: Unpack[SessionOptions],
    ) -> None:
        if n_sandboxes < 1 and not stateless:
            raise ValueError("n_sandboxes must be at least 1, unless stateless is true.")
        check_session_options(options)
        self.stateless = stateless
        self._adopt(Sandboxes(url, token, options))
        super().__init__(name=name, description=description, n_sandboxes=n_sandboxes)

    def _adopt(self, sandboxes: Sandboxes) -> None:
        self._turns = itertools.count()
        self._turn_lock = threading.Lock()
        self._sandboxes = sandboxes
        weakref.finalize(self, sandboxes.close_when_collected)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_turns", "_turn_lock")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # Not the same object, even in a shallow copy: each tool closes its sessions when it is collected.
        self._adopt(copy.copy(self._sandboxes))

    def forward(self, code: str, timeout: float | None = TIMEOUT_S, **kwargs: Any) -> KernelgateOutput:
        """Runs `code` for at most `timeout` seconds, in sandbox `id` if that is given, or else the next one."""
        try:
            # Models send null or "5" too, and null must not mean that there is no limit.
            timeout = TIMEOUT_S if timeout is None else float(timeout)
            if self.stateless:
                return self._describe(self._sandboxes.run_alone(allow_return(code), timeout))
            return self._run_in_slot(self._choose_slot(kwargs.get("id")), code, timeout)
        except (KernelgateError, TypeError, ValueError, OverflowError) as error:
            # The arguments come from a model, which must be told about bad ones too.
            return KernelgateOutput(self.name, error=f"Sandbox Error: {type(error).__name__} - {error}")

    async def async_forward(self, *args: Any, **kwargs: Any) -> KernelgateOutput:
        return await asyncio.to_thread(self.forward, *args, **kwargs)

    def _choose_slot(self, chosen: int | None) -> int:
        with self._turn_lock:
            return (next(self._turns) if chosen is None else int(chosen)) % self.n_sandboxes

    def _run_in_slot(self, slot: int, code: str, timeout: float) -> KernelgateOutput:
        session = self._sandboxes.get(slot)
        try:
            return self._describe(session.run(code, timeout_s=timeout, interactive=False))
        except (NotFound, Conflict):
            self._sandboxes.discard(slot, only=session)
        result = self._sandboxes.get(slot).run(code, timeout_s=timeout, interactive=False)
        return self._describe(
            result, "The sandbox was replaced before this call, so earlier variables are gone."
        )

    def _describe(self, result: Result, notice: str = "") -> KernelgateOutput:
        problems = [notice, result.stderr]
        if result.status == "timeout":
            problems.append("Time Limit Exceeded.")
        elif result.exception:
            problems.append(
                result.exception.traceback or f"{result.exception.name}: {result.exception.value}"
            )
        explained = result.status == "timeout" or (result.status == "error" and result.exception)
        if result.variables != "kept" or not (result.ok or explained):
            problems.append(result.explanation)
        return KernelgateOutput(
            self.name,
            output=as_object(result.text) if self.stateless else result.text,
            metadata={"status": result.status, "variables": result.variables, "usage": result.usage},
            stdout=result.stdout,
            stderr="\n".join(part.rstrip("\n") for part in problems if part) or None,
        )

    def _init_sandbox(self) -> None:
        for slot in range(0 if self.stateless else self.n_sandboxes):
            self._sandboxes.get(slot)

    def _kill_sandbox(self) -> None:
        self._sandboxes.close()

    def _restart_sandbox(self, id: int | None = None) -> None:
        """Replaces sandbox `id`, or all of them, with a new one at its next use."""
        for slot in range(self.n_sandboxes) if id is None else [id % self.n_sandboxes]:
            self._sandboxes.discard(slot)

    def __del__(self) -> None:
        """rLLM's would call `_kill_sandbox`, which hangs once the interpreter has stopped its threads."""
