"""The HTTP routes: listings and files."""

from __future__ import annotations

import json
import re
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Any

import httpx

from .discovery import is_local
from .errors import BadRequest, ConnectionFailed, KernelgateError, error_from_json

_CODES = {401: "unauthorized", 403: "forbidden", 404: "not_found", 413: "too_large", 429: "rate_limited"}


def error_from_response(status: int, body: bytes | bytearray) -> KernelgateError:
    try:
        return error_from_json(json.loads(body)["error"])
    except (ValueError, KeyError, TypeError, AttributeError):
        # A proxy's own error page.
        code = _CODES.get(status, "unavailable" if status >= 500 else "bad_request")
        return error_from_json({"code": code, "message": f"The server answered with HTTP status {status}."})


def check_name(name: str, kind: str) -> str:
    """It goes into a URL, where other characters could lead to another route."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise BadRequest(f"{name!r} is not a {kind}'s name.", "Use 1 to 64 letters, digits, _ or -.")
    return name


class Web:
    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self._url = url
        self._headers = headers
        self.closed = False
        self._singles: list[httpx.AsyncClient] = []
        self._idle_singles: list[httpx.AsyncClient] = []

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        """The system's authorities, which the WebSocket trusts; httpx would use only certifi's."""
        return ssl.create_default_context()

    @cached_property
    def _client(self) -> httpx.AsyncClient:
        return self._new_client()

    def _new_client(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(
            headers=self._headers,
            # No limit on reading: a write may wait for a person's approval.
            timeout=httpx.Timeout(None, connect=10),
            verify=self._trust,
            trust_env=not is_local(self._url),
        )

    @asynccontextmanager
    async def stream(
        self, method: str, path: str, client: httpx.AsyncClient | None = None, **options: Any
    ) -> AsyncIterator[httpx.Response]:
        try:
            async with (client or self._client).stream(method, self._url + path, **options) as response:
                if not response.is_success:
                    raise error_from_response(response.status_code, await response.aread())
                yield response
        except httpx.TransportError as error:
            raise ConnectionFailed(f"The request to {self._url} failed: {error!r}") from error

    async def fetch(self, method: str, path: str, **options: Any) -> bytes:
        async with self.stream(method, path, **options) as response:
            return await response.aread()

    async def post_apart(self, path: str, body: bytes) -> bytes:
        """For hundreds of slow calls at once. In one shared pool, httpx would scan every connection for each."""
        if self.closed:
            raise ConnectionFailed("The client was closed.")
        if not self._idle_singles:
            self._singles.append(self._new_client())
            self._idle_singles.append(self._singles[-1])
        client = self._idle_singles.pop()
        try:
            headers = {"Content-Type": "application/json"}
            return await self.fetch("POST", path, client=client, content=body, headers=headers)
        finally:
            self._idle_singles.append(client)

    async def get_json(self, path: str, **params: str) -> Any:
        return json.loads(await self.fetch("GET", path, params=params))

    async def get_pages(self, path: str, member: str) -> list[Any]:
        page = await self.get_json(path)
        items = list(page[member])
        while page.get("next"):
            page = await self.get_json(path, after=page["next"])
            items += page[member]
        return items

    async def get_incarnation(self, session: str) -> str:
        return str((await self.get_json(f"/v1/sessions/{check_name(session, 'session')}"))["incarnation"])

    async def close(self) -> None:
        self.closed = True
        if "_client" in vars(self):
            await self._client.aclose()
        for client in self._singles:
            await client.aclose()
