"""Unpickles what write.py wrote."""

import gc
import pickle
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import IO, Any

from . import rebuild
from .calls import NotKept, is_importable
from .guard import Fatal, Guard


def describe(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:  # It is the user's own __str__.
        text = ""
    if not isinstance(error, (NotKept, Fatal)):
        text = f"{type(error).__name__}: {text}"
    return text[:280].encode(errors="replace").decode()


class _Missing:
    """Stands for an object that could not be made."""


def _name_of(value: Any) -> str:
    kind = type(value)
    is_named = issubclass(kind, (type, FunctionType, type(len)))
    return str(value.__qualname__ if is_named else kind.__qualname__)


def _callee(opcode: bytes, operands: list[Any]) -> str:
    """Names the code that an opcode runs, in the same words in each kernel."""
    if opcode == pickle.STACK_GLOBAL:
        return f"importing {operands[0]}"
    if opcode == pickle.REDUCE and operands[1]:
        first = operands[1][0]
        is_import = _name_of(operands[0]) == "subimport"
        return f"importing {first}" if is_import else f"{_name_of(operands[0])}({_name_of(first)})"
    return f"loading a {_name_of(operands[0])}"


def _forgiving(opcode: bytes, operands: int | None, makes: bool) -> Callable[[Any], None]:
    """An opcode that runs others' code; if that fails, the stack keeps its shape.

    It takes `operands` stack items, or with None all since the mark. Unless it `makes` an object, it fills one.
    """
    run = pickle._Unpickler.dispatch[opcode[0]]

    def forgive(self: Any) -> None:
        stack = self.stack if operands else self.metastack[-1]
        depth = len(stack) - (operands or (0 if makes else 1))
        taken = stack[depth:] if operands else [*stack[depth:], self.stack]
        try:
            if self.problem and self.holds_broken(taken):
                raise pickle.UnpicklingError
            self.guard.enter(self.variable, _callee(opcode, taken))
            run(self)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self.problem = self.problem or describe(error)
            if self.stack is not stack:
                self.pop_mark()
            stack[depth:] = [_Missing() if makes else taken[0]]
            self.mark_broken(stack[-1])

    return forgive


def _pop(self: Any) -> None:
    """A function that fills an object leaves a result, which is dropped here."""
    if len(self.stack) > 1 and isinstance(self.stack[-1], _Missing):
        self.mark_broken(self.stack[-2])
    pickle._Unpickler.dispatch[pickle.POP[0]](self)


class _Memo(dict[int, Any]):
    """Notices when a variable uses an object that is broken, or that leads to one."""

    def __init__(self, unpickler: "_CarefulUnpickler") -> None:
        self.unpickler = unpickler
        self.spoiled: dict[int, str] = {}

    def __getitem__(self, index: int) -> Any:
        value = super().__getitem__(index)
        if index in self.spoiled:
            self.unpickler.problem = self.unpickler.problem or self.spoiled[index]
            self.unpickler.mark_broken(value)
        return value


class _CarefulUnpickler(pickle._Unpickler):
    """Slow, but reads a pickle to its end whatever fails, which keeps the memo right for the next one."""

    dispatch = {
        **pickle._Unpickler.dispatch,
        pickle.POP[0]: _pop,
        **{
            opcode[0]: _forgiving(opcode, operands, makes)
            for opcode, operands, makes in (
                (pickle.STACK_GLOBAL, 2, True),
                (pickle.REDUCE, 2, True),
                (pickle.NEWOBJ, 2, True),
                (pickle.NEWOBJ_EX, 3, True),
                (pickle.FROZENSET, None, True),
                (pickle.BUILD, 2, False),
                (pickle.APPEND, 2, False),
                (pickle.SETITEM, 3, False),
                (pickle.APPENDS, None, False),
                (pickle.SETITEMS, None, False),
                (pickle.ADDITEMS, None, False),
            )
        },
    }

    def __init__(self, file: IO[bytes], guard: Guard) -> None:
        super().__init__(file)
        self.guard = guard
        self.variable = self.problem = ""
        self.memo = _Memo(self)
        self._broken: dict[int, Any] = {}

    def mark_broken(self, value: Any) -> None:
        self._broken[id(value)] = value

    def holds_broken(self, values: Any) -> bool:
        """Any other container was marked when it was filled."""
        pending = list(values)
        for value in pending:
            if id(value) in self._broken:
                return True
            if type(value) is tuple or value is self.stack:  # type: ignore[attr-defined]
                pending += value
        return False

    def load_variable(self, name: str) -> Any:
        """Sets `problem` if the value is not to be used."""
        self.variable, self.problem, first = name, "", len(self.memo)
        value = self.load()
        if self.problem:
            made = {index: self.memo.get(index) for index in range(first, len(self.memo))}
            self._spread_breakage(list(made.values()))
            reason = f"it shares an object with {name}, which failed: {self.problem}"
            self.memo.spoiled.update(
                (index, reason) for index, each in made.items() if id(each) in self._broken
            )
        return value

    def _spread_breakage(self, made: list[Any]) -> None:
        """In a cycle, an object can take in another that breaks only later."""
        holders: dict[int, list[Any]] = {}
        for holder in made:
            if not _is_imported(holder):
                held = gc.get_referents(holder)
                # A `__dict__` is not in the memo.
                held += [each for part in held if _is_attributes(part) for each in part.values()]
                for each in held:
                    holders.setdefault(id(each), []).append(holder)
        pending = list(self._broken.values())
        for value in pending:
            for holder in holders.pop(id(value), ()):
                self.mark_broken(holder)
                pending.append(holder)


def _is_attributes(value: Any) -> bool:
    return type(value) is dict and "__builtins__" not in value


def _is_imported(value: Any) -> bool:
    kind = type(value)
    return issubclass(kind, ModuleType) or (issubclass(kind, (type, FunctionType)) and is_importable(value))


def load(
    file: IO[bytes],
    namespace: dict[str, Any],
    names: list[str],
    extras: list[str],
    guard: Guard,
    careful: bool,
) -> dict[str, str]:
    """Fills in `namespace`. Loading one of the `extras` has an effect, and gives no variable.

    If `careful`, gives the reason for each that fails; otherwise raises.
    """
    rebuild.namespace = namespace
    if not careful:
        fast = pickle.Unpickler(file)
        fast.load()
        for name in names:
            guard.advance()
            namespace[name] = fast.load()
        for _ in extras:
            guard.advance()
            fast.load()
        return {}

    reasons = {}
    unpickler = _CarefulUnpickler(file, guard)
    unpickler.load()
    for index, name in enumerate([*names, *extras]):
        value = unpickler.load_variable(name)
        if unpickler.problem:
            reasons[name] = f"it could not be loaded: {unpickler.problem}"
        elif index < len(names):
            namespace[name] = value
    return reasons
