"""Every way in which code waits for an answer: input, getpass, sys.stdin, ask_user and host tools."""

import builtins
import contextlib
import decimal
import getpass
import io
import itertools
import json
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from IPython.core.error import StdinNotImplementedError as IPythonStdinError

from . import secret_answers, wire
from .channel import Channel
from .registry import Json
from .streams import TextStream

KINDS = ("text", "secret", "choice", "multi", "confirm", "number")
MAX_QUESTION_BYTES = 100_000
MAX_OPTIONS = 1000
MAX_OPTION_BYTES = 10_000
_SIGNAL_WAIT_S = 1.0
_builtin_input = input


class ToolError(Exception):
    """The program that supplies a host tool declined the call, or the call failed there."""


class StdinNotImplementedError(IPythonStdinError, EOFError):
    """What Jupyter's clients expect in place of a plain EOFError, when they take no input."""


class Prompts:
    def __init__(self, channel: Channel) -> None:
        self.interactive = True
        self.for_jupyter = False
        self._channel = channel
        self._tokens = itertools.count(1)
        self._lines = _AnswerBytes(lambda: self._ask_text("", "text"))
        self._stdin = _AnswerText(self._lines)

    def install(self) -> None:
        vars(builtins).update(input=self.input, ask_user=self.ask_user)
        vars(getpass).update(getpass=self.getpass)
        vars(sys).update(stdin=self._stdin, __stdin__=self._stdin)

    def install_tools(self, names: Iterable[str]) -> None:
        for name in names:
            setattr(builtins, name, self._tool(name))

    def end_cell(self) -> None:
        self._lines.pending.clear()

    @contextlib.contextmanager
    def feeding(self, text: str) -> Iterator[None]:
        """Makes `text` the real standard input, so that `open(0)` and child processes read it too."""
        with open(os.memfd_create("stdin"), "wb") as file:
            file.write(text.encode())
            file.seek(0)
            os.dup2(file.fileno(), 0)
        try:
            with open(0, encoding="utf-8", closefd=False) as sys.stdin:
                yield
        finally:
            sys.stdin = self._stdin
            nothing = os.open(os.devnull, os.O_RDONLY)
            if nothing != 0:
                os.dup2(nothing, 0)
                os.close(nothing)
            os.set_inheritable(0, True)

    def input(self, prompt: object = "") -> str:
        """Asks whoever is attached to the session for a line of text."""
        if sys.stdin is not self._stdin:
            return _builtin_input(prompt)
        if self._lines.pending:  # The rest of several lines that sys.stdin was given at once.
            return self._lines.readline().decode("utf-8", "replace").removesuffix("\n")
        return self._ask_text(str(prompt), "text")

    def getpass(self, prompt: str = "Password: ", stream: object = None, **_: object) -> str:
        """Asks for a secret, which is masked in previews of variables and left out of checkpoints."""
        if sys.stdin is not self._stdin:
            return _builtin_input(prompt)
        return self._ask_text(str(prompt), "secret")

    def ask_user(
        self,
        question: str,
        options: Iterable[object] | None = None,
        *,
        kind: str | None = None,
        default: object = None,
        timeout: float | None = None,
    ) -> Any:
        """Asks a person, waits, and returns the answer.

        `kind` is text, secret, choice, multi, confirm or number. With `options` and no `kind`, the person may
        pick one or type something else. After `timeout` seconds this returns `default`, or raises TimeoutError if
        there is none. It raises EOFError if the person declines, or if nobody can be asked.
        """
        choices = _choices(options)
        prompt = _describe(str(question), list(choices), kind, default, timeout)
        answer = self._ask_person(prompt)
        if answer["outcome"] == "timeout":
            if default is None:
                raise TimeoutError(f"nobody answered within {timeout} s")
            return default
        value: Any = answer.get("value")
        if prompt["kind"] == "number":
            exact = decimal.Decimal(answer.get("json") or repr(value))
            return int(exact) if exact == int(exact) else float(exact)
        if prompt["kind"] == "multi":
            return [choices.get(item, item) for item in value]
        return choices.get(value, value)

    def _ask_text(self, question: str, kind: str) -> str:
        answer = self._ask_person({"question": _tail(question), "kind": kind})
        if answer["outcome"] == "timeout":
            raise TimeoutError("nobody answered in time")
        return str(answer["value"])

    def _ask_person(self, prompt: Json) -> Json:
        if not self.interactive:
            kind = StdinNotImplementedError if self.for_jupyter else EOFError
            raise kind("this code asks for input, but it was run with nobody to answer")
        answer = self._ask(prompt)
        if answer["outcome"] == "declined":
            raise EOFError(answer.get("value") or "the question was declined")
        if answer["outcome"] == "answered" and prompt["kind"] == "secret":
            secret_answers.remember(answer["value"])
        return answer

    def _ask(self, prompt: Json) -> Json:
        if not self._channel.connected:
            raise EOFError("only the session's own process can ask; this is a child process")
        token = next(self._tokens)
        prompt = {**prompt, "thread": threading.current_thread() is not threading.main_thread()}
        body = wire.encode({"type": "prompt", "token": token, "prompt": prompt})
        if len(body) > wire.MAX_MESSAGE_BYTES:
            raise ValueError(f"a prompt or a tool call may hold at most {wire.MAX_MESSAGE_BYTES} bytes")
        flush_replaced_streams()
        answer = self._channel.ask(token, body)
        if answer["outcome"] == "cancelled":
            if threading.current_thread() is threading.main_thread():
                time.sleep(_SIGNAL_WAIT_S)  # An interrupt is the usual reason, and its signal may be behind.
            raise EOFError("the question was cancelled")
        if answer["outcome"] == "answered_json":  # Its numbers have more digits than the worker keeps.
            return {"outcome": "answered", "value": json.loads(answer["value"]), "json": answer["value"]}
        return answer

    def _tool(self, name: str) -> Callable[..., Any]:
        def call(*args: object, **kwargs: object) -> Any:
            arguments = {"args": args, "kwargs": kwargs}
            try:
                json.dumps(arguments, allow_nan=False, default=_array_to_list)
            except (TypeError, ValueError) as error:
                raise TypeError(f"{name}() takes only JSON values: {error}") from None
            answer = self._ask({"question": name, "kind": "tool", "name": name, "arguments": arguments})
            if answer["outcome"] != "answered":
                raise ToolError(f"{name}() failed: {answer.get('value') or answer['outcome']}")
            return answer.get("value")

        call.__name__ = call.__qualname__ = name
        call.__module__ = "builtins"
        call.__doc__ = "A host tool: it runs in the program that made this session, and takes and gives JSON."
        return call


