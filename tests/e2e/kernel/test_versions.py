"""Kernels work on each supported Python, and from the oldest supported IPython to the newest."""

import pytest
from harness import Stack
from harness.cases import check_case_in, load_cases
from harness.kept import KEPT, check_resumed, pause_and_move
from harness.programs import IPYTHON_FOR, python_of

pytestmark = pytest.mark.full

CASES = load_cases("cells.json")
NEED_OTHER_PACKAGES = ["dataclasses-and-attrs", "pydantic"]


@pytest.fixture(scope="module", params=IPYTHON_FOR)
def version(request):
    return request.param


@pytest.fixture(scope="module")
def stack(version):
    with Stack({"python.path": python_of(version), "launcher.spares": 1}) as stack:
        yield stack


@pytest.mark.parametrize("name", CASES)
def test_case(session, name):
    check_case_in(session, CASES[name])


def test_the_versions_are_the_ones_meant(session, version):
    found = session.value("import IPython, sys; '%d.%d' % sys.version_info[:2], IPython.__version__")
    assert found == repr((version, IPYTHON_FOR[version]))


def test_cells_are_numbered_and_remembered(session):
    session.run("'one'")
    session.run("def fail():\n    return 1 / 0\n'two'")
    assert session.value("_, _1, Out[2], In[1]") == """('two', 'one', 'two', "'one'")"""
    assert session.run("fail()").error["ename"] == "ZeroDivisionError"
    assert session.run("x +").error["ename"] == "SyntaxError"
    assert session.run("%time 1 / 0\nprint('went on')").stdout.count("went on") == 0
    assert session.run("6 * 7;").result is None
    session.run("'unstored'", store_history=False)
    assert session.value("_7") == "'unstored'"


def test_what_editors_ask(session):
    session.run("import numpy as np; numbers = np.arange(3)")
    assert [
        match.split(".")[-1]
        for match in session.request("complete", code="numbers.resh", cursor=12)["matches"]
    ] == ["reshape"]
    assert "ndarray" in session.request("inspect", code="numbers", cursor=7)["data"]["text/plain"]
    assert [variable["name"] for variable in session.request("variables")["variables"]] == ["numbers"]


def test_a_crash_is_rolled_back(session):
    session.run("kept = [1]")
    done = session.run("import ctypes\nkept.append(2)\nctypes.string_at(0)").done
    assert (done["status"], done["variables"]) == ("crashed", "rolled_back")
    assert "Cell In[2], line 3" in done["error"]["message"]
    assert session.value("kept") == "[1]"


def test_a_pause_keeps_the_variables(session):
    session.value(
        "import dataclasses, inspect, pandas as pd\n"
        "@dataclasses.dataclass\nclass Point:\n    x: int\n"
        "def double(n):\n    return 2 * n\n"
        "point, frame = Point(3), pd.DataFrame({'n': [1, 2]})"
    )
    assert session.request("pause")["skipped"] == []
    assert session.request("resume")["skipped"] == []
    assert session.value("double(point.x), isinstance(point, Point), int(frame.n.sum())") == "(6, True, 3)"
    assert "return 2 * n" in session.value("inspect.getsource(double)")


def test_what_people_keep_comes_back(start_stack, version):
    names = [
        name
        for name, case in KEPT.items()
        if "needs" not in case and case.get("python", "3.10") <= version and name not in NEED_OTHER_PACKAGES
    ]
    stack = start_stack({"python.path": python_of(version), "launcher.spares": 1})
    for name, session in pause_and_move(stack, names).items():
        check_resumed(session, KEPT[name])


def test_a_child_is_followed_after_a_rollback(session):
    session.run("import subprocess; child = subprocess.Popen(['sleep', '600'])")
    assert session.run("import ctypes; ctypes.string_at(0)").done["variables"] == "rolled_back"
    assert session.value("child.poll(), child.kill(), child.wait()") == "(None, None, 255)"


def test_a_plain_pool_works_in_the_landlock_tier_on_python_3_14(start_stack):
    settings = {"python.path": python_of("3.14"), "sandbox.tier": "landlock", "launcher.preload": []}
    client = start_stack(settings).connect()
    code = "import multiprocessing\nwith multiprocessing.Pool(1) as pool: print(pool.map(abs, [-2]))"
    new_interpreter = client.create(env={"OMP_NUM_THREADS": "1"})
    assert new_interpreter.run(code).stdout == "[2]\n"
    session = client.create()
    assert session.run(code).stdout == "[2]\n"
    session.value(f"%%writefile script.py\n{code}")
    script = session.run("!python script.py")
    assert (script.stdout, script.stderr) == ("[2]\n", "")
    session.value("%%writefile sitecustomize.py\nprint('own')")
    assert session.run("!PYTHONPATH=$PYTHONPATH:. python script.py").stdout == "own\n[2]\n"
