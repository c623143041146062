"""A blocking client of a session's terminal that keeps all that it has read."""

import json
import re
import time
from urllib.parse import urlencode

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from .client import new_id
from .process import TIMEOUT_S


class Terminal:
    def __init__(self, gateway, session, token=None, **query):
        self.socket = connect(
            f"{gateway.url.replace('http', 'ws', 1)}/v1/sessions/{session}/terminal?{urlencode(query)}",
            additional_headers={"Authorization": f"Bearer {token or gateway.token}"},
            proxy=None,
            ping_interval=None,
            max_size=None,
            open_timeout=TIMEOUT_S,
            close_timeout=1,
        ).__enter__()
        self.output, self.messages = bytearray(), []
        self._seen = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def receive(self, timeout=TIMEOUT_S):
        message = self.socket.recv(max(timeout, 0))
        if isinstance(message, bytes):
            self.output += message
        else:
            self.messages.append(json.loads(message))

    def type(self, keys):
        self.socket.send(keys.encode())

    def expect(self, pattern):
        """Reads up to the next match, and returns it."""
        deadline = time.monotonic() + TIMEOUT_S
        wanted = re.compile(pattern.encode(), re.DOTALL)
        while not (match := wanted.search(bytes(self.output[self._seen :]))):
            try:
                self.receive(deadline - time.monotonic())
            except (TimeoutError, ConnectionClosed) as error:
                raise AssertionError(f"no {pattern!r} in {bytes(self.output[-1000:])}: {error}") from None
        self._seen += match.end()
        return match

    def run(self, command):
        """What a command prints. The marks are written so that their echo does not match them."""
        mark = new_id()
        self.type(f"echo -n {mark}'<''<'; {command}; echo '>''>'\n")
        return self.expect(rf"{mark}<<(.*?)>>\r\n")[1].decode().replace("\r\n", "\n").strip()

    def message(self):
        while not self.messages:
            self.receive()
        return self.messages.pop(0)

    def closing(self):
        """Reads to the end, and returns the close code and reason."""
        with pytest.raises(ConnectionClosed) as closed:
            while True:
                self.receive()
        return closed.value.rcvd.code, closed.value.rcvd.reason
