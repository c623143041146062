"""A sealed fork of the standby, which saves the variables for the worker while the kernel runs on."""

import gc
import os
import socket
from collections.abc import Callable
from typing import NoReturn

from .channel import Channel
from .checkpoint import watch
from .registry import Json
from .streams import Order


def serve(control: socket.socket, answer: Callable[[Channel, Json], None]) -> NoReturn:
    """Answers one query, and exits without running any finaliser."""
    try:
        gc.disable()
        # Not the kernel's channel, which the user's code would reach through `display` and `input`.
        channel = Channel(Order())
        channel.connect(control)
        start, query = channel.next_request(), channel.next_request()
        assert start is not None and query is not None
        watch.sealed = True
        watch.left_out.update(start["left_out"])
        watch.report = lambda name: channel.send({"type": "pickling", **({"name": name} if name else {})})
        answer(channel, query)
    finally:
        os._exit(0)
