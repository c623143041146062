"""Lets the worker see which variable a background save has reached.

If that one hangs or crashes the saver, the worker starts another saver and has it left out. In the live
kernel nobody watches.
"""

from collections.abc import Callable

sealed = False  # This process is a saver, which can change nothing outside itself.
left_out: dict[str, str] = {}  # The variables not to touch, each with the reason.
report: Callable[[str | None], None] | None = None


def begin(name: str | None) -> None:
    """Call it before running any of a variable's code, and with None once all of that is over."""
    if report:
        report(name)
