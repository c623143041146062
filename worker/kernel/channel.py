"""The control socket. There is no reader thread: whichever thread needs a message reads for all of them.

A signal handler can raise between any two bytecodes. So each system call's result is stored by the same
C call that makes it (`list.extend(map(...))`), and an unfinished frame is completed by the next sender.
"""

import array
import contextlib
import json
import os
import select
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from . import wire
from .registry import Json
from .streams import Order

_scan_json = json.JSONDecoder().scan_once  # type: ignore[attr-defined]  # `loads` without its three layers of Python.
_READ_BYTES = 1 << 16
_FD_SPACE = socket.CMSG_SPACE(4)


class Channel:
    def __init__(self, order: Order) -> None:
        self._order = order
        self.connected = False  # False in the template and in users' forks.
        self.on_arrival: Callable[[], object] | None = None

    def connect(self, control: socket.socket) -> None:
        """Starts afresh on this socket, whatever state an earlier one was left in."""
        control.setblocking(True)
        control.set_inheritable(False)
        self.socket = control
        self.interrupted_serial = 0
        self._poller = select.poll()
        self._poller.register(control, select.POLLIN)
        self._unsent = memoryview(b"")
        self._sent: list[int] = []
        self._received: list[tuple[bytes, list[tuple[int, int, bytes]], int, Any]] = []
        self._input = bytearray()
        self._fds: deque[int] = deque()
        self._requests: deque[Json] = deque()
        self._answers: dict[int, Json | None] = {}
        self._reading = threading.Lock()
        self._waiters: list[threading.Lock] = []
        self._order.attach_control(control.fileno())
        self.connected = True

    def disconnect(self) -> None:
        if self.connected:
            self.connected = False
            self._order.attach_control(None)
            self.socket.close()

    def send(self, message: Json, fd: int | None = None) -> None:
        self.send_frame(wire.Kind.MESSAGE, wire.encode(message), fd)

    def send_frame(self, kind: wire.Kind, body: bytes, fd: int | None = None) -> None:
        frame = wire.HEAD.pack(len(body), kind) + body
        with self._order.lock:
            self._order.last = self._order.control
            self._flush()
            if fd is not None:
                frame = frame[socket.send_fds(self.socket, [frame], [fd]) :]
            self._unsent, self._sent = memoryview(frame), []
            self._flush()

    @contextlib.contextmanager
    def between_frames(self) -> Iterator[None]:
        """Within this, the caller may write a whole frame to the socket itself."""
        with self._order.lock:
            self._order.last = self._order.control
            self._flush()
            yield

    def _flush(self) -> None:
        while (sent := sum(self._sent)) < len(self._unsent):
            self._sent.extend(map(self.socket.send, [self._unsent[sent:]]))
        self._unsent = memoryview(b"")

    def has_request(self) -> bool:
        """Reads what has arrived, without waiting."""
        if not self._requests and self._reading.acquire(blocking=False):
            try:
                if self._poller.poll(0):
                    self._read()
            finally:
                self._stop_reading()
        return bool(self._requests)

    def await_input(self, timeout_ms: int) -> bool:
        """Whether anything has arrived by then. It is left unread."""
        poller = select.poll()  # Another thread may be using ours.
        poller.register(self.socket, select.POLLIN)
        return bool(self._requests or self._received or poller.poll(timeout_ms))

    def next_request(self, timeout_s: float | None = None) -> Json | None:
        """None if the time ran out. With a timeout it may also give up early."""
        while not self._requests:
            self._advance(lambda: bool(self._requests), timeout_s)
            if timeout_s is not None:
                break
        return self._requests.popleft() if self._requests else None

    def take_fd(self) -> int:
        return self._fds.popleft()

    def ask(self, token: int, body: bytes) -> Json:
        """Sends a prompt and waits for its answer."""
        self._answers[token] = None
        try:
            self.send_frame(wire.Kind.MESSAGE, body)
            while (answer := self._answers[token]) is None:
                self._advance(lambda: self._answers[token] is not None, None)
            return answer
        finally:
            if self._answers.pop(token) is None:
                self.send({"type": "withdraw", "token": token})

    def _advance(self, satisfied: Callable[[], bool], timeout_s: float | None) -> None:
        """Reads once, or waits until the thread that is reading has."""
        acquired: list[bool] = []
        waiter = threading.Lock()
        waiter.acquire()
        self._waiters.append(waiter)
        try:
            acquired.extend(map(self._reading.acquire, [False]))
            if satisfied():
                return
            if not acquired[0]:
                waiter.acquire(timeout=-1 if timeout_s is None else timeout_s)
            elif timeout_s is None or self._poller.poll(timeout_s * 1000):
                self._read()
        finally:
            if any(acquired):
                self._stop_reading()

    def _stop_reading(self) -> None:
        self._reading.release()
        while self._waiters:
            try:
                self._waiters.pop().release()
            except IndexError:  # Another thread woke the last one.
                break

    def _read(self) -> None:
        if not self._received:
            try:
                self._received.extend(
                    map(self.socket.recvmsg, [_READ_BYTES], [_FD_SPACE], [socket.MSG_CMSG_CLOEXEC])
                )
            except ConnectionError:
                os._exit(0)
        data, ancillary, _, _ = self._received.pop()
        if not data:
            os._exit(0)  # The worker is gone, and nobody is left to serve.
        self._input += data
        for _, _, fds in ancillary:
            self._fds.extend(array.array("i", fds))
        while len(self._input) >= wire.HEAD.size:
            end = wire.HEAD.size + wire.HEAD.unpack_from(self._input)[0]
            if len(self._input) < end:
                break
            body = self._input[wire.HEAD.size : end]
            del self._input[:end]
            self._route(_scan_json(body.decode(), 0)[0])

    def _route(self, message: Json) -> None:
        if message["type"] == "answer":
            if message["token"] in self._answers:
                self._answers[message["token"]] = message
        elif message["type"] == "interrupt":
            self.interrupted_serial = message["serial"]
        else:
            self._requests.append(message)
            if self.on_arrival:
                self.on_arrival()
