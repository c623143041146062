import json
import re
import signal
import subprocess
import sys

import pexpect
import pytest
from harness import BINARY, ROOT, TIMEOUT_S, new_id
from harness.process import clean_environment

PNG = b"\x89PNG"


@pytest.fixture
def env(stack):
    return {"KERNELGATE_URL": stack.url, "KERNELGATE_TOKEN": stack.token}


@pytest.fixture
def run(kernelgate, env):
    return lambda *words, **options: kernelgate("run", *words, env=env, **options)


@pytest.fixture
def terminal(env, tmp_path):
    started = []

    def start(*words):
        arguments = ["run", *map(str, words)]
        started.append(
            pexpect.spawn(
                str(BINARY), arguments, TIMEOUT_S, cwd=tmp_path, env=clean_environment(env), encoding="utf-8"
            )
        )
        return started[-1]

    yield start
    for child in started:
        child.close(force=True)


def notebook(*sources):
    cells = [{"cell_type": "code", "source": source, "outputs": [], "metadata": {}} for source in sources]
    return {"nbformat": 4, "cells": [{"cell_type": "markdown", "source": "# Not code"}, *cells]}


def test_output_that_cannot_be_written_is_a_failure(env):
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [BINARY, "run", "-c", "print(1)"],
            stdout=full,
            stderr=subprocess.PIPE,
            env=clean_environment(env),
            timeout=TIMEOUT_S,
        )
    assert result.returncode != 0 and b"No space left" in result.stderr


def test_a_script_knows_its_name(run, tmp_path):
    script = tmp_path / 'Zoë\'s "job".py'
    script.write_text("import pathlib\nme = pathlib.Path(__file__)\nprint(me.name, me.parent == me.cwd())")
    assert run(script).stdout == f"{script.name} True\n"


def test_the_example_reads_asks_and_saves_its_plot(run, tmp_path):
    result = run(ROOT / "examples/stocks.py", input="nothing\nmsft\n")
    assert result.returncode == 0, result.stderr
    assert "rows of Stocks.csv" in result.stdout
    assert result.stderr.count("Which column shall I plot?") == 2
    assert [path.name for path in tmp_path.iterdir()] == ["stocks-1.png"]
    assert (tmp_path / "stocks-1.png").read_bytes().startswith(PNG)


def test_the_example_says_when_a_csv_has_no_numbers(run, tmp_path):
    (tmp_path / "sales.csv").write_text("day;sold\n1;2\n")
    result = run(ROOT / "examples/stocks.py", "--upload", "sales.csv")
    assert result.returncode == 1 and "commas between its columns" in result.stderr


def test_an_output_with_no_text_or_image_is_mentioned(run):
    result = run("-c", "display({'text/html': '<hr>'}, raw=True)")
    assert (result.returncode, result.stdout) == (0, "") and "needs a browser" in result.stderr


def test_ctrl_c_keeps_the_examples_variables(terminal, run):
    child = terminal(ROOT / "examples/stocks.py")
    child.expect("Choose one")
    child.sendintr()
    child.expect(r"--session (\S+)")
    session = child.match[1]
    child.expect(pexpect.EOF)
    assert child.wait() == 130
    assert run("--session", session, "-c", "'MSFT' in summary").stdout == "True\n"


def test_a_secret_is_not_echoed(terminal):
    child = terminal("-c", "from getpass import getpass\nprint(len(getpass('Key: ')), input('Name: '))")
    child.expect("Key: ")
    child.sendline("hunter2")
    child.expect("Name: ")
    assert "hunter2" not in child.before
    child.sendline("Zoë")
    child.expect("Zoë\r\n7 Zoë")


