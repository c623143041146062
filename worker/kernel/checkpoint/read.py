"""Unpickles what write.py wrote."""

import pickle
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import IO, Any

from . import rebuild


def describe(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:  # It is the user's own __str__.
        text = ""
    return f"{type(error).__name__}: {text}"[:280].encode(errors="replace").decode()


class _Missing:
    """Stands for an object that could not be made, and takes whatever the pickle puts into it."""

    def __setitem__(self, key: object, value: object) -> None:
        pass

    def extend(self, items: object) -> None:
        pass

    append = add = extend


def _is_sound(value: object) -> bool:
    """Whether it can hold nothing of a variable that failed."""
    kind = type(value)
    if issubclass(kind, (type, FunctionType, BuiltinFunctionType)):
        return value.__module__ != "__main__"
    return issubclass(kind, (str, bytes, ModuleType, getattr(sys.modules.get("numpy"), "dtype", str)))


def _forgiving(opcode: bytes, operands: int, makes: bool = True) -> Callable[[Any], None]:
    """An opcode that runs others' code, on `operands` stack items; if that fails, the stack keeps its shape."""
    run = pickle._Unpickler.dispatch[opcode[0]]

    def forgive(self: Any) -> None:
        depth = len(self.stack) - operands
        try:
            if self.problem and any(isinstance(item, _Missing) for item in self.stack[depth:]):
                raise pickle.UnpicklingError
            run(self)
        except (Exception, SystemExit) as error:
            self.problem = self.problem or describe(error)
            self.stack[depth:] = [_Missing()] if makes else self.stack[depth : depth + 1]

    return forgive


class _Memo(dict[int, Any]):
    """Notices when a variable uses an object that belongs to one that failed."""

    def __init__(self, unpickler: "_CarefulUnpickler") -> None:
        self.unpickler = unpickler
        self.spoiled: dict[int, str] = {}

    def __getitem__(self, index: int) -> Any:
        if index in self.spoiled and not self.unpickler.problem:
            self.unpickler.problem = self.spoiled[index]
        return super().__getitem__(index)


class _CarefulUnpickler(pickle._Unpickler):
    """Slow, but reads a pickle to its end whatever fails, which keeps the memo right for the next one."""

    dispatch = {
        **pickle._Unpickler.dispatch,
        pickle.STACK_GLOBAL[0]: _forgiving(pickle.STACK_GLOBAL, 2),
        pickle.REDUCE[0]: _forgiving(pickle.REDUCE, 2),
        pickle.NEWOBJ[0]: _forgiving(pickle.NEWOBJ, 2),
        pickle.NEWOBJ_EX[0]: _forgiving(pickle.NEWOBJ_EX, 3),
        pickle.BUILD[0]: _forgiving(pickle.BUILD, 2, makes=False),
    }

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.problem = ""
        self.memo = _Memo(self)

    def load_variable(self, name: str) -> Any:
        """Sets `problem` if the value is not to be used."""
        self.problem, first = "", len(self.memo)
        value = self.load()
        if self.problem:
            reason = f"it shares an object with {name}, which failed: {self.problem}"
            for index in range(first, len(self.memo)):
                if not _is_sound(self.memo.get(index)):
                    self.memo.spoiled[index] = reason
        return value


def load(file: IO[bytes], namespace: dict[str, Any], names: list[str], careful: bool) -> dict[str, str]:
    """Fills in `namespace`. If `careful`, gives the reason for each variable that fails; otherwise raises."""
    rebuild.namespace = namespace
    if not careful:
        fast = pickle.Unpickler(file)
        fast.load()
        for name in names:
            namespace[name] = fast.load()
        return {}

    reasons = {}
    unpickler = _CarefulUnpickler(file)
    unpickler.load()
    for name in names:
        value = unpickler.load_variable(name)
        if unpickler.problem:
            reasons[name] = f"it could not be loaded: {unpickler.problem}"
        else:
            namespace[name] = value
    return reasons
