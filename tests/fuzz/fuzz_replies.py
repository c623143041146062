"""What a model's endpoint, a foreign Python or a proxy answers, and the cache of vectors."""

import contextlib
import email.message
import io
import json
import math
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import atheris
from choice import fuzz

with atheris.instrument_imports(include=["kernel", "kernelgate"]):
    from kernel import wire
    from kernel.environments import probe, system
    from kernel.model import endpoint, subagent, vectors
    from kernelgate import errors, web

KEY = "the-secret-key"
PATIENCE = endpoint.Patience(timeout_s=60)


def answering(status: int, body: bytes, retry_after: str = "") -> endpoint.Endpoint:
    response: Any = io.BytesIO(body)
    response.status, response.headers = status, email.message.Message()
    response.headers["Retry-After"] = retry_after
    model: Any = endpoint.Endpoint("http://localhost/v1", KEY)
    model._opener = SimpleNamespace(open=lambda request, timeout: response)
    model._post_within = model._exchange  # Without its thread, so that a fault is raised here.
    return model


def check_chat(body: bytes) -> None:
    """Each call can be run, or has its problem named, and can be sent back to the endpoint."""
    with contextlib.suppress(endpoint.EndpointError):
        message = answering(200, body).chat({}, PATIENCE)[0]["message"]
        assert isinstance(subagent._text_of(message), str)
        for given in message["tool_calls"] if isinstance(message.get("tool_calls"), list) else []:
            call = subagent._read_call(given, ["exec"], "spare", [])
            assert isinstance(call.arguments, dict) and (call.problem or call.name == "exec")
            assert isinstance(json.loads(call.echo["function"]["arguments"]), dict)


def check_refusal(data: bytes) -> None:
    """Retry-After on one line, then the body."""
    retry_after, _, body = data.partition(b"\n")
    try:
        answering(429, body, retry_after.decode("latin-1").replace("\r", "")).chat({}, PATIENCE)
    except endpoint.EndpointError as error:
        assert error.pause_s >= 0 and len(str(error)) < 500 and KEY not in str(error)
    else:
        raise AssertionError("a refusal passed for a reply")


def check_embeddings(body: bytes) -> None:
    """Vectors that are accepted can be stored, read back and ranked."""
    with contextlib.suppress(endpoint.EndpointError):
        rows = answering(200, body).embed("model", ["a", "b"], PATIENCE)
        kept = vectors.Vectors.empty("model", rows[0]).extended(["1-0", "2-0"], ["s", "s"], rows, 10**6)
        vectors.save(kept, "/tmp/vectors")
        loaded = vectors.load("/tmp/vectors")
        assert loaded and all(math.isfinite(score) for _, score in loaded.rank(rows[0], None))


def check_vector_file(data: bytes) -> None:
    Path("/tmp/vectors").write_bytes(data)
    if loaded := vectors.load("/tmp/vectors"):
        assert len(loaded.rows) == len(loaded.lengths) == len(loaded.ids)


def check_probe(answer: bytes) -> None:
    sandbox: Any = SimpleNamespace(run=lambda command: answer, system=SimpleNamespace(python="python"))
    with contextlib.suppress(system.Refusal):
        told = probe.probe(sandbox)
        assert all(
            path.startswith("/") and "\n" not in path for path in (told.base, told.scripts, *told.sites)
        )


def check_error_page(body: bytes) -> None:
    error = web.error_from_response(502, body)
    assert isinstance(error, errors.KernelgateError) and isinstance(str(error), str)


def check_wire(text: bytes) -> None:
    """Whatever Python's lenient reader gives, the kernel sends JSON that a strict one takes."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return
    json.loads(wire.encode(value).decode(), parse_constant=int)  # int refuses NaN and Infinity.


fuzz(
    check_chat, check_refusal, check_embeddings, check_vector_file, check_probe, check_error_page, check_wire
)
