"""Which gateway to talk to: the one given, the one in the environment, or the local `kernelgate up`."""

import json
import os
from pathlib import Path
from urllib.parse import urlsplit

DEFAULT_URL = "http://127.0.0.1:8787"


def _state_folder() -> Path:
    if given := os.environ.get("KERNELGATE_STATE_DIR"):
        return Path(given).expanduser()
    if os.name == "posix" and os.geteuid() == 0:
        return Path("/var/lib/kernelgate")
    return Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser() / "kernelgate"


def _local_up() -> dict[str, str]:
    try:
        return dict(json.loads((_state_folder() / "up.json").read_bytes()))
    except (OSError, ValueError):
        return {}


def is_local(url: str) -> bool:
    """A proxy that the environment names could not reach such a server, and must not see its token."""
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


def find_server(url: str | None, token: str | None) -> tuple[str, str | None]:
    url = (url or os.environ.get("KERNELGATE_URL", "")).rstrip("/")
    token = token or os.environ.get("KERNELGATE_TOKEN")
    if url and not url.startswith(("http://", "https://")):
        raise ValueError(f"The gateway's address must start with http:// or https://, unlike {url!r}.")
    if url and token:
        return url, token
    local = _local_up()
    url = url or local.get("url", DEFAULT_URL)
    # The local token goes to the local server alone.
    return url, token or (local.get("token") if local.get("url") == url else None)
