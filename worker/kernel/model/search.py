"""
Search by meaning over one user's history. Nothing is embedded until that user searches.

Each search has a thread, which embeds the query and then waits for the indexer's thread to catch up with the history.
Its hits are read from the history itself, so a record that has been deleted is never found.
"""

import datetime
import functools
import hashlib
import socket
import threading
import time
from dataclasses import replace
from typing import Any, NoReturn

from . import vectors
from .endpoint import Endpoint, EndpointError, Patience
from .history import History, HistoryError, Record, is_secret_answer, order_of, text_to_embed
from .line import Line, Message
from .vectors import Vectors

_PROBE = "Which model made these vectors? import this"
_BATCH = 32
_TRIES = 4
_SHORTEST_TEXT = 100
_MAX_USER_BYTES = 64_000_000
_SAVE_AFTER_S = 1.0
_SAVE_EVERY_S = 10.0
_SHOWN_CHARACTERS = 500


def run(task: dict[str, Any], control: socket.socket) -> NoReturn:
    line = Line(control)
    history = History(line)
    searcher = _Searcher(task, line, history)

    def receive(message: Message) -> None:
        if message["type"] == "history":
            history.receive(message)
        else:
            line.start(functools.partial(searcher.answer, message))

    line.start(searcher.keep_up)
    line.serve(receive)


class _Searcher:
    def __init__(self, task: dict[str, Any], line: Line, history: History) -> None:
        self._task, self._line, self._history = task, line, history
        self._endpoint = Endpoint(task["url"], task["key"])
        self._path = f"{task['folder']}/{hashlib.sha256(task['user'].encode()).hexdigest()}"
        self._max_bytes = int(task["vectors_mb"] * 1_000_000)
        self._saved, self._saved_at = vectors.load(self._path), time.monotonic()

        self._changed = threading.Condition()  # It guards the rest.
        self._vectors = self._saved
        self._passes_wanted = self._passes_made = 0
        self._problem: str | None = None  # What ended the last pass early.

    def answer(self, search: Message) -> None:
        try:
            found = self._search(search)
        except (EndpointError, HistoryError) as error:
            found = {"failure": str(error)}
        self._line.send("found", number=search["number"], **found)

    def _search(self, search: Message) -> Message:
        model, timeout_s = self._task["model"], self._task["search_timeout_s"]
        deadline = time.monotonic() + timeout_s
        query, probe = self._endpoint.embed(
            model, [search["query"], _PROBE], Patience(timeout_s, 2, deadline)
        )
        with self._changed:
            if not self._vectors or not self._vectors.are_from(model, probe):
                self._vectors = Vectors.empty(model, probe)
            wanted = self._passes_wanted = self._passes_wanted + 1
            self._changed.notify_all()
            is_done = self._changed.wait_for(lambda: self._passes_made >= wanted, deadline - time.monotonic())
            problem = self._problem if is_done else "The history is still being embedded: search again soon."
            current = self._vectors
        if not current.are_from(model, probe):
            return {"failure": "The embedding model changed during the search."}
        if problem and not current.ids:
            return {"failure": problem}
        notes = []
        if current.dropped_until:
            notes.append(
                f"Work up to {_time_of(current.dropped_until)} was not searched: its vectors have no room."
            )
        if problem:
            notes.append(f"Work after {_time_of(current.ids[-1])} may not have been searched. {problem}")
        records = self._read(current.rank(query, search.get("only_session")), search["limit"])
        return {"records": records} | ({"note": " ".join(notes)} if notes else {})

    def _read(self, ranked: list[tuple[str, float]], limit: int) -> list[Record]:
        found: list[Record] = []
        while ranked and (missing := limit - len(found)):
            best, ranked = ranked[:missing], ranked[missing:]
            for record, (_, score) in zip(self._history.find([one for one, _ in best]), best, strict=True):
                if record:
                    texts = {
                        name: text[:_SHOWN_CHARACTERS]
                        for name, text in record.items()
                        if isinstance(text, str)
                    }
                    found.append(record | texts | {"score": round(100 * score)})
        return found

    def keep_up(self) -> None:
        while True:
            with self._changed:
                is_saved = self._vectors is self._saved
                self._changed.wait_for(
                    lambda: self._passes_wanted > self._passes_made, None if is_saved else _SAVE_AFTER_S
                )
                wanted = self._passes_wanted
            if wanted == self._passes_made:
                self._save()
                continue
            problem = None
            try:
                self._catch_up()
            except (EndpointError, HistoryError) as error:
                problem = str(error)
            with self._changed:
                self._passes_made, self._problem = wanted, problem
                self._changed.notify_all()

    def _save(self) -> None:
        current = self._vectors
        assert current
        vectors.save(current, self._path)
        vectors.tidy(self._task["folder"], self._max_bytes, self._task["history_days"] * 86400)
        self._saved, self._saved_at = current, time.monotonic()

    def _catch_up(self) -> None:
        while True:
            before = self._vectors
            assert before
            oldest = self._history.after(None, 1)
            after = before.since(oldest[0]["id"]) if oldest else Vectors.empty(before.model, before.probe)
            records = self._history.after(after.read_until, _BATCH) if oldest else []
            if records:
                after = self._add(after, records)
            with self._changed:
                if self._vectors is not before:  # A search has found another model, and started afresh.
                    continue
                self._vectors = after
            if (
                after is not self._saved
                and time.monotonic() > self._saved_at + _SAVE_EVERY_S
                and len(records) == _BATCH
            ):
                self._save()
            if len(records) < _BATCH:
                return

    def _add(self, known: Vectors, records: list[Record]) -> Vectors:
        secrets, wanted = dict(known.secrets), []
        for record in records:
            if text := text_to_embed(record, may_hold_secret=record["session"] in secrets):
                wanted.append((record, text))
            if is_secret_answer(record) or record.get("after_secret"):
                secrets[record["session"]] = record["id"]
        embedded = self._embed([text for _, text in wanted]) if wanted else []
        if any(len(vector) != len(known.probe) for vector in embedded):
            raise EndpointError("The model's endpoint sent vectors of different lengths.")
        ids, sessions = [record["id"] for record, _ in wanted], [record["session"] for record, _ in wanted]
        longer = known.extended(ids, sessions, embedded, min(self._max_bytes // 2, _MAX_USER_BYTES))
        return replace(longer, read_until=records[-1]["id"], secrets=secrets)

    def _embed(self, texts: list[str]) -> list[list[float]]:
        """Models take texts of different lengths, and servers batches of different sizes. Halving finds out."""
        try:
            return self._endpoint.embed(self._task["model"], texts, Patience(self._task["timeout_s"], _TRIES))
        except EndpointError as error:
            if error.status not in (400, 413, 422):
                raise
        if len(texts) > 1:
            return self._embed(texts[: len(texts) // 2]) + self._embed(texts[len(texts) // 2 :])
        if len(texts[0]) > _SHORTEST_TEXT:
            return self._embed([texts[0][: len(texts[0]) // 2]])
        # One record that is refused must not block all later ones. If this is refused too, the fault is not the text's.
        [probe] = self._endpoint.embed(
            self._task["model"], [_PROBE], Patience(self._task["timeout_s"], _TRIES)
        )
        return [[0.0] * len(probe)]


def _time_of(record_id: str) -> str:
    moment = datetime.datetime.fromtimestamp(order_of(record_id)[0] // 1000, datetime.timezone.utc)
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
