"""Tells a value that holds a secret answer from one whose code, names or docstrings only use the same word."""

import pickle
import sys
from types import CodeType, FunctionType
from typing import Any

from .. import secret_answers

_LONGEST_NAME = 16  # A longer key of a dict may be a copy of an API key.


class SecretFinder:
    """Mixed into a pickler, it looks at all that the pickle would hold."""

    def __init__(self, *arguments: Any) -> None:
        self.found = False
        self._names: dict[int, Any] = {}  # It holds them, so that no id is used again.
        super().__init__(*arguments)
        self.found = False  # The pickler begins with code of the kernel's, which may use the same word.

    def persistent_id(self, value: Any) -> int | None:
        """Pickle calls this for each object, and goes into the object only if it gives None."""
        kind = type(value)
        if kind is str:
            self.found |= secret_answers.is_answer(value) or self._is_copy(value)
        elif kind in (bytes, bytearray, pickle.PickleBuffer):
            self.found |= secret_answers.is_in_bytes(value.raw() if kind is pickle.PickleBuffer else value)
        elif kind is not CodeType:
            self._names.update((id(name), name) for name in _names_in(value))
            return None
        return 0

    def _is_copy(self, text: str) -> bool:
        if id(text) in self._names or not secret_answers.is_in_text(text):
            return False
        # Python interns the names and one-word literals of source code, and no text that is made at run time.
        return not text.isidentifier() or sys.intern(text.encode().decode()) is not text


def _names_in(value: Any) -> list[Any]:
    kind = type(value)
    if kind is dict:
        return [key for key in value if type(key) is str and key.isidentifier() and len(key) <= _LONGEST_NAME]
    if kind is FunctionType and (value.__module__, value.__name__) == ("collections", "__repr__"):
        return [cell.cell_contents for cell in value.__closure__ or ()]  # A named tuple's fields.
    if kind is FunctionType or issubclass(kind, type):
        return [value.__name__, value.__qualname__, value.__doc__]
    return [value.__doc__] if kind is property else []
