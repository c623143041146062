"""IPython's shell, with its output sent to the worker and its terminal habits removed."""

import asyncio
import bdb
import contextlib
import sys
from types import CodeType
from typing import Any

from IPython.core import history
from IPython.core.autocall import ExitAutocall
from IPython.core.error import UsageError
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from IPython.core.magics.execution import ExecutionMagics
from IPython.utils.text import LSString, SList
from traitlets.config import Config

from . import commands, secret_answers, tracebacks, wire
from .channel import Channel
from .interrupts import Interrupts
from .loop import Loop, starts_tasks
from .outputs import Publisher, ResultHook, encode_error
from .plain import PlainCells
from .prompts import flush_replaced_streams
from .registry import Json

# These run code, and carry on as if nothing had happened when it fails or is interrupted.
_FORGIVING_MAGICS = {"run", "capture", "prun", "script", "bash", "sh", "python", "python3", "perl", "ruby"}
if "--no-raise-error" not in (
    ExecutionMagics.time.__doc__ or ""
):  # So does %time, until it gained that flag.
    _FORGIVING_MAGICS.add("time")
_NO_TEE = contextlib.nullcontext()


class _AlreadyShown(Exception):
    """Ends a cell whose error a magic has shown and swallowed."""


class _Exit(ExitAutocall):
    __module__ = ExitAutocall.__module__  # By this, dill knows to leave `exit` and its shell out of a dump.

    def __call__(self, code: object = None) -> None:
        raise SystemExit(code)


class HistoryManager(history.HistoryManager):
    # Plain attributes, like the shell's.
    _i00: Any = ""
    _i: Any = ""
    _ii: Any = ""
    _iii: Any = ""


