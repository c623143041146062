"""Reducers for instances of Python classes.

Pickle's own way runs some of a class's code on an object that is half made: `__new__`, a constructor with
guessed arguments, `__getattr__`, `__setitem__`, `__hash__`. Where a class has such code and does not say how
it wants to be pickled, its instances are taken apart and put together by their layout in memory.
"""

import collections
import contextlib
import enum
import functools
import sys
from collections.abc import Callable
from types import MemberDescriptorType
from typing import Any

from . import makers
from .calls import Call, Note, Reducer, is_leaf, is_own_class, is_python_class, with_state

CACHED_HASH = "it is loaded, but holds a hash, and this worker hashes text differently"

_HOOKS = {"__reduce_ex__", "__reduce__", "__getstate__", "__setstate__"}
_NEW_ARGUMENTS = {"__getnewargs__", "__getnewargs_ex__"}
_CREATION = {"__new__", *_NEW_ARGUMENTS}
_MEDDLING = {"__getattr__", "__getattribute__", "__class__"}
_EXCEPTION_FIELDS = [vars(BaseException)[name] for name in ("args", "__cause__", "__context__")]


def _pairs(base: Any) -> Callable[[Any], tuple[Any, ...]]:
    return lambda value: (list(base.keys(value)), list(base.values(value)))


# What an object of each native type holds: the arguments for `__new__`, or else the contents to fill it with.
_ARGUMENTS: dict[type, Callable[[Any], tuple[Any, ...]]] = {
    object: lambda _: (),
    frozenset: lambda value: (list(frozenset.__iter__(value)),),
    **{base: vars(base)["__getnewargs__"] for base in (tuple, str, bytes, int, float, complex)},
}
_CONTENTS: dict[type, Callable[[Any], tuple[Any, ...]]] = {
    **{base: _pairs(base) for base in (dict, collections.OrderedDict, collections.defaultdict)},
    list: lambda value: (list.copy(value),),
    set: lambda value: (list(set.__iter__(value)),),
    collections.deque: lambda value: (list(collections.deque.__iter__(value)), value.maxlen),
    property: lambda value: (value.fget, value.fset, value.fdel, value.__doc__),
}


def native_base(kind: Any) -> Any:
    while is_python_class(kind):
        kind = kind.__base__
    return kind


def _attributes(value: Any) -> dict[str, Any] | None:
    return object.__getattribute__(value, "__dict__") if type(value).__dictoffset__ else None


def _references_to_attributes(value: Any) -> int:
    return sys.getrefcount(_attributes(value))


_UNSHARED = _references_to_attributes(Call(int))


def _slots_of(kind: type) -> list[Any]:
    return [
        slot
        for owner in kind.__mro__
        if owner is not property and owner.__name__ != "BaseExceptionGroup"  # Theirs are read-only.
        for name, slot in vars(owner).items()
        if type(slot) is MemberDescriptorType
        and slot.__objclass__ is owner
        and name not in ("__dict__", "__weakref__")
        and (owner, name) != (AttributeError, "obj")  # Only for suggestions, and it can be anything.
    ]


def _slot_values(value: Any, slots: list[Any]) -> list[tuple[Any, Any]]:
    found = []
    for slot in slots:
        with contextlib.suppress(AttributeError):
            held = slot.__get__(value)
            # An exception's native fields read as None while they are unset, which `str` tells apart.
            if held is not None or is_python_class(slot.__objclass__):
                found.append((slot, held))
    return found


def _early_steps(value: Any, attributes: dict[str, Any], slots: list[tuple[Any, Any]]) -> list[Call]:
    """In a cycle, the object is put into a set before it is whole. What its hash may need is set first."""

    def step(wanted: Callable[[Any], bool]) -> Call:
        some = {name: held for name, held in attributes.items() if wanted(held)}
        return Call(makers.add_to_instance, value, some, [pair for pair in slots if wanted(pair[1])])

    return [step(is_leaf), step(lambda held: not is_leaf(held) and type(held).__hash__ is not None)]


def _reduce(base: Any, all_slots: list[Any], is_hashed: bool, value: Any, note: Note) -> Any:
    attributes, slots = _attributes(value), _slot_values(value, all_slots)
    arguments = _ARGUMENTS[base](value) if base in _ARGUMENTS else ()
    contents = _CONTENTS[base](value) if base in _CONTENTS else ()
    if issubclass(base, BaseException):
        _note_traceback(value, note)
        slots = [(field, field.__get__(value)) for field in _EXCEPTION_FIELDS] + slots
        arguments = (value.message, value.exceptions) if hasattr(base, "exceptions") else ()
    if attributes is None and not slots and not contents:
        return base.__new__, (type(value), *arguments)
    steps = None
    if is_hashed:
        named = [*(attributes or {}).items(), *((slot.__name__, held) for slot, held in slots)]
        if any(type(held) is int and "hash" in str(name) for name, held in named):
            note(CACHED_HASH)
        if not all(is_leaf(held) for _, held in named):
            steps = _early_steps(value, attributes or {}, slots)
    state = (steps, base, contents, attributes, slots)
    return with_state(base.__new__, (type(value), *arguments), makers.fill_instance, state)


