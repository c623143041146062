"""sys.stdout and sys.stderr: unbuffered writes to the pipes that the worker reads, in exact order.

Nothing is held back, so text is not lost to a crash or overtaken by a child process. Before Python code moves
from one pipe to the other, or on from a display, it waits until the worker has read what came before.
"""

import builtins
import codecs
import ctypes
import fcntl
import io
import os
import select
import sys
import termios
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

_FLOOD_WRITES = 1000
_RIVAL_WRITER_WAIT_S = 0.1
_UNBUFFERED = 2  # stdio's _IONBF
_builtin_print = print

_library = ctypes.PyDLL(str(Path(__file__).with_name("libprint.so")))
_library.print_make.restype = ctypes.py_object
_print_whole = _library.print_make(*map(ctypes.py_object, (print, vars(sys), __name__)))


class Outlet(NamedTuple):
    fd: int
    unread_request: int  # The ioctl that counts what the worker has not read.

    def unread(self) -> int:
        return int.from_bytes(fcntl.ioctl(self.fd, self.unread_request, b"\0\0\0\0"), sys.byteorder)


class Order:
    """Knows which outlet was written last."""

    def __init__(self) -> None:
        self.control: Outlet | None = None
        self.last: Outlet | None = None
        self.lock = threading.RLock()

    def attach_control(self, fd: int | None) -> None:
        """Only at the start of a process, when a thread that no longer exists may hold the lock."""
        if self.last is self.control:
            self.last = None
        self.control = None if fd is None else Outlet(fd, termios.TIOCOUTQ)
        self.lock = threading.RLock()

    def switch(self, outlet: Outlet | None) -> None:
        previous = self.last
        if previous is not None and (unread := previous.unread()):
            started = time.monotonic()
            os.sched_yield()
            while left := previous.unread():
                waited = time.monotonic() - started
                if left != unread and waited > _RIVAL_WRITER_WAIT_S:
                    break  # Something else keeps filling it, so it may never be empty.
                time.sleep(min(waited / 4, 0.05))
        self.last = outlet


class ByteStream(io.BufferedIOBase):
    mode = "wb"

    def __init__(self, fd: int, name: str, order: Order) -> None:
        self.fd = fd
        self.name = name
        self.order = order
        self.outlet: Outlet | None = None

    def attach(self) -> None:
        """Keeps a copy of the pipe, since users redirect and close descriptors 1 and 2."""
        self.outlet = Outlet(os.dup(self.fd), termios.FIONREAD)

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        if self.order.last is not self.outlet:
            self.order.switch(self.outlet)
        written = 0
        while written < len(view):
            try:
                written += os.write(self.fd, view[written:])
            except BlockingIOError:  # A child, such as Node, made the shared pipe non-blocking.
                select.select([], [self.fd], [])
            except OSError:
                if not self.reopen():
                    raise
        return written

    def reopen(self) -> bool:
        """Whether the descriptor had been closed, as `with open(1, "w")` does, and is now back."""
        try:
            os.get_inheritable(self.fd)
        except OSError:
            if self.outlet is not None:
                os.dup2(self.outlet.fd, self.fd)
                return True
        return False

    def fileno(self) -> int:
        return self.fd

    def writable(self) -> bool:
        return True

    def close(self) -> None:
        """Stays open: a discarded wrapper around it would otherwise silence the session."""

    @property
    def raw(self) -> "ByteStream":
        return self


class TextStream(io.TextIOBase):
    mode = "w"
    encoding = "utf-8"
    errors = "backslashreplace"
    line_buffering = True
    write_through = True

    def __init__(self, buffer: ByteStream) -> None:
        self.buffer = buffer
        self.name = buffer.name
        self.writes = 0

    def write(self, text: str) -> int:
        try:
            data = str.encode(text)
        except UnicodeEncodeError:
            data = text.encode("utf-8", self.errors)
        except TypeError:
            raise TypeError(f"write() argument must be str, not {type(text).__name__}") from None
        self.writes += 1
        buffer = self.buffer
        if self.writes == _FLOOD_WRITES and self is sys.stdout and builtins.print is _builtin_print:
            aim = (self, buffer, buffer.outlet, vars(buffer.order))
            _library.print_aim(*map(ctypes.py_object, aim), buffer.fd)
            builtins.print = _print_whole
        written = 0
        if buffer.order.last is buffer.outlet and data:
            try:
                written = os.write(buffer.fd, data)
            except OSError as error:
                if error.errno is None:  # Not from the call: a signal handler raised TimeoutError.
                    raise
        if written < len(data):
            buffer.write(memoryview(data)[written:])
        return len(text)

    def end_cell(self) -> None:
        self.buffer.reopen()
        self.writes = 0
        if builtins.print is _print_whole:
            builtins.print = _builtin_print

    def reconfigure(self, *, encoding: str | None = None, errors: str | None = None, **_: object) -> None:
        """Scripts call this to get UTF-8 or prompt output, and have both already."""
        codecs.lookup(encoding or self.encoding)
        self.errors = errors or self.errors

    def detach(self) -> Any:
        return self.buffer

    def fileno(self) -> int:
        return self.buffer.fd

    def writable(self) -> bool:
        return True

    def close(self) -> None:
        """Stays open, like its buffer."""


def unbuffer_c_stdout() -> None:
    """So that printf in an extension arrives in order, and even just before a crash."""
    libc = ctypes.CDLL(None)
    libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, _UNBUFFERED, ctypes.c_size_t(0))
