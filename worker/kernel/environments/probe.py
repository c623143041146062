"""Asks an environment's Python about itself, in a sandbox. The answer is checked like any other input."""

import json
import re
from dataclasses import dataclass
from typing import Any

from .system import Refusal, Sandbox

# Old Pythons must get far enough to say that they are.
_PROBE = """
import sys
if sys.version_info < (3, 10):
    sys.exit("it is Python %d.%d, and 3.10 is the oldest that can" % sys.version_info[:2])
import importlib.metadata, json, os, platform, site, sysconfig
if sys.implementation.name != "cpython" or sysconfig.get_config_var("Py_GIL_DISABLED"):
    sys.exit("it is not an ordinary build of CPython")
libc, libc_version = platform.libc_ver()
if libc != "glibc":
    sys.exit("its C library is not glibc. Use an image of Debian or Ubuntu in place of Alpine's")
base = os.path.join(sys.base_prefix, "bin", "python%d.%d" % sys.version_info[:2])
sites = [*filter(None, os.environ.get("PYTHONPATH", "").split(":")), *site.getsitepackages()]
print("\\n" + json.dumps({
    "version": platform.python_version(),
    "glibc": libc_version,
    "base": os.path.realpath(base if os.path.exists(base) else sys.executable),
    "scripts": os.path.dirname(sys.executable),
    "sites": [path for path in sites if os.path.isdir(path)],
    "installed": [[found.metadata["Name"], found.version] for found in importlib.metadata.distributions()],
}))
"""
_PATH = r"/[^\x00-\x1f]*"


@dataclass
class Interpreter:
    version: str
    glibc: str
    base: str  # The interpreter itself, outside any virtual environment.
    scripts: str
    sites: list[str]
    installed: dict[str, str]  # Versions, by name.

    @property
    def minor_version(self) -> str:
        return ".".join(self.version.split(".")[:2])


def probe(sandbox: Sandbox) -> Interpreter:
    answer = sandbox.run([sandbox.system.python, "-s", "-B", "-c", _PROBE])
    try:
        told = json.loads(answer)
        return Interpreter(
            version=_matched(r"3\.\d\d\.\d{1,3}[a-z0-9+]{0,8}", told["version"]),
            glibc=_matched(r"2\.\d{1,3}(\.\d+)?", told["glibc"]),
            base=_matched(_PATH, told["base"]),
            scripts=_matched(_PATH, told["scripts"]),
            sites=[_matched(_PATH, path) for path in told["sites"]],
            installed=_read_installed(told["installed"]),
        )
    except (ValueError, KeyError, TypeError, RecursionError):
        raise Refusal(f"{sandbox.system.python} did not answer as a Python would") from None


def _matched(pattern: str, value: Any) -> str:
    if match := re.fullmatch(pattern, value, re.ASCII):
        return match[0]
    raise ValueError(value)


def _read_installed(pairs: list[list[object]]) -> dict[str, str]:
    """The first of each name counts. One whose version is not of the usual form counts as missing."""
    found: dict[str, str] = {}
    for name, version in pairs:
        is_named = isinstance(name, str) and re.fullmatch(
            r"[A-Za-z0-9]([\w.-]{0,98}[A-Za-z0-9])?", name, re.ASCII
        )
        usual = r"\d{1,9}(\.\d{1,9}){0,5}((a|b|rc)\d{1,9})?(\.post\d{1,9})?(\.dev\d{1,9})?(\+[a-z0-9]{1,40})?"
        if is_named and isinstance(version, str) and re.fullmatch(usual, version, re.ASCII):
            found.setdefault(re.sub(r"[-_.]+", "_", str(name)).lower(), version)
    return found
