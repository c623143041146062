"""Shows each matplotlib figure exactly once: at plt.show(), as a display or result, or when its cell ends.

It draws with plain Agg, so `matplotlib.use("Agg")` changes nothing and child processes need no special backend.
"""

from __future__ import annotations

import functools
import importlib
import sys
import weakref
from typing import TYPE_CHECKING, Any

from IPython.core.pylabtools import select_figure_formats

from .imports import when_imported
from .registry import Json

if TYPE_CHECKING:
    from .shell import Shell

_SELF_DISPLAYING_BACKENDS = ("ipympl", "widget")


class Figures:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._pyplot: Any = None
        self._figure_class: type | None = None
        self._shown: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._format = shell.display_formatter.format

    def install(self) -> None:
        self._shell.display_formatter.format = self._format_and_note
        self._shell.events.register("post_execute", self._end_cell)
        self._shell.display_pub.on_clear = self._shown.clear
        when_imported("PIL.ImageShow", lambda viewers: viewers.register(viewers.IPythonViewer, 0))
        when_imported("matplotlib.figure", self._adapt_figure)
        when_imported("matplotlib.pyplot", self._adapt_pyplot)
        when_imported("ipywidgets.widgets.interaction", self._adapt_interact)

    def _adapt_figure(self, module: Any) -> None:
        self._figure_class = module.Figure
        parameters = sys.modules["matplotlib"].rcParams
        if not isinstance(dict.get(parameters, "backend"), str):  # Nobody has chosen one.
            parameters["backend"] = "agg"
        module.Figure.show = lambda figure, warn=True: self._show(figure)
        # `%config InlineBackend.figure_format = ...` is how notebooks ask for SVG or sharper images.
        settings = importlib.import_module("matplotlib_inline.config").InlineBackend.instance(
            parent=self._shell
        )
        settings.shell = self._shell
        self._shell.configurables.append(settings)
        select_figure_formats(self._shell, settings.figure_formats, **settings.print_figure_kwargs)

    def _adapt_pyplot(self, pyplot: Any) -> None:
        self._pyplot = pyplot
        pyplot.show = functools.wraps(pyplot.show)(lambda *args, **kwargs: self._show_open())
        sys.modules["matplotlib"].interactive(True)

    def _adapt_interact(self, module: Any) -> None:
        """`interact` shows the figures that its function drew, but only if the backend is Jupyter's."""
        module.show_inline_matplotlib_plots = self._end_cell

    def _format_and_note(self, value: object, *args: Any, **kwargs: Any) -> tuple[Json, Json]:
        if not (self._figure_class and issubclass(type(value), self._figure_class)):
            return self._format(value, *args, **kwargs)  # type: ignore[no-any-return]
        earlier = self._shown.get(value)
        data, metadata = self._draw(value, *args, **kwargs)
        if self._shell.displayhook.showing_result and self._shown[value] == earlier:
            return {"text/plain": repr(value)}, {}
        return data, metadata

    def _draw(self, figure: Any, *args: Any, **kwargs: Any) -> tuple[Json, Json]:
        before = self._shell.shown_error
        data, metadata = self._format(figure, *args, **kwargs)
        if self._shell.shown_error is not before:
            self._shell.output_error = self._shell.shown_error
        self._shown[figure] = hash(tuple(part for part in data.values() if isinstance(part, (str, bytes))))
        figure.stale = False
        return data, metadata

    def _show(self, figure: Any) -> None:
        """Saving a figure also marks it stale, so only the image can tell whether it changed."""
        earlier = self._shown.get(figure)
        if earlier is not None and not figure.stale:
            return
        data, metadata = self._draw(figure)
        if self._shown[figure] != earlier and set(data) - {"text/plain"}:
            self._shell.display_pub.publish(data, metadata)

    def _show_open(self) -> None:
        managers = self._pyplot._pylab_helpers.Gcf.get_all_fig_managers()
        try:
            for manager in sorted(managers, key=lambda manager: manager.num):
                self._show(manager.canvas.figure)
        finally:
            self._pyplot.close("all")

    def _end_cell(self) -> None:
        pyplot = self._pyplot
        waiting = pyplot and pyplot._pylab_helpers.Gcf.figs and pyplot.isinteractive()
        if waiting and not any(name in pyplot.get_backend() for name in _SELF_DISPLAYING_BACKENDS):
            self._show_open()
        if self._shown:
            self._shown.clear()
