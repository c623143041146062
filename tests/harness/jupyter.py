"""A small client of Jupyter's kernel WebSocket, in both framings, written from the protocol alone."""

import itertools
import json
import struct
import uuid

from websockets.sync.client import connect

from .process import TIMEOUT_S

V1 = "v1.kernel.websocket.jupyter.org"
PARTS = ("header", "parent_header", "metadata", "content")


def _join(parts, code, with_end):
    count = len(parts) + with_end
    offsets = itertools.accumulate(map(len, parts), initial=struct.calcsize(code) * (count + 1))
    return b"".join([*(struct.pack(code, n) for n in [count, *offsets][: count + 1]), *parts])


def v1_frame(channel, texts, buffers=()):
    """`texts` has the JSON of each of PARTS."""
    return _join([channel.encode(), *(text.encode() for text in texts), *buffers], "<Q", True)


def _split(frame, code, with_end):
    (count,) = struct.unpack_from(code, frame)
    offsets = list(struct.unpack_from(code[0] + code[1] * (count + 1), frame))[1:]
    return [frame[start:end] for start, end in itertools.pairwise(offsets + [len(frame)] * (not with_end))]


class Channels:
    def __init__(self, endpoint, kernel, *, v1=False, session_id=None, token=None):
        self.v1, self.messages = v1, []
        url = f"{endpoint.url.replace('http', 'ws', 1)}/api/kernels/{kernel}/channels"
        self.socket = connect(
            f"{url}?session_id={session_id or uuid.uuid4()}&token={token or endpoint.token}",
            subprotocols=[V1] if v1 else None,
            proxy=None,
            max_size=None,
            max_queue=None,
            open_timeout=TIMEOUT_S,
        ).__enter__()
        assert self.socket.subprotocol == (V1 if v1 else None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, type, channel="shell", buffers=(), **content):
        """Returns the message's id."""
        header = {
            "msg_id": uuid.uuid4().hex,
            "msg_type": type,
            "session": "s",
            "username": "",
            "version": "5.3",
        }
        message = {"header": header, "parent_header": {}, "metadata": {}, "content": content}
        text = json.dumps(message | {"channel": channel})
        if self.v1:
            self.socket.send(v1_frame(channel, [json.dumps(message[part]) for part in PARTS], buffers))
        else:
            self.socket.send(_join([text.encode(), *buffers], ">I", False) if buffers else text)
        return header["msg_id"]

    def receive(self):
        frame = self.socket.recv(TIMEOUT_S)
        if self.v1:
            channel, *parts = _split(frame, "<Q", True)
            message = dict(zip(PARTS, map(json.loads, parts[:4]), strict=True))
            message |= {"channel": channel.decode(), "buffers": parts[4:]}
        elif isinstance(frame, bytes):
            text, *buffers = _split(frame, ">I", False)
            message = json.loads(text) | {"buffers": buffers}
        else:
            message = json.loads(frame)
        message |= {"type": message["header"]["msg_type"], "parent": message["parent_header"].get("msg_id")}
        self.messages.append(message)
        return message

    def wait(self, type, parent=..., **content):
        """The first message, already read or yet to come, that has this content."""
        for index in itertools.count():
            message = self.messages[index] if index < len(self.messages) else self.receive()
            suits = message["type"] == type and parent in (..., message["parent"])
            if suits and message["content"] == message["content"] | content:
                return message

    def finish(self, parent):
        """All that came of a request, up to its idle."""
        self.wait("status", parent, execution_state="idle")
        return [message for message in self.messages if message["parent"] == parent]

    def start(self, code, **options):
        return self.send("execute_request", code=code, **options)

    def ask(self, type, channel="shell", **content):
        """The content of the reply."""
        busy, reply, _ = self.finish(self.send(f"{type}_request", channel, **content))
        assert (busy["type"], reply["type"], reply["channel"]) == ("status", f"{type}_reply", channel)
        return reply["content"]

    def run(self, code, **options):
        """The content of the last message of each type."""
        return {message["type"]: message["content"] for message in self.finish(self.start(code, **options))}

    def value(self, code):
        return self.run(code)["execute_result"]["data"]["text/plain"]
