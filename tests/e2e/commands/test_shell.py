"""`kernelgate shell`, on a real terminal and on pipes."""

import fcntl
import os
import select
import struct
import subprocess
import termios

import pytest
from harness import BINARY, TIMEOUT_S, new_id, wait_until
from harness.terminal import Terminal


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": []})


def command(stack, *words):
    return [BINARY, "shell", "--url", stack.url, "--token", stack.token, *words]


class Console(Terminal):
    """The user's side of a terminal in which the command runs."""

    def __init__(self, stack, *words):
        self.master, self.slave = os.openpty()
        self.resize(100, 30)
        self.modes = termios.tcgetattr(self.slave)
        ends = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        self.process = subprocess.Popen(["setsid", "--ctty", *command(stack, *words)], **ends)
        self.output, self._seen = bytearray(), 0
        self.expect(r"\$ ")

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)

    def resize(self, cols, rows):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, cols, 0, 0))

    def receive(self, timeout=TIMEOUT_S):
        if not select.select([self.master], [], [], max(timeout, 0))[0]:
            raise TimeoutError
        self.output += os.read(self.master, 65536)

    def type(self, keys):
        os.write(self.master, keys.encode())


def test_it_passes_keys_and_sizes_and_gives_back_the_terminal_and_the_exit_code(stack):
    name = new_id()
    with Console(stack, name) as console:
        assert f"Started the session {name}".encode() in console.output
        assert console.run("stty size") == "30 100"
        console.resize(120, 40)
        wait_until(lambda: console.run("stty size") == "40 120", "the new size")
        console.type("sh -c 'echo as\"\"leep; exec sleep 600'\n")
        console.expect("asleep")
        console.type("\x03")
        console.expect(r"\$ ")
        console.type("exit 7\n")
        assert console.process.wait(TIMEOUT_S) == 7
        assert termios.tcgetattr(console.slave) == console.modes


def test_leaving_keeps_the_shell_and_a_broken_connection_is_mended(start_stack):
    stack = start_stack({"launcher.preload": []})
    with Console(stack, "s") as console:
        console.run("x=kept")
        console.type("\x1d")
        assert console.process.wait(TIMEOUT_S) == 0
    with Console(stack, "s") as console:
        assert console.run("echo $x") == "kept"
        stack.gateway.kill()
        console.expect("connection broke")
        stack.gateway.start()
        console.expect("Connected again")
        assert console.run("echo $x again") == "kept again"
        assert console.output.count(b"<<kept\r\n") == 1
        stack.connect().request("pause", session="s")
        console.expect("The session was paused")
        assert console.process.wait(TIMEOUT_S) == 137


@pytest.mark.parametrize("piped", [True, False])
def test_other_input_runs_in_a_shell_of_its_own(stack, session, tmp_path, piped):
    script = tmp_path / "script"
    script.write_text("echo [$x] $((6 * 7))\n(exit 5)")
    with Terminal(stack.gateway, session.name) as main, script.open() as file:
        main.run("x=main")
        given = {"input": script.read_bytes()} if piped else {"stdin": file}
        done = subprocess.run(command(stack, session.name), capture_output=True, timeout=TIMEOUT_S, **given)
        assert (done.returncode, b"[] 42\r\n" in done.stdout) == (5, True)
        assert main.run("echo $x") == "main"


@pytest.mark.parametrize(("words", "said"), [(["a/b"], "1 to 64"), (["s", "--token", "wrong"], "token")])
def test_a_refusal_is_one_line(stack, words, said):
    done = subprocess.run(command(stack, *words), capture_output=True, text=True, input="", timeout=TIMEOUT_S)
    assert done.returncode == 255 and said in done.stderr and done.stderr.count("\n") == 1
