"""E2B's own Python SDK, unmodified."""

import asyncio
import base64
import io
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import e2b
import pytest
from e2b_code_interpreter import AsyncSandbox, Sandbox
from harness.process import wait_until


def test_cells_share_state_and_stream(sandbox):
    assert sandbox.run_code("x = 1").execution_count == 1
    seen = []
    execution = sandbox.run_code(
        "import sys; print(x); print('é😀', file=sys.stderr); 'a'",
        on_stdout=seen.append,
        on_stderr=seen.append,
    )
    assert (execution.logs.stdout, execution.logs.stderr, execution.text) == (["1\n"], ["é😀\n"], "a")
    assert [(message.line, message.error) for message in seen] == [("1\n", False), ("é😀\n", True)]


def test_environment_of_the_sandbox_and_of_one_cell(sandbox):
    code = "import os; os.environ['GREETING']"
    assert sandbox.run_code(code, envs={"GREETING": "once"}).text == "once"
    assert sandbox.run_code(code).text == "hello"


def test_errors_and_crashes(sandbox):
    error = sandbox.run_code("x = 1; x / 0").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "x / 0" in error.traceback and "\x1b" not in error.traceback
    assert sandbox.run_code("raise ValueError('é' * 500_000)").error.value == "é" * 500_000
    assert sandbox.run_code("input()").error.name == "EOFError"
    assert sandbox.run_code("import os; os._exit(3)").error.name == "ContextRestarting"
    assert sandbox.run_code("x").text == "1"


def test_a_timeout_interrupts_the_cell_and_keeps_the_variables(sandbox):
    sandbox.run_code("import time; x = 1")
    with pytest.raises(e2b.TimeoutException):
        sandbox.run_code("time.sleep(600)", timeout=1)
    assert sandbox.run_code("x").text == "1"


def test_rich_results(sandbox):
    [listed] = sandbox.run_code("[{'a': float('nan')}, *range(2000)]").results
    assert listed.json == [{"a": None}, *range(2000)] and "..." not in listed.text
    [frame] = sandbox.run_code(
        "import pandas as pd; pd.DataFrame({'n': [1.5, None], 't': pd.to_datetime(['2020-01-02', None])})"
    ).results
    assert frame.data == {"n": [1.5, None], "t": ["2020-01-02T00:00:00", None]} and "<table" in frame.html
    [raw] = sandbox.run_code("display({'text/markdown': '*a*', 'x/y': 'z'}, raw=True)").results
    assert (raw.markdown, raw.extra, raw.is_main_result) == ("*a*", {"x/y": "z"}, False)
    assert sandbox.run_code("a = []; a.append(a); a").text == "[[...]]"
    images = sandbox.run_code(
        "from PIL import Image; i = Image.new('RGB', (2, 2)); i.show(); i.save('i.png'); i"
    )
    assert [base64.b64decode(result.png)[:4] for result in images.results] == [b"\x89PNG"] * 3


def test_charts(sandbox):
    def chart(code):
        execution = sandbox.run_code(f"import datetime, matplotlib.pyplot as plt\n{code}\nplt.show()")
        [result] = execution.results
        assert result.png and result.chart, execution.logs
        return result.chart

    bar = chart("plt.bar(['a', 'b'], [1, 2]); plt.title('T'); plt.ylabel('Mass (kg)'); plt.savefig('b.png')")
    assert (bar.type, bar.title, bar.y_unit) == ("bar", "T", "kg")
    assert [(element.label, element.value) for element in bar.elements] == [("a", 1), ("b", 2)]
    line = chart("plt.plot([datetime.datetime(2020, 1, day) for day in (1, 2)], [3, 4])")
    assert line.x_scale == "datetime" and line.elements[0].points[1] == ("2020-01-02T00:00:00", 4)
    both = chart("_, (a, b) = plt.subplots(2); a.pie([1, 3], labels='x y'.split()); b.scatter([1], [2])")
    assert [element.type for element in both.elements] == ["pie", "scatter"]


