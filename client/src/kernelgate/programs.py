"""Whole programs, each run as `python FILE` would run it, in a sandbox of its own and with no session."""

from __future__ import annotations

import asyncio
import base64
import json
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from .encoding import encode
from .errors import BadRequest, ConnectionFailed, NoCapacity, RateLimited, Unavailable
from .options import Program, ProgramOptions, check_program_options
from .tasks import run_together
from .web import Web

CONCURRENCY = 128
MAX_CALLS = 512  # Each takes a connection, and a process often may open only 1,024 files.
FIRST_PAUSE_S = 0.1
LONGEST_PAUSE_S = 3


@dataclass(frozen=True)
class ProgramResult:
    """How one run ended. `exit_code` is minus the signal after one, and None past a limit, which `message` names."""

    status: Literal["exited", "signal", "timeout", "memory", "output"]
    exit_code: int | None
    stdout: str
    stderr: str
    usage: dict[str, float]
    files: dict[str, bytes]
    message: str = ""
    truncated_bytes: int = 0

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @classmethod
    def from_json(cls, result: Mapping[str, Any]) -> ProgramResult:
        files = {path: base64.b64decode(content) for path, content in result.get("files", {}).items()}
        return cls(
            result["status"],
            result["exit_code"],
            result["stdout"],
            result["stderr"],
            result["usage"],
            files,
            result.get("message", ""),
            result.get("truncated_bytes", 0),
        )


Call = dict[str, Any]


def make_call(program: str | Program, options: ProgramOptions, stdins: Iterable[str] | None = None) -> Call:
    call: Call = {**options, **({"code": program} if isinstance(program, str) else program)}
    check_program_options(call)
    if isinstance(stdins, str):
        raise BadRequest("The cases' inputs must be a list of strings, not one string.")
    return call if stdins is None else call | {"cases": [{"stdin": stdin} for stdin in stdins]}


def make_calls(programs: Iterable[str | Program], options: ProgramOptions) -> Iterator[Call]:
    if isinstance(programs, (str, dict)):
        raise BadRequest("The programs must be a list, not one program.")
    return (make_call(program, options) for program in programs)


def _to_body(call: Call) -> bytes:
    files = {
        path: base64.b64encode(content.encode() if isinstance(content, str) else content).decode()
        for path, content in (call.get("files") or {}).items()
    }
    return encode(call | {"files": files or None}).encode()


class Programs:
    def __init__(self, web: Web, patience_s: float) -> None:
        self._web = web
        self._patience_s = patience_s
        self._places = asyncio.Semaphore(MAX_CALLS)
        self._was_reached = False

    async def run(self, call: Call, repeat_lost: bool = False) -> list[ProgramResult]:
        """Waits out a full service. With `repeat_lost` it also repeats a call that may have run."""
        if call.get("cases") == []:
            return []
        body, pause_s, give_up_at = _to_body(call), FIRST_PAUSE_S, None
        while True:
            try:
                return await self._post(body)
            except (NoCapacity, RateLimited, Unavailable) as error:
                self._was_reached |= not isinstance(error, ConnectionFailed)
                give_up_at = give_up_at or time.monotonic() + self._patience_s
                may_repeat = not isinstance(error, Unavailable) or (repeat_lost and self._was_reached)
                if not may_repeat or self._web.closed or time.monotonic() > give_up_at:
                    raise
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, LONGEST_PAUSE_S)

    async def _post(self, body: bytes) -> list[ProgramResult]:
        async with self._places:
            reply = await self._web.post_apart("/v1/run", body)
        self._was_reached = True
        return [ProgramResult.from_json(result) for result in json.loads(reply)["results"]]

    async def map(self, calls: Iterable[Call], concurrency: int) -> list[list[ProgramResult]]:
        """Each lane takes the next call as its last one ends, so a slow program holds up no other."""
        if not 1 <= concurrency <= MAX_CALLS:
            raise ValueError(f"concurrency must be from 1 to {MAX_CALLS}.")
        numbered = enumerate(calls)
        results: dict[int, list[ProgramResult]] = {}

        async def lane() -> None:
            for number, call in numbered:
                results[number] = await self.run(call, repeat_lost=True)

        await run_together(lane() for _ in range(concurrency))
        return [results[number] for number in range(len(results))]
