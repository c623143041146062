"""Makes the template's memory cheap to fork."""

import array
import contextlib
import ctypes
from collections.abc import Iterator
from pathlib import Path

_MADV_COLLAPSE = 25  # Since Linux 6.1. Where it fails, forks are only slower.
_HUGE_PAGE = 2 << 20
_LEAST_HEAP = 128 << 10
_MOST_HOT_BYTES = 8 << 20

_library = ctypes.PyDLL(str(Path(__file__).with_name("libstandby.so")))
copy_hot = _library.hot_pages_copy
read_hot = _library.hot_pages_read

heap = array.array("L")  # The start and the end of each range of addresses that holds the template's objects.


@contextlib.contextmanager
def side_by_side() -> Iterator[None]:
    """For the objects that are made within; see native/arenas.c."""
    _library.arenas_begin_stretch()
    try:
        yield
    finally:
        _library.arenas_end_stretch()


def write_hot(fd: int) -> None:
    """The pages that were written since this process was forked, for the template's `read_hot`."""
    _library.hot_pages_find(
        ctypes.c_void_p(heap.buffer_info()[0]), len(heap) // 2, ctypes.c_size_t(_MOST_HOT_BYTES)
    )
    _library.hot_pages_write(fd)


def gather_into_huge_pages() -> None:
    """A fork and an exit each cost time for every page of the heap, so let there be fewer pages."""
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int)
    start = end = 0
    for words in map(bytes.split, Path("/proc/self/smaps").read_bytes().rstrip().split(b"\n")):
        if not words[0].endswith(b":"):
            start, end = (int(address, 16) for address in words[0].split(b"-"))
        elif words[0] == b"Anonymous:" and (used := int(words[1]) * 1024) >= _LEAST_HEAP:
            heap.extend((start, end))
            # Libraries reserve buffers that they may never touch; collapsing those would fill them.
            if used >= (end - start) // 2:
                for page in range(start + -start % _HUGE_PAGE, end - _HUGE_PAGE + 1, _HUGE_PAGE):
                    madvise(page, _HUGE_PAGE, _MADV_COLLAPSE)
