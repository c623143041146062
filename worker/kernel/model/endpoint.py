"""An OpenAI-compatible endpoint. `doctor` runs this file too, so it imports only the standard library."""

import contextlib
import functools
import http.client
import json
import math
import queue
import ssl
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

_MAX_REPLY_BYTES = 32_000_000
_MAX_DIMENSIONS = 8192
_FIRST_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 60.0
_SHORTEST_KEY = 8  # A shorter one is a placeholder, such as "none", and would be found in ordinary words.


class EndpointError(Exception):
    """Its text is for the user, and so holds neither the address nor the key."""

    def __init__(self, text: str, status: int = 0, *, may_pass: bool = False, pause_s: float = 0) -> None:
        super().__init__(text)
        self.status, self.may_pass, self.pause_s = status, may_pass, pause_s


@dataclass
class Patience:
    timeout_s: float  # For each try.
    tries: int = 1
    deadline: float = math.inf  # For all of them, on the monotonic clock.
    on_retry: Callable[[str], None] | None = None


class Endpoint:
    def __init__(self, url: str, key: str) -> None:
        self._url, self._key = urlsplit(url), key.strip()

    def chat(self, request: dict[str, Any], patience: Patience) -> tuple[dict[str, Any], int]:
        """The first choice, which has a `message`, and the tokens used: 0 if the endpoint does not say."""
        reply = self._post("chat/completions", request, patience)
        try:
            choice, usage = reply["choices"][0], reply.get("usage")
            if isinstance(choice["message"], dict):
                tokens = usage.get("total_tokens") if isinstance(usage, dict) else 0
                return choice, tokens if isinstance(tokens, int) and 0 < tokens < 2**40 else 0
        except (LookupError, TypeError):
            pass
        raise EndpointError(f"The model's endpoint sent no message.{_explanation(reply)}")

    def embed(self, model: str, texts: list[str], patience: Patience) -> list[list[float]]:
        reply = self._post("embeddings", {"model": model, "input": texts}, patience)
        with contextlib.suppress(LookupError, TypeError, AttributeError, OverflowError):
            vectors = [
                item["embedding"] for item in sorted(reply["data"], key=lambda one: one.get("index", 0))
            ]
            if len(vectors) == len(texts) and all(
                0 < len(vector) == len(vectors[0]) <= _MAX_DIMENSIONS
                and isinstance(vector, list)
                and math.isfinite(sum(vector))
                for vector in vectors
            ):
                return vectors
        raise EndpointError(f"The model's endpoint did not send a vector for each text.{_explanation(reply)}")

    def _post(self, route: str, request: dict[str, Any], patience: Patience) -> Any:
        body = json.dumps(request, ensure_ascii=False).encode(errors="replace")
        tries = 0
        while True:
            try:
                return self._post_within(
                    route, body, min(patience.timeout_s, patience.deadline - time.monotonic())
                )
            except EndpointError as error:
                pause_s = max(error.pause_s, _FIRST_PAUSE_S * 2**tries)
                tries += 1
                is_too_long = pause_s > min(_LONGEST_PAUSE_S, patience.deadline - time.monotonic())
                if not error.may_pass or tries >= patience.tries or is_too_long:
                    raise
                if patience.on_retry:
                    patience.on_retry(f"{error} Trying again in {pause_s:g} s.")
                time.sleep(pause_s)

    def _post_within(self, route: str, body: bytes, timeout_s: float) -> Any:
        """In a thread, since a socket's timeout covers neither a name's look-up nor a reply that trickles."""
        outcomes: queue.SimpleQueue[Any] = queue.SimpleQueue()
        timeout_s = max(timeout_s, 0.001)

        def exchange() -> None:
            try:
                outcomes.put(self._exchange(route, body, timeout_s + 1))
            except EndpointError as error:
                outcomes.put(error)

        threading.Thread(target=exchange, daemon=True).start()
        try:
            outcome = outcomes.get(timeout=timeout_s)
        except queue.Empty:
            raise EndpointError(f"The model's endpoint did not answer within {timeout_s:.3g} s.") from None
        if isinstance(outcome, EndpointError):
            raise outcome
        return outcome

    @functools.cached_property
    def _opener(self) -> urllib.request.OpenerDirector:
        """It follows no redirect, which would take the key to another server."""
        opener = urllib.request.OpenerDirector()
        if self._url.hostname not in ("localhost", "127.0.0.1", "::1"):
            opener.add_handler(urllib.request.ProxyHandler())
        opener.add_handler(urllib.request.HTTPHandler())
        if self._url.scheme == "https":
            opener.add_handler(urllib.request.HTTPSHandler(context=ssl.create_default_context()))
        opener.add_handler(urllib.request.UnknownHandler())
        return opener

    def _exchange(self, route: str, body: bytes, timeout_s: float) -> Any:
        url = self._url._replace(path=f"{self._url.path.rstrip('/')}/{route}").geturl()
        headers = {"Content-Type": "application/json", "User-Agent": "kernelgate"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        deadline, content = time.monotonic() + timeout_s, bytearray()
        try:
            with self._opener.open(urllib.request.Request(url, body, headers), timeout=timeout_s) as response:
                while time.monotonic() < deadline and (chunk := response.read1(1 << 20)):
                    content += chunk
                    if len(content) > _MAX_REPLY_BYTES:
                        raise EndpointError("The model's endpoint sent a reply that is too large.")
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            # Not str(cause), which can quote a header or the address.
            detail = getattr(cause, "strerror", None) or type(cause).__name__
            raise EndpointError(
                f"The model's endpoint cannot be reached ({detail}).", may_pass=True
            ) from None
        try:
            reply = json.loads(self._without_key(content.decode(errors="replace")))
        except (ValueError, RecursionError):
            reply = None
        if response.status != 200:
            raise _refusal(response.status, reply, response.headers.get("Retry-After", ""))
        if not isinstance(reply, dict):
            raise EndpointError(
                "The model's endpoint sent something other than a JSON object.", may_pass=True
            )
        return reply

    def _without_key(self, text: str) -> str:
        if len(self._key) >= _SHORTEST_KEY:
            escaped = json.dumps(self._key)[1:-1]
            for spelling in (escaped, escaped.replace("/", "\\/")):
                text = text.replace(spelling, "[the key]")
        return text


def _explanation(reply: Any) -> str:
    error = reply.get("error", reply) if isinstance(reply, dict) else None
    text = error.get("message") if isinstance(error, dict) else error
    return f" It said: {' '.join(text.split())[:300].rstrip('.')}." if isinstance(text, str) else ""


def _refusal(status: int, reply: Any, retry_after: str) -> EndpointError:
    if status in (401, 403):  # What it says of a wrong key often quotes a part of it.
        return EndpointError(f"The model's endpoint refused model.api_key (status {status}).", status)
    if status == 500 and "too large" in _explanation(reply):  # llama.cpp's answer to a long text.
        status = 413
    what = (
        "limits the rate of requests"
        if status == 429
        else "failed"
        if status >= 500
        else "refused the request"
    )
    return EndpointError(
        f"The model's endpoint {what} (status {status}).{_explanation(reply)}",
        status,
        may_pass=status in (408, 429) or status >= 500,
        pause_s=int(retry_after[:9]) if retry_after.isdecimal() else 0,
    )


class Chat:
    """One model. Servers differ in what they call the limit on a reply's length, so it learns that."""

    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self._endpoint, self._model, self._limit_name = endpoint, model, "max_tokens"

    def reply(
        self, request: dict[str, Any], max_tokens: int, patience: Patience
    ) -> tuple[dict[str, Any], int]:
        try:
            return self._endpoint.chat(
                {"model": self._model, self._limit_name: max_tokens, **request}, patience
            )
        except EndpointError as error:
            if self._limit_name != "max_tokens" or "max_completion_tokens" not in str(error):
                raise
        self._limit_name = "max_completion_tokens"
        return self.reply(request, max_tokens, patience)


def try_models(url: str, key: str, chat: str, embeddings: str, timeout_s: float) -> int:
    """For `doctor`: prints what it found, and returns an exit status."""
    endpoint, patience, found, setting = Endpoint(url, key), Patience(timeout_s), [], "model.chat"
    tool = {"name": "add", "description": "Adds.", "parameters": {"type": "object", "properties": {}}}
    request = {
        "messages": [{"role": "user", "content": "Say yes."}],
        "tools": [{"type": "function", "function": tool}],
    }
    try:
        if chat:
            Chat(endpoint, chat).reply(request, 16, patience)
            found.append(f"{chat} answers a request with tools")
        setting = "model.embeddings"
        if embeddings:
            [vector] = endpoint.embed(embeddings, ["a test"], patience)
            found.append(f"{embeddings} gives vectors of {len(vector)} numbers")
    except EndpointError as error:
        print(f"{error} Check model.url, model.api_key and {setting}.", end="")
        return 1
    print("; ".join(found), end="")
    return 0
