"""The operator's sources of packages, as the index reads them: indexes, folders and pages of links.

They are found in the variables and files that uv would read, so both installers look in the same places.
"""

import base64
import datetime
import html.parser
import json
import os
import re
import ssl
import sys
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urljoin, urlsplit

from .names import normalize, project_of_file

_PUBLIC_INDEX = "https://pypi.org/simple"
_ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"
_MAX_PAGE_BYTES = 64_000_000
_HOURS = {"h": 1, "d": 24, "w": 168}


class UpstreamError(Exception):
    """Its text is for the session, and so holds no address."""


@dataclass
class File:
    name: str
    url: str
    sha256: str = ""
    requires_python: str = ""
    yanked: str | None = None
    has_metadata: bool = False
    uploaded: str = ""

    def __post_init__(self) -> None:
        """Raises TypeError or ValueError for a value from a JSON page that our own page could not hold."""
        "".join([self.sha256, self.requires_python, self.yanked or "", self.uploaded]).encode()


class Sources:
    def __init__(self, find_links: list[str], *, offline: bool) -> None:
        settings = _uv_settings()
        self._logins: dict[str, str] = {}
        self._links = [self._add(place) for place in [*find_links, *settings.get("find-links", [])]]
        self._indexes = [] if offline else [self._add(*index) for index in _indexes(settings)]
        self._first_only = "unsafe" not in os.environ.get(
            "UV_INDEX_STRATEGY", settings.get("index-strategy", "")
        )
        self._cutoff = _parse_cutoff(
            str(os.environ.get("UV_EXCLUDE_NEWER", settings.get("exclude-newer", "")))
        )
        insecure = [*os.environ.get("UV_INSECURE_HOST", "").split(), *settings.get("allow-insecure-host", [])]
        self._opener = _make_opener(self._logins, [host.rpartition("://")[2] for host in insecure])
        self.has_several = self._first_only and len(self._indexes) > 1

    def _add(self, place: str, name: str = "") -> str:
        """Returns its address without the user and password, which go only to that address's own server."""
        if "://" not in place:
            return Path(place).absolute().as_uri()
        parts = urlsplit(place)
        prefix = "UV_INDEX_" + re.sub(r"\W", "_", name).upper()
        user = os.environ.get(f"{prefix}_USERNAME", unquote(parts.username or ""))
        password = os.environ.get(f"{prefix}_PASSWORD", unquote(parts.password or ""))
        if user or password:
            self._logins[_origin(place)] = "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
        return _without_login(place)

    def files_of(self, project: str) -> dict[str, File]:
        listed: list[File] = []
        for index in self._indexes:
            listed += self._read_page(f"{index.rstrip('/')}/{project}/")
            if listed and self._first_only:
                break
        linked = [file for place in self._links for file in self._read_page(place)]
        files: dict[str, File] = {}
        for file in linked + listed:
            if project_of_file(file.name) == normalize(project) and self._is_old_enough(file):
                files.setdefault(file.name, file)
        return files

    def open(self, url: str, accept: str = "*/*") -> tuple[IO[bytes], Any, str] | None:
        """Its content, its headers and its address after redirects; None if it is not there."""
        request = urllib.request.Request(url, headers={"Accept": accept, "User-Agent": "kernelgate"})
        for tries_left in (2, 1, 0):
            try:
                response = self._opener.open(request, timeout=float(os.environ.get("UV_HTTP_TIMEOUT", "60")))
                return response, response.headers, response.url
            except urllib.error.HTTPError as error:
                error.close()
                if error.code in (404, 410):
                    return None
                if error.code < 500 or not tries_left:
                    raise UpstreamError(f"the operator's index answered with status {error.code}") from None
            except (OSError, ValueError) as error:
                cause = getattr(error, "reason", error)
                if isinstance(cause, FileNotFoundError):
                    return None
                if not tries_left:
                    detail = getattr(cause, "strerror", None) or type(cause).__name__
                    raise UpstreamError(f"the worker cannot reach the operator's index ({detail})") from None
        return None

    def _read_page(self, url: str) -> list[File]:
        is_local = url.startswith("file:")
        if is_local and (folder := Path(unquote(urlsplit(url).path))).is_dir():
            if not (folder / "index.html").exists():
                return [File(path.name, path.as_uri()) for path in sorted(folder.iterdir())]
            url = (folder / "index.html").as_uri()
        if not (opened := self.open(url, _ACCEPT)):
            return []
        with opened[0] as content:
            text = content.read(_MAX_PAGE_BYTES + 1)
        if len(text) > _MAX_PAGE_BYTES:
            raise UpstreamError("the page at the operator's index is too large")
        is_json = opened[1].get_content_type().endswith("json")
        files = (
            _parse_json(text, opened[2])
            if is_json
            else _Links(text.decode(errors="replace"), opened[2]).files
        )
        # A page from the network must not name the worker's own files.
        return [file for file in files if is_local or file.url.startswith(("http://", "https://"))]

    def _is_old_enough(self, file: File) -> bool:
        if self._cutoff is None or file.url.startswith("file:"):
            return True
        return bool(file.uploaded) and _parse_time(file.uploaded) < self._cutoff


