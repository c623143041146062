"""The two entry points that the template calls."""

from collections.abc import Sequence
from typing import NoReturn


def prepare(preload: Sequence[str]) -> None:
    """Builds and warms the shell, then freezes the garbage collector. Call it once, before any fork."""
    raise NotImplementedError


def serve(control_fd: int) -> NoReturn:
    """Runs a session. Descriptors 0 to 2, the working folder and `os.environ` must be the session's by now."""
    raise NotImplementedError
