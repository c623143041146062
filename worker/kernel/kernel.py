"""One session's main loop: take a request, serve it, and keep the standby fresh in between."""

import contextlib
import faulthandler
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Mapping
from typing import NoReturn

from . import census, commands, live_copy, notebook, open_files, renewal, saver, standby, wire
from .channel import Channel
from .comms import Comms
from .figures import Figures
from .prompts import Prompts, flush_replaced_streams
from .registry import HANDLERS, Json, Query, Refusal
from .shell import Shell
from .streams import ByteStream, Order, TextStream, unbuffer_c_stdout
from .undo import Undo

_FINISHED = {
    status: wire.encode({"type": "finished", "status": status}) for status in ("ok", "interrupted", "error")
}
_REHEARSAL = wire.encode({"type": "execute", "code": "1 + 1\npass", "count": 0, "store_history": False})
_POINT_TRIES = 50  # While a thread computes.
_THREAD_GONE = "Threads do not come back. Start it again if you need it."


class Kernel:
    def __init__(self, ipython_folder: str) -> None:
        self._order = Order()
        self._stdout = TextStream(ByteStream(1, "<stdout>", self._order))
        self._stderr = TextStream(ByteStream(2, "<stderr>", self._order))
        self.channel = Channel(self._order)
        # Before any library is imported, since many keep the streams and functions that they find.
        vars(sys).update(
            stdout=self._stdout, stderr=self._stderr, __stdout__=self._stdout, __stderr__=self._stderr
        )
        os.system = commands.system
        unbuffer_c_stdout()
        self.prompts = Prompts(self.channel)
        self.prompts.install()
        self.shell = Shell.build(ipython_folder, self.channel)
        self.shell.interrupts.install()
        self.shell.loop.install()
        self._comms = Comms(self.channel)
        self._comms.install()
        Figures(self.shell).install()
        notebook.install(self.shell, (self._stdout, self._stderr), self._comms.is_for_notebook)
        self._standby = standby.Standby(self.channel)
        self._undo = Undo(self.shell)
        self._works_unseen = False  # Threads or tasks may have changed the state since the last fork.
        self._skipped: list[Json] = []  # What did not come back when this process took over.
        self._kept_fds: list[int] = []
        self._rebuild_is_due = False
        os.register_at_fork(after_in_child=self._in_users_child)

    def connect(self, control: socket.socket, plan: Json | None) -> Json:
        """Returns the session's options. They are the worker's first message, or in a renewal's `plan`."""
        for stream in (self._stdout.buffer, self._stderr.buffer):
            stream.attach()
        self.channel.connect(control)
        options: Json | None = plan["options"] if plan else self.channel.next_request()
        assert options is not None and options["type"] == "start"
        self._options = options
        notice_fd = self.shell.interrupts.notice_fd = plan["notices"] if plan else self.channel.take_fd()
        os.set_inheritable(notice_fd, False)
        faulthandler.enable(notice_fd, all_threads=False)
        outlets = (self._stdout.buffer.outlet, self._stderr.buffer.outlet)
        self._kept_fds = [notice_fd, *(outlet.fd for outlet in outlets if outlet)]
        self._standby.enabled = options.get("recovery", True)
        self._standby.has_history = bool(options.get("history"))
        self.prompts.install_tools(options.get("tools", ()))
        return options

    def rehearse(self) -> None:
        """Takes a cell that changes nothing along the whole of a cell's way. Only before `connect`."""
        count = self.shell.execution_count
        ours, workers = socket.socketpair()
        with workers:
            self.channel.connect(ours)
            workers.send(wire.HEAD.pack(len(_REHEARSAL), wire.Kind.MESSAGE) + _REHEARSAL)
            if request := self.channel.next_request():
                self.channel.send_frame(wire.Kind.MESSAGE, self.execute(request))
            self.channel.send({"type": "ready", "data": self.shell.display_formatter.format(2)})
            self.channel.disconnect()
        self.shell.execution_count = count

    def _in_users_child(self) -> None:
        if self.channel.connected and not standby.forking:
            self.channel.disconnect()
            self.shell.interrupts.notice_fd = None
            faulthandler.enable(2, all_threads=False)

    def serve(self, plan: Json | None) -> NoReturn:
        if plan:
            notice, self._skipped = renewal.load(self.shell, plan)
            self.channel.send({"type": "rebuilt", "notice": notice})
            self._standby.note_change()
        else:
            self.channel.send({"type": "ready"})
            if self._standby.has_history:
                self._standby.make_due()
        while True:
            try:
                request = self._next_request()
                if self._wakes_before(request):
                    continue
            except BaseException as error:
                if not _is_from_signal_handler(error):
                    raise
                print(f"Between cells, a signal handler raised {type(error).__name__}.", file=self._stderr)
                continue
            if request["type"] == "execute":
                self.channel.send_frame(wire.Kind.MESSAGE, self.execute(request))
                self._standby.note_change(by_cell=_is_cell(request))
            elif request["name"] == "point":
                reply = {"current": self._standby.is_current, "skipped": self._skipped}
                self.channel.send({"type": "reply", "reply": reply})
            else:
                self._answer(self.channel, request)

    def _next_request(self) -> Json:
        loop = self.shell.loop
        while True:
            timeout_s = self._standby.due_in_s()
            if timeout_s == 0:
                if self._fork_point(is_awaited=False):
                    continue
                if self._rebuild_is_due:
                    self._rebuild()
                timeout_s = self._standby.due_in_s()
            if loop.has_work():
                loop.run_until_request(self.channel, timeout_s)
                timeout_s = 0
            if request := self.channel.next_request(timeout_s):
                return request

    def _wakes_before(self, request: Json) -> bool:
        """Forks a point if the request needs one. True later in that point, which must not serve the request."""
        if request["type"] == "execute":
            tries = int(self._standby.has_history and _is_cell(request))
        else:
            tries = _POINT_TRIES if request["name"] == "point" else 0
            if tries and request["fields"]["anew"]:
                self._standby.is_current = False
        if tries and self._works_unseen:
            self._standby.is_current = False
        for attempt in range(tries):
            if self._standby.is_current:
                break
            if attempt:
                time.sleep(0.01)
            if self._fork_point(is_awaited=True):
                return True
        return False

    def _fork_point(self, is_awaited: bool) -> bool:
        """True when it returns again, in the point, which is the kernel by then."""
        loop, has_threads = self.shell.loop, threading.active_count() > 1
        threads = census.users_threads() if has_threads else []
        self._works_unseen = bool(threads) or loop.has_work()
        must_rebuild = bool(renewal.libraries_in_use())
        is_idle = not (self._rebuild_is_due or self._works_unseen or has_threads)
        waking = self._standby.refresh([*self._kept_fds, *loop.own_fds()], must_rebuild, is_idle, is_awaited)
        if waking:
            self._wake(waking, must_rebuild, threads)
        return waking is not None

    def _wake(self, waking: standby.Waking, must_rebuild: bool, threads: list[str]) -> None:
        self.channel.disconnect()
        if waking.kind == standby.WokeAs.SEALED_COPY:
            self._become_saver(waking.control)
        self.channel.connect(waking.control)
        self.shell.loop.forget_listeners()
        self._works_unseen = self.shell.loop.has_work()
        self._skipped = [
            {"name": f"thread {name}", "reason": _THREAD_GONE}
            for name in threads
            if not name.startswith("ThreadPoolExecutor-")  # It starts new ones.
        ]
        if waking.kind == standby.WokeAs.LIVE_COPY:
            self._begin_as_copy()
        elif self._rebuild_is_due:  # This is the standby that was made just before the attempt.
            self._give_up_rebuild(renewal.failure_notice("The new kernel died."))
        elif must_rebuild:
            self._rebuild_is_due = True
            self._standby.make_due()

    def _begin_as_copy(self) -> None:
        """Its options are its original's, so of the worker's first message it needs only the notice socket."""
        self.channel.next_request()
        open_files.replace(self._kept_fds[0], self.channel.take_fd())
        if loop_fds := self.shell.loop.own_fds():
            for fd, end in zip(loop_fds, socket.socketpair(), strict=True):
                end.setblocking(False)
                open_files.replace(fd, end.detach())
        self.channel.send({"type": "ready", "left_behind": live_copy.describe_losses(self._skipped)})
        self._skipped = []

    def _rebuild(self) -> None:
        notices, stdout, stderr = self._kept_fds
        fds = {
            "control": self.channel.socket.fileno(),
            "notices": notices,
            "stdout": stdout,
            "stderr": stderr,
        }
        self._give_up_rebuild(renewal.start_anew(self.shell, self._options, fds))

    def _give_up_rebuild(self, notice: str) -> None:
        self._rebuild_is_due = False
        self._skipped.append({"name": renewal.libraries_in_use(), "reason": notice})
        self.channel.send({"type": "rebuilt", "notice": notice})
        self._standby.note_change()

    def _become_saver(self, control: socket.socket) -> NoReturn:
        """Its descriptors no longer work, so it must not wait for the worker to read them."""
        self._order.last = self._stdout.buffer.outlet = self._stderr.buffer.outlet = None
        self.shell.interrupts.notice_fd = None
        saver.serve(control, self._answer)

    def execute(self, request: Json) -> bytes:
        """Returns the `finished` message."""
        shell, interrupts, pid = self.shell, self.shell.interrupts, os.getpid()
        shell.shown_error = shell.output_error = None
        self.prompts.interactive = request.get("interactive", True)
        self._comms.parent = request.get("client", {})
        self.prompts.for_jupyter = "header" in self._comms.parent
        self._undo.cells = 0
        expressions: Json = {}
        error: BaseException | None = None
        try:
            try:
                interrupts.arm()
                if interrupts.missed:
                    self._raise_if_interrupted(request["serial"])
                with contextlib.ExitStack() as stack:
                    if "env" in request:
                        stack.enter_context(_environment(request["env"]))
                    if "stdin" in request:
                        stack.enter_context(self.prompts.feeding(request["stdin"]))
                    error = self._run(request)
                    if error is None and request.get("user_expressions"):
                        expressions = shell.user_expressions(request["user_expressions"])
                flush_replaced_streams()
            finally:
                interrupts.armed = False
        except BaseException as escaped:  # An interrupt can land in IPython's own code, or in ours.
            error = escaped
        if os.getpid() != pid:  # The cell forked, and the child ran on to its end.
            os._exit(_exit_code(error))
        interrupts.restore()
        if error is not None and shell.shown_error is not error:
            shell.showtraceback((type(error), error, error.__traceback__), exception_only=True)
        if error is None:
            error = shell.output_error
        shell.shown_error = shell.output_error = None
        self.prompts.end_cell()
        self._stdout.end_cell()
        self._stderr.end_cell()
        status = "ok" if error is None else "interrupted" if isinstance(error, KeyboardInterrupt) else "error"
        if self._undo.cells and error is None:
            return wire.encode({"type": "finished", "status": status, "undo": self._undo.cells})
        return _finished_with(status, expressions) if expressions else _FINISHED[status]

    def _raise_if_interrupted(self, serial: int) -> None:
        """A signal came while no cell ran. The message that went before it says which cell it was meant for."""
        self.shell.interrupts.missed = False
        self.channel.has_request()
        if self.channel.interrupted_serial == serial:
            raise KeyboardInterrupt

    def _run(self, request: Json) -> BaseException | None:
        shell = self.shell
        if "comm" in request:
            self._comms.receive(request["comm"])
            shell.events.trigger("post_execute")
            return None
        silent = request.get("silent", False)
        store_history = request.get("store_history", True) and not silent
        shell.number_next_cell(request["count"], store_history)
        if store_history and shell.history_manager is not None:
            for inputs in (shell.history_manager.input_hist_raw, shell.history_manager.input_hist_parsed):
                inputs.extend([""] * (request["count"] - len(inputs)))  # So that In[n] is cell n after a gap.
        result = shell.run_cell(request["code"].removeprefix("\ufeff"), store_history, silent)
        error: BaseException | None = result.error_before_exec
        return result.error_in_exec if error is None else error

    def _answer(self, channel: Channel, request: Json) -> None:
        query = Query(self.shell, request.get("fields", {}), channel.take_fd() if request["fd"] else None)
        try:
            handler = HANDLERS.get(request["name"])
            if handler is None:
                raise Refusal("bad_request", f"the kernel does not know the query {request['name']!r}")
            if handler.changes_state:
                self._standby.note_change()
            try:
                self.shell.interrupts.armed = True
                reply = handler.run(query)
            finally:
                self.shell.interrupts.armed = False
            body = wire.encode({"type": "reply", "reply": reply, "changed": handler.changes_state})
            if len(body) > wire.MAX_MESSAGE_BYTES:
                raise Refusal("too_large", f"the answer passes {wire.MAX_MESSAGE_BYTES // 10**6} MB")
        except BaseException as error:  # Queries run the user's code, which may raise anything.
            if not isinstance(error, Refusal):
                error = Refusal(
                    "unavailable", f"{request['name']} raised {type(error).__name__}{_reason(error)}"
                )
            failure = {"code": error.code, "message": str(error)[:1000], "hint": error.hint}
            body = wire.encode({"type": "reply", "error": failure})
        finally:
            if query.fd is not None:
                with contextlib.suppress(OSError):  # The handler has closed it.
                    os.close(query.fd)
        channel.send_frame(wire.Kind.MESSAGE, body)


