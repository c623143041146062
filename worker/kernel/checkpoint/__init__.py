"""Carries a session's saved state (state.py) between the kernel and the worker."""

import functools
import platform

from ..registry import Json, Query, Refusal, handler
from . import state
from .surroundings import mark_baseline

__all__ = ["mark_baseline"]


def _send(fd: int, saved: state.Saved) -> Json:
    try:
        with open(fd, "wb", closefd=False) as pipe:
            size = sum(pipe.write(buffer) for buffer in (saved.header, *saved.buffers))
    except BrokenPipeError:
        raise Refusal("unavailable", "The worker stopped taking the checkpoint.") from None
    return {"python": platform.python_version(), "bytes": size, "skipped": saved.skipped}


@handler("checkpoint_save")
def save(query: Query) -> Json:
    assert query.fd is not None
    return state.save(query.shell, functools.partial(_send, query.fd), query.fields, [query.fd])


@handler("checkpoint_load", changes_state=True)
def load(query: Query) -> Json:
    assert query.fd is not None
    with open(query.fd, "rb", closefd=False) as pipe:
        return state.load(query.shell, pipe, query.fields)