def test_other_doors_get_no_extra_formats(session):
    assert list(session.run("[1]").bundle) == ["text/plain"]


def test_contexts_share_files_but_not_variables(sandbox):
    sandbox.run_code("x = 1; open('shared', 'w').write('s')")
    first = sandbox.create_code_context(cwd="/home/user/new/place")
    second = sandbox.create_code_context()
    assert sandbox.run_code("x", context=first).error.name == "NameError"
    code = "import os; y = 2; os.getcwd().endswith('/new/place'), open('../../shared').read(), os.environ['GREETING']"
    assert sandbox.run_code(code, context=first).text == "(True, 's', 'hello')"
    listed = sandbox.list_code_contexts()
    assert [(context.id, context.cwd) for context in listed[1:]] == [
        (first.id, first.cwd),
        (second.id, "/home/user"),
    ]
    assert sandbox.run_code("x", context=listed[0]).text == "1"

    sandbox.restart_code_context(first)
    assert sandbox.run_code("y", context=first).error.name == "NameError"
    sandbox.remove_code_context(first)
    with pytest.raises(e2b.NotFoundException):
        sandbox.run_code("1", context=first)
    with pytest.raises(e2b.SandboxException, match="cwd cannot be made"):
        sandbox.create_code_context(cwd="/home/user/shared/place")


def test_files(sandbox):
    files = sandbox.files
    data = random.Random(0).randbytes(3_000_000)
    assert files.write("a/b.bin", io.BytesIO(data)).path == "/home/user/a/b.bin"
    assert files.read("/home/user/a/b.bin", format="bytes") == data
    odd = 'a/é "q"; x\\y.txt'
    written = files.write_files([{"path": odd, "data": "1\r\n--"}, {"path": "/tmp/empty", "data": ""}])
    assert [entry.path for entry in written] == [f"/home/user/{odd}", "/tmp/empty"]
    assert (files.read(odd), files.read("/tmp/empty")) == ("1\r\n--", "")
    assert sandbox.run_code("import os; len(os.listdir('a'))").text == "2"

    assert (files.make_dir("a/c/d"), files.make_dir("a/c/d")) == (True, False)
    assert files.rename("a/b.bin", "a/c/moved").path == "/home/user/a/c/moved"
    assert [entry.name for entry in files.list("a", depth=2)] == ["c", "d", "moved", odd[2:]]
    info = files.get_info("a/c/moved")
    assert (info.type, info.size, info.permissions) == (e2b.FileType.FILE, len(data), "-rw-r--r--")
    files.remove("a")
    files.remove("a")
    assert not files.exists("a")
    with pytest.raises(e2b.FileNotFoundException):
        files.read("a")
    with pytest.raises(e2b.InvalidArgumentException, match="outside"):
        files.write("/opt/x", "1")


def test_commands(sandbox):
    commands = sandbox.commands
    sandbox.files.write("d/f", "text")
    result = commands.run("cat f; echo $GREETING $MORE >&2", cwd="/home/user/d", envs={"MORE": "there"})
    assert (result.stdout, result.stderr, result.exit_code) == ("text", "hello there\n", 0)
    assert commands.run("python -c 'import pandas'").exit_code == 0
    assert commands.run("seq 500000").stdout.split() == [str(n) for n in range(1, 500001)]
    with pytest.raises(e2b.CommandExitException) as failed:
        commands.run("echo no >&2; exit 3")
    assert (failed.value.exit_code, failed.value.stderr) == (3, "no\n")
    assert commands.run("sleep 600 & echo started").stdout == "started\n"
    with pytest.raises(e2b.TimeoutException):
        commands.run("sleep 600", timeout=1)


def test_background_commands(sandbox):
    commands = sandbox.commands
    cat = commands.run("cat", background=True, stdin=True)
    cat.disconnect()
    assert [(process.pid, process.args[-1]) for process in commands.list()] == [(cat.pid, "cat")]
    again = commands.connect(cat.pid)
    commands.send_stdin(cat.pid, "fed")
    commands.close_stdin(cat.pid)
    assert again.wait().stdout == "fed"

    sleeper = commands.run("sleep 600", background=True)
    assert (commands.kill(sleeper.pid), commands.kill(sleeper.pid), commands.list()) == (True, False, [])
    with pytest.raises(e2b.CommandExitException):
        sleeper.wait()
    with pytest.raises(e2b.NotFoundException):
        commands.connect(sleeper.pid)


