"""The Python client, plain and asyncio."""

import asyncio
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import kernelgate
import pytest
from harness import ROOT, TIMEOUT_S, new_id, wait_until
from harness.process import clean_environment
from harness.stack import free_port
from kernelgate import AsyncClient, Client

FOREVER = "import time; print('in'); time.sleep(600)"


def test_a_cell_streams_asks_and_gives_its_result(session):
    streamed, asked = [], []

    def on_prompt(prompt):
        asked.append((prompt.question, prompt.kind, prompt.options, threading.current_thread()))
        return "b"

    code = "import sys; print('hi'); print('oh', file=sys.stderr); ask_user('Which?', ['a', 'b'])"
    result = session.run(code, on_output=streamed.append, on_prompt=on_prompt)
    assert (result.ok, result.stdout, result.stderr, result.text) == (True, "hi\n", "oh\n", "'b'")
    assert "".join(streamed) == "hi\noh\n"
    assert asked == [("Which?", "choice", ["a", "b"], threading.current_thread())]


def test_failures_are_explained(session):
    session.run("kept = 1")
    with pytest.raises(kernelgate.ExecutionFailed, match="ZeroDivisionError") as failed:
        session.run("1 / 0").check()
    assert "1 / 0" in failed.value.result.exception.traceback
    crashed = session.run("kept = 2; import os; os._exit(1)")
    assert crashed.status == "crashed" and "Files were not rolled back" in crashed.explanation
    assert session.run("kept").text == "1"
    assert session.run(FOREVER, timeout_s=0.1).status == "timeout"
    assert session.run("(", dry_run=True).problems[0]["line"] == 1


def test_refusals_are_typed(stack, client, session):
    with pytest.raises(kernelgate.NotFound) as refused:
        client.attach("nope")
    assert refused.value.code == "not_found" and not refused.value.retryable and refused.value.hint
    with pytest.raises(kernelgate.TooLarge):
        session.run("#" * 17_000_000)
    with pytest.raises(kernelgate.NotFound):
        session.read_file("missing")
    with pytest.raises(kernelgate.BadRequest):
        session.delete_file("..")
    with Client(stack.url, "wrong") as stranger, pytest.raises(kernelgate.Unauthorized):
        stranger.session()
    with Client(f"http://127.0.0.1:{free_port()}", "x") as lost, pytest.raises(kernelgate.ConnectionFailed):
        lost.session()


