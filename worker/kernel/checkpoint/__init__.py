"""Carries a session's saved state (state.py) between the kernel and the worker."""

import functools
import platform

from ..registry import Json, Query, Refusal, handler
from . import pieces, state
from .surroundings import mark_baseline

__all__ = ["mark_baseline"]


def _send(fd: int, in_pieces: bool, saved: state.Saved) -> Json:
    buffers = (saved.header, *saved.buffers)
    try:
        with open(fd, "wb", closefd=False) as sink:
            if in_pieces:
                with open(fd, "rb", closefd=False) as source:
                    size = pieces.send(source, sink, buffers)
            else:
                size = sum(sink.write(buffer) for buffer in buffers)
    except ConnectionError:
        raise Refusal("unavailable", "The worker stopped taking the checkpoint.") from None
    return {"python": platform.python_version(), "bytes": size, "skipped": saved.skipped}


@handler("checkpoint_save")
def save(query: Query) -> Json:
    assert query.fd is not None
    deliver = functools.partial(_send, query.fd, query.fields["pieces"])
    return state.save(query.shell, deliver, query.fields, [query.fd])


@handler("checkpoint_load", changes_state=True)
def load(query: Query) -> Json:
    assert query.fd is not None
    with open(query.fd, "rb", closefd=False) as pipe:
        return state.load(query.shell, pipe, query.fields)
