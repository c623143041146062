"""Several parsers share one target. The input's first byte chooses: `a` the first, `b` the next."""

import sys
import warnings
from collections.abc import Callable

import atheris


def fuzz(*checks: Callable[[bytes], None]) -> None:
    def check_chosen(data: bytes) -> None:
        if data:
            checks[(data[0] - ord("a")) % len(checks)](data[1:])

    warnings.simplefilter("ignore")
    atheris.Setup(sys.argv, check_chosen)
    atheris.Fuzz()
