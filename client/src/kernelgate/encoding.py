"""Requests as JSON. The server cannot say which request it failed to parse, so none such may be sent."""

import json
from typing import Any

from .errors import BadRequest, TooLarge

MAX_REQUEST_BYTES = 16_000_000
MAX_DEPTH = 64


def _is_long(value: Any) -> bool:
    return isinstance(value, int) and not -(2**63) <= value < 2**63


def answer_with(value: Any) -> dict[str, Any]:
    """The members of an `answer` that give this value."""
    return {"value_json": json.dumps(value)} if _is_long(value) else {"value": value}


def _check(value: Any, depth: int) -> None:
    if _is_long(value):
        raise BadRequest("A whole number does not fit into 64 bits.", "Send it as a string or a float.")
    if not isinstance(value, dict | list | tuple):
        return
    if depth > MAX_DEPTH:
        raise BadRequest(f"A value is nested more than {MAX_DEPTH} levels deep.", "Flatten it.")
    if isinstance(value, dict) and any(isinstance(key, str) and "\0" in key for key in value):
        raise BadRequest("A key has a NUL character in it.", "Remove it.")
    for member in value.values() if isinstance(value, dict) else value:
        _check(member, depth + 1)


def encode(request: dict[str, Any]) -> str:
    _check(request, 1)
    text = json.dumps(request, allow_nan=False, ensure_ascii=False)
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise BadRequest("Some text has half of a surrogate pair in it.", "Send valid Unicode.") from None
    if size > MAX_REQUEST_BYTES:
        raise TooLarge(f"The request is over {MAX_REQUEST_BYTES} bytes.", "Send large data as a file.")
    return text
