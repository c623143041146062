"""Clients of a port's URL. Not every resolver knows the names beneath localhost, so they dial a gateway themselves."""

import socket
from pathlib import Path
from urllib.parse import urlsplit

import httpx
from websockets.sync.client import connect

from .process import TIMEOUT_S
from .stack import HTTP_OPTIONS


def open_port(http, session, port, **fields):
    reply = http.post(f"/v1/sessions/{session}/ports", json={"port": port, **fields})
    assert reply.status_code == 200, reply.text
    return reply.json()


class Visitor(httpx.Client):
    """Has the URL and nothing else."""

    def __init__(self, gateway, url):
        self.url, self.host, self._port = url, urlsplit(url).netloc, gateway.port
        super().__init__(base_url=gateway.url, headers={"Host": self.host}, **HTTP_OPTIONS)

    def dial(self):
        return socket.create_connection(("127.0.0.1", self._port), TIMEOUT_S)

    def websocket(self, path="/", **options):
        connection = self.dial()
        connection.settimeout(None)
        options = {"max_size": None, "open_timeout": TIMEOUT_S, "ping_interval": None} | options
        return connect(f"ws://{self.host}{path}", sock=connection, **options)


def start_server(session, port=8000, host="127.0.0.1"):
    """Runs port_server.py in the session's kernel, as `server`, and gives its port."""
    source = Path(__file__).with_name("port_server.py").read_text()
    load = f"import types; server = types.ModuleType('server'); exec({source!r}, vars(server))"
    return int(session.value(f"{load}\nserver.start({port}, {host!r})"))
