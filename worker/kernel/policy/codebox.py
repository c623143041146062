"""CodeBox-AI's five rules. Its users match on the messages, so these are its words, and each rule stops at one hit."""

import ast
import itertools
import re
from collections.abc import Callable

from .lists import Hits
from .scan import Scan, parse

_COMMANDS = {"pip", "conda", "jupyter", "python", "pytest", "black", "flake8", "mypy", "curl", "wget"}
_BUILTINS = {"eval", "exec", "globals", "locals", "compile", "__import__"}
_MODULES = {"sys", "subprocess", "multiprocessing", "socket", "pickle", "marshal", "shelve", "pty", "pdb"}
_DUNDER = re.compile(r"(?<![\!%])__\w+__")
_BLOCKED_PACKAGES = {
    *(
        "ansible",
        "azure",
        "boto3",
        "cffi",
        "code",
        "crypto",
        "cryptography",
        "ctypes",
        "cx-freeze",
        "distutils",
    ),
    *(
        "django",
        "docker",
        "fabric",
        "fastapi",
        "flask",
        "ftplib",
        "google-cloud",
        "ipdb",
        "kubernetes",
        "mmap",
    ),
    *("paramiko", "pdb", "pexpect", "psutil", "puppet", "py2exe", "pycdlib", "pycrypto", "pyinstaller"),
    *("pyrasite", "pyshell", "pywin32", "rpdb", "salt", "sh", "shellingham", "smtplib", "socketserver"),
    *("tornado", "twisted", "win32api", "win32com", "winreg"),
}
_MINIMUMS = {
    "pillow": "9.0.0",
    "numpy": "1.22.2",
    "requests": "2.31.0",
    "pandas": "1.4.0",
    "tensorflow": "2.11.1",
    "torch": "1.13.1",
    "urllib3": "1.26.5",
    "scipy": "1.10.0",
}
_REQUIREMENT = re.compile(r"\s*([\w.-]+)\s*(?:\[[^]]*\])?([^;]*)")
_CLAUSE = re.compile(
    r"(===?|~=|!=|<=?|>=?|=)v?(\d{1,9}(?:\.\d{1,9})*)(\.\*|(?:\.?(?:a|b|rc|post|dev)\d*)*(?:\+[\w.]+)?)"
)


def _lines(scan: Scan) -> list[str]:
    return scan.code.replace("\r\n", "\n").split("\n")


def _python_lines(scan: Scan) -> list[str]:
    return ["" if line.lstrip().startswith(("!", "%")) else line for line in _lines(scan)]


def _shell_commands(scan: Scan) -> Hits:
    for number, line in enumerate(_lines(scan), 1):
        words = line.lstrip()[1:].split()
        if line.lstrip().startswith("!") and words and words[0] not in _COMMANDS:
            yield number, f"Shell command not allowed: {words[0]}"


def _on_nodes(refuse: Callable[[ast.AST], str | None]) -> Callable[[Scan], Hits]:
    def rule(scan: Scan) -> Hits:
        try:
            tree = parse("\n".join(_python_lines(scan)))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            yield getattr(error, "lineno", None), f"Invalid Python syntax: {error}"
            return
        for node in ast.walk(tree):
            if message := refuse(node):
                yield getattr(node, "lineno", None), message

    return rule


def _refuse_call(node: ast.AST) -> str | None:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in _BUILTINS:
        return f"Forbidden function call: {node.func.id}"
    return None


def _refuse_import(node: ast.AST) -> str | None:
    modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
    if isinstance(node, ast.ImportFrom) and node.module:
        modules = [node.module]
    return next((f"Forbidden import: {name}" for name in modules if name.split(".")[0] in _MODULES), None)


def _patterns(scan: Scan) -> Hits:
    for number, line in enumerate(_python_lines(scan), 1):
        if _DUNDER.search(line):
            yield number, f"Forbidden pattern found: {_DUNDER.pattern}"


def _packages(scan: Scan) -> Hits:
    for line, requirement in scan.installs:
        if not (match := _REQUIREMENT.match(requirement)):
            continue
        name, specifier = match[1], "".join(match[2].split())
        canonical = re.sub(r"[-_.]+", "-", name).lower()
        if canonical in _BLOCKED_PACKAGES:
            yield line, f"Package {name} is blocked for security reasons"
        elif canonical in _MINIMUMS and (message := _refuse_versions(name, specifier, _MINIMUMS[canonical])):
            yield line, message


def _release(version: str) -> list[int]:
    return ([int(part) for part in version.split(".")] + [0, 0])[:3]


def _refuse_versions(name: str, specifier: str, minimum: str) -> str | None:
    if not specifier:
        return None
    clauses = [match for clause in specifier.split(",") if (match := _CLAUSE.fullmatch(clause))]
    if len(clauses) <= specifier.count(","):
        return f"Invalid version specification for {name}: {specifier!r}"
    least = _release(minimum)
    advice = f"Must satisfy: >={minimum}"
    for operator, version, suffix in (clause.groups() for clause in clauses):
        if operator.startswith("=") and suffix != ".*":
            too_old = _release(version) < least
            return f"Version {version}{suffix} of {name} is not allowed. {advice}" if too_old else None
    floors = [_release(clause[2]) for clause in clauses if clause[1][0] in ">~="]
    if floors and max(floors) >= least:
        return None
    # An installer takes the newest version allowed, so a low floor is harmless. CodeBox refuses one only where
    # the minimum is a patch release, and we do the same; a ceiling below the minimum it overlooks, and we do not.
    ceilings = [(_release(clause[2]), clause[1] == "<=") for clause in clauses if clause[1][0] == "<"]
    capped = any(ceiling < (least, True) for ceiling in ceilings)
    if capped or (floors and least[2] > 0):
        return (
            f"Version {specifier} of {name} would allow versions below minimum required ({minimum}). {advice}"
        )
    return None


def _first(rule: Callable[[Scan], Hits]) -> Callable[[Scan], Hits]:
    return lambda scan: itertools.islice(rule(scan), 1)


RULES = {
    "jupyter_commands": _first(_shell_commands),
    "dangerous_builtins": _first(_on_nodes(_refuse_call)),
    "dangerous_imports": _first(_on_nodes(_refuse_import)),
    "dangerous_patterns": _first(_patterns),
    "package_installation": _first(_packages),
}
