"""Packages' names, and the operator's lists of them. worker/packages/requirement.c has the same rules."""

import fnmatch
import re
from collections.abc import Sequence


def normalize(requirement: str) -> str:
    """The name that it begins with, as indexes compare names."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.*-]", requirement.strip())[0]).lower()


def project_of_file(name: str) -> str | None:
    """None unless it is a wheel or a source archive."""
    match = re.fullmatch(
        r"([\w.]+)-[\w.!+-]+\.whl|([\w.-]+)-\d[\w.!+-]*\.(?:tar\.\w+|tgz|zip)", name, re.ASCII
    )
    return normalize(match[1] or match[2]) if match else None


def refusal_of(name: str, allow: Sequence[str], deny: Sequence[str]) -> str | None:
    """Completes "the package NAME, which ..."."""

    def listed(patterns: Sequence[str]) -> bool:
        return any(fnmatch.fnmatchcase(name, normalize(pattern)) for pattern in patterns)

    if listed(deny):
        return "packages.deny forbids"
    return "is not in packages.allow" if allow and not listed(allow) else None