def test_each_kind_of_prompt_reads_standard_input_until_it_ends(run):
    code = (
        "print([ask_user('n', kind='number'), ask_user('ok', kind='confirm'),"
        " ask_user('some', ['a', 'b', 'c'], kind='multi'), ask_user('name', default='x')])\ninput()"
    )
    result = run("-c", code, input="many\r\n3\r\nyes\r\n1, c\r\n\r\n")
    assert result.stdout == "[3, True, ['a', 'c'], 'x']\n"
    assert result.returncode == 1 and "EOFError" in result.stderr


def test_streams_stay_apart_and_a_traceback_has_no_colour_in_a_pipe(run):
    result = run("-", input="import sys\nprint('out')\nprint('err', file=sys.stderr)\n1 / 0")
    assert (result.returncode, result.stdout) == (1, "out\n")
    assert (
        result.stderr.startswith("err\n")
        and "ZeroDivisionError" in result.stderr
        and "\x1b" not in result.stderr
    )


def test_a_notebook_runs_until_a_cell_fails(run, tmp_path):
    cells = notebook(["a = 1\n", "a + 1"], "", "print(a)", "missing", "print('never')")
    (tmp_path / "Book.IPYNB").write_text("\ufeff" + json.dumps(cells, indent=1), newline="\r\n")
    result = run("Book.IPYNB")
    assert (result.returncode, result.stdout) == (1, "2\n1\n")


