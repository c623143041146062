"""A session's package index: the requests that it takes, the pages that it reads, and pip's settings."""

import contextlib
import email.message
import io
import os
import re
import socket
from pathlib import Path
from typing import Any
from unittest import mock

import atheris
from choice import fuzz

with atheris.instrument_imports(include=["kernel"]):
    from kernel.packages import index, names, pip_command, pip_settings, upstream

BASE = "http://localhost/simple"
PAGE = b'<a href="/demo-1.0-py3-none-any.whl" data-core-metadata="true">'
TASK = {
    "pip_files": [],
    "own_index": True,
    "find_links": [],
    "offline": False,
    "allow": [],
    "deny": ["denied*"],
    "source_builds": True,
    "cache": "/tmp/no-cache",
}

os.environ.clear()
os.environ["UV_DEFAULT_INDEX"] = BASE
with mock.patch.object(upstream, "_uv_settings", dict):
    INDEX = index._Index(TASK)


def ask(request: bytes, page: bytes) -> tuple[bytes, list[str]]:
    """The reply's body, and the addresses that were asked upstream, where every one answers with `page`."""
    asked: list[str] = []

    def open_upstream(url: str, accept: str = "") -> tuple[io.BytesIO, Any, str]:
        asked.append(url)
        headers = email.message.Message()
        headers["Content-Type"] = "application/json" if page.startswith(b"{") else "text/html"
        return io.BytesIO(page), headers, url

    INDEX._pages.clear()
    ours, theirs = socket.socketpair()
    with ours, theirs, mock.patch.object(INDEX._sources, "open", open_upstream):
        ours.sendall(request)
        ours.shutdown(socket.SHUT_WR)
        INDEX.serve(theirs)
        reply = ours.recv(1 << 20)
    head, _, body = reply.partition(b"\r\n\r\n")
    assert re.fullmatch(rb"HTTP/1\.1 \d{3} [ -~]+(\r\n[\w-]+: [ -~]+)+", head), reply
    return body, asked


def check_request(request: bytes) -> None:
    """Nothing of a request goes out but the name of a project that is allowed."""
    for url in ask(request, PAGE)[1]:
        assert re.fullmatch(rf"{BASE}/(?!denied)[a-z0-9-]+/|http://localhost/demo-1.0-[\w.-]+", url), url


def check_page(page: bytes) -> None:
    """Any page gets an answer, whose links lead only to this project's files, here."""
    body, _ = ask(b"GET /simple/demo/ HTTP/1.1\r\n\r\n", page)
    for file in upstream._Links(body.decode(), "http://index/").files if body.startswith(b"<") else []:
        assert file.url.startswith("http://index/files/demo/") and names.project_of_file(file.name) == "demo"


def check_names(data: bytes) -> None:
    text = data.decode(errors="replace")
    assert names.normalize(names.normalize(text)) == names.normalize(text) or not text.isascii()
    if project := names.project_of_file(text):
        assert re.fullmatch("[a-z0-9-]+", project) and not re.search(r"[/<>&\s]", text)


def check_settings(data: bytes) -> None:
    """As pip.conf, as a file of requirements, and as UV_EXCLUDE_NEWER."""
    Path("/tmp/input").write_bytes(data)
    with mock.patch.dict(os.environ, clear=True), contextlib.suppress(ValueError):
        pip_settings.adopt_pip_settings(["/tmp/input"], with_indexes=True)
    with contextlib.suppress(SystemExit):
        assert all(line and "\n" not in line for line in pip_command._read_requirements("/tmp/input"))
    with contextlib.suppress(upstream.UpstreamError):
        upstream._parse_cutoff(data.decode(errors="replace"))


fuzz(check_request, check_page, check_names, check_settings)
