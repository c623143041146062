"""This end of the socket to worker/model/client.c: a JSON object on each line, both ways."""

import json
import os
import socket
import threading
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

from .. import wire

Message = dict[str, Any]


class Line:
    def __init__(self, control: socket.socket) -> None:
        self._socket, self._lock = control, threading.Lock()

    def send(self, kind: str, /, **fields: object) -> None:
        data = wire.encode({"type": kind, **fields}) + b"\n"
        with self._lock:
            self._socket.sendall(data)

    def serve(self, receive: Callable[[Message], None]) -> NoReturn:
        """Until the worker hangs up, which is how this process always ends."""
        for text in self._socket.makefile("rb"):
            receive(json.loads(text))
        os._exit(0)

    def start(self, work: Callable[[], None]) -> None:
        """Runs it in a thread. Of a bug the worker gets only the kind and the place, since its text might hold the key."""

        def guarded() -> None:
            try:
                work()
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                self.send(
                    "bug", text=f"{type(error).__name__} at {os.path.basename(place.filename)}:{place.lineno}"
                )

        threading.Thread(target=guarded, daemon=True).start()
