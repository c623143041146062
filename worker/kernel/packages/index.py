"""The package index that one session's pip and uv talk to. See worker/packages/index.c.

It runs outside that session, with the host's network and the operator's credentials, and accepts connections on a
socket of the session's own network. It must be no way out, so all that it takes from a request is a project's name and
the name of a file that the project's page lists. Standard output gets a line of JSON for each entry of the audit.
"""

import contextlib
import hashlib
import html
import http.client
import json
import os
import re
import select
import socket
import threading
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any
from urllib.parse import quote, unquote

from .names import normalize, refusal_of
from .pip_settings import adopt_pip_settings
from .upstream import File, Sources, UpstreamError

_MAX_CONNECTIONS = 32
_MAX_HEAD_BYTES = 16384
_MAX_REMEMBERED = 1000  # Of pages, problems and audited names.
_PAGE_FRESH_S = 2.0
_IDLE_S = 3.0
_ABANDONED_S = 1.0
_CHUNK_BYTES = 1 << 18
_NAME = r"([A-Za-z0-9][A-Za-z0-9._-]{0,199})"
_ROUTE = re.compile(rf"/simple/{_NAME}/?|/files/{_NAME}/([^/?]+)|/problems")
# pip says nothing of a page that is refused, but it does quote a content type that it cannot read.
_NOTICE_FOR_PIP = 'text/plain; kernelgate="{}"'


class _Refusal(Exception):
    def __init__(self, status: int, project: str, reason: str) -> None:
        super().__init__(reason)
        self.status, self.project = status, project


@dataclass
class _Connection:
    socket: socket.socket
    thread: threading.Thread
    began: float
    left: float | None = None


def run(task: dict[str, Any], listener: socket.socket) -> int:
    """Returns once nothing has been asked for a while. The worker starts another for the next connection."""
    threading.excepthook = lambda failure: _report_bug(failure.exc_value)
    try:
        return _accept(_Index(task), listener, task["timeout_s"])
    except Exception as error:
        _report_bug(error)
        return 1


def _report_bug(error: BaseException | None) -> None:
    """For the worker's log. Without the message, which might quote the index's address."""
    frames = traceback.extract_tb(error.__traceback__ if error else None)
    places = ", ".join(f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in frames)
    os.write(1, json.dumps({"bug": f"{type(error).__name__} at {places}"[:1000]}).encode() + b"\n")


def _accept(index: "_Index", listener: socket.socket, timeout_s: float) -> int:
    connections: list[_Connection] = []
    busy_at = time.monotonic()
    while True:
        now = time.monotonic()
        for connection in [each for each in connections if not each.thread.is_alive()]:
            connections.remove(connection)
            connection.socket.close()
        present = {each.socket.fileno(): each for each in connections if each.left is None}
        if present:
            busy_at = now
        # Only the end of this process stops a thread that waits for a stalled server.
        elif now - busy_at > (_ABANDONED_S if connections else _IDLE_S):
            return 0
        poll = select.poll()
        poll.register(listener, select.POLLIN if len(connections) < _MAX_CONNECTIONS else 0)
        for fd, connection in present.items():
            poll.register(fd, select.POLLRDHUP)
            if now - connection.began > timeout_s:
                _hang_up(connection.socket)
        for fd, _ in poll.poll(200 if len(connections) < _MAX_CONNECTIONS else 5):
            busy_at = time.monotonic()
            if fd in present:
                present[fd].left = busy_at
                continue
            with contextlib.suppress(BlockingIOError, ConnectionError):
                client = listener.accept()[0]
                thread = threading.Thread(target=index.serve, args=[client], daemon=True)
                connections.append(_Connection(client, thread, busy_at))
                thread.start()


def _hang_up(client: socket.socket) -> None:
    with contextlib.suppress(OSError):
        client.shutdown(socket.SHUT_RDWR)


def _send_head(client: socket.socket, status: int, kind: str, size: int | None, reason: str = "") -> None:
    lines = [f"HTTP/1.1 {status} {reason or 'OK'}", f"Content-Type: {kind}", "Connection: close"]
    lines += [] if size is None else [f"Content-Length: {size}"]
    client.sendall("".join(f"{line}\r\n" for line in [*lines, ""]).encode("ascii", "replace"))


def _send(client: socket.socket, status: int, kind: str, body: str, reason: str = "") -> None:
    content = body.encode()
    _send_head(client, status, kind, len(content), reason)
    client.sendall(content)


