"""The bytes on the control socket: a 4-byte size, a 1-byte kind, then JSON that strict parsers accept."""

import base64
import datetime
import enum
import json
import math
import numbers
import re
import struct
from collections.abc import Iterator, Mapping

HEAD = struct.Struct("<IB")
MAX_MESSAGE_BYTES = 16_000_000
MAX_OUTPUT_BYTES = 32_000_000
MAX_COMM_BUFFERS = 10_000
MAX_DEPTH = 56  # The protocol allows 64, and doors wrap what they pass on.

_SURROGATE = re.compile("[\ud800-\udfff]")
_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"))


class Kind(enum.IntEnum):
    """The worker parses a MESSAGE. The others it validates and passes on as events."""

    MESSAGE = 0
    DISPLAY = 1
    RESULT = 2
    CLEAR = 3
    ERROR = 4
    COMM = 5


def encode(value: object) -> bytes:
    """Any value as JSON. What JSON cannot hold is replaced, so that nothing around it is lost."""
    text = _ENCODER.encode(_plain(value, []))
    try:
        return text.encode()
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", text).encode()


def _plain(value: object, parents: list[int]) -> object:
    if value is None or isinstance(value, (str, bool)):
        return value
    if isinstance(value, (int, numbers.Integral)):
        return _integer(int(value))
    if isinstance(value, (float, numbers.Real)):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, (bytes, bytearray, memoryview)):
        return base64.b64encode(bytes(value)).decode()
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if len(parents) >= MAX_DEPTH or id(value) in parents:
        return "..."
    parents = [*parents, id(value)]
    if isinstance(value, Mapping):
        return {str(key).replace("\0", "\ufffd"): _plain(item, parents) for key, item in value.items()}
    if isinstance(value, (list, tuple, set, frozenset, range, Iterator)):
        return [_plain(item, parents) for item in value]
    to_list = getattr(type(value), "tolist", None)  # Arrays, and numpy's booleans.
    return _plain(to_list(value), parents) if to_list else repr(value)


def _integer(value: int) -> object:
    if -(2**63) <= value < 2**63:
        return value
    return float(value) if value.bit_length() < 1024 else None