def test_a_gateway_on_this_host_is_not_sought_through_a_proxy(stack, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("https_proxy", os.environ["http_proxy"])
    monkeypatch.setenv("no_proxy", "")
    with Client(stack.url, stack.token) as client, client.session() as session:
        assert session.list_files() == []


@pytest.mark.parametrize("raised", [ValueError, KeyboardInterrupt])
def test_an_exception_in_a_callback_interrupts_the_cell(session, raised):
    def callback(_):
        raise raised

    for code, callbacks in [(FOREVER, {"on_output": callback}), ("input()", {"on_prompt": callback})]:
        with pytest.raises(raised):
            session.run(code, **callbacks)
        assert session.run("1").ok


def test_a_prompt_can_be_declined_or_left_to_someone_else(client, session):
    def decline(prompt):
        raise kernelgate.Decline

    assert session.run("input()", on_prompt=decline).exception.name == "EOFError"
    with pytest.raises(kernelgate.BadRequest):
        session.run("ask_user('n', kind='number')", on_prompt=lambda prompt: "many")
    with ThreadPoolExecutor() as threads:
        asking = threads.submit(session.ask_user, "Sure?", kind="confirm")
        [prompt] = wait_until(lambda: [prompt for prompt in client.prompts() if prompt.question == "Sure?"])
        session.answer(prompt.id, True)
        assert asking.result() is True
        asking = threads.submit(session.ask_user, "Id?", kind="number")
        [prompt] = wait_until(lambda: [prompt for prompt in client.prompts() if prompt.question == "Id?"])
        session.answer(prompt.id, 2**64 + 1)
        assert asking.result() == 2**64 + 1
    assert session.ask_user("Late?", default="fine", timeout_s=0.01) == "fine"


def test_code_calls_host_tools(client):
    def add(a, b=0):
        return a + b

    def nothing():
        pass

    with client.session(tools=[add, nothing]) as session:
        assert session.run("add(1, b=2), nothing()", interactive=False).text == "(3, None)"
        assert "TypeError: unsupported operand" in session.run("add(1, 'x')").exception.value


def test_what_the_server_could_not_parse_is_refused_and_not_waited_for(client):
    deep = []
    for _ in range(62):
        deep = [deep]
    values = [deep[0], 2**63 - 1, [deep], 2**63, "\ud800", {"\0": 1}]
    with client.session(tools={"pick": lambda n: values[n]}) as session:
        results = [session.run(f"value = pick({n})") for n in range(len(values))]
        assert [result.ok for result in results] == [True] * 2 + [False] * 4
        assert all("BadRequest" in result.exception.value for result in results[2:])
        with pytest.raises(kernelgate.BadRequest, match="surrogate"):
            session.run("'\ud800'")


def test_files(session, tmp_path):
    content = os.urandom(3_000_000)
    (tmp_path / "big.bin").write_bytes(content)
    session.upload(tmp_path / "big.bin")
    session.write_file("in/é #1?.txt", "text")
    assert session.run("import shutil; shutil.copy('big.bin', 'copy.bin')").files == ["copy.bin"]
    session.download("copy.bin", tmp_path / "back.bin")
    with pytest.raises(kernelgate.NotFound):
        session.download("missing", tmp_path / "back.bin")
    assert (tmp_path / "back.bin").read_bytes() == content and len(list(tmp_path.iterdir())) == 2
    assert session.list_files("in") == [kernelgate.FileEntry("é #1?.txt", False, 4)]
    assert session.read_file("in/é #1?.txt") == b"text"
    session.delete_file("in")
    assert "in" not in [entry.name for entry in session.list_files()]


def test_absolute_paths_are_those_of_the_code(session):
    session.write_file("/tmp/a", "1")
    session.write_file("/home/user/b", "2")
    assert session.run("open('/tmp/a').read() + open('b').read()").text == "'12'"
    assert session.read_file("/tmp/a") == b"1"
    assert [entry.name for entry in session.list_files("/home/user")] == ["b"]
    with pytest.raises(kernelgate.KernelgateError, match="/etc"):
        session.write_file("/etc/c", "3")


def test_a_folder_is_not_taken_for_a_file(session, tmp_path):
    session.write_file("in/a.json", '{"entries": [], "truncated": false}')
    with pytest.raises(kernelgate.BadRequest, match="is a folder"):
        session.read_file("in")
    session.download("in", tmp_path / "in")
    assert (tmp_path / "in/a.json").read_text().startswith('{"entries"')
    with pytest.raises(kernelgate.BadRequest, match="is a file"):
        session.list_files("in/a.json")


def test_pause_fork_and_names(client, session):
    session.run("numbers = [1]; stream = (n for n in numbers)")
    assert [skipped.name for skipped in session.pause()] == ["stream"]
    with session.fork(name := new_id()) as copy:
        copy.run("numbers.append(2)")
    assert client.attach(name).run("numbers").text == "[1, 2]" and session.run("numbers").text == "[1]"
    assert name in [entry["session"] for entry in client.sessions()]
    assert "numbers" in session.complete("numb") and session.inspect("numbers")
    session.restart()
    assert session.variables() == []


def test_a_pool_runs_in_parallel_and_replaces_what_is_gone(client):
    barrier = threading.Barrier(2, timeout=TIMEOUT_S)

    def job(_):
        with pool.acquire() as session:
            barrier.wait()
            return session.name

    with client.pool(2) as pool, ThreadPoolExecutor(4) as threads:
        names = set(threads.map(job, range(4)))
        assert len(names) == 2
        client.attach(min(names)).close()
        assert [result.text for result in pool.map(f"{n} * 2" for n in range(6))] == list(
            map(str, range(0, 12, 2))
        )
    assert not names & {entry["session"] for entry in client.sessions()}


def test_a_missing_file_does_not_cost_a_pool_its_session(client):
    with client.pool(1) as pool:
        pool.run("kept = 1")
        with pytest.raises(kernelgate.NotFound), pool.acquire() as session:
            session.read_file("missing")
        assert pool.run("kept").text == "1"


def test_asyncio(stack):
    async def shout(text):
        return text.upper()

    async def on_prompt(prompt):
        return "ada"

    async def main():
        async with (
            AsyncClient(stack.url, stack.token) as client,
            await client.session(tools=[shout]) as session,
        ):
            assert (await session.run("shout(input())", on_prompt=on_prompt)).text == "'ADA'"
            started = asyncio.Event()
            endless = asyncio.create_task(session.run(FOREVER, on_output=lambda _: started.set()))
            await started.wait()
            endless.cancel()
            assert (await session.run("1")).ok

    asyncio.run(main())


def test_it_reconnects_and_loses_and_repeats_nothing(start_stack):
    stack = start_stack({"launcher.preload": []})
    code = "runs = globals().get('runs', 0) + 1\nfor n in range(3):\n    print(n); input()\nruns"

    def on_prompt(prompt):
        # In the one thread, a kill comes only after the last start has ended.
        operator.submit(stack.gateway.kill).result()
        operator.submit(stack.gateway.start)
        return ""

    with (
        ThreadPoolExecutor(1) as operator,
        Client(stack.url, stack.token) as client,
        Client(stack.url, stack.token, reconnect_timeout_s=0) as hasty,
    ):
        events = []
        result = client.session().run(code, on_prompt=on_prompt, on_event=events.append)
        assert [event["seq"] for event in events] == sorted({event["seq"] for event in events})
        assert (result.stdout, result.text) == ("0\n1\n2\n", "1")
        with pytest.raises(kernelgate.ConnectionFailed):
            hasty.session().run(FOREVER, on_output=lambda _: operator.submit(stack.gateway.kill).result())


def test_an_ending_that_left_the_log_meanwhile_is_still_found(start_stack):
    stack = start_stack({"launcher.preload": [], "bus.session_log_mb": 0.1}, gateways=2)
    other = stack.gateways[1]
    with (
        Client(stack.url, stack.token) as client,
        Client(other.url, other.token) as person,
        ThreadPoolExecutor() as threads,
    ):
        session = client.session(limits={"output_mb": 0.2})
        running, asking = threads.submit(session.run, "input()"), threads.submit(session.ask_user, "Which?")
        wait_until(lambda: len(person.prompts()) == 2)
        stack.gateway.kill()
        same = person.attach(session.name)
        for prompt in person.prompts():
            same.answer(prompt.id, "this")
        for _ in range(8):
            same.run("print('x' * 150_000)")
        stack.gateway.start()
        result = running.result(TIMEOUT_S)
        assert (result.status, result.truncated, asking.result(TIMEOUT_S)) == ("ok", True, "this")


def test_the_example_waits_for_a_person_at_the_local_up(start_up):
    up = start_up({"launcher.preload": []})
    environment = clean_environment({"KERNELGATE_STATE_DIR": up.state_dir, "PYTHONPATH": ROOT / "client/src"})
    command = [sys.executable, ROOT / "examples/ask_in_notebook.py"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as example:
        [prompt] = wait_until(lambda: up.http.get("/v1/prompts").json()["prompts"])
        up.connect().request("answer", session=prompt["session"], prompt=prompt["prompt"], value="drop them")
        output = example.stdout.read()
    assert f"{up.url}/?session={prompt['session']}" in output and "mean: 12.0" in output


def test_a_folder_called_tilde_is_copied_like_any_other(session, tmp_path):
    (tmp_path / "in/~").mkdir(parents=True)
    (tmp_path / "in/~/inner").write_text("1")
    (tmp_path / "in/outer").write_text("2")
    session.upload(tmp_path / "in", ".")
    assert session.run("open('~/inner').read()").text == "'1'"
    session.download(".", tmp_path / "out")
    copied = [str(path.relative_to(tmp_path / "out")) for path in (tmp_path / "out").rglob("*")]
    assert sorted(copied) == ["outer", "~", "~/inner"]