def test_commands_wait_for_approval_and_are_audited(stack):
    key = stack.make_token("guarded", ["execute", "watch"], approval=True)
    approver = stack.http_as(stack.make_token("guarded")["token"])

    def decide(value):
        [prompt] = wait_until(lambda: approver.get("/v1/prompts").json()["prompts"], "the approval prompt")
        answer = {"prompt": prompt["prompt"], "value": value}
        approver.post(f"/v1/sessions/{prompt['session']}/answer", json=answer).raise_for_status()
        return prompt["question"]

    with (
        Sandbox.create(api_key=f"e2b_{key['token']}", envs={"PLACE": "Lima"}) as sandbox,
        ThreadPoolExecutor() as pool,
    ):
        denied = pool.submit(sandbox.commands.run, "touch denied")
        assert "touch denied" in decide(False)
        with pytest.raises(e2b.SandboxException, match="approv"):
            denied.result()
        approved = pool.submit(sandbox.commands.run, "touch approved; ls; echo $PLACE")
        assert "Lima" in decide(True)
        assert approved.result().stdout == "approved\nLima\n"

    def audited():
        records = stack.http.get("/v1/audit").json()["records"]
        return [r for r in records if r.get("session") == sandbox.sandbox_id and r["action"] == "command"]

    [record] = wait_until(audited, "the audit record")
    assert record["token_id"] == key["id"] and "touch" not in str(record)


def test_killing_a_sandbox_ends_its_commands_with_the_sdks_own_error(sandbox):
    sleeper = sandbox.commands.run("sleep 600", background=True)
    sandbox.kill()
    with pytest.raises(e2b.TimeoutException):
        sleeper.wait()


def test_links_and_folders_are_described_as_e2b_does(sandbox):
    sandbox.commands.run(
        "mkdir d; touch d/f; ln -s f d/near; ln -s d/near far; ln -s /home/user/d whole; ln -s /etc out"
    )
    described = {entry.name: (entry.type, entry.symlink_target) for entry in sandbox.files.list(".", depth=2)}
    assert described["near"] == described["far"] == (e2b.FileType.FILE, "/home/user/d/f")
    assert described["whole"] == (e2b.FileType.DIR, "/home/user/d")
    assert described["out"] == (e2b.FileType.SYMLINK, "/etc")
    assert sandbox.files.get_info("far").symlink_target == "/home/user/d/f"
    assert sandbox.files.get_info("d").size > 0


def test_pause_connect_and_fork(sandbox):
    sandbox.run_code("x = [1]; open('f', 'w').write('kept')")
    sleeper = sandbox.commands.run("sleep 600", background=True)
    assert (sandbox.pause(), sandbox.pause()) == (True, False)
    with pytest.raises(e2b.CommandExitException, match="Killed: .*paused"):
        sleeper.wait()
    assert sandbox.get_info().state == "paused" and not sandbox.is_running()
    again = Sandbox.connect(sandbox.sandbox_id)
    assert again.files.read("f") == "kept" and sandbox.run_code("x").results[0].json == [1]

    copies = sandbox.fork(count=2)
    copies[0].run_code("x.append(2)")
    assert [each.run_code("x").text for each in (*copies, sandbox)] == ["[1, 2]", "[1]", "[1]"]
    assert [copy.kill() for copy in copies] == [True, True]


