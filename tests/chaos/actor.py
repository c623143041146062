"""A client that executes, answers, interrupts and retries in one session, and writes down all that it is told."""

import threading
import time

from harness import Client, new_id
from websockets.exceptions import WebSocketException

REPLY_PATIENCE_S = 5
MOST_OPEN = 3
RETRY = ("unavailable", "no_capacity", "rate_limited")
# The ledger is a host file, so it shows a second run even if no event does.
MARK = "with open('/shared/ledger', 'a') as ledger: ledger.write('{id}\\n')\n"
BODIES = ["6 * 7", "for n in range(200): print(n)", "print('got', input())", "import time; time.sleep(0.3)"]


class Actor(threading.Thread):
    def __init__(self, cluster, session, random, forgets_ids):
        """With `forgets_ids` it retries under a new id, which is the fault that the checker must catch."""
        super().__init__(daemon=True)
        self.cluster, self.session, self.random, self.forgets_ids = cluster, session, random, forgets_ids
        self.record = {"session": session, "events": [], "accepted": [], "answers": []}
        self.cursor = 0
        self.submitting = self.listening = True
        self._ended, self._prompts, self._unconfirmed, self._lost = set(), set(), None, False

    @property
    def open_executions(self):
        return [id for id in self.record["accepted"] if id not in self._ended]

    @property
    def settled(self):
        return self._unconfirmed is None and not self.open_executions

    def run(self):
        while self.listening:
            try:
                with Client(
                    self.random.choice(self.cluster.urls), self.cluster.token, open_timeout=1
                ) as self._client:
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
            self._lost = message["state"] == "lost"
        return message

    def _ask(self, type, **fields):
        """Returns "ok" or the refusal's code."""
        id = self._client.send(type, session=self.session, **fields)
        while (reply := self._receive(REPLY_PATIENCE_S)).get("id") != id:
            pass
        return reply["error"]["code"] if reply["type"] == "refused" else "ok"

    def _submit(self):
        id, code = self._unconfirmed
        outcome = self._ask("execute", id=id, code=code)
        if outcome == "ok":
            if id not in self.record["accepted"]:
                self.record["accepted"].append(id)
            # Now and then it acts as if the reply had been lost.
            again = self.submitting and self.random.random() < 0.3
            self._unconfirmed = (new_id() if self.forgets_ids else id, code) if again else None
        elif outcome not in RETRY and not self._lost:
            self._unconfirmed = None

    def _act(self):
        if self._lost:
            self._ask("restart")
        if self._prompts:
            prompt, value = min(self._prompts), new_id()
            if self._ask("answer", prompt=prompt, value=value) == "ok":
                self.record["answers"].append((prompt, value))
        if self.submitting and self._unconfirmed is None and len(self.open_executions) < MOST_OPEN:
            id = new_id()
            self._unconfirmed = (id, MARK.format(id=id) + self.random.choice(BODIES))
        if self._unconfirmed is not None:
            self._submit()
        if self.submitting and self.open_executions and self.random.random() < 0.05:
            self._ask("interrupt", execution=self.random.choice(self.open_executions))
        pause_ends = time.monotonic() + 0.05
        try:
            while True:
                self._receive(pause_ends - time.monotonic())
        except TimeoutError:
            pass