def _is_cell(request: Json) -> bool:
    """Nobody would undo a widget's message, or the code that an editor runs unseen."""
    return "comm" not in request and not request.get("silent", False)


def _finished_with(status: str, expressions: Json) -> bytes:
    message = {"type": "finished", "status": status, "user_expressions": expressions}
    if len(body := wire.encode(message)) <= wire.MAX_MESSAGE_BYTES:
        return body
    too_large = {"status": "error", "ename": "ValueError", "evalue": "too large", "traceback": []}
    return wire.encode(message | {"user_expressions": dict.fromkeys(expressions, too_large)})


def _is_from_signal_handler(error: BaseException) -> bool:
    """Such as that of a `signal.alarm` which its cell never cancelled."""
    handlers = {getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()}
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))


def _reason(error: BaseException) -> str:
    return "".join(f": {part}" for part in error.args if isinstance(part, str))


def _exit_code(error: BaseException | None) -> int:
    if isinstance(error, SystemExit) and isinstance(error.code or 0, int):
        return int(error.code or 0) & 0xFF
    return int(error is not None)


@contextlib.contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    previous = {name: os.environ.get(name) for name in variables}
    try:
        os.environ.update(variables)
        yield
    finally:
        for name, value in previous.items():
            if value is not None:
                os.environ[name] = value
            elif name in os.environ:
                del os.environ[name]
