"""Recognises a cell that IPython's input transformers would leave as it is.

They tokenize each cell in Python, which takes longer than compiling and running a small one.
"""

import re
from typing import Any

from IPython.core.autocall import IPyAutocall
from IPython.core.macro import Macro

# Matching too much only costs time.
_PERHAPS_NOT_PYTHON = re.compile(
    r"""
    \A\s                                            # An indented cell.
    | ^[^\S\n]* (?: [!?%,;/] | >>> | \.\.\. | In\ \[ | \[nav\] | \[ins\] )  # An escape or a pasted prompt.
    | ^[^\S\n]+ $                                   # Spaces that dedenting drops.
    | = [\s\\]* [!%]                                # x = !ls
    | \? [^\S\n]* $                                 # x?
    | [\r\v\f\x1c-\x1e\x85\u2028\u2029]             # Where str.splitlines also ends a line.
    """,
    re.MULTILINE | re.VERBOSE,
)
_AFTER_WORD = re.compile(r"[^\w.*]")


class PlainCells:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._known = self._transformers()

    def _transformers(self) -> list[object]:
        shell = self._shell
        manager, prefilter = shell.input_transformer_manager, shell.prefilter_manager
        return [
            manager,
            shell.autocall,
            *manager.cleanup_transforms,
            *manager.line_transforms,
            *manager.token_transformers,
            *prefilter.transformers,
            *prefilter.checkers,
            *shell.input_transformers_post,
        ]

    def source(self, cell: str) -> str | None:
        """What the transformers would return, or None if they have to run."""
        cell = cell.lstrip("\n")
        if not cell or _PERHAPS_NOT_PYTHON.search(cell) or self._transformers() != self._known:
            return None
        if not cell.endswith("\n"):
            cell += "\n"
        return None if cell.count("\n") == 1 and self._starts_with_command(cell) else cell

    def _starts_with_command(self, line: str) -> bool:
        """On a line of its own, `cd data`, `exit` or a macro needs no escape."""
        word = _AFTER_WORD.split(line, maxsplit=1)[0]
        magics = self._shell.magics_manager
        return (
            word in magics.magics["line"]
            or word in getattr(magics, "lazy_magics", ())  # IPython 8.0 has none.
            or isinstance(self._shell.user_ns.get(word), (IPyAutocall, Macro))
        )
