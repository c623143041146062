"""Runs a stateless call as a program, which costs a fraction of a session, where the result is the same.

That holds for plain computation that succeeds or runs out of time. IPython words a traceback, a warning or an
object in its own way, so code that turns out to give one runs again in a session. Nobody can tell, because only
code that uses no clock, chance, file or process comes this way.
"""

import ast
import re

from ..errors import KernelgateError
from ..models import Result
from ..sync_client import Client
from .stateless import STANDARD_NAMES, as_object

MAX_VALUE_CHARACTERS = 100_000
MARK = "value: "

_PURE_MODULES = frozenset(
    [
        "array",
        "bisect",
        "cmath",
        "collections",
        "copy",
        "dataclasses",
        "decimal",
        "enum",
        "fractions",
        "functools",
        "heapq",
        "itertools",
        "json",
        "math",
        "numbers",
        "numpy",
        "operator",
        "re",
        "statistics",
        "string",
        "sys",
        "textwrap",
        "typing",
    ]
)
_SESSION_NAMES = frozenset(
    [
        "In",
        "Out",
        "__builtins__",
        "__doc__",
        "__file__",
        "__import__",
        "breakpoint",
        "compile",
        "datetime",
        "dir",
        "display",
        "eval",
        "exec",
        "exit",
        "get_ipython",
        "getattr",
        "globals",
        "hash",
        "help",
        "id",
        "input",
        "io",
        "locals",
        "open",
        "os",
        "pd",
        "quit",
        "random",
        "randrange",
        "shuffle",
        "time",
        "vars",
    ]
)
_PURE_IN_SYS = frozenset(["float_info", "maxsize", "set_int_max_str_digits", "setrecursionlimit"])

# Output is not buffered, so that a run that is killed for its time has given all that it printed. At the end no
# finalizer runs, as none would before a cell's end.
_START = f"""\
{STANDARD_NAMES}
sys.stdout = io.TextIOWrapper(io.FileIO(1, "w", closefd=False), "utf-8", write_through=True)
def _finish_cell(value, errors=sys.stderr, leave=os._exit, repr=repr):
    errors.write({MARK!r} + repr(value))
    errors.flush()
    leave(0)
"""


def _is_pure(node: ast.AST) -> bool:
    """Whether this part of the code, and all within it, does the same in a program as in a cell."""
    match node:
        case ast.Attribute(value=ast.Name(id="sys"), attr=name):
            return name in _PURE_IN_SYS
        case ast.Attribute(attr="random" | "datetime64" | "samples"):
            return False
        case ast.Name(id=name):
            return name != "sys" and name not in _SESSION_NAMES
        case ast.Import(names=aliases):
            return all(a.name in _PURE_MODULES and not (a.name == "sys" and a.asname) for a in aliases)
        case ast.ImportFrom(module=module, names=aliases):
            return module != "sys" and module in _PURE_MODULES and all(a.name != "random" for a in aliases)
    return all(map(_is_pure, ast.iter_child_nodes(node)))


def as_program(code: str) -> str | None:
    """A program that runs the cell and reports its last value, or None if only a session will do."""
    try:
        module = ast.parse(code)
        if not module.body or not _is_pure(module):
            return None
        last = module.body[-1]
        last_line = re.split(r"\r\n?|\n", code)[(last.end_lineno or 0) - 1].encode()
        hidden = last_line[last.end_col_offset :].lstrip().startswith(b";")
        value: ast.expr = ast.Constant(None)
        if isinstance(last, ast.Expr) and not hidden:
            value = last.value
            module.body.pop()
        module.body.append(ast.Expr(ast.Call(ast.Name("_finish_cell"), [value], [])))
        source = ast.unparse(module)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return _START + ("import numpy as np\n" if re.search(r"\bnp\b", source) else "") + source


def try_as_program(client: Client, code: str, timeout_s: float) -> Result | None:
    """What a new session would give for the cell, or None if one has to run it."""
    program = as_program(code)
    if program is None:
        return None
    try:
        ran = client.run(program, timeout_s=timeout_s)
    except KernelgateError:
        return None  # An older server runs no programs. Any other refusal the session meets too.
    if ran.status == "timeout" and not ran.stderr:
        return Result("", "timeout", ran.stdout, usage=ran.usage)
    shown = ran.stderr.removeprefix(MARK)
    if not ran.ok or shown == ran.stderr or len(shown) > MAX_VALUE_CHARACTERS or as_object(shown) is shown:
        return None
    return Result("", "ok", ran.stdout, result={"text/plain": shown}, usage=ran.usage)
