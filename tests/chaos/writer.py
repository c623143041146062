"""A client that builds up variables and files in a session of its own, and resumes it after each loss."""

import contextlib
import time

import httpx
from harness import new_id

from .cells import content
from .follower import REPLY_PATIENCE_S, Follower

CALL = "__import__('runpy').run_path('/shared/cells.py')['{name}']({arguments})"


class Writer(Follower):
    def __init__(self, cluster, session, random):
        super().__init__(cluster, session, random)
        self.record |= {"files": {}, "resumes": []}
        self._last_id = None
        headers = {"Authorization": f"Bearer {cluster.token}"}
        self._http = httpx.Client(headers=headers, timeout=REPLY_PATIENCE_S, trust_env=False)

    def _receive(self, timeout):
        message = super()._receive(timeout)
        if message["type"] == "done" and message["status"] == "ok":
            self._last_id = message["execution"]
            self.record["files"][f"made-{self._last_id}"] = message["time"] / 1000
        return message

    def _resume(self):
        attempt = {"cursor": self.cursor, "reply": None}
        self.record["resumes"].append(attempt)
        attempt["reply"] = self._request("resume")
        if attempt["reply"]["type"] == "ok":
            self._needs_reviving = False

    def _upload(self):
        name = f"sent-{new_id()}"
        url = f"{self._url}/v1/sessions/{self.session}/files/{name}"
        with contextlib.suppress(httpx.TransportError):
            if self._http.put(url, content=content(name)).is_success:
                self.record["files"][name] = time.time()

    def _act(self):
        if self._needs_reviving:
            self._resume()
        if self.submitting and self.settled:
            choice, id = self.random.random(), new_id()
            if choice < 0.02:
                self._ask("pause")
            elif choice < 0.4:
                self._upload()
            else:
                self._unconfirmed = (
                    id,
                    CALL.format(name="work", arguments=f"globals(), {id!r}, {self._last_id!r}"),
                )
        if self._unconfirmed is not None:
            self._submit()
        self._listen(0.25)
