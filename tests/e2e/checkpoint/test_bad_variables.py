"""A variable that raises, hangs or crashes, in saving or in loading, costs only itself."""

import pytest

SAVING = """
import ctypes, itertools, os, time
class Bad:
    def __init__(self, act): self.act = act
    def __reduce__(self): self.act()
def refuse(): raise GeneratorExit('no')
first = [1]
raises, exits, crashes = Bad(refuse), Bad(lambda: os._exit(0)), [first, Bad(lambda: ctypes.string_at(0))]
sleeps, spins = Bad(lambda: time.sleep(600)), Bad(lambda: sum(itertools.repeat(0)))
last = [first]
"""
LOADING = """
import ctypes, os, time
class Call:
    def __init__(self, *call): self.call = call
    def __reduce__(self): return self.call[0], self.call[1:]
class Unhashable:
    def __hash__(self): return 1 // (os.getpid() == pid)
class Fatal:
    def __setstate__(self, state): ctypes.string_at(0)
def fatal(): made = Fatal(); made.x = 1; return made
pid = os.getpid()
bad_set, exits, sleeps = {Unhashable()}, [{'n': 1}, Call(os._exit, 3)], Call(time.sleep, 600)
crashes, again, and_again = [fatal(), fatal()], fatal(), fatal()
pid, shared, holder = 0, exits[0], [exits]
last = [shared]
"""


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": [], "store.variable_timeout_s": 0.5})


def reasons(reply):
    return {entry["name"]: entry["reason"] for entry in reply["skipped"]}


def test_in_saving(session):
    session.value(SAVING)
    skipped = reasons(session.request("pause"))
    assert skipped.keys() == {"raises", "exits", "crashes", "sleeps", "spins"}
    assert "GeneratorExit: no" in skipped["raises"] and "crashed" in skipped["crashes"]
    assert "did not finish" in skipped["sleeps"] and "did not finish" in skipped["spins"]
    assert session.value("last[0] is first") == "True"


def test_in_loading(session):
    session.value(LOADING)
    assert session.request("pause")["skipped"] == []
    skipped = reasons(session.request("resume"))
    assert skipped.keys() == {"bad_set", "exits", "sleeps", "crashes", "again", "and_again", "holder"}
    assert "ZeroDivisionError" in skipped["bad_set"] and "Fatal crashed" in skipped["crashes"]
    assert "shares an object with exits" in skipped["holder"]
    assert (
        session.value("last[0] is shared, shared, os.listdir(os.environ['TMPDIR'])") == "(True, {'n': 1}, [])"
    )


def test_a_module_that_crashes_when_it_is_imported_again(client, session):
    session.value(
        "%%writefile once.py\nimport os\nif os.path.exists('seen'): os.abort()\nopen('seen', 'w').close()"
    )
    session.value("import once; x = 1")
    reply = session.request("fork")
    assert reasons(reply).keys() == {"once"}
    assert client.attach(reply["session"]).value("x") == "1"


def test_saving_changes_nothing_in_the_kernel(session):
    session.value(
        "class Counting:\n"
        "    saves = 0\n"
        "    def __getstate__(self): Counting.saves += 1; file.read(); return {}\n"
        "open('f', 'w').write('text'); file, counting = open('f', 'rb', 0), Counting()"
    )
    session.request("fork")
    assert session.value("Counting.saves, file.read()") == "(0, b'text')"


def test_the_pages_that_saving_copies_do_not_count_against_the_session(start_stack):
    session = start_stack({"launcher.preload": []}).connect().create(limits={"memory_mb": 250})
    session.value(
        "import time\nclass Touching:\n    def __reduce__(self):\n"
        "        data[::4096] = data[::4096]\n"
        "        time.sleep(2)  # For the watchdog to look twice.\n"
        "        return int, ()\n"
        "data, touching = bytearray(b'x' * 1000) * 150_000, Touching()"
    )
    assert session.request("pause")["skipped"] == []
