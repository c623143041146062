"""What the cursor is in: a string, or a chain such as `df.groupby("k").agg(`, whose calls must not be run."""

import ast
import builtins
import contextlib
import inspect
import re
import sys
from collections.abc import Mapping
from typing import Any

_MAX_CHARACTERS = 2000
_STRING_OR_COMMENT = re.compile(r"""#.*|('''|\"\"\")(?s:\\.|.)*?\1|(['"])(?:\\.|(?!\2).)*\2""")


def _blank_out_text(code: str) -> str:
    return _STRING_OR_COMMENT.sub(lambda match: " " * len(match[0]), code)


def ends_in_plain_string(code: str) -> bool:
    """Whether a string is open at the end of the code, and not at an f-string's field."""
    rest = re.search(r"""['"].*\Z""", _blank_out_text(code))
    return rest is not None and "{" not in code[rest.start() :]


def _name_ends(code: str, cursor: int) -> list[int]:
    """Where the name at the cursor ends, and where that of the call around it does."""
    word = re.match(r"\w*", code[cursor:])
    opened = []
    for bracket in re.finditer(r"[()]", _blank_out_text(code[:cursor])):
        if bracket[0] == "(":
            opened.append(bracket.start())
        elif opened:
            opened.pop()
    return [cursor + (word.end() if word else 0), *opened[-1:]]


def _attribute_ending(code: str) -> ast.Attribute | None:
    code = code[-_MAX_CHARACTERS:]
    if not re.search(r"\.\s*\w+\Z", code):
        return None
    for start in re.finditer(r"""(?<![\w.])[\w(\['"]""", code):
        with contextlib.suppress(SyntaxError, ValueError):
            node = ast.parse(f"({code[start.start() :]})", mode="eval").body
            if isinstance(node, ast.Attribute):
                return node
    return None


def _returned_class(function: Any, owner: Any) -> type:
    annotation = inspect.signature(function).return_annotation
    if isinstance(annotation, type) and annotation is not inspect.Signature.empty:
        return annotation
    name = re.split(r"[\s|\[]", str(annotation))[0].rpartition(".")[2]
    if name == "Self":
        return owner if isinstance(owner, type) else type(owner)
    # Libraries import such names only for type checkers, so the function's own module may lack it.
    package = function.__module__.partition(".")[0]
    modules = [module for path, module in list(sys.modules.items()) if path.partition(".")[0] == package]
    for module in (sys.modules[function.__module__], *modules, builtins):
        if isinstance(found := vars(module).get(name), type):
            return found
    raise LookupError(name)


def _guess(node: ast.expr, names: dict[str, Any]) -> Any:
    """The value, if it can be had without side effects; otherwise its class."""
    if isinstance(node, ast.Name) and node.id in names:
        return names[node.id]
    with contextlib.suppress(Exception):  # IPython refuses in many ways, and before 8.8 lacks this module.
        from IPython.core.guarded_eval import EvaluationContext, guarded_eval

        return guarded_eval(
            ast.unparse(node), EvaluationContext(locals=names, globals={}, evaluation="limited")
        )
    if isinstance(node, ast.Attribute):
        return getattr(_guess(node.value, names), node.attr)
    if isinstance(node, ast.Subscript):
        owner = _guess(node.value, names)
        return _returned_class(owner.__getitem__, owner)
    if not isinstance(node, ast.Call):
        raise LookupError(ast.unparse(node))
    if isinstance(node.func, ast.Attribute):
        owner = _guess(node.func.value, names)
        called = getattr(owner, node.func.attr)
    else:
        owner, called = None, _guess(node.func, names)
    return called if isinstance(called, type) else _returned_class(called, owner)


def find_method(code: str, cursor: int, names: Mapping[str, Any]) -> tuple[str, Any] | None:
    """None for a plain dotted name, which IPython looks up itself, and where the annotations do not tell."""
    for end in _name_ends(code, cursor):
        node = _attribute_ending(code[:end])
        if node and any(isinstance(part, (ast.Call, ast.Subscript)) for part in ast.walk(node)):
            with contextlib.suppress(Exception):  # A library's objects may raise anything when looked at.
                return node.attr, _guess(node, dict(names))
    return None
