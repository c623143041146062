"""Makes the template's memory cheap to fork."""

import array
import ctypes
from pathlib import Path

_MADV_COLLAPSE = 25  # Since Linux 6.1. Where it fails, forks are only slower.
_HUGE_PAGE = 2 << 20
_LEAST_HEAP = 128 << 10

heap = array.array("L")  # The start and the end of each range of addresses that holds the template's objects.


def gather_into_huge_pages() -> None:
    """A fork and an exit each cost time for every page of the heap, so let there be fewer pages."""
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int)
    start = end = 0
    for words in map(str.split, Path("/proc/self/smaps").read_text().splitlines()):
        if not words[0].endswith(":"):
            start, end = (int(address, 16) for address in words[0].split("-"))
        elif words[0] == "Anonymous:" and (used := int(words[1]) * 1024) >= _LEAST_HEAP:
            heap.extend((start, end))
            # Libraries reserve buffers that they may never touch; collapsing those would fill them.
            if used >= (end - start) // 2:
                for page in range(start + -start % _HUGE_PAGE, end - _HUGE_PAGE + 1, _HUGE_PAGE):
                    madvise(page, _HUGE_PAGE, _MADV_COLLAPSE)
