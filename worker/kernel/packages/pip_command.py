"""The stand-in for `pip` in a session that has no index. The worker unpacks it as pip/__main__.py.

`pip install` is passed to the worker over a pair of named pipes, which work in every tier. The request is one line
of JSON. The reply is text to show, then a NUL and the exit status.
"""

import argparse
import fcntl
import json
import os
import re
import runpy
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path

_HARMLESS_FLAGS = (
    "--user",
    "--system",
    "--no-cache-dir",
    "--no-input",
    "--no-color",
    "--prefer-binary",
    "--disable-pip-version-check",
    "--no-warn-script-location",
    "--break-system-packages",
    "--no-warn-conflicts",
    "--no-compile",
)
_HARMLESS_OPTIONS = (
    "--progress-bar",
    "--root-user-action",
    "--only-binary",
    "--timeout",
    "--default-timeout",
    "--retries",
)


def _read_requirements(path: str) -> Iterator[str]:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        sys.exit(f"pip: cannot read {path}: {error.strerror}")
    except UnicodeDecodeError:
        sys.exit(f"pip: {path} is not UTF-8; save it in that encoding")
    for line in text.replace("\\\n", " ").splitlines():
        if requirement := re.sub(r"(^|\s)#.*", "", line).strip():
            yield requirement


def _install(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="pip install", allow_abbrev=False)
    parser.add_argument("requirements", nargs="*")
    parser.add_argument("-r", "--requirement", action="append", default=[], metavar="FILE")
    parser.add_argument("-U", "--upgrade", action="store_true")
    parser.add_argument("-q", "--quiet", action="count")
    parser.add_argument("-v", "--verbose", *_HARMLESS_FLAGS, action="count", help="accepted and ignored")
    parser.add_argument(*_HARMLESS_OPTIONS, metavar="VALUE", help="accepted and ignored")
    options, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown:
        sys.exit(
            f"pip: {unknown[0]} cannot be used here. A session's pip takes names with versions, -r, -U and -q; "
            "the operator decides where packages come from"
        )
    requirements = options.requirements + [
        line for path in options.requirement for line in _read_requirements(path)
    ]
    if not requirements:
        sys.exit("pip: name at least one package to install")

    pipes = Path(os.environ["SANDBOX_PIP"])
    with open(pipes / "request", "wb") as request:
        fcntl.flock(request, fcntl.LOCK_EX)
        with open(pipes / "reply", "r+b", buffering=0) as reply:
            # The first newline ends whatever an interrupted pip left half written.
            message = {"requirements": requirements, "upgrade": options.upgrade, "quiet": bool(options.quiet)}
            request.write(b"\n" + json.dumps(message).encode() + b"\n")
            request.flush()
            while True:
                text, ended, status = reply.read(65536).partition(b"\0")
                sys.stdout.buffer.write(text)
                sys.stdout.flush()
                if ended:
                    return int(status or reply.read(1))


def _run_other(arguments: list[str]) -> int:
    """Commands that only look, such as list and show, go to the real pip."""
    if arguments[:1] == ["uninstall"]:
        sys.exit(
            "pip: packages cannot be removed from a session; install another version, or start a new session"
        )
    sys.path[:] = [path for path in sys.path if not os.path.isdir(os.path.join(path, "kernelgate_kernel"))]
    if PathFinder.find_spec("pip") is None:
        os.execvp("uv", ["uv", "pip", *arguments])
    sys.modules.pop("pip", None)
    os.environ["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
    runpy.run_module("pip", run_name="__main__", alter_sys=True)
    return 0


def main(arguments: list[str]) -> int:
    pairs = zip(["", *arguments], arguments, strict=False)
    words = (word for before, word in pairs if not word.startswith("-") and before not in _HARMLESS_OPTIONS)
    command = next(words, None)
    if command != "install":
        return _run_other(arguments)
    arguments.remove(command)
    try:
        return _install(arguments)
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