class Shell(InteractiveShell):
    channel: Channel
    interrupts = Interrupts()  # IPython before 9.17 runs a magic while it is being built.
    loop: Loop
    source = ""  # The running cell, as Python.
    shown_error: BaseException | None = None
    output_error: BaseException | None = None  # Shown in place of a result or a figure.
    display_formatter: Any
    display_pub: Any
    displayhook: Any
    alias_manager: Any
    db: Any = None  # IPython's is a folder of pickles, in a profile that sessions cannot reach.
    _plain_cells: PlainCells

    # IPython makes these traits, though none is a setting. Checking them took a third of a small cell's time.
    execution_count: Any = 1
    last_execution_succeeded: Any = True
    last_execution_result: Any = None
    builtin_trap: Any = None
    display_trap: Any = None
    history_manager: Any = None
    magics_manager: Any = None
    prefilter_manager: Any = None

    @classmethod
    def build(cls, folder: str, channel: Channel) -> "Shell":
        config = Config()
        config.HistoryManager.enabled = False  # It would write to SQLite from a thread.
        config.IPCompleter.use_jedi = False  # Live objects answer at once; Jedi takes seconds and 60 MB.
        shell: Shell = cls.instance(
            config=config,
            ipython_dir=folder,
            displayhook_class=ResultHook,
            display_pub_class=Publisher,
            separate_in="",
        )
        shell.channel, shell.loop, shell.db = channel, Loop(), {}
        shell.loop_runner = shell.loop.run_cell
        shell._plain_cells = PlainCells(shell)
        shell.builtin_trap.__enter__()  # For good, not twice for each cell.
        tracebacks.install()
        shell.set_hook("show_in_pager", _print_page, 99)
        return shell

    def init_user_ns(self) -> None:
        self.exiter = _Exit(self)
        super().init_user_ns()
        # A reset removes these, but scripts and multiprocessing expect every module to have them.
        for name in ("__doc__", "__package__", "__loader__", "__spec__"):
            self.user_ns_hidden[name] = self.user_ns.setdefault(name, None)
        # IPython's open() refuses descriptors 0 to 2, but `open(0).read()` is how many scripts read input.
        self.user_ns.pop("open", None)
        self.user_ns_hidden.pop("open", None)

    def init_history(self) -> None:
        self.history_manager = HistoryManager(shell=self, parent=self)
        self.configurables.append(self.history_manager)

    def init_virtualenv(self) -> None:
        """The launcher has chosen the environment."""

    def _tee(self, channel: str) -> Any:
        """IPython would keep a copy of all that is printed."""
        return _NO_TEE

    def _format_exception_for_storage(self, *args: object, **kwargs: object) -> Json:
        """IPython would format each traceback a second time, and keep it."""
        return {}

    def number_next_cell(self, count: int, store_history: bool) -> None:
        self.execution_count = count
        if not store_history:
            # Newer IPythons advance the count before a stored cell runs, so they name results after the one before.
            self.execution_count += count - self.displayhook.prompt_count

    def transform_cell(self, raw_cell: str) -> str:
        self.source = self._plain_cells.source(raw_cell) or super().transform_cell(raw_cell)
        return self.source

    def should_run_async(self, raw_cell: str, **options: Any) -> bool:
        source = options.get("transformed_cell") or raw_cell
        if "asyncio" in source:
            self.loop.get()  # For asyncio.get_event_loop(), which fails after an asyncio.run().
        if ("await" in source or "async " in source) and super().should_run_async(raw_cell, **options):
            return True
        return starts_tasks(source)

    async def run_code(
        self, code_obj: CodeType, result: ExecutionResult | None = None, *, async_: bool = False
    ) -> bool:
        """Returns whether the code failed."""
        try:
            self.interrupts.begin_users_code()
            if async_:
                await eval(code_obj, self.user_global_ns, self.user_ns)
            else:
                exec(code_obj, self.user_global_ns, self.user_ns)
        except bdb.BdbQuit:
            return True
        except _AlreadyShown:
            failure = self.shown_error
        except self.custom_exceptions as error:
            failure = self.shown_error = error
            self.CustomTB(type(error), error, error.__traceback__)
        except BaseException as error:
            failure = error
            if isinstance(error, asyncio.CancelledError) and self.loop.cancelled_by:
                failure = self.loop.cancelled_by.with_traceback(error.__traceback__)
            if result is not None:
                result.error_in_exec = failure
            self.showtraceback((type(failure), failure, failure.__traceback__), running_compiled_code=True)
        else:
            return False
        if result is not None:
            result.error_in_exec = failure
        return True

    def showtraceback(
        self,
        exc_tuple: Any = None,
        filename: str | None = None,
        tb_offset: int | None = None,
        exception_only: bool = False,
        running_compiled_code: bool = False,
    ) -> None:
        """Unlike IPython's, this ends in an error event for every kind of exception."""
        try:
            kind, error, frames = self._get_exc_info(exc_tuple)
        except ValueError:
            print("No traceback available to show.", file=sys.stderr)
            return
        lines = tracebacks.render(self, error, frames, tb_offset or 0, exception_only, running_compiled_code)
        self._showtraceback(kind, error, lines)
        if self.call_pdb:
            self.debugger(force=True)

    def _showtraceback(self, etype: object, evalue: BaseException, stb: list[str]) -> None:
        if self.channel.connected:
            flush_replaced_streams()
            self.channel.send_frame(wire.Kind.ERROR, encode_error(evalue, stb))
        else:
            print("\n".join(stb), file=sys.stderr)
        self.shown_error = evalue

    def run_line_magic(self, magic_name: str, line: str, _stack_depth: int = 1) -> Any:
        before = self.shown_error, self.interrupts.count
        with secret_answers.masking_prints() if magic_name == "whos" else contextlib.nullcontext():
            value = super().run_line_magic(magic_name, line, _stack_depth + 1)
        self._raise_what_was_swallowed(magic_name, *before)
        return value

    def run_cell_magic(self, magic_name: str, line: str, cell: str) -> Any:
        before = self.shown_error, self.interrupts.count
        try:
            return super().run_cell_magic(magic_name, line, cell)
        finally:
            self._raise_what_was_swallowed(magic_name, *before)

    def get_local_scope(self, stack_depth: int) -> Any:
        """The locals of the code that used the magic, however many of our frames lie between."""
        frame = sys._getframe(1)
        while frame.f_back and frame.f_code.co_name in ("run_line_magic", "magic"):
            frame = frame.f_back
        return frame.f_locals

    def _raise_what_was_swallowed(self, magic: str, shown: BaseException | None, interrupts: int) -> None:
        if magic in _FORGIVING_MAGICS:
            if self.shown_error is not shown:
                raise _AlreadyShown
            if self.interrupts.count != interrupts:
                raise KeyboardInterrupt from None

    def system(self, cmd: str) -> None:
        self.user_ns["_exit_code"] = commands.run(self.var_expand(cmd, depth=1))

    def getoutput(self, cmd: str, split: bool = True, depth: int = 0) -> Any:
        self.user_ns["_exit_code"], text = commands.capture(self.var_expand(cmd, depth=depth + 1))
        return SList(text.splitlines()) if split else LSString(text)

    def enable_gui(self, gui: str | None = None) -> None:
        if gui not in (None, "inline", "asyncio"):
            raise UsageError(f"a session has no screen, so it cannot run {gui}")

    def enable_matplotlib(self, gui: str | None = None) -> tuple[str | None, str]:
        """Figures are inline already. Only ipympl, which draws into a widget, needs setting up."""
        if gui in ("widget", "ipympl"):
            return super().enable_matplotlib(gui)  # type: ignore[no-any-return]
        if "matplotlib.pyplot" in sys.modules:
            sys.modules["matplotlib.pyplot"].switch_backend("agg")
            sys.modules["matplotlib"].interactive(True)
        return "inline", "inline"

    def ask_exit(self) -> None:
        raise SystemExit


def _print_page(shell: Shell, data: Json | str, start: int = 0, screen_lines: int = 0) -> None:
    print(secret_answers.mask(str(data.get("text/plain", "") if isinstance(data, dict) else data)))
