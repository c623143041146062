"""Runs the cases in tests/cases through any door. Their format is in tests/cases/README.md."""

import json
import re
import time
from dataclasses import dataclass, field

from .process import ROOT


@dataclass
class Seen:
    """What a door's client saw of one cell."""

    status: str = ""
    stdout: str = ""
    stderr: str = ""
    result: dict | None = None
    displays: list = field(default_factory=list)
    ename: str | None = None
    traceback: list = field(default_factory=list)


def load_cases(name):
    document = json.loads((ROOT / "tests/cases" / name).read_text())
    return {case["id"]: case for case in (document if isinstance(document, list) else document["cases"])}


def plain(text):
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


def check_case(case, run_cell):
    """`run_cell(code, answers, interrupt)` gives a Seen. It calls `interrupt(send)`, if given, once the cell starts."""
    for cell in case["cells"]:
        interrupt = _after(cell["interrupt_after_s"]) if "interrupt_after_s" in cell else None
        seen = run_cell(cell["code"], cell.get("answers", []), interrupt)
        for key, expected in cell["expect"].items():
            assert _holds(key, expected, seen), (
                f"{key}={expected!r:.300} for {cell['code']!r}: {seen!r:.3000}"
            )


def _after(seconds):
    def interrupt(send):
        time.sleep(seconds)  # The case prescribes the delay; there is no event to wait for.
        send()

    return interrupt


def _holds(key, expected, seen):
    if key == "status":
        return {"crashed": "error"}.get(seen.status, seen.status) == expected
    if key == "result":
        return (seen.result and seen.result.get("text/plain")) == expected
    if key == "displays":
        return len(seen.displays) == expected
    if key == "mimes":
        return all(any(mime in bundle for bundle in [*seen.displays, seen.result or {}]) for mime in expected)
    if key == "traceback_has":
        return expected in plain("\n".join(seen.traceback))
    if key.endswith("_has"):
        return expected in plain(getattr(seen, key.removesuffix("_has")))
    return getattr(seen, key) == expected


def check_case_in(session, case):
    """Through the native socket."""

    def run_cell(code, answers, interrupt):
        execution = session.start(code)
        if interrupt:
            session.wait("started", execution=execution)
            interrupt(lambda: session.request("interrupt"))
        outcome = session.finish(execution, answers)
        error = outcome.error or {}
        displays = [display["data"] for display in outcome.displays]
        return Seen(
            outcome.status,
            outcome.stdout,
            outcome.stderr,
            outcome.bundle,
            displays,
            error.get("ename"),
            error.get("traceback", []),
        )

    check_case(case, run_cell)
