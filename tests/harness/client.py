"""A blocking client of the native socket that keeps every event that it has read."""

import json
import time
import uuid
from dataclasses import dataclass

from websockets.sync.client import connect

from .process import TIMEOUT_S


def new_id():
    return uuid.uuid4().hex[:16]


class Refused(Exception):
    def __init__(self, error):
        super().__init__(f"{error['code']}: {error['message']}")
        self.error, self.code, self.message = error, error["code"], error["message"]


class Client:
    def __init__(self, url, token, **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        options = {"additional_headers": headers, "max_size": None, "open_timeout": TIMEOUT_S} | options
        self.socket = connect(
            url.replace("http", "ws", 1) + "/v1/ws",
            proxy=None,
            ping_interval=None,
            close_timeout=1,
            **options,
        ).__enter__()
        self.events = []  # Gaps too.
        self._replies = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def receive(self, timeout=TIMEOUT_S):
        """Reads one message, files it, and returns it."""
        message = json.loads(self.socket.recv(max(timeout, 0)))
        if message["type"] in ("ok", "refused"):
            self._replies.setdefault(message["id"], []).append(message)
        else:
            self.events.append(message)
        return message

    def send(self, type, **fields):
        """Sends a request without waiting, and returns its id."""
        request = {"type": type, "id": new_id(), **fields}
        self.socket.send(json.dumps(request))
        return request["id"]

    def reply(self, id):
        """The `ok` or `refused` for a request."""
        deadline = time.monotonic() + TIMEOUT_S
        while not self._replies.get(id):
            self.receive(deadline - time.monotonic())
        return self._replies[id].pop(0)

    def request(self, type, **fields):
        """Returns the `ok`, or raises Refused."""
        reply = self.reply(self.send(type, **fields))
        if reply["type"] == "refused":
            raise Refused(reply["error"])
        return reply

    def refusal(self, type, **fields):
        """The error of a request that must be refused."""
        reply = self.reply(self.send(type, **fields))
        assert reply["type"] == "refused", reply
        return reply["error"]

    def wait(self, type=None, where=None, *, timeout=TIMEOUT_S, start=0, **fields):
        """The first event from index `start`, already read or yet to come, that has these fields and suits `where`."""
        if type is not None:
            fields["type"] = type
        deadline = time.monotonic() + timeout
        while True:
            for event in self.events[start:]:
                if all(event.get(name) == value for name, value in fields.items()) and (
                    not where or where(event)
                ):
                    return event
            start = len(self.events)
            try:
                self.receive(deadline - time.monotonic())
            except TimeoutError:
                raise TimeoutError(
                    f"no event with {fields}; the last were {str(self.events[-5:])[:3000]}"
                ) from None

    def create(self, **options):
        reply = self.request("create", **options)
        return Session(self, reply["session"], reply)

    def attach(self, session, **options):
        return Session(self, session, self.request("attach", session=session, **options))


@dataclass
class Outcome:
    """The events of one execution, the last of which is its `done`."""

    events: list

    def of_type(self, type):
        return [event for event in self.events if event["type"] == type]

    def _stream(self, name):
        return "".join(event["text"] for event in self.of_type("stream") if event["name"] == name)

    done = property(lambda self: self.of_type("done")[-1])
    status = property(lambda self: self.done["status"])
    stdout = property(lambda self: self._stream("stdout"))
    stderr = property(lambda self: self._stream("stderr"))
    displays = property(lambda self: self.of_type("display"))
    error = property(lambda self: next(iter(self.of_type("error")), None), doc="The `error` event, or None.")
    bundle = property(lambda self: next((event["data"] for event in self.of_type("result")), None))
    result = property(
        lambda self: self.bundle and self.bundle.get("text/plain"), doc="The result's plain text."
    )


class Session:
    """A session, as one attached client sees it. `info` is the reply to `create` or `attach`."""

    def __init__(self, client, name, info):
        self.client, self.name, self.info = client, name, info

    @property
    def events(self):
        return [event for event in self.client.events if event["session"] == self.name]

    def request(self, type, **fields):
        return self.client.request(type, session=self.name, **fields)

    def refusal(self, type, **fields):
        return self.client.refusal(type, session=self.name, **fields)

    def wait(self, type=None, where=None, **fields):
        return self.client.wait(type, where, session=self.name, **fields)

    def start(self, code, **options):
        """Queues code, and returns the execution's id."""
        return self.request("execute", code=code, **options)["id"]

    def wait_for_output(self, execution, text):
        """Waits until the execution has printed `text`."""
        seen = []

        def completes_text(event):
            seen.append(event["text"])
            return text in "".join(seen[-len(text) :])

        self.wait("stream", completes_text, execution=execution)

    def finish(self, execution, answers=(), timeout=TIMEOUT_S, start=0):
        """Waits for an execution's `done`, giving `answers` to its prompts in turn."""
        answered = set()
        for value in answers:
            event = self.wait(
                where=lambda event: (
                    event["type"] in ("ask_user", "done") and event.get("prompt") not in answered
                ),
                execution=execution,
                timeout=timeout,
                start=start,
            )
            if event["type"] == "done":
                break
            answered.add(event["prompt"])
            self.request("answer", prompt=event["prompt"], value=value)
        self.wait("done", execution=execution, timeout=timeout, start=start)
        wanted = (self.name, execution)
        return Outcome(
            [e for e in self.client.events[start:] if (e["session"], e.get("execution")) == wanted]
        )

    def run(self, code, answers=(), timeout=TIMEOUT_S, **options):
        start = len(self.client.events)
        return self.finish(self.start(code, **options), answers, timeout, start)

    def value(self, code):
        """The result's plain text, of code that must succeed."""
        outcome = self.run(code)
        assert outcome.status == "ok", outcome.error or outcome.done
        return outcome.result
