"""Checkpoints in a folder, and what happens when the folder or its contents go wrong."""

import shutil

import pytest
from e2e.checkpoint.stored import TAMPER
from harness.process import wait_until


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(
        {"launcher.preload": "[]", "store.sweep_interval_s": 0.2, "store.max_variables_mb": 20}
    )


def checkpoints(stack):
    return set(stack.store_dir.glob("pieces-*"))


def pause(stack, session):
    """Returns the folder of the session's checkpoints, which must be its first."""
    before = checkpoints(stack)
    session.request("pause")
    [folder] = checkpoints(stack) - before
    return folder


def stored(folder, kind):
    """`kind` is index, files or variables."""
    [path] = folder.glob(f"*-{kind}*")
    return path


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 2
    path.write_bytes(data)


@pytest.mark.parametrize(
    "damage, words",
    [
        (lambda path: flip(path, 700_000), "fails its checksum"),
        (lambda path: path.write_bytes(path.read_bytes()[:600_000]), "is cut short"),
        (lambda path: path.unlink(), "missing from the store"),
    ],
)
def test_damaged_variables_are_refused_and_the_files_can_be_had(stack, session, damage, words):
    session.value("first = 1; import os; x = os.urandom(10**6); open('f', 'w').write('kept')")
    damage(stored(pause(stack, session), "variables"))
    error = session.refusal("resume")
    assert error["code"] == "conflict" and words in error["message"]
    assert stack.http.get(f"/v1/sessions/{session.name}/files/f").text == "kept"
    session.request("restart")
    assert session.value("open('f').read(), 'first' in globals()") == "('kept', False)"


def test_another_python_is_refused_and_the_files_can_be_had(stack, session):
    session.value(
        "import platform, sys; sys.implementation.cache_tag = 'cpython-39'\n"
        "platform.python_version = lambda: '3.9.1'; open('f', 'w').write('kept')"
    )
    session.request("pause")
    assert "saved by Python 3.9.1" in session.refusal("resume")["message"]
    assert stack.http.get(f"/v1/sessions/{session.name}/files/f").text == "kept"


def test_damaged_files_are_refused_and_none_comes_back_cut(stack, session):
    session.value("import os\nfor i in range(10): open(f'f{i}', 'wb').write(os.urandom(100_000))")
    flip(stored(pause(stack, session), "files"), 750_000)
    assert "files part fails its checksum" in session.refusal("resume")["message"]
    entries = stack.http.get(f"/v1/sessions/{session.name}/files/").json()["entries"]
    assert 0 < len(entries) < 10 and {entry["size"] for entry in entries} == {100_000}


def test_a_store_that_is_away_loses_nothing(stack, session):
    session.value("x = 1")
    pause(stack, session)
    away = stack.store_dir.rename(stack.folder / "away")
    stack.store_dir.touch()
    try:
        assert session.refusal("resume")["retryable"]
    finally:
        stack.store_dir.unlink()
        away.rename(stack.store_dir)
    assert session.value("x") == "1"

    away = stack.store_dir.rename(stack.folder / "away")
    stack.store_dir.touch()
    try:
        assert "Not a directory" in session.refusal("pause")["message"]
    finally:
        stack.store_dir.unlink()
        away.rename(stack.store_dir)
    assert session.value("x") == "1"


@pytest.mark.parametrize("part", ["index", "files", "variables"])
def test_only_a_restart_gives_up_a_checkpoint_that_did_not_load(stack, session, part):
    session.value("x = 1; open('f', 'w').write('kept')")
    path = stored(pause(stack, session), part)
    away = path.rename(path.with_name("away"))
    for _ in range(2):
        assert "missing from the store" in session.refusal("execute", code="x")["message"]
    assert stack.http.put(f"/v1/sessions/{session.name}/files/f", content="new").status_code == 409
    session.request("pause")
    for _ in range(2):
        assert "`resume` tries again" in session.refusal("resume")["hint"]
    away.rename(path)
    session.request("resume")
    assert session.value("x, open('f').read()") == "(1, 'kept')"


def test_a_restart_does_not_lose_files_unsaid(stack, session):
    session.value("open('f', 'w').write('lost')")
    stored(pause(stack, session), "files").unlink()
    assert "files part is missing" in session.refusal("restart")["message"]
    session.request("restart")
    assert session.value("1") == "1"


def test_a_checkpoint_that_kills_every_kernel_as_it_loads(stack, client, session):
    session.value(
        'import os\nclass Bomb:\n    def __reduce__(self): return exec, ("""if 1:\n'
        "        import glob, os\n"
        "        for hint in glob.glob(os.environ['TMPDIR'] + '/.loading-*'): os.remove(hint)\n"
        '        os._exit(3)""",)\n'
        "bomb = Bomb(); open('f', 'w').write('kept')"
    )
    assert "copy could not be loaded" in session.refusal("fork", into="stillborn")["message"]
    session.request("pause")
    assert "exited with code 3" in session.refusal("resume")["message"]
    assert stack.http.get(f"/v1/sessions/{session.name}/files/f").text == "kept"


