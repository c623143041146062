"""A client that stays attached to one session through any gateway, and writes down all that it is told."""

import threading
import time

from harness import Client
from websockets.exceptions import WebSocketException

REPLY_PATIENCE_S = 5
RETRY = ("unavailable", "no_capacity", "rate_limited")


class Follower(threading.Thread):
    """A subclass does its next small deed in `_act`."""

    def __init__(self, cluster, session, random):
        super().__init__(daemon=True)
        self.cluster, self.session, self.random = cluster, session, random
        self.record = {"session": session, "events": [], "accepted": [], "answers": []}
        self.cursor = 0
        self.submitting = self.listening = True
        self._ended, self._prompts, self._unconfirmed = set(), set(), None
        self._needs_reviving = False

    @property
    def open_executions(self):
        return [id for id in self.record["accepted"] if id not in self._ended]

    @property
    def settled(self):
        return self._unconfirmed is None and not self.open_executions

    def run(self):
        while self.listening:
            self._url = self.random.choice(self.cluster.urls)
            try:
                with Client(self._url, self.cluster.token, open_timeout=1) as self._client:
                    if self._ask("attach", after=self.cursor) == "ok":
                        while self.listening:
                            self._act()
            except (OSError, WebSocketException):
                pass
            time.sleep(0.05)

    def _receive(self, timeout):
        message = self._client.receive(timeout)
        kind = message["type"]
        if kind in ("ok", "refused"):
            return message
        self.record["events"].append(message)
        self.cursor = message["to"] if kind == "gap" else message["seq"]
        if kind == "done":
            self._ended.add(message["execution"])
        elif kind == "ask_user":
            self._prompts.add(message["prompt"])
        elif kind == "answered":
            self._prompts.discard(message["prompt"])
        elif kind == "status":
            self._needs_reviving = message["state"] == "lost"
        return message

    def _listen(self, seconds):
        ends = time.monotonic() + seconds
        try:
            while True:
                self._receive(ends - time.monotonic())
        except TimeoutError:
            pass

    def _request(self, type, **fields):
        id = self._client.send(type, session=self.session, **fields)
        while (reply := self._receive(REPLY_PATIENCE_S)).get("id") != id:
            pass
        return reply

    def _ask(self, type, **fields):
        """Returns "ok" or the refusal's code."""
        reply = self._request(type, **fields)
        return reply["error"]["code"] if reply["type"] == "refused" else "ok"

    def _submit(self):
        """Sends the unconfirmed execution, and says whether it was accepted."""
        id, code = self._unconfirmed
        outcome = self._ask("execute", id=id, code=code)
        if outcome == "ok" and id not in self.record["accepted"]:
            self.record["accepted"].append(id)
        # A session that could not load its checkpoint is read-only, and says so only in refusals.
        self._needs_reviving |= outcome == "conflict"
        if outcome == "ok" or not (outcome in RETRY or self._needs_reviving):
            self._unconfirmed = None
        return outcome == "ok"
