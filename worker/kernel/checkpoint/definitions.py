"""Reducers for the functions, classes and type variables that a new kernel could not import."""

import abc
import contextlib
import functools
import importlib
import marshal
import operator
import sys
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from . import instances, makers, rebuild
from .calls import Call, Note, is_importable, is_leaf, is_own_class, with_attributes, with_state

_DISPATCHER_CODE = functools.singledispatch(len).__code__  # type: ignore[attr-defined]
_FUNCTION_FIELDS = (
    *("__name__", "__qualname__", "__module__", "__doc__"),
    *("__defaults__", "__kwdefaults__", "__dict__", "__type_params__"),
)
# All that these metaclasses do ends up in the class's attributes. Another library's may keep a register.
_PASSIVE_METACLASSES = {"enum", "typing", "typing_extensions", "pydantic._internal._model_construction"}
_NEEDED_AT_CREATION = ("__module__", "__slots__", "__orig_bases__", "__dict__")
_CACHES = ("__slotnames__", "__annotate_func__", "__annotations_cache__")
_METHODS = (FunctionType, classmethod, staticmethod, property)


def _annotations(owner: Any) -> dict[str, Any]:
    """Python 3.14 evaluates them on demand, and they may name what is not yet defined."""
    with contextlib.suppress(NameError):
        return dict(owner.__annotations__)
    library = importlib.import_module("annotationlib")
    return dict(library.get_annotations(owner, format=library.Format.STRING))


def reduce_module(module: Any, unlisted: dict[int, Any]) -> Any:
    """One that is not in `sys.modules` is saved whole. It is added to `unlisted`, by the id of its globals."""
    scope = vars(module)
    if scope.get("__name__") in sys.modules:
        return NotImplemented
    unlisted[id(scope)] = module
    kept = {name: value for name, value in scope.items() if name != "__builtins__"}
    return with_attributes(ModuleType, (scope["__name__"],), kept)


def reduce_function(function: Any, namespace: dict[str, Any], unlisted: dict[int, Any]) -> Any:
    """None if cloudpickle's way will do."""
    scope: Any = function.__globals__
    if scope is not namespace:
        module = unlisted.get(id(scope)) or sys.modules.get(scope.get("__name__"))
        if is_importable(function) and not _wraps_own(function, namespace):
            return NotImplemented
        if function.__code__ is _DISPATCHER_CODE:
            return rebuild.dispatcher, (dict(function.registry),)
        if getattr(module, "__dict__", None) is not scope:
            return None
        scope = Call(vars, module)
    # It finds its globals when it runs, so one that cannot be saved does not take the function along.
    fields = {name: getattr(function, name) for name in _FUNCTION_FIELDS if hasattr(function, name)}
    fields["__annotations__"] = _annotations(function)
    return with_attributes(FunctionType, (function.__code__, scope, None, None, function.__closure__), fields)


def _wraps_own(function: Any, namespace: dict[str, Any]) -> bool:
    """A patch that `functools.wraps` has named after the library's function that it replaces."""
    return getattr(vars(function).get("__wrapped__"), "__globals__", None) is namespace


def reduce_code(code: CodeType, _: Note) -> Any:
    """cloudpickle would drop the file's name, by which tracebacks find the source."""
    return marshal.loads, (marshal.dumps(code),)


def reduce_cell(cell: CellType, _: Note) -> Any:
    try:
        return with_attributes(CellType, (), {"cell_contents": cell.cell_contents})
    except ValueError:  # It is empty.
        return CellType, ()


def reduce_slot(slot: Any, _: Note) -> Any:
    """`getattr` would give the class's own `__name__` for a slot of that name."""
    return operator.getitem, (Call(vars, slot.__objclass__), slot.__name__)


def reduce_cached_function(function: Any, _: Note) -> Any:
    if is_importable(function):
        return NotImplemented
    attributes = {name: value for name, value in vars(function).items() if name != "cache_parameters"}
    attributes.pop("__annotate__", None)
    return with_attributes(
        rebuild.cached_function, (function.__wrapped__, function.cache_parameters()), attributes
    )


def _findable(meta: type, cls: type) -> Any:
    """ctypes gives its metaclasses no names, but a base has the same one."""
    if is_own_class(meta) or is_importable(meta):
        return meta
    return Call(type, next(base for base in cls.__mro__[1:] if type(base) is meta))


def reduce_class(cls: Any, tokens: dict[int, list[type]]) -> Any:
    """An empty class is made without running the user's hooks, and then given exactly the attributes it had."""
    meta = type(cls)
    maker = next(
        each
        for each in meta.__mro__
        if issubclass(each, type) and not is_own_class(each) and each.__module__ not in _PASSIVE_METACLASSES
    )
    attributes = {
        name: value
        for name, value in vars(cls).items()
        if not makers.is_made_with_class(cls, name, value)
        and name not in _CACHES
        and type(value).__name__ != "CField"  # ctypes makes these from `_fields_`.
    }
    if vars(cls).get("__annotate_func__"):
        attributes["__annotations__"] = _annotations(cls)
    first = {name: attributes[name] for name in _NEEDED_AT_CREATION if name in attributes}
    attributes.pop("__dict__", None)
    first["__qualname__"] = cls.__qualname__
    if maker in (type, abc.ABCMeta):  # An imported base's `__init_subclass__` may register it by a constant.
        first |= {name: value for name, value in attributes.items() if is_leaf(value) and name[:1] != "_"}
    # The other attributes may hold instances in a set, and hashing those needs the methods.
    methods = {name: value for name, value in attributes.items() if type(value) in _METHODS}
    virtual = abc._get_dump(cls)[0] if "_abc_impl" in vars(cls) else ()  # type: ignore[attr-defined]
    return with_state(
        makers.empty_class,
        (
            tokens.setdefault(id(cls), []),
            _findable(maker, cls),
            _findable(meta, cls),
            cls.__name__,
            cls.__bases__,
            first,
        ),
        makers.fill_class,
        (Call(makers.add_to_class, cls, methods), attributes, [each() for each in virtual if each()]),
    )


def reduce_type_variable(value: Any, note: Note) -> Any:
    """These pickle as a name in `__main__`, which a new kernel does not have yet."""
    kind = type(value)
    if is_importable(value, value.__name__):
        return NotImplemented
    if instances.native_base(kind) is object:
        return instances.reduce_by_layout(value, note)
    if kind.__name__ == "TypeAliasType":
        return Call(kind, value.__name__, value.__value__, type_params=value.__type_params__).reduction
    options = {
        name: getattr(value, f"__{name}__")
        for name in ("bound", "covariant", "contravariant", "infer_variance", "default")
        if getattr(value, f"__{name}__", None) is not None
    }
    return makers.call, (kind, (value.__name__, *getattr(value, "__constraints__", ())), options)
