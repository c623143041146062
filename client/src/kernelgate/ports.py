"""URLs that open a session's ports."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from .web import Web, check_name


@dataclass(frozen=True)
class Port:
    """Whoever has `url` can use the server on `port`. `expires_at` is in Unix milliseconds."""

    id: str
    port: int
    expires_at: int
    url: str = field(repr=False)

    @property
    def http_options(self) -> dict[str, Any]:
        """For `httpx.Client(**options)`. Browsers resolve the names beneath localhost, but not every system does."""
        parts = urlsplit(self.url)
        if parts.scheme != "http" or not (parts.hostname or "").endswith(".localhost"):
            return {"base_url": self.url}
        local = parts.netloc.partition(".")[2]
        return {"base_url": f"http://{local}", "headers": {"Host": parts.netloc}, "trust_env": False}


class AsyncPorts:
    _web: Web
    _route: str

    async def open_port(self, port: int, *, expires_in_s: float | None = None) -> Port:
        """Makes a new URL for a server that listens in the session, or will."""
        body = {"port": port} if expires_in_s is None else {"port": port, "expires_in_s": expires_in_s}
        grant = json.loads(await self._web.fetch("POST", f"{self._route}/ports", json=body))
        return Port(grant["id"], grant["port"], grant["expires_at"], grant["url"])

    async def ports(self) -> list[dict[str, Any]]:
        """The `id`, `port` and times of each live URL. The URLs themselves are not kept."""
        return list((await self._web.get_json(f"{self._route}/ports"))["ports"])

    async def revoke_port(self, port: Port | str) -> None:
        """Ends a URL, given as `open_port` made it or by its id, and the connections that use it."""
        grant = port.id if isinstance(port, Port) else port
        await self._web.fetch("DELETE", f"{self._route}/ports/{check_name(grant, 'grant')}")
