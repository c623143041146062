"""
The vectors of one user's history, in its order, at one byte a number. They are only a cache, and hold no text.

The file is a line of JSON and then the rows. One that is damaged, or of another format, is made again.
"""

import bisect
import contextlib
import json
import os
import time
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from .history import order_of

FORMAT = 1
_SAME_MODEL = 0.98  # Servers round differently from one batch to the next.


@dataclass(frozen=True)
class Vectors:
    model: str
    probe: list[float]  # A fixed text's vector, which shows when another model has taken the same name.
    rows: NDArray[np.int8]
    lengths: NDArray[np.float32]
    ids: list[str] = field(default_factory=list)
    sessions: list[str] = field(default_factory=list)
    read_until: str | None = None  # The last record that was looked at.
    dropped_until: str | None = (
        None  # The last one left out for lack of room, while that is still in the history.
    )
    # For each session that has known a secret answer, the latest record that shows it.
    secrets: dict[str, str] = field(default_factory=dict)

    @classmethod
    def empty(cls, model: str, probe: list[float]) -> "Vectors":
        return cls(model, probe, np.zeros((0, len(probe)), np.int8), np.zeros(0, np.float32))

    def are_from(self, model: str, probe: list[float]) -> bool:
        if model != self.model or len(probe) != len(self.probe):
            return False
        ours, theirs = np.array(self.probe), np.array(probe)
        return bool((ours * theirs).sum() >= _SAME_MODEL * np.sqrt((ours**2).sum() * (theirs**2).sum()))

    def extended(
        self, ids: list[str], sessions: list[str], vectors: list[list[float]], max_bytes: int
    ) -> "Vectors":
        rows = _quantize(vectors) if vectors else self.rows[:0]
        longer = replace(
            self,
            rows=np.concatenate([self.rows, rows]),
            lengths=np.concatenate([self.lengths, _lengths_of(rows)]),
            ids=self.ids + ids,
            sessions=self.sessions + sessions,
        )
        excess = len(longer.ids) - max_bytes // (len(self.probe) + 100)  # 100: its id, session and length.
        return replace(longer._from(excess), dropped_until=longer.ids[excess - 1]) if excess > 0 else longer

    def since(self, oldest_id: str) -> "Vectors":
        """Without what is older than that record; the same object if nothing is."""
        oldest = order_of(oldest_id)
        start = bisect.bisect_left(self.ids, oldest, key=order_of)
        secrets = {session: at for session, at in self.secrets.items() if order_of(at) >= oldest}
        dropped = (
            self.dropped_until if self.dropped_until and order_of(self.dropped_until) >= oldest else None
        )
        if (start, secrets, dropped) == (0, self.secrets, self.dropped_until):
            return self
        return replace(self._from(start), secrets=secrets, dropped_until=dropped)

    def _from(self, start: int) -> "Vectors":
        return replace(
            self,
            rows=self.rows[start:],
            lengths=self.lengths[start:],
            ids=self.ids[start:],
            sessions=self.sessions[start:],
        )

    def rank(self, query: list[float], session: str | None) -> list[tuple[str, float]]:
        """Ids with their cosines: the nearest first, and of equals the newest."""
        [row] = rows = _quantize([query])
        # Not a matrix product, which would copy every row as floats, and start threads.
        scores = np.einsum("ij,j->i", self.rows, row.astype(np.float32)) / (self.lengths * _lengths_of(rows))
        values = scores.tolist()
        order = np.argsort(scores, kind="stable")[::-1].tolist()
        return [(self.ids[at], values[at]) for at in order if session in (None, self.sessions[at])]


def _quantize(vectors: list[list[float]]) -> NDArray[np.int8]:
    exact = np.array(vectors, np.float64)
    largest = np.maximum(np.abs(exact).max(axis=1, keepdims=True), 1e-300)
    rows: NDArray[np.int8] = np.rint(exact / largest * 127).astype(np.int8)
    return rows


def _lengths_of(rows: NDArray[np.int8]) -> NDArray[np.float32]:
    lengths: NDArray[np.float32] = np.maximum(np.sqrt((rows.astype(np.float32) ** 2).sum(axis=1)), 1)
    return lengths


_HEAD = ("model", "probe", "ids", "sessions", "read_until", "dropped_until", "secrets")


def load(path: str) -> Vectors | None:
    try:
        with open(path, "rb") as file:
            head = json.loads(file.readline())
            if head["format"] != FORMAT or len(head["sessions"]) != len(head["ids"]):
                return None
            lengths = np.frombuffer(file.read(4 * len(head["ids"])), "<f4").reshape(len(head["ids"]))
            rows = np.frombuffer(file.read(), np.int8).reshape(len(head["ids"]), len(head["probe"]))
        os.utime(path)
        return Vectors(rows=rows, lengths=lengths, **{name: head[name] for name in _HEAD})
    except (OSError, ValueError, LookupError, TypeError):
        return None


def save(vectors: Vectors, path: str) -> None:
    """If the disk has no room, they are made again when they are next needed."""
    head = {"format": FORMAT} | {name: getattr(vectors, name) for name in _HEAD}
    try:
        with open(f"{path}.new", "wb") as file:
            file.writelines(
                [
                    json.dumps(head).encode(),
                    b"\n",
                    vectors.lengths.astype("<f4").tobytes(),
                    vectors.rows.tobytes(),
                ]
            )
        os.replace(f"{path}.new", path)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(f"{path}.new")


def tidy(folder: str, max_bytes: int, max_age_s: float) -> None:
    """Deletes the files that have outlived their records, and then those used longest ago until the rest fit."""
    files = []
    with contextlib.suppress(OSError):
        for entry in os.scandir(folder):
            with contextlib.suppress(FileNotFoundError):
                files.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
    for used_at, size, path in sorted(files, reverse=True):
        max_bytes -= size
        if max_bytes < 0 or used_at < time.time() - max_age_s:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
