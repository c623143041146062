"""The functions that a checkpoint's pickles call by name. Stored checkpoints need each of them to stay."""

import functools
import sys
from collections.abc import Callable
from typing import Any

# Pickles know this module by the name that format 1 gave it.
sys.modules["kernelgate_kernel.checkpoint_read"] = sys.modules[__name__]
__name__ = "kernelgate_kernel.checkpoint_read"

# The user's variables, while a checkpoint is being loaded.
namespace: dict[str, Any] = {}


def live_namespace() -> dict[str, Any]:
    return namespace


def cached_function(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def cached_property(function: Callable[..., Any], name: str | None) -> Any:
    made = functools.cached_property(function)
    made.attrname = name
    return made


def dispatcher(registry: dict[type, Callable[..., Any]]) -> Any:
    made = functools.singledispatch(registry[object])
    for kind, function in registry.items():
        made.register(kind, function)
    return made
