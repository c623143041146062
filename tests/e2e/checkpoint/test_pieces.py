"""A save writes only what changed, misses no change, and leaves nothing behind that no checkpoint names."""

import os
import time

import psutil
import pytest
from e2e.checkpoint.stored import TAMPER, description, pool
from harness import new_id, wait_until

# A worker is not dumpable, so Linux shows its counters only to root.
SEES_READS = os.geteuid() == 0
LARGE = """
import os, numpy as np
arrays = [np.random.default_rng(n).random(2_000_000) for n in range(3)]
for n in range(2): open(f"large{n}", "wb").write(os.urandom(12_000_000))
for n in range(4000):
    os.makedirs(f"small/{n % 40}", exist_ok=True)
    open(f"small/{n % 40}/{n}", "wb").write(os.urandom(4000))
def summary():
    import hashlib, pathlib
    files = sorted(path for path in pathlib.Path().rglob("*") if path.is_file())
    return hashlib.sha1(b"".join([*arrays, *(bytes(path) + path.read_bytes() for path in files)])).hexdigest()
"""


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": "[]"})


def pause(stack, session):
    session.request("pause")
    return description(stack, session)


def bytes_read(stack):
    """By the worker, from files and from kernels alike."""
    return psutil.Process(stack.worker.pid).io_counters().read_chars


def test_a_small_change_costs_under_a_hundredth(stack, session):
    session.value(LARGE)
    first = pause(stack, session)
    assert first["format"] == 2 and first["written"] > first["bytes"] > 88_000_000
    for cell, bytes_changed in [
        ("x = 1", 0),
        ("arrays[1][1_234_567] += 1", 0),
        ("arrays.insert(0, np.arange(10))", 0),
        ("open('large0', 'ab').write(b'more')", 12_000_000),
        ("open('small/7/7', 'w').write('new'); os.remove('small/8/8'); open('small/new', 'w').write('x')", 0),
    ]:
        expected = session.value(f"{cell}\nsummary()")
        before = bytes_read(stack) if SEES_READS else None
        assert pause(stack, session)["written"] < first["bytes"] / 100, cell
        if SEES_READS:
            assert bytes_read(stack) - before < first["bytes"] / 100 + 2 * bytes_changed, cell
        assert session.value("summary()") == expected, cell


def test_so_it_does_in_the_background(start_stack):
    stack = start_stack({"launcher.preload": "[]", "store.checkpoint_interval_s": 1})
    session = stack.connect().create()

    def save_after(cell):
        session.run(cell, id=(id := new_id()))
        return wait_until(
            lambda: (saved := description(stack, session)) and saved.get("after") == id and saved
        )

    whole = save_after(LARGE)["bytes"]
    saved = save_after("arrays[2][-1] = 7; open('large1', 'ab').write(b'more')")
    assert whole > 88_000_000 and saved["written"] < whole / 100

    # With no cell, the variables are those of the checkpoint before.
    stack.http.put(f"/v1/sessions/{session.name}/files/new", content="uploaded").raise_for_status()
    saved = wait_until(
        lambda: (later := description(stack, session))["bytes"] == saved["bytes"] + 8 and later
    )
    assert saved["written"] < whole / 100
    stack.worker.kill()
    stack.add_worker({"worker.name": "worker1"})
    session.wait("status", state="lost")
    session.request("resume")
    assert (
        session.value("int(arrays[2][-1]), open('new').read(), os.path.getsize('large1')")
        == "(7, 'uploaded', 12000004)"
    )


@pytest.mark.parametrize(
    "change",
    [
        "old = os.stat('f'); open('f', 'r+b').write(b'new'); os.utime('f', ns=(old.st_atime_ns, old.st_mtime_ns))",
        "old = os.stat('f'); open('g', 'wb').write(b'new'); os.utime('g', ns=(0, old.st_mtime_ns)); os.rename('g', 'f')",
        "with open('f', 'r+b') as f, mmap.mmap(f.fileno(), 0) as view: view[:] = view[:].replace(b'old', b'new')",
    ],
)
def test_a_change_that_hides_is_saved(stack, session, change):
    session.value("import mmap, os; open('f', 'wb').write(b'old')")
    pause(stack, session)
    session.value(change)
    pause(stack, session)
    assert session.value("open('f').read()") == "'new'"


