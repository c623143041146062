"""After a rollback, a kernel with a library whose threads a fork lacks is rebuilt through a checkpoint."""

import pytest
from harness import offer_packages

CRASH = "import ctypes; x = 2; ctypes.string_at(0)"
SET_UP = """
import getpass, os, zmq
context = zmq.Context(); socket = context.socket(zmq.PAIR)
x, lazy, key = 1, (n for n in 'ab'), getpass.getpass()
def fail(): return 1 / 0
os.mkdir('d'); os.chdir('d'); os.environ['MODE'] = 'fast'
"""
USE = """
with zmq.Context() as context, context.socket(zmq.PUSH) as push, context.socket(zmq.PULL) as pull:
    push.connect(f"tcp://127.0.0.1:{pull.bind_to_random_port('tcp://127.0.0.1')}")
    push.send(b'hi'); print(pull.recv())
"""


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(offer_packages("pyzmq"))


def crash(session):
    done = session.run(CRASH).done
    assert (done["status"], done["variables"], done["exact"]) == ("crashed", "rolled_back", False)


def test_the_library_works_again_and_the_losses_are_named(client):
    session = client.create(dependencies=["pyzmq"])
    assert session.run(SET_UP, ["hunter2-hunter2"]).status == "ok"
    crash(session)
    outcome = session.run(USE, timeout_s=30)
    assert outcome.stdout == "b'hi'\n"
    assert all(word in outcome.stderr for word in ("pyzmq", "rebuilt", "lazy (", "socket ("))
    crash(session)
    assert (
        session.value("x, len(key), os.environ['MODE'], os.path.basename(os.getcwd())")
        == "(1, 15, 'fast', 'd')"
    )
    assert "return 1 / 0" in session.value("import inspect; inspect.getsource(fail)")
    assert session.run("input()", ["typed"]).result == "'typed'"
    assert "key" in {entry["name"] for entry in session.request("pause")["skipped"]}
    assert session.value("x, os.environ['MODE']") == "(1, 'fast')"


def test_a_rebuild_that_fails_loses_nothing(client):
    session = client.create(dependencies=["pyzmq"])
    session.value(
        "import os, zmq\nclass Bomb:\n    def __reduce__(self): return os._exit, (1,)\nx, bomb = 1, Bomb()"
    )
    crash(session)
    outcome = session.run("x")
    assert outcome.result == "1" and "could not be rebuilt" in outcome.stderr


@pytest.mark.parametrize("tier", ["landlock", "none"])
def test_without_bubblewrap(start_stack, tier):
    stack = start_stack(offer_packages("pyzmq") | {"sandbox.tier": tier, "launcher.preload": []})
    session = stack.connect().create(dependencies=["pyzmq"])
    session.value("import zmq; x = 1; file = open('f', 'w'); file.write('a')")
    crash(session)
    assert "was rebuilt" in session.run("file.write('b')").stderr
    assert session.request("pause")["skipped"] == []
    assert session.value("file.write('c'); file.close(); x, open('f').read()") == "(1, 'abc')"