def flush_replaced_streams() -> None:
    """Users wrap sys.stdout in buffered streams of their own, which may be closed or half made."""
    for stream in (sys.stdout, sys.stderr):
        if type(stream) is not TextStream:
            with contextlib.suppress(AttributeError, OSError, ValueError):
                stream.flush()


def _array_to_list(value: Any) -> object:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is not one")


def _tail(question: str) -> str:
    """A question comes last in a long text."""
    return question.encode("utf-8", "replace")[-MAX_QUESTION_BYTES:].decode("utf-8", "ignore")


def _choices(options: Iterable[object] | None) -> dict[str, object]:
    """Each option under its label, so that the caller gets back the object that it offered."""
    if options is None:
        return {}
    if isinstance(options, (str, bytes)):
        raise TypeError("options must be a list, not one string")
    offered = list(itertools.islice(options, MAX_OPTIONS + 1))
    if not 0 < len(offered) <= MAX_OPTIONS:
        raise ValueError(f"give from 1 to {MAX_OPTIONS} options")
    choices = {str(option): option for option in offered}
    if any(len(wire.encode(label)) > MAX_OPTION_BYTES or "\0" in label for label in choices):
        raise ValueError(f"an option must be text of at most {MAX_OPTION_BYTES} bytes")
    return choices


def _describe(
    question: str, labels: list[str], kind: str | None, default: Any, timeout: float | None
) -> Json:
    prompt: Json = {"question": _tail(question), "kind": kind or ("choice" if labels else "text")}
    if prompt["kind"] not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")
    if bool(labels) != (prompt["kind"] in ("choice", "multi")):
        raise ValueError(f"a {kind} question {'takes no' if labels else 'needs'} options")
    if labels:
        prompt["options"] = labels
        if kind is None:
            prompt["free_text"] = True
    if timeout is not None:
        if not (timeout > 0 and math.isfinite(timeout)):
            raise ValueError("timeout must be a positive number of seconds")
        prompt["timeout_s"] = min(timeout, 1e9)
    if default is not None and kind != "secret":
        if kind == "multi":
            prompt["default"] = [default] if isinstance(default, str) else [str(item) for item in default]
        else:
            prompt["default"] = default if kind in ("confirm", "number") else str(default)
        if kind == "number" and isinstance(default, int) and default.bit_length() > 63:
            prompt["default_json"] = str(default)
    return prompt


class _AnswerBytes(io.BufferedIOBase):
    """Each line is one prompt, and a decline is the end of the file."""

    name = "<stdin>"

    def __init__(self, ask: Callable[[], str]) -> None:
        self._ask = ask
        self.pending = bytearray()

    def _fill(self) -> bool:
        try:
            self.pending += self._ask().encode() + b"\n"
        except EOFError:
            return False
        return True

    def _take(self, size: int | None) -> bytes:
        taken = bytes(self.pending if size is None or size < 0 else self.pending[:size])
        del self.pending[: len(taken)]
        return taken

    def read(self, size: int | None = -1) -> bytes:
        while (size is None or size < 0 or len(self.pending) < size) and self._fill():
            pass
        return self._take(size)

    def read1(self, size: int = -1) -> bytes:
        if size and not self.pending:
            self._fill()
        return self._take(size)

    def readline(self, size: int | None = -1) -> bytes:
        if size != 0 and not self.pending:
            self._fill()
        line = self.pending.find(b"\n") + 1
        return self._take(line if size is None or size < 0 else min(size, line))

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def close(self) -> None:
        """Stays open, since later cells need it."""


class _AnswerText(io.TextIOBase):
    name = "<stdin>"
    mode = "r"
    encoding = "utf-8"
    errors = "replace"

    def __init__(self, buffer: _AnswerBytes) -> None:
        self.buffer = buffer

    def read(self, size: int | None = -1) -> str:
        if size is None or size < 0:
            return self.buffer.read().decode("utf-8", self.errors)
        text = ""
        while len(text) < size and (line := self.readline(size - len(text))):
            text += line
        return text

    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        if size == 0:
            return ""
        line = self.buffer.readline().decode("utf-8", self.errors)
        if size > 0:
            self.buffer.pending[:0] = line[size:].encode()
            return line[:size]
        return line

    def reconfigure(self, **_: object) -> None:
        """Answers are text already, so there is nothing to set."""

    def detach(self) -> Any:
        return self.buffer

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def close(self) -> None:
        """Stays open, like its buffer."""
