"""What people keep in a session comes back as it was on another worker, or is named."""

import shutil

import pytest
from harness import offer_packages, wait_until
from harness.kept import KEPT, check_resumed, pause_and_move, prepare

CASES = {name: case for name, case in KEPT.items() if "python" not in case}
LIGHT = [name for name, case in CASES.items() if "needs" not in case]
HEAVY = [name for name, case in CASES.items() if "needs" in case]
PACKAGES = {package for name in HEAVY for package in CASES[name]["needs"]}
# Each fork begins as a saver does.
DIGEST = """
def digest():
    import hashlib, os
    from kernelgate_kernel.checkpoint import state
    source, sink = os.pipe()
    if os.fork() == 0:
        os.write(sink, hashlib.sha256(b''.join(state._take(get_ipython(), int).buffers)).digest())
        os._exit(0)
    os.close(sink)
    return os.read(source, 32) or object()
"""


@pytest.fixture(scope="module")
def light(start_module_stack):
    return pause_and_move(start_module_stack(), LIGHT)


@pytest.fixture(scope="module")
def heavy(start_module_stack):
    return pause_and_move(start_module_stack(offer_packages(*PACKAGES)), HEAVY)


@pytest.mark.parametrize("name", LIGHT)
def test_with_the_default_packages(light, name):
    check_resumed(light[name], CASES[name])


@pytest.mark.full
@pytest.mark.parametrize("name", HEAVY)
def test_with_more_libraries(heavy, name):
    check_resumed(heavy[name], CASES[name])


@pytest.mark.full
def test_a_save_in_the_background_keeps_the_same(start_stack):
    """But for open files, which it cannot reach."""
    names = [name for name in LIGHT if name != "open-files"] + ["polars"]
    often = {"store.checkpoint_interval_s": 2, "worker.heartbeat_timeout_s": 5}
    stack = start_stack(offer_packages(*PACKAGES) | often)
    client = stack.connect()
    sessions = {name: prepare(client, name) for name in names}
    last = {session.name: session.run("pass").done["execution"] for session in sessions.values()}
    for name, execution in last.items():
        path = f"/v1/sessions/{name}"
        wait_until(lambda: stack.http.get(path).json().get("checkpoint_after") == execution, "a backup")  # noqa: B023
    stack.worker.kill()
    shutil.rmtree(stack.worker.state_dir)
    stack.add_worker()
    for name, session in sessions.items():
        session.wait("status", state="lost")
        check_resumed(session, CASES[name])


def test_unchanged_variables_pickle_to_the_same_bytes(client):
    session = client.create()
    for name in ("class-hooks", "enums", "typing", "functions", "arrays", "subclasses-of-containers"):
        session.value(CASES[name]["before"])
    session.value(DIGEST)
    assert session.value("digest() == digest()") == "True"
