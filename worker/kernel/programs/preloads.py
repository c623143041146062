"""Modules that are loaded ahead, but stay out of sys.modules until a program imports them.

An import then reveals just what it would have loaded, so a program cannot lean on a module that it forgot to
import, and its own files shadow a preloaded module as they would any other.
"""

import builtins
import os
import sys

TYPE_CHECKING = False  # What is imported now goes unrecorded.
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import ModuleType
    from typing import Any
else:
    ModuleType = type(sys)

_bootstrap: "Any" = sys.modules["_frozen_importlib"]
find_and_load = _bootstrap._find_and_load
_import = builtins.__import__
_modules = sys.modules

_loading: list[str] = []
_asked_for: dict[str, list[str]] = {}  # By each module as it was loaded, whether or not it was found.


class _Import:
    """All that importing one name does."""

    def __init__(self, reached: list[str]) -> None:
        self.modules = {name: _modules[name] for name in reached if name in hidden}
        self.top_names = frozenset(name.partition(".")[0] for name in reached)
        self.pending: list[str] = []  # Those that need one of `_steps`.


hidden: dict[str, _Import] = {}
_steps: "dict[str, list[Callable[[], object]]]" = {}  # What is left to do when a module is revealed.
_revealed: dict[str, ModuleType] = {}
_path: list[str] = []
_finders: list[object] = []
_original_names: set[str] = set()
_own_modules: list[ModuleType] = []


def record() -> None:
    """Notes from now on which module imports which."""
    _bootstrap._find_and_load = _recording_find_and_load
    builtins.__import__ = _recording_import


def _note(names: "Iterable[str]") -> None:
    if _loading:
        _asked_for[_loading[-1]] += names


def _recording_find_and_load(name: str, importer: object) -> "Any":
    _note([name])
    _asked_for.setdefault(name, [name.rpartition(".")[0]] if "." in name else [])
    before = set(_modules)
    _loading.append(name)
    try:
        return find_and_load(name, importer)
    finally:
        # Some modules put others into sys.modules by hand.
        for made in _modules.keys() - before - _asked_for.keys():
            _asked_for[made] = [name]
            _note([made])
        _loading.pop()


def _recording_import(
    name: str, globals: "Any" = None, locals: "Any" = None, fromlist: "Any" = (), level: int = 0
) -> ModuleType:
    whole = _bootstrap._resolve_name(name, globals["__package__"], level) if level else name
    _note([whole])
    module = _import(name, globals, locals, fromlist, level)
    _note(f"{whole}.{member}" for member in fromlist or () if f"{whole}.{member}" in _modules)
    return module


def _reach(name: str, found: dict[str, None], seen: set[str]) -> dict[str, None]:
    """In the order of sys.modules, where each comes after those that it imports."""
    seen.add(name)
    for other in _asked_for.get(name, ()):
        if other not in seen and other not in _original_names:
            _reach(other, found, seen)
    found[name] = None
    return found


def hide(original: "Iterable[str]", renewals: "dict[str, Callable[[], object]]") -> None:
    """Leaves only `original` in sys.modules. Each of `renewals` is called when its module is revealed."""
    builtins.__import__ = _import
    _original_names.update(original)
    _path[:], _finders[:] = sys.path, sys.meta_path
    names = [name for name in _modules if name not in _original_names]
    own = {name: _modules[name] for name in names if name.startswith("kernelgate_kernel")}
    _own_modules.extend(own.values())
    hidden.update(dict.fromkeys((_asked_for.keys() & names) - own.keys(), _Import([])))
    for name in hidden:
        hidden[name] = _Import(list(_reach(name, {}, set())))
    for name in hidden:
        _detach_if_optional(name)
        if name in renewals:
            _steps.setdefault(name, []).append(renewals[name])
    for effect in hidden.values():
        effect.pending = [name for name in effect.modules if name in _steps]
    for name in names:
        del _modules[name]


def _detach_if_optional(name: str) -> None:
    """`import concurrent` alone does not give `concurrent.futures`."""
    parent, _, member = name.rpartition(".")
    if not parent or parent not in _modules or (parent in hidden and name in hidden[parent].modules):
        return
    members, module = vars(_modules[parent]), _modules[name]
    if members.get(member) is module:
        del members[member]
        _steps[name] = [lambda: members.setdefault(member, module)]


def _local_names() -> set[str]:
    """What an import could find ahead of the standard library."""
    folders = _path[:1]
    if sys.path != _path:
        folders = sys.path[: sys.path.index(_path[-1])] if _path[-1] in sys.path else sys.path
        folders = [folder for folder in folders if folder not in _path[1:]]
    names = set()
    for folder in folders:
        try:
            names.update([entry.partition(".")[0] for entry in _list(folder or ".")])
        except NotADirectoryError:  # An archive could hold anything.
            return set(_asked_for)
        except (OSError, TypeError, ValueError):
            continue
    return names


_list = os.listdir  # Programs that guard against their own code set such functions to None.


def _is_unchanged(effect: _Import) -> bool:
    """Whether importing it now would find the same modules that the template did."""
    for name in effect.modules.keys() & _modules.keys():
        if _modules[name] is not effect.modules[name]:
            return False
    if sys.meta_path != _finders or builtins.__import__ is not _import:
        return False
    if sys.path != _path and not all(folder in sys.path for folder in _path[1:]):
        return False
    return effect.top_names.isdisjoint(_local_names())


def is_any_shadowed() -> bool:
    return not _local_names().isdisjoint(_asked_for)


def reveal(name: str) -> ModuleType | None:
    """None leaves the import to Python, which then loads the module anew."""
    effect = hidden[name]
    if name in _modules or name in _revealed:
        return None
    modules = effect.modules
    if not _is_unchanged(effect):
        if name.partition(".")[0] in sys.stdlib_module_names:
            return None
        # Others, such as numpy, may refuse to be loaded twice.
        modules = {name: module for name, module in modules.items() if name not in _modules}
    for pending in effect.pending:
        for step in _steps.pop(pending, ()):
            step()
    _modules.update(modules)
    _revealed.update(modules)
    return effect.modules[name]


def forget() -> list[ModuleType]:
    """Ends the preloading, and gives the modules that the program never had, kernelgate's own among them."""
    _bootstrap._find_and_load = find_and_load
    unused = [effect.modules[name] for name, effect in hidden.items() if name not in _revealed]
    for table in (hidden, _steps, _revealed):
        table.clear()
    return [module for module in unused if type(module) is ModuleType] + _own_modules
