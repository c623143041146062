"""Rules made of lists: the operator's, and the fixed ones for a tool that an agent saves."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from ..registry import Json, Refusal
from .scan import Scan

Hits = Iterator[tuple[int | None, str]]


@dataclass(frozen=True)
class Lists:
    imports: Sequence[str] = ()
    builtins: Sequence[str] = ()
    commands: Sequence[str] = ()
    patterns: Sequence[re.Pattern[str]] = ()

    @classmethod
    def from_settings(cls, settings: Json) -> "Lists":
        try:
            patterns = [re.compile(pattern) for pattern in settings.get("patterns", ())]
        except re.error as error:
            message = (
                f"the operator's policy.forbidden_patterns has a broken pattern, {error.pattern!r}: {error}"
            )
            raise Refusal("policy", message, "Ask the operator to mend the setting.") from None
        return cls(
            settings.get("imports", ()), settings.get("builtins", ()), settings.get("commands", ()), patterns
        )

    def check(self, scan: Scan) -> Hits:
        for line, module in scan.imports:
            for forbidden in self.imports:
                if f"{module}.".startswith(f"{forbidden}."):
                    yield line, f"importing {forbidden} is forbidden"
        for line, name in scan.names:
            if any(fnmatchcase(name, forbidden) for forbidden in self.builtins):
                yield line, f"using {name} is forbidden"
        for line, program in scan.commands:
            if any(fnmatchcase(program, forbidden) for forbidden in self.commands):
                yield line, f"the shell command {program} is forbidden"
        for line, text in scan.texts:
            for pattern in self.patterns:
                if pattern.search(text):
                    yield line, f"the pattern {pattern.pattern} is forbidden"


_SAVED_TOOL = Lists(
    imports=(
        *("aiohttp", "bdb", "code", "codeop", "ctypes", "ftplib", "grpc", "http", "httpx", "mmap"),
        *("multiprocessing", "paramiko", "pickle", "pty", "pysftp", "requests", "smtplib", "socket", "ssl"),
        *("subprocess", "telnetlib", "trace", "urllib", "urllib3", "websocket", "websockets"),
    ),
    builtins=(
        "eval",
        "exec",
        "__import__",
        "os.system",
        "os.popen",
        "os.exec*",
        "os.spawn*",
        "shutil.rmtree",
    ),
)


def check_saved_tool(scan: Scan) -> Hits:
    if scan.tree is None:
        yield None, "a saved tool must be valid Python"
        return
    if not any(_is_entry_point(statement) for statement in scan.tree.body):
        yield None, "a saved tool needs a top-level `def run(args)` that takes one argument"
    yield from _SAVED_TOOL.check(scan)
    for line, magic in scan.magics:
        yield line, f"a saved tool is plain Python, so it cannot use {magic}"


def _is_entry_point(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.FunctionDef) or statement.name != "run":
        return False
    positional = len(statement.args.posonlyargs) + len(statement.args.args)
    return positional >= 1 and positional - len(statement.args.defaults) <= 1
