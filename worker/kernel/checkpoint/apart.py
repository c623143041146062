"""Saves in a copy of the kernel, so that pickling code changes nothing in the kernel itself.

If a variable hangs or crashes the copy, another copy is made, which leaves that variable out.
"""

import contextlib
import json
import mmap
import os
import random
import select
import signal
import socket
import time
from collections.abc import Callable
from typing import NoReturn

from .. import standby
from ..channel import Channel
from ..registry import Json, Refusal
from . import read, watch
from .patience import TICK_S, Patience

Work = Callable[[Callable[[], None]], Json]  # It is given a function to call whenever it makes progress.

_WAKE = b"\x01"
_BOARD_BYTES = 1 << 16
_CRASHED = "its pickling code crashed, or ran out of memory"
_STUCK = "its pickling code did not finish within store.variable_timeout_s"


class _Board:
    """Memory that both processes share: a count of steps, and then the variable's name as a line of JSON."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _BOARD_BYTES)
        self._steps = 0
        self.begin(None)

    def begin(self, name: str | None) -> None:
        line = json.dumps(name).encode()[: _BOARD_BYTES - 9] + b"\n"
        self._memory[8 : 8 + len(line)] = line
        self.advance()

    def advance(self) -> None:
        self._steps += 1
        self._memory[:8] = self._steps.to_bytes(8, "little")

    def step(self) -> bytes | None:
        return None if self._memory[8:12] == b"null" else self._memory[:8]

    def name(self) -> str | None:
        name: str | None = json.loads(self._memory[8:].partition(b"\n")[0])
        return name


def _work_in_copy(work: Work, board: _Board, left_out: dict[str, str], kernel: socket.socket) -> NoReturn:
    try:
        watch.left_out, watch.report = left_out, board.begin
        try:
            answer: Json = {"reply": work(board.advance)}
        except Refusal as refusal:
            answer = {"refusal": [refusal.code, str(refusal), refusal.hint]}
        except BaseException as error:
            answer = {"refusal": ["conflict", f"The variables could not be saved: {read.describe(error)}"]}
        kernel.sendall(json.dumps(answer).encode() + b"\n")
    finally:
        os._exit(0)


def _await_answer(pid: int, copy: socket.socket, board: _Board, timeout_s: float) -> Json | str:
    """Or the reason why none came."""
    clock = ~pid << 3 | 2  # Linux's id for a process's CPU clock.
    patience, received = Patience(timeout_s), b""
    poller = select.poll()
    poller.register(copy, select.POLLIN)
    try:
        while not received.endswith(b"\n"):
            if poller.poll(TICK_S * 1000):
                if not (more := copy.recv(1 << 16)):
                    return _CRASHED
                received += more
            elif patience.has_run_out(board.step(), time.clock_gettime(clock)):
                return _STUCK
    except OSError:
        return _CRASHED
    answer: Json = json.loads(received)
    return answer


def run(work: Work, channel: Channel, fds: list[int], timeout_s: float) -> Json:
    """`fds` stay open in the copy."""
    left_out: dict[str, str] = {}
    while True:
        board, seed = _Board(), random.getstate()
        copy, kernel = socket.socketpair()
        with copy, kernel:
            pid = standby.fork_asleep(kernel.fileno(), [*fds, kernel.fileno()])
            if pid == 0:
                random.setstate(seed)  # A fork hook has just reseeded it.
                channel.disconnect()
                _work_in_copy(work, board, left_out, kernel)
            if pid < 0:  # There is no room for a process, or a fork would disturb a thread's work.
                return work(lambda: None)
            try:
                kernel.close()
                copy.setblocking(True)
                channel.send({"type": "saver", "pid": pid})  # So that the memory limit leaves it out.
                copy.recv(1)  # It says that it sleeps.
                copy.send(_WAKE)
                answer = _await_answer(pid, copy, board, timeout_s)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        if isinstance(answer, dict):
            if "refusal" in answer:
                raise Refusal(*answer["refusal"])
            reply: Json = answer["reply"]
            return reply
        name = board.name()
        if name is None or name in left_out:
            raise Refusal("conflict", "The process that was saving the variables died.")
        left_out[name] = answer
        if answer == _STUCK and len(left_out) > 2:  # The worker's limit is for all of them together.
            timeout_s = max(timeout_s / 2, min(timeout_s, 1))