def _uv_settings() -> dict[str, Any]:
    path = Path("/etc/uv/uv.toml")
    if not path.is_file():
        return {}
    if sys.version_info < (3, 11):
        raise UpstreamError(
            "the worker's Python is too old to read uv.toml; the operator can set packages.index_url"
        )
    import tomllib

    settings = tomllib.loads(path.read_text())
    return {**settings, **settings.get("pip", {})}


def _indexes(settings: dict[str, Any]) -> list[tuple[str, str]]:
    """Addresses with their names, in the order in which uv asks them: the default one last."""

    def from_variables(*names: str) -> list[tuple[str, str]]:
        words = [word for name in names for word in os.environ.get(name, "").split()]
        matches = [re.match(r"([\w.-]+)=(.*)", word) for word in words]
        return [
            (match[2], match[1]) if match else (word, "") for word, match in zip(words, matches, strict=True)
        ]

    tables = [table for table in settings.get("index", []) if not table.get("explicit")]
    extras = from_variables("UV_INDEX", "UV_EXTRA_INDEX_URL")
    extras += [(table["url"], table.get("name", "")) for table in tables if not table.get("default")]
    extras += [(url, "") for url in settings.get("extra-index-url", [])]
    defaults = from_variables("UV_DEFAULT_INDEX", "UV_INDEX_URL")
    defaults += [(table["url"], table.get("name", "")) for table in tables if table.get("default")]
    return [*extras, defaults[0] if defaults else (settings.get("index-url", _PUBLIC_INDEX), "")]


def _parse_time(text: str) -> datetime.datetime:
    moment = datetime.datetime.fromisoformat(re.sub(r"\.\d+", "", text).replace("Z", "+00:00"))
    return moment if moment.tzinfo else moment.replace(tzinfo=datetime.timezone.utc)


def _parse_cutoff(text: str) -> datetime.datetime | None:
    try:
        if span := re.fullmatch(r"(?:pt?)?(\d+) ?(h|d|w)(?:ours?|ays?|eeks?)?", text.lower()):
            hours = int(span[1]) * _HOURS[span[2]]
            return datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(hours=hours)
        return _parse_time(text) if text else None
    except (ValueError, OverflowError):
        raise UpstreamError("the worker's UV_EXCLUDE_NEWER must be a date, or hours, days or weeks") from None


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.hostname}:{parts.port or (443 if parts.scheme == 'https' else 80)}"


def _without_login(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl()


def _make_opener(logins: dict[str, str], insecure_hosts: list[str]) -> urllib.request.OpenerDirector:
    checked = ssl.create_default_context()
    unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
    if certificate := os.environ.get("SSL_CLIENT_CERT"):
        checked.load_cert_chain(certificate)
        unchecked.load_cert_chain(certificate)

    class Secure(urllib.request.HTTPSHandler):
        def https_open(self, request: urllib.request.Request) -> Any:
            parts = urlsplit(request.full_url)
            is_trusted = parts.hostname in insecure_hosts or parts.netloc in insecure_hosts
            handler = urllib.request.HTTPSHandler(context=unchecked if is_trusted else checked)
            return handler.https_open(request)

    class Login(urllib.request.BaseHandler):
        def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
            if login := logins.get(_origin(request.full_url)):
                request.add_unredirected_header("Authorization", login)
            return request

        https_request = http_request

    proxies = urllib.request.getproxies()
    if "all" in proxies:
        proxies = {"http": proxies["all"], "https": proxies["all"], **proxies}
    return urllib.request.build_opener(urllib.request.ProxyHandler(proxies), Secure(context=checked), Login())


def _parse_json(text: bytes, base: str) -> list[File]:
    return [
        File(
            name=entry["filename"],
            url=_without_login(urljoin(base, entry["url"])),
            sha256=entry.get("hashes", {}).get("sha256") or "",
            requires_python=entry.get("requires-python") or "",
            yanked=("" if entry["yanked"] is True else entry["yanked"]) if entry.get("yanked") else None,
            has_metadata=bool(entry.get("core-metadata") or entry.get("dist-info-metadata")),
            uploaded=entry.get("upload-time") or "",
        )
        for entry in json.loads(text)["files"]
    ]


class _Links(html.parser.HTMLParser):
    def __init__(self, text: str, base: str) -> None:
        super().__init__()
        self.files: list[File] = []
        self._base = base
        self.feed(text)

    def handle_starttag(self, tag: str, attributes: list[tuple[str, str | None]]) -> None:
        values = {name: value or "" for name, value in attributes}
        if tag == "base":
            self._base = urljoin(self._base, values.get("href", ""))
        if tag != "a" or "href" not in values:
            return
        url = urljoin(self._base, values["href"])
        parts = urlsplit(url)
        self.files.append(
            File(
                name=unquote(parts.path.rpartition("/")[2]),
                url=_without_login(url),
                sha256=parts.fragment.partition("sha256=")[2],
                requires_python=values.get("data-requires-python", ""),
                yanked=values.get("data-yanked"),
                has_metadata="data-core-metadata" in values or "data-dist-info-metadata" in values,
                uploaded=values.get("data-upload-time", ""),
            )
        )
