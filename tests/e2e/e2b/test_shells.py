"""Terminals, streamed input and bash cells through E2B's Python SDK."""

from concurrent.futures import ThreadPoolExecutor

import e2b
import pytest
from e2b_code_interpreter import Sandbox
from harness import new_id, wait_until


def read_until(handle, text):
    seen = b""
    for _, _, output in handle:
        seen += output
        if text in seen:
            return seen
    raise AssertionError(f"{text!r} is not in {seen!r}")


def test_a_terminal(sandbox):
    pty = sandbox.pty
    terminal = pty.create(e2b.PtySize(rows=30, cols=100), cwd="/workspace", envs={"WHO": "me"})
    pty.send_stdin(
        terminal.pid, b"echo $(stty size) $WHO $TERM $PWD $(python -c 'import pandas; print(7)')\n"
    )
    read_until(terminal, b"30 100 me xterm-256color /workspace 7")
    terminal.disconnect()

    again = pty.connect(terminal.pid)
    pty.resize(terminal.pid, e2b.PtySize(rows=5, cols=200))
    pty.stream_input(terminal.pid, ["sh -c 'stty ", b"size; exec sleep 600'\n"])
    read_until(again, b"5 200")
    last = pty.connect(terminal.pid)
    pty.send_stdin(terminal.pid, b"\x03")
    read_until(last, b"$ ")
    last = pty.connect(terminal.pid)
    pty.send_stdin(terminal.pid, b"exit\n")
    with pytest.raises(e2b.CommandExitException) as ended:
        last.wait()
    assert ended.value.exit_code == 130

    other = pty.create(e2b.PtySize(rows=24, cols=80))
    assert (pty.kill(other.pid), pty.kill(other.pid)) == (True, False)


def test_streamed_input(sandbox):
    counter = sandbox.commands.run("wc -c", background=True, stdin=True)
    sandbox.commands.stream_input(counter.pid, [bytes(3_000_000), "", "é"])
    sandbox.commands.close_stdin(counter.pid)
    assert counter.wait().stdout == "3000002\n"
    with pytest.raises(e2b.NotFoundException):
        sandbox.commands.stream_input(counter.pid, ["late"])


def bash(sandbox, code, **options):
    execution = sandbox.run_code(
        code, **({"language": "bash"} if "context" not in options else {}), **options
    )
    return "".join(execution.logs.stdout), "".join(execution.logs.stderr), execution.error


def test_bash_cells_share_a_shell_and_the_sandboxs_files(sandbox):
    sandbox.files.write("/tmp/note", "shared")
    assert bash(sandbox, "mkdir d; cd d; declare -a x=(1 2); twice() { echo $1$1; }") == ("", "", None)
    assert bash(sandbox, "cat /tmp/note - <<END\n $PWD ${x[1]}\nEND\ntwice '{x}' >&2; cat") == (
        "shared /home/user/d 2\n",
        "{x}{x}\n",
        None,
    )
    assert bash(sandbox, "printenv GREETING", envs={"GREETING": "it's\nonce"})[0] == "it's\nonce\n"
    assert bash(sandbox, "printenv GREETING")[0] == "hello\n"
    text = ">>> 1\n... 2\nIn [1]: \f\u2028\n"
    assert bash(sandbox, f"cat <<END\n{text}END")[0] == text
    assert bash(sandbox, "") == ("", "", None)
    assert sandbox.run_code("import os; os.getcwd()").text == "/home/user"


def test_bash_outlasts_errors_and_timeouts(sandbox):
    error = bash(sandbox, "x=kept; (exit 3)")[2]
    assert (error.name, error.value) == ("ExitStatus", "3")
    assert "syntax error" in bash(sandbox, "if then")[1]

    def give_up(_):
        raise TimeoutError

    for code in "sleep 600; x=lost", "spin() { while :; do :; done; }; spin; sleep 600; x=lost":
        with pytest.raises(TimeoutError):
            bash(sandbox, f"echo started; {code}", on_stdout=give_up)
        assert bash(sandbox, "echo $x") == ("kept\n", "", None)
    assert bash(sandbox, "exit 4")[2].value == "4"
    output, notes, _ = bash(sandbox, "echo ${x:-new}")
    assert output == "new\n" and "last shell has ended" in notes


def test_bash_starts_in_a_kernel_with_many_open_files(sandbox):
    assert not sandbox.run_code("files = [open('/dev/null') for _ in range(1100)]").error
    assert sandbox.run_code("echo ran", language="bash").logs.stdout == ["ran\n"]


def test_a_bash_context(sandbox):
    context = sandbox.create_code_context(language="bash", cwd="/home/user/place")
    bash(sandbox, "x=1", context=context)
    assert bash(sandbox, "echo $x $PWD", context=context)[0] == "1 /home/user/place\n"
    assert [each.language for each in sandbox.list_code_contexts()] == ["python", "bash"]
    sandbox.restart_code_context(context)
    assert bash(sandbox, "echo ${x:-gone}", context=context)[0] == "gone\n"


def test_the_policy_covers_bash_cells_and_terminals(start_stack):
    stack = start_stack({"policy.forbidden_commands": ["rm"], "launcher.preload": []})
    with Sandbox.create(api_url=stack.url, sandbox_url=stack.url, api_key=f"e2b_{stack.token}") as sandbox:
        with pytest.raises(e2b.SandboxException, match="rm is forbidden"):
            bash(sandbox, "true\nrm x")
        with pytest.raises(e2b.SandboxException, match="Terminals are off"):
            sandbox.pty.create(e2b.PtySize(rows=24, cols=80))


def test_a_key_that_may_only_watch_cannot_read_a_terminal(stack, sandbox):
    key = stack.make_token("operator", ["watch"])["token"]
    watcher = Sandbox.connect(sandbox.sandbox_id, timeout=1, api_key=f"e2b_{key}")
    watcher.commands.connect(sandbox.commands.run("sleep 600", background=True).pid).disconnect()
    with pytest.raises(e2b.SandboxException, match="needs the scope 'execute'"):
        watcher.pty.connect(sandbox.pty.create(e2b.PtySize(rows=24, cols=80)).pid)


def test_an_approval_has_commands_and_input_in_its_details_and_not_its_headline(stack):
    user = new_id()
    key = stack.make_token(user, ["execute", "watch"], approval=True)["token"]
    person = stack.http_as(stack.make_token(user)["token"])

    def approve(headline, shown, action, *arguments, **options):
        result = pool.submit(action, *arguments, **options)
        [prompt] = wait_until(lambda: person.get("/v1/prompts").json()["prompts"], "the approval")
        answer = {"prompt": prompt["prompt"], "value": True}
        person.post(f"/v1/sessions/{prompt['session']}/answer", json=answer).raise_for_status()
        assert prompt["headline"] == headline
        assert [text for text in shown if text not in str(prompt["details"])] == []
        return result.result()

    with Sandbox.create(api_key=f"e2b_{key}") as sandbox, ThreadPoolExecutor() as pool:
        commands, start = sandbox.commands, "Run this command?"
        options = {"envs": {"KEY": "hidden"}, "cwd": "/tmp"}
        cat = approve(
            start,
            ["cat -u", "hidden", "/tmp"],
            commands.run,
            "cat -u",
            background=True,
            stdin=True,
            **options,
        )
        approve(
            f"Give this input to command {cat.pid}?", ["hunter2"], commands.send_stdin, cat.pid, "hunter2"
        )
        approve(start, ["bash", "hidden", "/tmp"], sandbox.pty.create, e2b.PtySize(24, 80), **options)