def test_files_that_are_being_written_are_saved_whole_or_named(stack, session):
    session.value(
        """
import os, subprocess, sys
open("steady", "wb").write(b"s" * 100_000)
open("churning", "wb").write(bytes(4_000_000))
WRITER = '''
import itertools, mmap, os, shutil
log, view = open("log", "wb", 0), mmap.mmap(os.open("churning", os.O_RDWR), 0)
for n in itertools.count():
    log.write(b"%09d," % n)
    view[:8] = view[-8:] = n.to_bytes(8, "big")
    open("draft", "wb").write(bytes([n % 256]) * 300_000); os.rename("draft", "replaced")
    os.makedirs("passing/folder"); open("passing/folder/f", "w").write("x"); shutil.rmtree("passing")
    open("passing", "w").write("x"); os.remove("passing")
    if n == 0: print(flush=True)
'''
subprocess.Popen([sys.executable, "-c", WRITER], stdout=subprocess.PIPE).stdout.readline()
"""
    )
    for _ in range(3):
        reply = session.request("fork")
        named = {item["name"] for item in reply["skipped"] if "kept changing" in item["reason"]}
        assert not named & {"steady", "log", "replaced"}
        copy = session.client.attach(reply["session"])
        copy.value(
            "log, replaced, churning = (open(name, 'rb').read() for name in ('log', 'replaced', 'churning'))"
        )
        assert (
            copy.value("log == b''.join(b'%09d,' % n for n in range(len(log) // 10 + 1))[: len(log)]")
            == "True"
        )
        assert copy.value("len(replaced), len(set(replaced))") == "(300000, 1)"
        gap = int(
            copy.value("abs(int.from_bytes(churning[:8], 'big') - int.from_bytes(churning[-8:], 'big'))")
        )
        assert gap <= 1 or "churning" in named
        copy.request("close")


def test_a_copy_outlives_its_original(stack, client):
    original = client.create()
    original.value("import os; x = os.urandom(10**6); open('f', 'wb').write(x)")
    pause(stack, original)
    copy = client.attach(original.request("fork")["session"])
    pause(stack, copy)
    folder = pool(stack, original)
    original.request("close")
    wait_until(lambda: not folder.exists(), "the original's pieces to go")
    assert copy.value("open('f', 'rb').read() == x") == "True"


def test_replaced_pieces_are_deleted(stack, session):
    for _ in range(4):
        session.value("import os; x = os.urandom(2 * 10**6); open('f', 'wb').write(os.urandom(2 * 10**6))")
        pause(stack, session)
    folder = pool(stack, session)
    # A few bytes that never change may keep one old pack of variables.
    wait_until(lambda: len(list(folder.iterdir())) <= 4, "the older checkpoints to be deleted")
    assert sum(path.stat().st_size for path in folder.iterdir()) < 6_500_000
    assert session.value("len(x), os.path.getsize('f')") == "(2000000, 2000000)"


@pytest.mark.parametrize(
    "harm", [lambda path: path.unlink(), lambda path: path.write_bytes(bytes(2 * 10**6))]
)
def test_no_save_builds_on_a_damaged_piece(stack, session, harm):
    make = "import random; x = random.Random(1).randbytes(10**6)"
    session.value(make)
    pause(stack, session)
    harm(*pool(stack, session).glob("*-variables-*"))
    assert session.refusal("resume")["code"] == "conflict"
    session.request("restart")
    session.value(make)
    pause(stack, session)
    assert session.value("x == random.Random(1).randbytes(10**6)") == "True"


def test_pieces_that_vanish_under_a_live_session_are_stored_again(stack, session):
    session.value("import os; x = os.urandom(10**6); open('f', 'wb').write(x)")
    pause(stack, session)
    session.request("resume")
    for path in pool(stack, session).iterdir():
        path.unlink()
    pause(stack, session)
    assert session.value("open('f', 'rb').read() == x") == "True"


@pytest.mark.parametrize(
    "sent, words",
    [("bytes(20)", "not stored"), ("b'\\xff' * 4", "too large"), ("b'\\1\\0\\0\\0x' * 5000", "small pieces")],
)
def test_a_kernel_that_sends_nonsense_fails_its_own_save(session, sent, words):
    session.value(f"{TAMPER}\ntamper(lambda sink: sink.write({sent}))")
    assert words in session.refusal("pause")["message"]
    assert session.value("1") == "1"


def test_a_live_session_keeps_its_checkpoint_past_the_time_for_paused_ones(start_stack):
    stack = start_stack({"launcher.preload": "[]", "bus.paused_ttl_s": 3, "store.sweep_interval_s": 0.2})
    session = stack.connect().create()
    session.value("import os; x = os.urandom(10**6); open('f', 'wb').write(x)")
    first = pause(stack, session)
    session.request("resume")
    # The sweep that takes this one has passed the session's first expiry too.
    canary = stack.store_dir / f"pieces-{first['expires_at'] // 1000 + 1:011}-{'0' * 20}"
    canary.mkdir()
    wait_until(lambda: not canary.exists(), "the sweep")
    assert time.time() * 1000 > first["expires_at"]
    assert pause(stack, session)["written"] < 100_000
    assert session.value("open('f', 'rb').read() == x") == "True"
