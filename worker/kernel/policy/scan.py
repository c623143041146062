"""What a cell imports, uses, runs and installs, read from its syntax tree. Magics' bodies are included."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from ..registry import Json
from . import command_line

if TYPE_CHECKING:
    from ..shell import Shell

_PYTHON_MAGICS = {"time", "timeit", "prun", "capture", "debug", "python", "python3", "pypy"}
_SHELL_MAGICS = {"bash", "sh", "sx", "system", "!"}
_PROGRAM_MAGICS = {"pip", "uv", "conda", "mamba", "micromamba", "perl", "ruby", "python", "python3", "pypy"}
_IMPORTERS = {"__import__", "importlib.import_module"}
_RUNNERS = re.compile(r"os\.(system|popen|exec\w+|posix_spawnp?)|subprocess\.\w+|.*\.(system|getoutput)")
_FIRST_PARAMETERS = {"name", "args", "cmd", "command"}  # Of those importers and runners.
_MAGIC_OPTIONS = re.compile(r"^(\s*-[nrplsTDv]\s*[\w.]+|\s*--?[a-z-]+(?=\s))*\s*")
_MAX_MAGIC_NESTING = 5
_MAX_NAME_PARTS = 16

Found = list[tuple[int | None, str]]


class Problem(NamedTuple):
    line: int | None
    message: str
    rule: str

    def to_json(self) -> Json:
        return {"line": self.line, "message": self.message[:500].replace("\0", " "), "rule": self.rule}

    def words(self) -> str:
        """Named rules keep the exact words that their users match on."""
        return f"line {self.line}: {self.message}" if self.rule == "policy" and self.line else self.message


class Scan:
    def __init__(self, shell: Shell, code: str, dependencies: Iterable[str]) -> None:
        self.code = code.removeprefix("\ufeff")
        self.syntax_errors: list[Problem] = []
        self.imports: Found = []
        self.names: Found = []  # In full, with import aliases resolved; builtins go by their bare names.
        self.texts: Found = []  # Each string, and each name as it was written.
        self.commands: Found = []
        self.magics: Found = []  # Shell escapes too.
        self.installs: Found = [(None, requirement) for requirement in dependencies]
        self._shell = shell
        self._aliases: dict[str, str] = {}
        self._nesting = 0
        self.tree = self._read_cell(self.code, 0)

    def note_command(self, script: str) -> None:
        """For a program that is a script for bash."""
        self.texts += enumerate(script.split("\n"), 1)
        self._note_script(1, script)

    def _read_cell(self, code: str, offset: int) -> ast.Module | None:
        """`offset` is how many of the cell's lines come before `code`."""
        blank = re.match(r"([ \t]*\r?\n)*", code)
        offset += blank[0].count("\n") if blank else 0  # IPython drops them.
        try:
            try:
                tree = parse(self._shell.input_transformer_manager.transform_cell(code))
            except SyntaxError:
                tree = parse(self._shell.transform_cell(code))  # Such as `pip install x`, with no %.
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            self._note_syntax_error(error, offset)
            return None
        if self._nesting == 0:
            self._compile(tree, offset)
        self._walk(tree, offset)
        return tree

    def _compile(self, tree: ast.Module, offset: int) -> None:
        """Some errors, such as a return outside a function, are found only by the compiler."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                compile(tree, "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            self._note_syntax_error(error, offset)

    def _note_syntax_error(self, error: Exception, offset: int) -> None:
        line = getattr(error, "lineno", None)
        words = getattr(error, "msg", None) or str(error) or "the code is nested too deeply"
        self.syntax_errors.append(
            Problem(line and line + offset, f"{type(error).__name__}: {words}", "syntax")
        )

    def _walk(self, tree: ast.Module, offset: int) -> None:
        for node in ast.walk(tree):
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                self._note_import(node, node.lineno + offset)
        defined = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
        own_names = frozenset(node.name for node in tree.body if isinstance(node, defined))
        pending: list[tuple[ast.AST, tuple[frozenset[str], ...]]] = [(tree, (own_names,))]
        while pending:
            node, scopes = pending.pop()
            line = getattr(node, "lineno", 0) + offset
            if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
                scopes = (*scopes, _local_names(node))
            if isinstance(node, (ast.Name, ast.Attribute)):
                written = _dotted(node)
                self.texts.append((line, written))
                if isinstance(node.ctx, ast.Load) and not any(written.split(".")[0] in s for s in scopes):
                    self.names.append((line, self._resolve(written)))
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                self.texts.append((line, node.value))
            elif isinstance(node, defined):
                self.texts.append((line, node.name))
            elif isinstance(node, ast.Call):
                self._note_call(node, line)
            pending += [(child, scopes) for child in reversed(list(ast.iter_child_nodes(node)))]

    def _note_import(self, node: ast.Import | ast.ImportFrom, line: int) -> None:
        prefix = f"{node.module or ''}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names:
            self.imports.append((line, prefix + alias.name))
            self.texts.append((line, prefix + alias.name))
            if prefix or alias.asname:
                self._aliases[alias.asname or alias.name] = prefix + alias.name

    def _resolve(self, written: str) -> str:
        first, dot, rest = written.partition(".")
        name = self._aliases.get(first, first) + dot + rest
        return name.removeprefix("builtins.").removeprefix("__builtins__.")

    def _note_call(self, call: ast.Call, line: int) -> None:
        name = self._resolve(_dotted(call.func))
        self.texts.append((line, f"{name}("))
        first = call.args or [word.value for word in call.keywords if word.arg in _FIRST_PARAMETERS]
        texts = [_literal(argument) for argument in first]
        if not texts or not texts[0]:
            return
        if name in _IMPORTERS:
            self.imports.append((line, texts[0]))
        elif name.endswith((".run_line_magic", ".run_cell_magic")):
            self._note_magic(line, *(texts + ["", ""])[:3])
        elif name in ("get_ipython().system", "get_ipython().getoutput"):
            self.magics.append((line, "!"))
            self._note_script(line, texts[0])
        elif _RUNNERS.fullmatch(name):
            self._note_script(line, texts[0])

    def _note_magic(self, line: int, magic: str, arguments: str, body: str) -> None:
        if magic == "bash_session":  # A rule about %%bash is about this too. Its line holds no command.
            magic, arguments = "bash", ""
        self.magics.append((line, f"%{magic}"))
        if magic in _PROGRAM_MAGICS or self._shell.alias_manager.is_alias(magic):
            self._note_script(line, f"{magic} {arguments}")
        if magic in ("load_ext", "reload_ext"):
            self.imports.append((line, arguments.strip()))
        elif magic in _SHELL_MAGICS or magic == "script":
            self._note_script(line, f"{arguments}\n{body}")
        elif magic in _PYTHON_MAGICS and self._nesting < _MAX_MAGIC_NESTING:
            self._nesting += 1
            if magic != "capture" and magic not in _PROGRAM_MAGICS:
                self._read_cell(_MAGIC_OPTIONS.sub("", arguments + " ").strip(), line - 1)
            self._read_cell(body, line)
            self._nesting -= 1

    def _note_script(self, line: int, script: str) -> None:
        for index, text in enumerate(script.replace("\\\n", " ").split("\n")):
            for words in command_line.split_commands(text):
                self.commands += [(line + index, program) for program in command_line.programs(words)]
                self.installs += [(line + index, name) for name in command_line.requirements(words)]


def parse(code: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(code)


def _dotted(node: ast.expr) -> str:
    parts: list[str] = []
    while isinstance(node, ast.Attribute) and len(parts) < _MAX_NAME_PARTS:
        parts.append(node.attr)
        node = node.value
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        parts.append(f"{node.func.id}()")
    else:
        parts.append(node.id if isinstance(node, ast.Name) else "")
    return ".".join(reversed(parts))


def _literal(node: ast.expr) -> str:
    """As much of a string, or of a list of words, as is known without running anything."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.JoinedStr):
        return "".join(_literal(part) or "$value" for part in node.values)
    if isinstance(node, (ast.List, ast.Tuple)):
        return " ".join(_literal(part) or "$value" for part in node.elts)
    return ""


def _local_names(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> frozenset[str]:
    names = set()
    pending = list(ast.iter_child_nodes(function))
    while pending:
        node = pending.pop()
        if isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        if not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
            pending += ast.iter_child_nodes(node)
    return frozenset(names)