def test_metrics():
    with Sandbox.create(memory_mb=700) as sandbox:
        before = sandbox.get_metrics()[-1]
        sandbox.files.write("f", b"x" * 20_000_000)
        sandbox.run_code("import time; x = b'x' * 200_000_000\nwhile time.process_time() < 0.5: pass")
        samples = sandbox.get_metrics()
        now = samples[-1]
        assert now.mem_total == 700_000_000 and 190e6 < now.mem_used - before.mem_used < 300e6
        assert 20e6 <= now.disk_used < 25e6 < now.disk_total
        assert 0 < max(sample.cpu_used_pct for sample in samples) <= 100
        hour = timedelta(hours=1)
        assert (
            sandbox.get_metrics(start=now.timestamp + hour)
            == sandbox.get_metrics(end=now.timestamp - hour)
            == []
        )
        sandbox.run_code("del x")
        sandbox.pause()
        assert sandbox.get_metrics() == [] and sandbox.get_info().state == "paused"


def test_metrics_count_once_what_forks_share(sandbox):
    before = sandbox.get_metrics()[-1]
    sandbox.run_code("import os, signal; x = b'x' * 200_000_000\nif os.fork() == 0: signal.pause()")
    assert 190e6 < sandbox.get_metrics()[-1].mem_used - before.mem_used < 300e6


def test_lifetime(sandbox):
    def seconds_left():
        return (sandbox.get_info().end_at - datetime.now(timezone.utc)).total_seconds()

    sandbox.set_timeout(5000)
    sandbox.connect(timeout=100)
    assert 4900 < seconds_left() <= 5000
    sandbox.set_timeout(0)
    wait_until(lambda: not sandbox.is_running(), "the sandbox to expire")
    with pytest.raises(e2b.SandboxNotFoundException):
        sandbox.get_info()
    assert sandbox.kill() is False


def test_it_can_pause_at_expiry_and_wake_on_use():
    with Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True}) as sandbox:
        sandbox.run_code("x = 1")
        sandbox.set_timeout(0)
        wait_until(lambda: sandbox.get_info().state == "paused", "the pause")
        assert sandbox.run_code("x").text == "1"


def test_a_kill_during_a_cell_is_an_error(sandbox):
    killer = threading.Thread(target=sandbox.kill)
    with pytest.raises(e2b.TimeoutException):
        sandbox.run_code("print(1); import time; time.sleep(600)", on_stdout=lambda _: killer.start())
    killer.join()


def test_listing(stack):
    metadata = {"a b": "c&d=%20+é"}
    made = [Sandbox.create(metadata=metadata) for _ in range(3)]
    other = Sandbox.create(metadata={"a b": "other"})
    made[0].pause()

    def ids(limit=None, **query):
        pages = Sandbox.list(e2b.SandboxQuery(metadata=metadata, **query), limit=limit)
        found = []
        while pages.has_next:
            found.append([info.sandbox_id for info in pages.next_items()])
        return found

    first, second, third = (sandbox.sandbox_id for sandbox in made)
    assert ids(limit=2) == [[third, second], [first]]
    assert ids(state=[e2b.SandboxState.PAUSED]) == [[first]]
    assert ids(started_after=datetime.now(timezone(timedelta(hours=-5))) + timedelta(minutes=1)) == [[]]
    assert made[1].get_info().metadata == metadata
    assert second in [session["session"] for session in stack.http.get("/v1/sessions").json()["sessions"]]
    assert all(sandbox.kill() for sandbox in (*made, other))


def test_keys_and_access_tokens(stack, sandbox):
    with pytest.raises(e2b.AuthenticationException):
        Sandbox.create(api_key="e2b_" + "0" * 40)
    token = stack.make_token("other")
    with pytest.raises(e2b.SandboxNotFoundException):
        Sandbox.connect(sandbox.sandbox_id, api_key=f"e2b_{token['token']}")

    theirs = Sandbox.create(api_key=f"e2b_{token['token']}")
    headers = {"E2b-Sandbox-Id": sandbox.sandbox_id, "X-Access-Token": theirs.traffic_access_token}
    assert stack.http_as(None).get("/health", headers=headers).status_code == 502
    assert theirs.files.exists(".")
    stack.http.delete(f"/v1/tokens/{token['id']}").raise_for_status()
    with pytest.raises(e2b.AuthenticationException):
        theirs.files.exists(".")

    watcher = Sandbox.connect(
        sandbox.sandbox_id, timeout=1, api_key=f"e2b_{stack.make_token('operator', ['watch'])['token']}"
    )
    assert watcher.files.exists(".")
    with pytest.raises(e2b.SandboxException, match="403"):
        watcher.run_code("1")


