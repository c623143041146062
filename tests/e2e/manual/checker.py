"""What can be known of a block without running it."""

import ast
import functools
import importlib
import json
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

import tomllib
from e2e.manual.blocks import blocks_of, prose_of
from harness import BINARY, ROOT, TIMEOUT_S
from harness.process import clean_environment

_RUNNABLE = {"run": {"sh", "python"}, "run as a cell": {"python"}, "run as a server": {"sh"}}


class Fault(Exception):
    pass


def _require(condition, message):
    if not condition:
        raise Fault(message)


@functools.cache
def _kernelgate(*words, variable=None):
    """What it prints. Only for `--help` and `settings`, which talk to no server."""
    environment = clean_environment(dict([variable]) if variable else None)
    done = subprocess.run(
        [BINARY, *words], env=environment, capture_output=True, text=True, timeout=TIMEOUT_S
    )
    _require(done.returncode == 0, done.stderr.strip())
    return done.stdout


def _check_flags(command, *words):
    if command.startswith("-"):
        return
    known = re.findall(r"(?<![\w-])--?[a-z][a-z-]*", _kernelgate(command, "--help"))
    for word, value in zip(words, [*words[1:], ""], strict=False):
        if flag := re.match(r"--?[a-z][a-z-]*", word):
            _require(flag[0] in known, f"`kernelgate {command} --help` has no {flag[0]}")
        if word == "--set":
            _kernelgate("settings", "--in-force", "--set", value)


def _commands(script):
    """The words of each simple command."""
    script = re.sub(r"(?ms)<<-?'?(\w+)'?([^\n]*)\n.*?^\1$", r"\2", script)
    script = re.sub(r"(?m)(^|\s)#.*", "", script).replace("\\\n", " ")
    lexer = shlex.shlex(script, posix=True, punctuation_chars="();|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    commands = [[]]
    for word in lexer:
        if word and not word.strip("();|&\n"):
            commands.append([])
        else:
            commands[-1].append(word)
    return commands


def _check_command(words):
    for word in words:
        if name := re.match(r"(KERNELGATE_\w+)=", word):
            _check_variable(name[1], word[name.end() :])
    if "--" in words and "kernelgate" in words[words.index("--") :]:
        words = words[words.index("--") + 1 :]
    while words and (words[0] in ("sudo", "-u") or re.match(r"\w+=", words[0])):
        words = words[2:] if words[0] == "-u" else words[1:]
    if len(words) > 1 and Path(words[0]).name == "kernelgate":
        _check_flags(*words[1:])
    if words[:1] == ["make"]:
        rules = "".join(path.read_text() for path in [ROOT / "Makefile", *(ROOT / "mk").rglob("*.mk")])
        for target in (word for word in words[1:] if re.fullmatch(r"[a-z][\w-]*", word)):
            _require(re.search(rf"(?m)^{target}:", rules), f"make has no target {target}")
    for word in words:
        if re.fullmatch(r"(\./)?(examples|deploy|tools|tests)/[\w./-]+", word):
            _require((ROOT / word).exists(), f"the repository has no {word}")


def _check_variable(name, value):
    """Only its name, since the value is often a stand-in."""
    try:
        _kernelgate("settings", "--in-force", variable=(name, value))
    except Fault as fault:
        _require("unknown" not in str(fault).lower() and "not a setting" not in str(fault), str(fault))


def _check_sh(block):
    parsed = subprocess.run(["bash", "-n"], input=block.text, capture_output=True, text=True)
    _require(parsed.returncode == 0, parsed.stderr.strip())
    for words in _commands(block.text):
        _check_command(words)


def _check_python(block):
    if block.marked("run") == "run as a cell":
        return  # It may have magics.
    for node in ast.walk(ast.parse(block.text)):
        if isinstance(node, ast.ImportFrom) and node.module == "kernelgate":
            for alias in node.names:
                _require(
                    hasattr(importlib.import_module("kernelgate"), alias.name),
                    f"no {alias.name} in the client",
                )


def _check_host_config(value):
    """The flags with which an MCP host is told to start kernelgate."""
    if isinstance(value, dict):
        if Path(str(value.get("command"))).name == "kernelgate":
            _check_flags(*value["args"])
        for member in value.values():
            _check_host_config(member)


def _check_toml(block):
    _check_host_config(tomllib.loads(block.text))
    if not (block.mark or "").startswith("not run"):
        with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
            print(block.text, file=file, flush=True)
            _kernelgate("settings", "--in-force", "--config", file.name)


_CHECKS = {
    "sh": _check_sh,
    "python": _check_python,
    "toml": _check_toml,
    "json": lambda block: _check_host_config(json.loads(block.text)),
}


def _lines(text):
    return "".join(f"\n{line.strip()}" for line in text.splitlines() if line.strip()) + "\n"


def _check_mark(block):
    needs_none = block.mark is None and block.language in ("toml", "json")
    _require(block.is_marked or needs_none, "nothing tests this block")
    if how := block.marked("run"):
        _require(block.language in _RUNNABLE[how], f"`{how}` is for {' or '.join(sorted(_RUNNABLE[how]))}")
        _require(how != "run as a server" or block.output, "show what a server prints once it is ready")
    if source := block.marked("source"):
        _require(
            _lines(block.text) in _lines((ROOT / source).read_text()), f"{source} does not have these lines"
        )
    if test := block.marked("test"):
        path, name = test.split("::")
        _require(f"def {name}(" in (ROOT / path).read_text(), f"{path} has no test {name}")


def faults_of(page):
    """A line for each block that is wrong, or that nothing tests."""
    faults = []
    for block in blocks_of(page):
        try:
            _check_mark(block)
            _CHECKS.get(block.language, lambda _: None)(block)
        except (Fault, SyntaxError, ValueError, OSError) as fault:
            faults.append(f"{block}: {fault}")
    prose = prose_of(page)
    for match in re.finditer(r"(?m)(?<=\n\n) {4}\S|^ *(```|~~~)", prose):
        line = prose.count("\n", 0, match.start()) + 1
        faults.append(f"{page.name}:{line}: put this block between two lines of ```, and name its language")
    return faults
