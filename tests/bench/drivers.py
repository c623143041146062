"""Clients with as little overhead as Python allows, for Jupyter's protocol, the native socket, REST and MCP."""

import collections
import http.client
import json
import socket
import uuid
from urllib.parse import urlsplit

from websockets.client import ClientProtocol
from websockets.frames import DATA_OPCODES, Frame
from websockets.uri import parse_uri

TIMEOUT_S = 180  # Jupyter Server can take over a minute to start a hundred kernels.


class Socket:
    """A WebSocket with no thread of its own."""

    def __init__(self, server, path):
        uri = parse_uri(server.url.replace("http", "ws", 1) + path)
        self._protocol = ClientProtocol(uri, max_size=None)
        self._socket = socket.create_connection((uri.host, uri.port), TIMEOUT_S)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._frames = collections.deque()
        request = self._protocol.connect()
        request.headers["Authorization"] = f"Bearer {server.token}"
        self._protocol.send_request(request)
        while self._protocol.state.name == "CONNECTING":
            self._read()
            assert self._protocol.handshake_exc is None, self._protocol.handshake_exc

    def _flush(self):
        for data in self._protocol.data_to_send():
            self._socket.sendall(data)

    def _read(self):
        self._flush()
        # Jupyter leaves Nagle's algorithm on, so a delayed ACK would cost it 40 ms a cell.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        data = self._socket.recv(1 << 18)
        assert data, "the server closed the socket"
        self._protocol.receive_data(data)
        events = self._protocol.events_received()
        self._frames.extend(
            event for event in events if isinstance(event, Frame) and event.opcode in DATA_OPCODES
        )

    def send(self, message):
        self._protocol.send_text(json.dumps(message).encode())
        self._flush()

    def receive(self):
        pieces = []
        while True:
            while not self._frames:
                self._read()
            frame = self._frames.popleft()
            pieces.append(frame.data)
            if frame.fin:
                return json.loads(b"".join(pieces).decode())

    def close(self):
        self._socket.close()


class Kernel:
    """`outputs(code)` yields ("stream", text), ("result", bundle) and ("display", bundle) as they arrive."""

    def run(self, code):
        return list(self.outputs(code))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class JupyterKernel(Kernel):
    """Works the same against Jupyter Server and against kernelgate's Jupyter door."""

    def __init__(self, server):
        self._server, self._session = server, uuid.uuid4().hex
        self._path = "/api/kernels/" + json.loads(self._call("POST", "/api/kernels"))["id"]
        self._socket = Socket(server, f"{self._path}/channels?session_id={self._session}")

    def _call(self, method, path):
        connection = http.client.HTTPConnection(urlsplit(self._server.url).netloc, timeout=TIMEOUT_S)
        connection.request(method, path, headers={"Authorization": f"Bearer {self._server.token}"})
        response = connection.getresponse()
        body = response.read()
        connection.close()
        assert response.status < 300, body
        return body

    def outputs(self, code):
        id = uuid.uuid4().hex
        header = {
            "msg_id": id,
            "msg_type": "execute_request",
            "session": self._session,
            "username": "",
            "version": "5.3",
        }
        content = {"code": code, "silent": False}
        self._socket.send(
            {"header": header, "parent_header": {}, "metadata": {}, "content": content, "channel": "shell"}
        )
        replied = idle = False
        while not (replied and idle):
            message = self._socket.receive()
            if message["parent_header"].get("msg_id") != id:
                continue
            kind, content = message["msg_type"], message["content"]
            if kind == "status":
                idle = content["execution_state"] == "idle"
            elif kind == "execute_reply":
                assert content["status"] == "ok", content
                replied = True
            elif kind == "stream":
                yield "stream", content["text"]
            elif kind in ("execute_result", "display_data"):
                yield "result" if kind == "execute_result" else "display", content["data"]

    def close(self):
        self._socket.close()
        self._call("DELETE", self._path)


class NativeKernel(Kernel):
    def __init__(self, server, **options):
        self._socket = Socket(server, "/v1/ws")
        self.session = uuid.uuid4().hex
        self.request("create", **options)

    def _send(self, type, **fields):
        id = uuid.uuid4().hex
        self._socket.send({"type": type, "id": id, "session": self.session, **fields})
        return id

    def request(self, type, **fields):
        id = self._send(type, **fields)
        while (reply := self._socket.receive()).get("id") != id:
            pass
        assert reply["type"] == "ok", reply
        return reply

    def outputs(self, code):
        id = self._send("execute", code=code)
        while True:
            event = self._socket.receive()
            kind = event["type"]
            assert kind not in ("refused", "gap"), event
            if event.get("execution") != id:
                continue
            if kind == "done":
                assert event["status"] == "ok", event
                return
            if kind == "stream":
                yield kind, event["text"]
            elif kind in ("result", "display"):
                yield kind, event["data"]

    def close(self):
        self.request("close")
        self._socket.close()


class HttpKernel(Kernel):
    """One connection that is kept alive, as the SDKs keep theirs. It is for cells that show nothing."""

    def __init__(self, server):
        self._connection = http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=TIMEOUT_S)
        self._headers = {"Authorization": f"Bearer {server.token}", "Content-Type": "application/json"}
        self.session = uuid.uuid4().hex
        self._call("POST", "/v1/sessions", {"session": self.session})

    def _call(self, method, path, message=None, headers=None):
        body = message and json.dumps(message).encode()
        self._connection.request(method, path, body, self._headers | (headers or {}))
        response = self._connection.getresponse()
        body = response.read()
        assert response.status < 300, body
        return body

    def close(self):
        self._call("DELETE", f"/v1/sessions/{self.session}")
        self._connection.close()


class RestKernel(HttpKernel):
    def run(self, code):
        result = json.loads(self._call("POST", f"/v1/sessions/{self.session}/execute", {"code": code}))
        assert result["status"] == "ok", result


class McpKernel(HttpKernel):
    VERSION = "2026-07-28"
    META = {
        "io.modelcontextprotocol/protocolVersion": VERSION,
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    HEADERS = {
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": VERSION,
        "Mcp-Method": "tools/call",
        "Mcp-Name": "execute_code",
    }

    def run(self, code):
        arguments = {"code": code, "session": self.session}
        params = {"name": "execute_code", "arguments": arguments, "_meta": self.META}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        reply = json.loads(self._call("POST", "/mcp", message, self.HEADERS).rpartition(b"\ndata: ")[2])
        assert not reply["result"]["isError"], reply
