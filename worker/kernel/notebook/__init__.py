"""What the browser notebook needs of a kernel beyond ordinary output: widgets' state, and the rows of tables."""

from collections.abc import Callable, Sequence
from typing import Any

from ..imports import when_imported
from ..shell import Shell
from ..streams import TextStream
from . import tables, widgets
from .capture import Capture


def install(shell: Shell, streams: Sequence[TextStream], is_for_notebook: Callable[[], bool]) -> None:
    """Other clients get the same output as they would without this."""

    def adapt_plotly(module: Any) -> None:
        # Plotly would also display all of plotly.js, which the page has already.
        if is_for_notebook() and module.renderers.default == "plotly_mimetype+notebook":
            module.renderers.default = "plotly_mimetype"

    when_imported("plotly.io._renderers", adapt_plotly)
    when_imported("ipywidgets.widgets.widget_output", Capture(shell.channel, streams, is_for_notebook).adapt)
    when_imported("ipywidgets.widgets.widget_string", widgets.hide_passwords)
    tables.install(shell, is_for_notebook)