def _note_traceback(value: Any, note: Note) -> None:
    if isinstance(value, BaseException) and value.__traceback__:
        note("all is kept but an exception's traceback")


def _by_layout(kind: type) -> Reducer:
    is_hashed = any(vars(owner).get("__hash__") for owner in kind.__mro__ if is_python_class(owner))
    return functools.partial(_reduce, native_base(kind), _slots_of(kind), is_hashed)


def reduce_by_layout(value: Any, note: Note) -> Any:
    return _by_layout(type(value))(value, note)


def reduce_with_attributes(value: Any, note: Note) -> Any:
    """A library's way of pickling its objects knows nothing of the attributes that the user has added."""
    _note_traceback(value, note)
    reduced = value.__reduce_ex__(5)
    if isinstance(reduced, str) or len(reduced) > 5:
        return reduced
    make, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    added = dict(_attributes(value) or {})
    if isinstance(state, dict):
        added = {name: held for name, held in added.items() if name not in state and name[:1] != "_"}
    if not added or (state is not None and not hasattr(type(value), "__setstate__")):
        return reduced
    return make, arguments, (state, added), items, pairs, makers.set_state_and_attributes


def _reduce_as_asked(value: Any, note: Note) -> Any:
    """A sentinel of the user's may ask to be found by its name, which a new kernel does not have yet."""
    reduced = value.__reduce_ex__(5)
    return reduce_by_layout(value, note) if isinstance(reduced, str) else reduced


def _unless_shared(by_layout: Reducer, value: Any, note: Note) -> Any:
    """Pickle's own way is quicker, but copies a `__dict__` that something else refers to."""
    return by_layout(value, note) if _references_to_attributes(value) > _UNSHARED else NotImplemented


def _unless_flat(by_layout: Reducer, value: Any, note: Note) -> Any:
    """An object that holds only numbers and texts is in no cycle, so it is whole before it is hashed."""
    for name, held in object.__getattribute__(value, "__dict__").items():
        if not is_leaf(held) or "hash" in str(name):
            return by_layout(value, note)
    return NotImplemented


def _needs_arguments(new: Any) -> bool:
    return hasattr(new, "__code__") and new.__code__.co_argcount - len(new.__defaults__ or ()) > 1


def has_hooks(kind: type) -> bool:
    return any(_HOOKS & vars(owner).keys() for owner in kind.__mro__[:-1])


def choose(kind: type) -> Reducer | None:
    """None if pickle's own way is right for this class."""
    base, is_own = native_base(kind), is_own_class(kind)
    is_exception = issubclass(base, BaseException) and base.__module__ == "builtins"
    owners = [owner for owner in kind.__mro__ if is_python_class(owner) and owner is not collections.Counter]
    if not owners and not is_exception:
        return None
    own = {name for owner in owners if is_own_class(owner) for name in vars(owner)}
    imported = {name for owner in owners if not is_own_class(owner) for name in vars(owner)}
    is_known = base in _ARGUMENTS or base in _CONTENTS or is_exception
    if issubclass(kind, enum.Enum):
        return _by_layout(kind) if is_own and is_known else None
    if own & _HOOKS:
        return _reduce_as_asked if is_known else None
    if "__new__" in imported and not imported & _NEW_ARGUMENTS and _needs_arguments(kind.__new__):
        imported, own = imported - _CREATION, own | _CREATION  # Pickle would call it with none.
    if imported & (_HOOKS | _CREATION) or not is_known:
        return reduce_with_attributes if is_own or issubclass(kind, BaseException) else None
    has_slots = bool(_slots_of(kind))
    meddles = (own | imported) & {*_MEDDLING, "__hash__", *(["__setattr__"] if has_slots else [])}
    if base is not object or meddles - {"__hash__"} or own & _CREATION or (meddles and has_slots):
        return _by_layout(kind)
    if meddles and kind.__dictoffset__:
        return functools.partial(_unless_flat, _by_layout(kind))
    return functools.partial(_unless_shared, _by_layout(kind)) if is_own and kind.__dictoffset__ else None