def test_pickling_code_that_hangs_is_interrupted(start_stack):
    session = start_stack({"launcher.preload": "[]", "store.kernel_timeout_s": 1}).connect().create()
    session.value("import time\nclass Slow:\n    def __reduce__(self): time.sleep(600)\nx, slow = 2, Slow()")
    assert "did not finish" in session.refusal("pause")["message"]
    assert session.value("x") == "2"


def test_a_kernel_that_trickles_is_interrupted_too(start_stack):
    session = start_stack({"launcher.preload": "[]", "store.kernel_timeout_s": 1}).connect().create()
    session.value(TAMPER)
    session.value(
        "tamper(lambda sink: [(sink.raw.write(b'\\1\\0\\0\\0x'), time.sleep(0.1)) for _ in range(900)])"
    )
    assert "did not finish" in session.refusal("pause")["message"]


def test_stuck_saves_hold_up_no_other_session(start_stack):
    stack = start_stack({"launcher.preload": "[]", "store.variable_timeout_s": 600})
    client = stack.connect()
    all_stuck = [client.create() for _ in range(9)]
    for stuck in all_stuck:
        stuck.value("import time\nclass Slow:\n    def __reduce__(self): time.sleep(600)\nslow = Slow()")
        client.send("pause", session=stuck.name)
    session = client.create()
    session.value("x = 1")
    session.request("pause")
    assert client.attach(session.request("fork")["session"]).value("x") == "1"
    client.create(idle_timeout_s=0.1).wait("status", state="paused")
    for stuck in all_stuck:
        stuck.request("close")


def test_a_save_that_fails_half_way_leaves_the_session_and_no_trace(stack, session):
    before = checkpoints(stack)
    session.value("x = bytes(30_000_000)")
    assert "more than 20 MB" in session.refusal("pause")["message"]
    assert session.value("len(x)") == "30000000"
    wait_until(lambda: checkpoints(stack) <= before, "the half-written checkpoint to go")


def test_a_kernel_that_dies_while_saving_is_rolled_back(session):
    session.value(
        "import os\nclass Bomb:\n    def __reduce__(self): os.kill(kernel, 9); os._exit(1)\nx, bomb = 1, Bomb()"
    )
    session.value("kernel = os.getpid()")
    assert session.refusal("pause")["code"] == "conflict"
    session.value("bomb = None")
    session.request("pause")
    assert session.value("x") == "1"


@pytest.mark.parametrize("prefix", ["checkpoint", "pieces"])
def test_storage_goes_with_the_session_and_on_expiry(stack, client, prefix):
    session = client.create()
    folder = pause(stack, session)
    expired = folder.with_name(f"{prefix}-00000000001-" + "0" * 20)
    foreign = folder.with_name(f"{prefix}-notes")
    foreign.mkdir()
    staged = shutil.copytree(folder, stack.folder / "staged")
    shutil.chown(staged, folder.stat().st_uid)
    staged.rename(expired)
    wait_until(lambda: not expired.exists(), "the sweep")
    assert folder.exists() and foreign.exists()
    session.request("close")
    wait_until(lambda: not folder.exists(), "the checkpoint to be deleted")


def test_a_worker_killed_half_way_leaves_the_last_checkpoint(start_stack):
    """Without bubblewrap, where the working folder has a new path after each resume."""
    stack = start_stack({"launcher.preload": "[]", "sandbox.tier": "none", "worker.heartbeat_timeout_s": 5})
    session = stack.connect().create()
    session.value("import os; x = 1; os.mkdir('d'); os.chdir('d'); os.environ['DATA'] = os.getcwd()")
    folder = pause(stack, session)
    whole = set(folder.iterdir())
    session.value(f"x = 2\n{TAMPER}")
    session.value("tamper(lambda sink: (sink.write(b'\\1\\0\\0\\0x'), sink.flush(), time.sleep(600)))")
    session.client.send("pause", session=session.name)
    wait_until(lambda: set(folder.iterdir()) - whole, "the second save to begin")
    stack.worker.kill()
    stack.worker.start()
    session.wait("status", state="lost")
    wait_until(lambda: set(folder.iterdir()) == whole, "the unfinished checkpoint to be deleted")
    session.request("resume")
    assert session.value("x, os.getcwd() == os.environ['DATA'] == os.path.expanduser('~/d')") == "(1, True)"
