"""The functions that put objects together again when a checkpoint is loaded.

Each checkpoint carries this module's code, so workers of any release can load it, and these functions may
change freely. For the same reason it must import nothing of the kernel's.
"""

import collections
import contextlib
import importlib
import io
import os
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

_own_classes: list[type] = []


def call(function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """As a cell would, since `typing` takes a new object's module from its caller."""
    return eval("f(*a, **k)", {"__name__": "__main__", "f": function, "a": arguments, "k": keywords})


def set_attributes(target: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def _native(cls: type, method: str) -> Any:
    """The method that changes the class without asking its metaclass's Python code."""
    found = (vars(meta).get(method) for meta in type.mro(type(cls)))
    return next(each for each in found if isinstance(each, types.WrapperDescriptorType))


@contextlib.contextmanager
def _without_own_hooks() -> Iterator[None]:
    """What the user's `__init_subclass__` did is in the checkpoint already."""
    name = "__init_subclass__"
    hooks = [(cls, vars(cls)[name]) for cls in _own_classes if name in vars(cls)]
    for cls, _ in hooks:
        _native(cls, "__delattr__")(cls, name)
    try:
        yield
    finally:
        for cls, hook in hooks:
            _native(cls, "__setattr__")(cls, name, hook)


def empty_class(
    once: list[type], maker: Any, meta: type, name: str, bases: Any, first: dict[str, Any]
) -> type:
    """A cycle can make pickle ask for one class twice. `once` keeps a twin out of `__subclasses__()`."""
    if not once:
        with _without_own_hooks():
            body = maker.__prepare__(name, bases)
            body.update(first)
            once.append(maker.__new__(meta, name, bases, body))
            maker.__init__(once[0], name, bases, body)
        _own_classes.append(once[0])
    return once[0]


def add_to_class(cls: type, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        _native(cls, "__setattr__")(cls, name, value)


def fill_class(cls: Any, state: tuple[None, dict[str, Any], list[type]]) -> None:
    _, attributes, virtual_subclasses = state
    for name, value in list(vars(cls).items()):  # Setting them anew restores their order too.
        if not name.startswith("__") and not is_made_with_class(cls, name, value):
            _native(cls, "__delattr__")(cls, name)
    add_to_class(cls, attributes)
    for subclass in virtual_subclasses:
        importlib.import_module("abc").ABCMeta.register(cls, subclass)
    generic = attributes.get("__pydantic_generic_metadata__")
    if generic and generic["origin"]:  # Or `Box[int]` would make a second class.
        cache = importlib.import_module("pydantic._internal._generics").set_cached_generic_type
        cache(generic["origin"], generic["args"], cls, generic["origin"], generic["args"])


def is_made_with_class(cls: type, name: str, value: Any) -> bool:
    is_slot = type(value) in (types.MemberDescriptorType, types.GetSetDescriptorType)
    return name == "_abc_impl" or (is_slot and value.__objclass__ is cls and value.__name__ == name)


def fill_instance(target: Any, state: tuple[Any, ...]) -> None:
    """Runs no code of the object's class."""
    _, base, contents, attributes, slots = state
    if base in (dict, collections.OrderedDict, collections.defaultdict):
        for key, value in zip(*contents, strict=True):
            base.__setitem__(target, key, value)
    elif contents:
        base.__init__(target, *contents)
    if attributes is not None:
        object.__setattr__(target, "__dict__", attributes)
    for slot, value in slots:
        slot.__set__(target, value)


def add_to_instance(target: Any, attributes: dict[str, Any], slots: list[tuple[Any, Any]]) -> None:
    if attributes:
        object.__getattribute__(target, "__dict__").update(attributes)
    for slot, value in slots:
        slot.__set__(target, value)


def set_state_and_attributes(target: Any, both: tuple[Any, dict[str, Any]]) -> None:
    state, attributes = both
    if state is not None:
        target.__setstate__(state)
    for name, value in attributes.items():
        vars(target).setdefault(name, value)


def library_object(module: str, name: str, kind: type) -> Any:
    found = getattr(importlib.import_module(module), name)
    if type(found) is not kind:
        raise TypeError(f"{module}.{name} is no longer a {kind.__name__}")
    return found


def lock(is_reentrant: bool) -> Any:
    return threading.RLock() if is_reentrant else threading.Lock()


def raw_file(path: str, name: Any, mode: str, position: int) -> io.FileIO:
    def reopen(_: str, flags: int) -> int:
        return os.open(os.path.expanduser(path), flags & ~(os.O_CREAT | os.O_TRUNC | os.O_EXCL))

    file = io.FileIO(path, mode, opener=reopen)
    file.name = file.fileno() if isinstance(name, int) else name
    file.seek(position)
    return file


def wrapped_file(kind: Any, inner: Any, options: dict[str, Any], position: int) -> Any:
    file = kind(inner, **options)
    file.seek(position)
    return file


def closed_file(name: Any, mode: str, is_buffered: bool) -> Any:
    file: Any
    with open(os.devnull, mode.replace("x", "w"), -1 if is_buffered else 0) as file:
        raw = getattr(file, "buffer", file)
        getattr(raw, "raw", raw).name = name
    return file


def array_view(base: Any, shape: Any, dtype: Any, offset: int, strides: Any, is_writable: bool) -> Any:
    view = importlib.import_module("numpy").ndarray(shape, dtype, base, offset, strides)
    if not is_writable:
        view.flags.writeable = False
    return view


def polars_series(chunks: list[tuple[Any, bytes]]) -> Any:
    parts = [kind.__new__(kind) for kind, _ in chunks]
    for part, (_, state) in zip(parts, chunks, strict=True):
        part.__setstate__(state)
    return importlib.import_module("polars").concat(parts, rechunk=False)


def sqlite_connection(path: str, options: dict[str, Any], contents: Any, statements: list[Any]) -> Any:
    sqlite3 = importlib.import_module("sqlite3")
    connection = sqlite3.connect(os.path.expanduser(path) or ":memory:", check_same_thread=False, **options)
    if isinstance(contents, str):
        connection.executescript(contents)
    elif contents:
        # A deserialised database cannot grow past a gigabyte, but a copy of it can.
        with contextlib.closing(sqlite3.connect(":memory:")) as image:
            image.deserialize(contents)
            image.backup(connection)
    for statement in statements:
        connection.execute(statement)
    return connection


def duckdb_connection(path: str, is_read_only: bool, image: bytes | None, is_default: bool) -> Any:
    duckdb = importlib.import_module("duckdb")
    connection = duckdb.connect(os.path.expanduser(path), read_only=is_read_only)
    if image:
        with importlib.import_module("tempfile").NamedTemporaryFile() as file:
            file.write(image)
            file.flush()
            connection.execute(
                f"attach '{file.name}' as kernelgate_image (read_only);"
                "copy from database kernelgate_image to memory; detach kernelgate_image"
            )
    if is_default:
        duckdb.set_default_connection(connection)
    return connection


def set_module_global(module: types.ModuleType, name: str, value: Any) -> None:
    """The module's functions may have taken the value that the import made as a default."""
    imported = vars(module).get(name)
    vars(module)[name] = value
    if type(imported) in (dict, list, set) or hasattr(imported, "__dict__"):
        for function in vars(module).values():
            if type(function) is types.FunctionType and function.__defaults__:
                function.__defaults__ = tuple(
                    value if old is imported else old for old in function.__defaults__
                )


def set_logger(name: str, library: str | None, level: int, attributes: dict[str, Any]) -> None:
    if library:
        importlib.import_module(library)  # Imported later, it would add its handlers a second time.
    logger = importlib.import_module("logging").getLogger(name)
    logger.setLevel(level)
    set_attributes(logger, attributes)


def set_warning_filters(filters: list[Any]) -> None:
    warnings = sys.modules["warnings"]
    warnings.resetwarnings()
    warnings.filters.extend(filters)


def close(target: Any, _: object) -> None:
    target.close()