def test_a_repeated_create_makes_one_sandbox():
    first, second = (Sandbox.create(idempotency_key="retry-0123456789") for _ in range(2))
    assert first.sandbox_id == second.sandbox_id and first.kill()


def test_what_is_not_supported_says_so(sandbox):
    for call, words in [
        (lambda: sandbox.run_code("1", language="js"), "only Python"),
        (lambda: sandbox.create_code_context(language="r"), "only Python"),
        (lambda: Sandbox.create("my-template"), "no template or snapshot .* environments: default"),
        (lambda: Sandbox.create(allow_internet_access=True), "no internet"),
        (
            lambda: Sandbox.create(iam={"tokens": {"t": {"audience": "a", "token_type": "JWT-SVID"}}}),
            "identity",
        ),
    ]:
        with pytest.raises(e2b.SandboxException, match=words):
            call()
    with pytest.raises(e2b.SecretException, match="does not support E2B's secrets"):
        e2b.Secret.list().next_items()


def test_with_the_internet_on_no_rule_for_it_is_passed_over(start_stack):
    stack = start_stack({"e2b.internet": True}, workers=0)
    for network in {"deny_out": ["0.0.0.0/0"]}, {"egress_proxy": {"address": "127.0.0.1:1"}}:
        with pytest.raises(e2b.SandboxException, match="network rules"):
            Sandbox.create(network=network, api_url=stack.url, api_key=f"e2b_{stack.token}")


def test_a_sandbox_outlasts_a_restart_of_its_worker(stack, sandbox):
    context = sandbox.create_code_context()

    def pause_too_early(_):
        with pytest.raises(e2b.SandboxException, match="400"):
            sandbox.pause()
        sandbox.files.write("go", "")

    code = "import os, time; x = 1; print(x)\nwhile not os.path.exists('go'): time.sleep(0.01)"
    sandbox.run_code(code, on_stdout=pause_too_early)
    stack.worker.stop()
    assert sandbox.get_info().state == "running"
    stack.worker.start()
    stack.gateway.wait_until_ready()
    assert sandbox.run_code("x").text == "1"
    with pytest.raises(e2b.NotFoundException, match="create it again"):
        sandbox.run_code("1", context=context)


def test_the_async_sdk():
    async def main():
        async with await AsyncSandbox.create() as sandbox:
            seen = []
            await sandbox.files.write("n", "41")
            execution = await sandbox.run_code("print(0); int(open('n').read()) + 1", on_stdout=seen.append)
            assert (execution.text, seen[0].line) == ("42", "0\n")
            assert await sandbox.pause()
            await sandbox.connect()
            results = await asyncio.gather(*(sandbox.commands.run(f"cat n; echo {n}") for n in range(3)))
            assert [result.stdout for result in results] == ["410\n", "411\n", "412\n"]
        assert not await sandbox.is_running()

    asyncio.run(main())


def test_an_access_token_ends_when_the_operators_token_is_changed(stack, sandbox):
    granted = stack.http_as(None).post(
        f"/sandboxes/{sandbox.sandbox_id}/connect", json={"timeout": 300}, headers={"X-API-Key": stack.token}
    )
    headers = {"E2b-Sandbox-Id": sandbox.sandbox_id, "X-Access-Token": granted.json()["envdAccessToken"]}
    changed = stack.add_gateway({"auth.token": "another"})
    assert stack.http_as(None).get("/contexts", headers=headers).status_code == 200
    assert changed.http_as(None).get("/contexts", headers=headers).status_code == 401
    signed = sandbox.download_url("missing").removeprefix(stack.url)
    assert [each.http_as(None).get(signed).status_code for each in (stack, changed)] == [404, 401]
