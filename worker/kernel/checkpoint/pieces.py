"""Sends a stream to the worker in pieces. For one that is stored already, it sends only the digest.

The other end is worker/checkpoint/variables.c.
"""

import array
import ctypes
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

_PIECE_BYTES = 256 * 1024
_OWN_PIECE_BYTES = 16 * 1024  # Smaller buffers share a piece with their neighbours.
_DIGEST_BYTES = 16
_GREETING = struct.Struct("<QI")  # The seed, and how many digests follow.
_SIZE = struct.Struct("<I")

_library = ctypes.CDLL(str(Path(__file__).parent.with_name("libdigest.so")))
_library.digest_spans.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_uint64, ctypes.c_void_p]
_library.digest_spans.restype = None


def _cut(buffers: Iterable[Any]) -> Iterator[memoryview]:
    """A large buffer is cut from its own start, so its pieces stay the same whatever comes before it."""
    small = bytearray()
    for buffer in buffers:
        view = memoryview(buffer).cast("B") if memoryview(buffer).nbytes else memoryview(b"")
        if small and (len(view) >= _OWN_PIECE_BYTES or len(small) + len(view) > _PIECE_BYTES):
            yield memoryview(small)
            small = bytearray()
        if len(view) < _OWN_PIECE_BYTES:
            small += view
        else:
            yield from (view[at : at + _PIECE_BYTES] for at in range(0, len(view), _PIECE_BYTES))
    if small:
        yield memoryview(small)


def _digests(pieces: list[memoryview], seed: int) -> list[bytes]:
    # ctypes itself gives the address only of a writable buffer. This is room for a Py_buffer, which starts
    # with the address.
    held = (ctypes.c_size_t * 16)()
    spans = array.array("L")
    for piece in pieces:
        ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(piece), held, 0)
        spans.extend((held[0], len(piece)))
        ctypes.pythonapi.PyBuffer_Release(held)
    out = ctypes.create_string_buffer(len(pieces) * _DIGEST_BYTES)
    _library.digest_spans(spans.buffer_info()[0], len(pieces), seed, out)
    return _split(out.raw)


def _split(digests: bytes) -> list[bytes]:
    return [digests[at : at + _DIGEST_BYTES] for at in range(0, len(digests), _DIGEST_BYTES)]


def _read(source: IO[bytes], size: int) -> bytes:
    data = source.read(size)
    if len(data) < size:
        raise BrokenPipeError
    return data


def send(source: IO[bytes], sink: IO[bytes], buffers: Iterable[Any]) -> int:
    """Returns the stream's length."""
    seed, count = _GREETING.unpack(_read(source, _GREETING.size))
    stored = set(_split(_read(source, count * _DIGEST_BYTES)))
    pieces = list(_cut(buffers))
    digests = _digests(pieces, seed) if stored else [b""] * len(pieces)
    for piece, digest in zip(pieces, digests, strict=True):
        if digest in stored:
            sink.write(_SIZE.pack(0) + digest)
        else:
            sink.write(_SIZE.pack(len(piece)))
            sink.write(piece)
    return sum(map(len, pieces))
