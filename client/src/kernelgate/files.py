"""The files of a session or a workspace, for asyncio."""

from __future__ import annotations

import asyncio
import json
import os
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from stat import S_IXUSR
from typing import Any, BinaryIO
from urllib.parse import quote

import httpx

from .errors import BadRequest, TooLarge
from .folders import Contents, for_each, join, scan, warn
from .models import FileEntry
from .web import Web, check_name

CHUNK_BYTES = 1 << 20


async def _chunks(file: BinaryIO) -> AsyncIterator[bytes]:
    while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
        yield chunk


def _is_file(response: httpx.Response) -> bool:
    """One route gives both a file's bytes and a folder's listing."""
    return "content-disposition" in response.headers


def _plain(folder: str) -> str:
    return "" if folder in (".", "./") else folder.rstrip("/") or folder


def _beneath(folder: str, name: str) -> str:
    """To the routes, a first part of "~" is the top itself, and not a file or folder of that name."""
    return join(folder or ("~" if name.partition("/")[0] == "~" else ""), name)


async def _save(response: httpx.Response, target: Path, *, executable: bool = False) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        partial = Path(folder, "partial")
        partial.touch(0o777 if executable else 0o666)
        with partial.open("wb") as file:
            async for chunk in response.aiter_bytes(CHUNK_BYTES):
                await asyncio.to_thread(file.write, chunk)
        partial.replace(target)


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
        return [FileEntry(e["name"], e["type"] == "folder", e["size"]) for e in await self._list(path)]

    async def _list(self, path: str) -> list[dict[str, Any]]:
        async with self._web.stream("GET", self._file_route(path)) as response:
            if _is_file(response):
                raise BadRequest(f"{path!r} is a file, not a folder.", "Use read_file.")
            listing = json.loads(await response.aread())
        if listing["truncated"]:
            raise TooLarge(f"{path!r} holds more than one listing can.", "List it from a cell.")
        return list(listing["entries"])

    async def delete_file(self, path: str) -> None:
        await self._web.fetch("DELETE", self._file_route(path))

    async def upload(
        self, source: str | os.PathLike[str], path: str | None = None, *, exclude: Sequence[str] = ()
    ) -> None:
        """Copies a local file or a whole folder in, by default under its own name.

        `exclude` has patterns, such as ".git" or "*.pyc", for the names and paths to leave out of a folder.
        """
        if os.path.isdir(source):
            name = Path(os.path.abspath(source)).name
            await self._upload_folder(Path(source), _plain(name if path is None else path), exclude)
        else:
            mode = {"executable": "true"} if os.stat(source).st_mode & S_IXUSR else {}
            await self._upload_file(Path(source), path or Path(source).name, **mode)

    async def download(
        self, path: str, target: str | os.PathLike[str], *, exclude: Sequence[str] = ()
    ) -> None:
        """Copies a file or a whole folder out, as `target`. A file is replaced only by a whole copy."""
        async with self._web.stream("GET", self._file_route(path)) as response:
            if _is_file(response):
                return await _save(response, Path(target))
        await self._download_folder(_plain(path), Path(target), exclude)

    async def _upload_file(self, source: Path, path: str, **params: str) -> dict[str, Any]:
        with open(source, "rb") as file:
            reply = await self._web.fetch("PUT", self._file_route(path), content=_chunks(file), params=params)
        return dict(json.loads(reply))

    async def _upload_folder(self, source: Path, path: str, exclude: Sequence[str]) -> None:
        contents = await asyncio.to_thread(scan, source, exclude)
        not_executable = []

        async def upload(name: str) -> None:
            if name not in contents.executables:
                await self._upload_file(source / name, _beneath(path, name))
            elif (
                not (await self._upload_file(source / name, _beneath(path, name), executable="true"))["mode"]
                & S_IXUSR
            ):
                not_executable.append(name)

        async def make_folder(folder: str) -> None:
            await self._web.fetch("POST", self._file_route(folder), json={"folder": True})

        await for_each(contents.files, upload)
        await for_each(filter(None, (_beneath(path, name) for name in contents.empty_folders)), make_folder)
        contents.warn_of_others()
        warn("The server is too old to make these executable", not_executable)

    async def _download_folder(self, path: str, target: Path, exclude: Sequence[str]) -> None:
        contents = Contents(exclude)
        for folder in contents.folders:
            for entry in await self._list(_beneath(path, folder)):
                # The session's code chose the name, and on Windows a backslash or a drive would lead elsewhere.
                is_plain = Path(entry["name"]).name == entry["name"] != ".."
                contents.add(folder, entry["name"], entry["type"] if is_plain else "other", entry["mode"])
        for folder in contents.folders:
            (target / folder).mkdir(parents=True, exist_ok=True)

        async def download(name: str) -> None:
            async with self._open_file(_beneath(path, name)) as response:
                await _save(response, target / name, executable=name in contents.executables)

        await for_each(contents.files, download)
        contents.warn_of_others()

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