def _read_head(client: socket.socket) -> str:
    head = b""
    while b"\r\n\r\n" not in head and len(head) < _MAX_HEAD_BYTES and (more := client.recv(4096)):
        head += more
    return head.decode("latin-1")


def _link(project: str, file: File) -> str:
    fragment = f"#sha256={quote(file.sha256)}" if file.sha256 else ""
    attributes = {
        "href": f"/files/{project}/{quote(file.name)}{fragment}",
        "data-requires-python": file.requires_python or None,
        "data-yanked": file.yanked,
        "data-core-metadata": "true" if file.has_metadata else None,
        "data-upload-time": file.uploaded or None,
    }
    text = " ".join(
        f'{name}="{html.escape(value)}"' for name, value in attributes.items() if value is not None
    )
    return f"<a {text}>{file.name}</a>\n"


def _remember(memory: dict[str, Any], key: str, value: Any) -> None:
    if len(memory) >= _MAX_REMEMBERED:
        memory.clear()
    memory[key] = value


class _Index:
    def __init__(self, task: dict[str, Any]) -> None:
        self._task = task
        self._pages: dict[str, tuple[float, dict[str, File]]] = {}
        self._problems: dict[str, dict[str, Any]] = {}
        self._audited: dict[str, bool] = {}
        self._sources: Sources | str  # Or what is wrong with the settings.
        try:
            adopt_pip_settings(task["pip_files"], with_indexes=not task["own_index"])
        except ValueError as error:
            self._sources = str(error)
            return
        try:
            self._sources = Sources(task["find_links"], offline=task["offline"])
        except UpstreamError as error:
            self._sources = str(error)
        except Exception as error:  # Its message might quote a password.
            self._sources = f"the worker's settings for the index are not valid ({type(error).__name__})"

    def serve(self, client: socket.socket) -> None:
        with contextlib.suppress(OSError, http.client.HTTPException):
            head = ""
            try:
                self._answer(client, head := _read_head(client))
            except _Refusal as refusal:
                self._refuse(client, refusal, head)
            finally:
                _hang_up(client)

    def _answer(self, client: socket.socket, head: str) -> None:
        method, _, rest = head.partition(" ")
        route = _ROUTE.fullmatch(rest.partition(" ")[0])
        if method not in ("GET", "HEAD") or not route:
            raise _Refusal(404, "", "This index serves only GET /simple/PROJECT/ and the files listed there")
        project = normalize(route[1] or route[2] or "")
        if not project:
            problems, self._problems = self._problems, {}
            _send(client, 200, "application/json", json.dumps(problems))
            return
        if reason := refusal_of(project, self._task["allow"], self._task["deny"]):
            self._audit(project, allowed=False)
            raise _Refusal(403, project, f"this needs the package {project}, which {reason}")
        try:
            if route[1]:
                self._send_page(client, project)
            else:
                self._send_file(client, project, unquote(route[3]), with_body=method == "GET")
        except UpstreamError as error:
            raise _Refusal(424, project, f"{error}, for the package {project}") from None

    def _refuse(self, client: socket.socket, refusal: _Refusal, head: str) -> None:
        reason = str(refusal)
        if refusal.project:
            self._note(refusal.project, reason, forbidden=refusal.status == 403)
        if refusal.project and " /simple/" in head and "\nuser-agent: pip/" in head.lower():
            _send(client, 200, _NOTICE_FOR_PIP.format(reason), "")
        elif refusal.status == 403 and "\nuser-agent: uv/" in head.lower():
            # uv asks even about what is installed, and goes on only if that is merely missing.
            _send(client, 404, "text/plain", reason, reason)
        else:
            _send(client, refusal.status, "application/problem+json", json.dumps({"detail": reason}), reason)

    def _note(self, project: str, reason: str, *, forbidden: bool = False) -> None:
        """Neither tool shows why a project is missing, so /problems tells whoever ran it."""
        _remember(self._problems, project, {"reason": reason, "forbidden": forbidden})

    def _audit(self, project: str, *, allowed: bool) -> None:
        if project not in self._audited:
            _remember(self._audited, project, allowed)
            os.write(1, json.dumps({"project": project, "allowed": allowed}).encode() + b"\n")

    def _files_of(self, project: str, *, afresh: bool) -> dict[str, File]:
        if isinstance(self._sources, str):
            raise UpstreamError(self._sources)
        if (known := self._pages.get(project)) and (
            not afresh or time.monotonic() - known[0] < _PAGE_FRESH_S
        ):
            return known[1]
        try:
            files = self._sources.files_of(project)
        except (
            OSError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            AssertionError,  # html.parser's word for a section that it does not know.
            RecursionError,
            http.client.HTTPException,
        ) as error:
            raise UpstreamError(f"the operator's index gave no valid page ({type(error).__name__})") from None
        if files and self._sources.has_several:
            advice = "the operator can set UV_INDEX_STRATEGY=unsafe-best-match"
            self._note(project, f"only the first index that has {project} is searched; {advice}")
        if files and not self._task["source_builds"]:
            files = {name: file for name, file in files.items() if name.endswith(".whl")}
            if not files:
                raise _Refusal(424, project, f"{project} has no wheel, and packages.source_builds is off")
        _remember(self._pages, project, (time.monotonic(), files))
        return files

    def _send_page(self, client: socket.socket, project: str) -> None:
        if not (files := self._files_of(project, afresh=True)):
            raise _Refusal(404, "", f"The index has no project called {project}")
        links = "".join(_link(project, file) for file in files.values())
        _send(
            client, 200, "text/html; charset=utf-8", f"<!DOCTYPE html>\n<html><body>\n{links}</body></html>\n"
        )

    def _send_file(self, client: socket.socket, project: str, name: str, *, with_body: bool) -> None:
        file = self._files_of(project, afresh=False).get(name.removesuffix(".metadata"))
        if file is None or (name != file.name and not file.has_metadata):
            raise _Refusal(404, "", f"The page of {project} lists no such file")
        if not with_body:
            _send_head(client, 200, "application/octet-stream", None)
            return
        if name == file.name:
            self._audit(project, allowed=True)
        else:
            address, mark, query = file.url.partition("?")
            file = File(name, f"{address}.metadata{mark}{query}")
        kept = f"{self._task['cache']}/{hashlib.sha256((file.sha256 or file.url).encode()).hexdigest()}"
        with contextlib.suppress(FileNotFoundError), open(kept, "rb") as content:
            status = os.fstat(content.fileno())
            # A file with no hash may be replaced at the index, so its date is when it goes stale.
            if file.sha256 or status.st_mtime > time.time():
                _send_head(client, 200, "application/octet-stream", status.st_size)
                client.sendfile(content)
                return
            os.unlink(kept)
        self._fetch(client, file, kept)

    def _fetch(self, client: socket.socket, file: File, kept: str) -> None:
        """Passes it on as it comes, and keeps it at `kept` if it is whole and has the hash that its page gives."""
        assert isinstance(self._sources, Sources)
        if not (opened := self._sources.open(file.url)):
            raise UpstreamError(f"the operator's index lists {file.name} but does not have it")
        source, length = opened[0], opened[1].get("Content-Length", "")
        size, received, digest = int(length) if length.isdecimal() else None, 0, hashlib.sha256()
        age = re.search(r"max-age=(\d{1,9})", opened[1].get("Cache-Control", ""))
        is_worth_keeping = (age or file.sha256) and not file.url.startswith("file:")
        # The worker empties a full cache only while no index runs, and a session can keep one running.
        cache = self._task["cache"]
        is_kept = is_worth_keeping and _bytes_in(cache) <= self._task["cache_mb"] * 1_000_000
        with source, _nameless_file(cache if is_kept else None) as copy:
            _send_head(client, 200, "application/octet-stream", size)
            chunk = source.read(_CHUNK_BYTES)
            while chunk:
                # One chunk ahead, so that a client which has the whole file finds it in the cache next time.
                following = source.read(_CHUNK_BYTES)
                received += len(chunk)
                digest.update(chunk)
                is_whole = (
                    not following and size in (None, received) and file.sha256 in ("", digest.hexdigest())
                )
                try:
                    if copy and copy.write(chunk) != len(chunk):
                        copy = None
                    if copy and is_whole:
                        os.utime(copy.fileno(), (0, time.time() + (int(age[1]) if age else 0)))
                        os.link(f"/proc/self/fd/{copy.fileno()}", kept, src_dir_fd=copy.fileno())
                except OSError:  # A full disk, or another session was faster.
                    copy = None
                client.sendall(chunk)
                chunk = following


def _bytes_in(folder: str) -> int:
    total = 0
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):
                total += entry.stat().st_size
    return total


@contextlib.contextmanager
def _nameless_file(folder: str | None) -> Iterator[IO[bytes] | None]:
    """It leaves nothing behind if this process is killed. None where there can be none."""
    try:
        fd = os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o600) if folder else None
    except OSError:
        fd = None
    with contextlib.nullcontext() if fd is None else open(fd, "wb", buffering=0) as file:
        yield file
