"""From Python 3.14, multiprocessing defaults to forkserver. That needs a socket, and the Landlock tier has none."""

from typing import Any

from .imports import when_imported


def default_to_fork() -> None:
    when_imported("multiprocessing.context", _adapt)


def _adapt(context: Any) -> None:
    """Unlike set_start_method, this leaves the user free to call that."""
    context._default_context._default_context = context.ForkContext()