def test_a_script_saved_on_windows_runs(run, tmp_path):
    (tmp_path / "w.py").write_bytes(
        "\ufeff%env A=é\r\n\r\nimport os\r\nos.environ['A'], '''\r\n'''\r\n".encode()
    )
    assert run("w.py").stdout.endswith("('é', '\\n')\n")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.py", "print(1)".encode("utf-16"), "not UTF-8"),
        ("a.py", b"#" * 1_000_001, "over the limit of 1 MB"),
        ("a.ipynb", b"print(1)", "not valid JSON"),
        ("a.ipynb", b"{}", "no list of cells"),
        ("a.ipynb", json.dumps(notebook(7)).encode(), "cell 2 is not text"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_explained(run, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    result = run(name)
    assert result.returncode == 64 and name in result.stderr and message in result.stderr


def test_files_go_in_and_come_out_and_replace_nothing(run, stack, tmp_path):
    (tmp_path / "my data.txt").write_text("abc")
    (tmp_path / "output-1.png").write_text("mine")
    code = (
        "from pathlib import Path; from PIL import Image\nPath('out').mkdir()\n"
        "Path('out/big.txt').write_text(Path('my data.txt').read_text().upper())\nImage.new('L', (2, 2))"
    )
    before = stack.http.get("/v1/sessions").json()["sessions"]
    result = run("--upload", "my data.txt", "-c", code)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "output-files/out/big.txt").read_text() == "ABC"
    assert (tmp_path / "output-1.png").read_text() == "mine"
    assert (tmp_path / "output-2.png").read_bytes().startswith(PNG)
    assert len(stack.http.get("/v1/sessions").json()["sessions"]) == len(before)


def test_more_files_than_one_event_names_all_come_out(run, tmp_path):
    code = "import os\nos.makedirs('a/b')\nfor n in range(1003): open(f'a/b/{n}', 'w').close()"
    result = run("-c", code)
    assert result.returncode == 0, result.stderr
    assert len(list((tmp_path / "output-files/a/b").iterdir())) == 1003


@pytest.mark.parametrize(
    ("paths", "message"),
    [(["none"], "Cannot read none"), (["a"], "a is a folder"), (["data", "a/data"], "the same name")],
)
def test_a_bad_upload_is_explained(run, tmp_path, paths, message):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/data").touch()
    (tmp_path / "data").touch()
    result = run(*(f"--upload={path}" for path in paths), "-c", "1")
    assert result.returncode == 64 and message in result.stderr


@pytest.mark.parametrize("call", ["sys.exit()", "sys.exit(0)", "exit()", "exit(3)", "exit(-1)", "exit(True)"])
def test_leaving_gives_the_status_that_python_gives(run, call):
    code = f"import sys\nprint('before')\n{call}\nprint('after')"
    python = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    result = run("-c", code)
    assert (result.returncode, result.stdout, result.stderr) == (python.returncode, "before\n", "")


@pytest.mark.parametrize(
    ("given", "shown"),
    [("'0 rows'", ": 0 rows"), ("'404'", ": 404"), ("'None'", ": None"), ("TimeoutError()", "")],
)
def test_leaving_with_a_message_shows_it_and_fails(run, given, shown):
    result = run("-c", f"raise SystemExit({given})")
    assert result.returncode == 1 and f"SystemExit{shown}" in result.stderr


def test_a_hangup_under_nohup_does_not_interrupt(env):
    command = ["nohup", BINARY, "run", "-c", "print('asking'); print(input())"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, env=clean_environment(env), **pipes) as child:
        assert child.stdout.readline() == b"asking\n"
        child.send_signal(signal.SIGHUP)
        assert (child.communicate(b"answer\n", TIMEOUT_S)[0], child.returncode) == (b"answer\n", 0)


def test_a_crash_is_explained(run):
    session = new_id()
    run("--session", session, "-c", "kept = 1")
    result = run("--session", session, "-c", "import ctypes; ctypes.string_at(0)")
    assert result.returncode == 1 and "SIGSEGV" in result.stderr and "variables are back" in result.stderr
    assert run("--session", session, "-c", "kept").stdout == "1\n"


def test_a_closed_pipe_stops_endless_output(env):
    command = [BINARY, "run", "-c", "while True: print('y')"]
    with subprocess.Popen(
        command, env=clean_environment(env), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as child:
        assert child.stdout.readline() == b"y\n"
        child.stdout.close()
        assert child.wait(TIMEOUT_S) == 128 + signal.SIGINT


def test_it_carries_on_when_the_gateway_comes_back(terminal, stack):
    child = terminal("-c", "print('once'); print(input('word? ') * 2)")
    child.expect("word")
    stack.gateway.kill()
    child.expect("trying again")
    child.sendline("ab")
    stack.gateway.start()
    child.expect("abab")
    assert "once" not in child.before
    child.expect(pexpect.EOF)
    assert child.wait() == 0


def test_a_wrong_token_says_what_to_do(run):
    result = run("--token", "wrong", "-c", "1")
    assert result.returncode == 1 and "KERNELGATE_TOKEN" in result.stderr


def test_pause_fork_status_and_close(kernelgate, run, env):
    def command(*words):
        result = kernelgate(*words, env=env)
        assert result.returncode == 0, result.stderr
        return result.stdout

    run("--session", "first", "-c", "n = 1; counter = (i for i in range(3))")
    assert "Not kept: counter" in command("fork", "first", "--into", "second")
    command("pause", "first")
    table = command("status")
    assert re.search(r"^worker1 +ready +\d+ +256 +\d+ +bubblewrap$", table, re.M), table
    assert re.search(r"^first +paused ", table, re.M) and re.search(r"^second +ready +worker1 ", table, re.M)
    assert "resumed" in command("resume", "first")
    assert run("--session", "second", "-c", "n").stdout == "1\n"
    command("close", "second")
    assert "second" not in command("status")


def test_an_admin_sees_and_closes_another_users_session(kernelgate, stack, env):
    token = stack.make_token("ada")["token"]
    session = stack.connect(token).create(session="hers")
    table = kernelgate("status", "--user", "ada", env=env).stdout
    assert re.search(r"^ada +1 +1$", table, re.M) and re.search(r"^hers +ready ", table, re.M), table
    refused = kernelgate("status", "--user", "operator", env=env | {"KERNELGATE_TOKEN": token})
    assert refused.returncode == 1 and "admin" in refused.stderr
    assert kernelgate("close", "--user", "ada", "hers", env=env).returncode == 0
    session.wait("status", state="closed")
