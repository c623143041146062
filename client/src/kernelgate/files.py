"""The files of a session or a workspace, for asyncio."""

from __future__ import annotations

import asyncio
import json
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

import httpx

from .errors import BadRequest, TooLarge
from .models import FileEntry
from .web import Web, check_name

CHUNK_BYTES = 1 << 20


async def _chunks(file: BinaryIO) -> AsyncIterator[bytes]:
    while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
        yield chunk


def _is_file(response: httpx.Response) -> bool:
    """One route gives both a file's bytes and a folder's listing."""
    return "content-disposition" in response.headers


class AsyncFiles:
    def __init__(self, web: Web, route: str) -> None:
        self._web = web
        self._route = route

    async def read_file(self, path: str) -> bytes:
        async with self._open_file(path) as response:
            return await response.aread()

    async def write_file(self, path: str, content: bytes | str) -> None:
        await self._web.fetch("PUT", self._file_route(path), content=content)

    async def list_files(self, path: str = "") -> list[FileEntry]:
        async with self._web.stream("GET", self._file_route(path)) as response:
            if _is_file(response):
                raise BadRequest(f"{path!r} is a file, not a folder.", "Use read_file.")
            listing = json.loads(await response.aread())
        if listing["truncated"]:
            raise TooLarge(f"{path!r} holds more than one listing can.", "List it from a cell.")
        return [FileEntry(e["name"], e["type"] == "folder", e["size"]) for e in listing["entries"]]

    async def delete_file(self, path: str) -> None:
        await self._web.fetch("DELETE", self._file_route(path))

    async def upload(self, source: str | os.PathLike[str], path: str | None = None) -> None:
        """Copies a local file of any size into the folder, by default under its own name."""
        with open(source, "rb") as file:
            await self._web.fetch("PUT", self._file_route(path or Path(source).name), content=_chunks(file))

    async def download(self, path: str, target: str | os.PathLike[str]) -> None:
        """Copies a file of any size out of the folder. `target` is replaced only by a whole copy."""
        with tempfile.TemporaryDirectory(dir=Path(target).parent) as folder:
            partial = Path(folder, "partial")
            with partial.open("wb") as file:
                async with self._open_file(path) as response:
                    async for chunk in response.aiter_bytes(CHUNK_BYTES):
                        await asyncio.to_thread(file.write, chunk)
            partial.replace(target)

    @asynccontextmanager
    async def _open_file(self, path: str) -> AsyncIterator[httpx.Response]:
        async with self._web.stream("GET", self._file_route(path)) as response:
            if not _is_file(response):
                raise BadRequest(f"{path!r} is a folder, not a file.", "Use list_files.")
            yield response

    def _file_route(self, path: str) -> str:
        # An HTTP library resolves dots itself, which would turn this into a request to some other route.
        if ".." in path.split("/"):
            raise BadRequest(f"The path {path!r} has '..' in it.", "Give a path beneath the working folder.")
        # The server ignores a doubled slash, so an absolute path's first one must be encoded.
        encoded = "%2F" + quote(path[1:]) if path.startswith("/") else quote(path)
        return f"{self._route}/files/{encoded}"


class AsyncWorkspace(AsyncFiles):
    """A named folder that never expires. Its first file or session makes it."""

    def __init__(self, web: Web, name: str) -> None:
        super().__init__(web, f"/v1/workspaces/{check_name(name, 'workspace')}")
        self.name = name

    async def delete(self) -> None:
        """Deletes it with all of its files, or raises `Conflict` while a session uses it."""
        await self._web.fetch("DELETE", self._route)
