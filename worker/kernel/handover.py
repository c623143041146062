"""Splits a process in two without copying its memory; see native/handover.c."""

import ctypes
import os
import threading
from pathlib import Path

_exec = ctypes.PyDLL(str(Path(__file__).with_name("libhandover.so")), use_errno=True).handover_exec
_Arguments = ctypes.c_char_p * 3


def run_keeper(path: str, reports: int) -> bool:
    """This process becomes a keeper, and its child returns True. False where Linux cannot do that."""
    result = _exec(_Arguments(b"kernelgate-keeper", b"keep"), os.fsencode(path), reports)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), path)
    vars(threading.main_thread())["_native_id"] = threading.get_native_id()
    return bool(result)
