"""All that reads a cell's code or a command without running it. None may raise, whatever the text."""

import ast
import os
import shlex
import sys
from unittest import mock

import atheris
from choice import fuzz
from IPython.core.interactiveshell import InteractiveShell

sys.modules["kernel.channel"] = mock.Mock()  # It loads a library that only a sandbox has.
with atheris.instrument_imports(include=["kernel", "kernelgate.rllm"]):
    from kernel import cursor, loop, plain, policy, registry
    from kernel.policy import command_line
    from kernelgate.rllm import shortcut, stateless

os.environ["IPYTHONDIR"] = "/tmp/ipython"
SHELL = InteractiveShell.instance()
PLAIN = plain.PlainCells(SHELL)
OPERATOR = {"preset": "codebox", "imports": ["os"], "commands": ["rm"], "patterns": ["secret"]}


def text_of(data: bytes) -> str:
    return data.decode(errors="replace")


def check_policy(data: bytes) -> None:
    fields = {"code": text_of(data), "operator": OPERATOR, "rules": ["saved_tool"]}
    report = policy.check(registry.Query(SHELL, fields, None))
    assert len(report["problems"]) <= policy.MAX_PROBLEMS
    assert ("refusal" in report) == any(problem["rule"] != "syntax" for problem in report["problems"])


def check_plain(data: bytes) -> None:
    """IPython is the judge of the short way round its transformers."""
    if source := PLAIN.source(text_of(data)):
        assert source == SHELL.transform_cell(text_of(data))


def check_command(data: bytes) -> None:
    text = text_of(data)
    for words in command_line.split_commands(text):
        assert set(command_line.requirements(words)) <= set(words)
        assert len(command_line.programs(words)) <= len(words)
    # No argument, however odd, hides the program that it is given to.
    assert command_line.programs(command_line.split_commands(shlex.join(["rm", text]))[0]) == ["rm"]


def check_cursor(data: bytes) -> None:
    code = text_of(data)
    cursor.ends_in_plain_string(code)
    loop.starts_tasks(code)
    if found := cursor.find_method(code, len(code) - len(data) % 3, {"text": "a"}):
        assert found[0].isidentifier()


def check_rewriting(data: bytes) -> None:
    """What rLLM's tool makes of a cell is still Python."""
    code = text_of(data)
    for rewritten in (shortcut.as_program(code), stateless.allow_return(code)):
        if rewritten not in (None, code):
            ast.parse(rewritten)
    stateless.as_object(code)


fuzz(check_policy, check_plain, check_command, check_cursor, check_rewriting)
