"""Forking through each door, and the manual's examples."""

import subprocess
import sys

import pytest
from e2e.cli.conftest import kernelgate  # noqa: F401 - a fixture.
from e2e.fork.steps import GENERATOR
from e2e.mcp.wire import MODERN, Wire
from harness import ROOT, new_id
from harness.process import clean_environment
from kernelgate import Client


@pytest.fixture
def token(stack):
    return stack.make_token(new_id())["token"]


def test_the_python_client(stack, token):
    with Client(stack.url, token) as client, client.session() as session:
        session.run(GENERATOR)
        session.mark("start")
        session.run("next(rows)")
        copies = session.fork("try", live=True, count=2, mark="start")
        assert [(c.name, c.exact, c.run("next(rows)").text) for c in copies] == [
            ("try-1", True, "1"),
            ("try-2", True, "1"),
        ]
        plain = session.fork()
        assert not plain.exact and [entry.name for entry in plain.skipped] == ["rows"]
        session.pause()
        with pytest.warns(UserWarning, match="paused"):
            assert not session.fork(live=True).exact


def test_the_command_line(stack, token, kernelgate):  # noqa: F811
    def command(*words):
        return kernelgate(*words, env={"KERNELGATE_URL": stack.url, "KERNELGATE_TOKEN": token})

    assert command("run", "--session", "s", "-c", GENERATOR).returncode == 0
    assert command("fork", "s", "--live", "--count", "2", "--into", "c").stdout == "Forked s into c-1, c-2.\n"
    assert command("run", "--session", "c-2", "-c", "print(next(rows))").stdout == "1\n"
    command("pause", "s")
    said = command("fork", "s", "--live").stdout
    assert "went through a checkpoint" in said and "Not kept: rows" in said
    for words, complaint in (["--count", "some"], "number of copies"), (["--mark", "none"], "mark"):
        refused = command("fork", "s", *words)
        assert refused.returncode != 0 and complaint in refused.stderr


@pytest.mark.parametrize("live", [True, False])
def test_an_agent_makes_several_copies(stack, token, live):
    mcp = Wire(stack, MODERN, token)
    mcp.call("execute_code", code=f"{GENERATOR}; x = 1")
    made = mcp.call("fork_session", count=2, live=live)["structuredContent"]
    assert made["exact"] is live and len(made["sessions"]) == 2
    for name in made["sessions"]:
        assert mcp.value("x, 'rows' in dir()", session=name) == f"(1, {live})"


def run_python(stack, token, *arguments):
    settings = {"KERNELGATE_URL": stack.url, "KERNELGATE_TOKEN": token, "PYTHONPATH": ROOT / "client/src"}
    printed = subprocess.check_output(
        [sys.executable, *arguments], env=clean_environment(settings), text=True
    )
    assert stack.http_as(token).get("/v1/sessions").json()["sessions"] == []
    return printed.splitlines()


def test_the_tree_search_finds_the_steps_that_help(stack, token):
    printed = run_python(stack, token, ROOT / "examples/tree_search.py")
    assert len(printed) == 6 and "mask" in printed[3] and "rolling" in printed[-1], printed
