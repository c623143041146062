"""Has dill treat a session's installed packages as libraries, which it pickles by name.

It knows a library only by its path: beneath sys.prefix, or in a `site-packages`. Ours are in neither, so it would
take each for the user's own module, and pickle all that is in it.
"""

import os
from typing import Any

from .imports import when_imported


def _adapt(dill: Any) -> None:
    if not (is_library := getattr(dill, "_is_builtin_module", None)):
        return

    def is_library_or_installed(module: Any) -> bool:
        packages = os.environ.get("SANDBOX_PACKAGES")  # Not yet set if the template imports dill.
        return bool(is_library(module) or (packages and module.__file__.startswith(f"{packages}/")))

    dill._is_builtin_module = is_library_or_installed


def install() -> None:
    when_imported("dill._dill", _adapt)
