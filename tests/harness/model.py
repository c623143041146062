"""An OpenAI-compatible endpoint on loopback, which says what a test has scripted.

    with ScriptedModel() as model:
        model.script(call("execute_code", code="6 * 7"), lambda request: say(last_text(request)))

Each chat request takes the next step. A step is a message from `say` or `call`, a `Fault`, or a function from the
request to one of those. Replies are streamed if the request asks for that.
"""

import collections
import contextlib
import itertools
import json
import re
import ssl
import threading
import time
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_call_numbers = itertools.count(1)


@dataclass
class Fault:
    """A reply of this status and body. With `hang` there is none until the server closes, and with `drop` none at all."""

    status: int = 500
    body: str = '{"error": {"message": "scripted failure"}}'
    headers: dict = field(default_factory=dict)
    hang: bool = False
    drop: bool = False


def say(text):
    return {"role": "assistant", "content": text}


def raw_call(name, arguments):
    """A tool call whose `arguments` are sent as they are."""
    function = {"name": name, "arguments": arguments}
    calls = [{"id": f"call_{next(_call_numbers)}", "type": "function", "function": function}]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def call(name, /, **arguments):
    return raw_call(name, json.dumps(arguments))


def last_text(request):
    """The text of a request's last message, which after a tool call is its result."""
    content = request["messages"][-1]["content"]
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def bag_of_words(text, size=256):
    vector = [0.0] * size
    for word in re.findall(r"[^\W_]+", text.lower()):
        vector[zlib.crc32(word.encode()) % size] += 1.0
    return vector


def write_history(stack, user, records):
    """Adds to a user's history as a worker would, and gives the new ids. A record may be just its code."""
    usual = {"kind": "execution", "session": "earlier", "time": int(time.time() * 1000)}
    with stack.redis.db.pipeline(transaction=False) as pipeline:
        for record in records:
            entry = usual | ({"code": record} if isinstance(record, str) else record)
            pipeline.xadd(f"kernelgate:journal:history:{user}", {"j": json.dumps(entry)})
        return pipeline.execute()


class ScriptedModel:
    """
    `chats` and `embeddings` list the bodies that it was sent. `embed` turns a text into a vector, or a Fault. With a
    `key`, it refuses requests that lack it, and quotes the one that they had, as some real endpoints do. With the
    paths of a `certificate` and its key, it speaks HTTPS.
    """

    def __init__(self, key=None, certificate=None):
        self.key, self.embed = key, bag_of_words
        self.chats, self.embeddings = [], []
        self._steps = collections.deque()
        self._closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def script(self, *steps):
        """Replaces what is left of the last script, and forgets its requests."""
        self._steps = collections.deque(steps)
        self.chats = []

    @property
    def settings(self):
        names = {"model.url": self.url, "model.chat": "scripted", "model.embeddings": "scripted-vectors"}
        return names | ({"model.api_key": self.key} if self.key else {})

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _chat(self, request):
        steps = self._steps
        self.chats.append(request)
        step = steps.popleft() if steps else Fault(400, '{"error": {"message": "the script has ended"}}')
        message = step(request) if callable(step) else step
        if isinstance(message, Fault):
            return message
        ending = "tool_calls" if message.get("tool_calls") else "stop"
        return {
            "id": f"chatcmpl-{len(self.chats)}",
            "object": "chat.completion",
            "created": 1,
            "model": request.get("model"),
            "choices": [{"index": 0, "message": message, "finish_reason": ending}],
            "usage": {"prompt_tokens": 90, "completion_tokens": 10, "total_tokens": 100},
        }

    def _embeddings(self, request):
        self.embeddings.append(request)
        texts = [request["input"]] if isinstance(request["input"], str) else request["input"]
        data = []
        for index, text in enumerate(texts):
            if isinstance(vector := self.embed(text), Fault):
                return vector
            data.append({"object": "embedding", "index": index, "embedding": vector})
        return {"object": "list", "model": request.get("model"), "data": data}


def _as_events(completion):
    [choice] = completion["choices"]
    delta = dict(choice["message"])
    if calls := delta.get("tool_calls"):
        delta["tool_calls"] = [{"index": index, **one} for index, one in enumerate(calls)]
    head = {key: completion[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    chunks = [
        head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
    ]
    chunks[-1]["usage"] = completion["usage"]
    return "".join(f"data: {line}\n\n" for line in [*map(json.dumps, chunks), "[DONE]"])


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(200, json.dumps({"object": "list", "data": [{"id": "scripted", "object": "model"}]}))

    def do_POST(self):
        model = self.server.model
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        given = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if model.key and given != model.key:
            reply = Fault(401, json.dumps({"error": {"message": f"Incorrect API key provided: {given}"}}))
        elif self.path == "/v1/chat/completions":
            reply = model._chat(request)
        elif self.path == "/v1/embeddings":
            reply = model._embeddings(request)
        else:
            reply = Fault(404, '{"error": {"message": "no such route"}}')

        if not isinstance(reply, Fault) and request.get("stream"):
            self._send(200, _as_events(reply), {"Content-Type": "text/event-stream"})
        elif not isinstance(reply, Fault):
            self._send(200, json.dumps(reply))
        elif reply.hang:
            model._closing.wait()
        elif not reply.drop:
            self._send(reply.status, reply.body, reply.headers)

    def _send(self, status, text, headers=None):
        body = text.encode()
        usual = {"Content-Type": "application/json", "Content-Length": len(body)}
        with contextlib.suppress(ConnectionError):  # A client may have given up.
            self.send_response(status)
            for name, value in (usual | (headers or {})).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
