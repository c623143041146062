"""`%undo`. Only the worker can go back to a point, so the cell asks for that as it ends."""

from IPython.core.error import UsageError

from .shell import Shell

_MOST = 1000  # As worker/link/frame.c allows.


class Undo:
    def __init__(self, shell: Shell) -> None:
        self.cells = 0  # How many the running cell wants undone.
        shell.register_magic_function(self.undo, "line", "undo")

    def undo(self, line: str) -> None:
        """Put the variables back as they were before the last cell, or with `%undo N`, the last N cells.

        It takes effect when this cell ends, and undoes this cell too. Files are left as they are.
        """
        number = line.partition("#")[0].strip() or "1"
        if not (
            number.isascii() and number.isdigit() and 0 < self.cells + int(number) <= _MOST and int(number)
        ):
            raise UsageError(f"%undo takes a number of cells from 1 to {_MOST}, such as `%undo 2`.")
        self.cells += int(number)
