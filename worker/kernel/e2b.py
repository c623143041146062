"""What E2B's clients expect of a result besides its picture: the chart, table or JSON behind it, as data."""

from __future__ import annotations

import functools
import importlib
import json
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from IPython.display import display

from . import bash_session
from .imports import when_imported

if TYPE_CHECKING:
    from .shell import Shell


def _is_a(value: object, module: str, name: str) -> bool:
    """Without importing a library that the session has not."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and issubclass(type(value), kind)


def _simplify(value: Any) -> Any:
    if _is_a(value, "pandas.api.typing", "NaTType") or _is_a(value, "pandas.api.typing", "NAType"):
        return None
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if _is_a(value, "numpy", "generic") or _is_a(value, "numpy", "ndarray"):
        return value.tolist()
    return str(value)


def _as_json(value: object) -> Any:
    return json.loads(json.dumps(value, default=_simplify), parse_constant=lambda _: None)


def _table(value: Any) -> Any:
    if _is_a(value, "pandas", "DataFrame"):
        return _as_json({str(name): column.tolist() for name, column in value.items()})
    return None


def _chart(value: Any) -> Any:
    if _is_a(value, "matplotlib.figure", "Figure"):
        return _as_json(importlib.import_module("e2b_charts").chart_figure_to_dict(value)) or None
    return None


def _container(value: Any) -> Any:
    return _as_json(value) if type(value) in (list, dict) else None


def _optional(extract: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A value that has no such form, like a list that holds itself, still has its text or picture."""

    def attempt(value: Any) -> Any:
        try:
            return extract(value)
        except ModuleNotFoundError as error:
            print(f"This result has no chart data, because {error.name} is not installed.", file=sys.stderr)
        except Exception:
            pass
        return None

    return attempt


def _adapt_images(module: Any) -> None:
    save = module.Image.save

    @functools.wraps(save)
    def save_and_show(image: Any, fp: Any, *args: Any, **kwargs: Any) -> None:
        save(image, fp, *args, **kwargs)
        # Libraries save through PIL too, and matplotlib's figures are shown already.
        if isinstance(fp, (str, os.PathLike)) and sys._getframe(1).f_globals.get("__name__") == "__main__":
            display(image)

    module.Image.save = save_and_show


def install(shell: Shell) -> None:
    assert shell.display_formatter is not None
    formatters = shell.display_formatter.formatters
    formatters["text/plain"].max_seq_length = 0
    for kind in (list, dict):
        formatters["application/json"].for_type(kind, _optional(_container))
    for media_type, extract in (("e2b/data", _table), ("e2b/chart", _chart)):
        formatter = type(formatters["application/json"])(parent=shell.display_formatter)
        formatter.format_type, formatter.print_method = media_type, "_repr_e2b_"
        formatter.for_type(object, _optional(extract))
        formatters[media_type] = formatter
    bash_session.install(shell)
    when_imported("PIL.Image", _adapt_images)
