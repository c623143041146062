"""Errors, interrupts, await, and code that expects to be a script."""

import pytest
from harness.cases import plain


@pytest.mark.parametrize(
    ("code", "ename", "shown"),
    [
        ("x = 1\ny = 2 +", "SyntaxError", "y = 2 +"),
        ("if 1:\npass", "IndentationError", "pass"),
        ("a = 1\0", "SyntaxError ValueError", "null"),
        ("import json; eval('1 +')", "SyntaxError", "1 +"),
        ("def f(): f()\nf()", "RecursionError", "f()"),
        (
            "raise ExceptionGroup('two', [KeyError('k'), OSError('inner')])",
            "ExceptionGroup",
            "OSError: inner",
        ),
        (
            "try: 1/0\nexcept Exception as e: raise ValueError('outer') from e",
            "ValueError",
            "ZeroDivisionError",
        ),
        ("raise ValueError('\\ud800\\0' + 'x' * 50_000_000)", "ValueError", "left out"),
        ("class E(Exception):\n def __bool__(self): return False\nraise E('falsy')", "E", "falsy"),
        ("class B(BaseException):\n def __repr__(self): 1/0\nraise B('base')", "B", "base"),
        (
            "class Api(Exception):\n def __getattr__(self, name): return {}[name]\nraise Api(7)",
            "Api",
            "Api: 7",
        ),
        ("class R:\n def __repr__(self): raise OSError('no text')\nR()", "OSError", "no text"),
        ("raise GeneratorExit", "GeneratorExit", "GeneratorExit"),
        ("import asyncio; raise asyncio.CancelledError", "CancelledError", "CancelledError"),
        ("import asyncio, sys; await asyncio.sleep(0); sys.exit(2)", "SystemExit", "2"),
        ("quit()", "SystemExit", "SystemExit"),
        ("%no_such_magic", "UsageError", "no_such_magic"),
        ("%%time\n1/0", "ZeroDivisionError", "division"),
        ("%%capture\n1/0", "ZeroDivisionError", "division"),
        ("open('bad.py', 'w').write('[][0]')\n%run bad.py\nprint('went on')", "IndexError", "bad.py"),
        ("%%bash\nexit 3", "CalledProcessError", "3"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_an_error_ends_the_cell_with_one_event(shared, code, ename, shown):
    outcome = shared.run(code)
    (error,) = outcome.of_type("error")
    assert outcome.status == "error" and "went on" not in outcome.stdout
    assert error["ename"] in ename.split()
    assert shown in plain("\n".join(error["traceback"]))
    assert shared.value("1 + 1") == "2"


def test_a_traceback_names_cells_and_hides_the_kernel(session):
    session.run("def ask():\n    return input()")
    text = plain("\n".join(session.run("ask()", interactive=False).error["traceback"]))
    assert "In[1], line 2" in text and "In[2], line 1" in text
    assert "run_code" not in text and "_ask_text" not in text


@pytest.mark.parametrize(
    "code",
    [
        "!echo go; sleep 60",
        "lines = !echo go > /proc/$PPID/fd/1; sleep 60",
        "%%bash\necho go; sleep 60",
        "%%capture\nimport os, time; os.write(1, b'go'); time.sleep(60)",
        "import subprocess; subprocess.run('echo go; sleep 60', shell=True)",
        "import threading; print('go'); threading.Event().wait()",
        "import asyncio\nasync def main(): print('go'); await asyncio.sleep(60)\nasyncio.run(main())",
        "import asyncio\nasync def spin():\n print('go')\n while True: pass\nawait asyncio.gather(spin())",
        "import asyncio; await asyncio.sleep(0); print('go')\nwhile True: pass",
        "print('go')\nwhile True: print('flood')",
        "print('go')\nwhile True: display('x' * 500_000)",
        "class Slow:\n def __repr__(self):\n  print('go')\n  while True: pass\nSlow()",
        "import time\nclass D:\n def __del__(self): print('go'); time.sleep(60)\nD(); time.sleep(60)",
    ],
    ids=lambda code: code[:40],
)
def test_interrupt(session, code):
    session.run("kept = 1")
    execution = session.start(code)
    session.wait_for_output(execution, "go")
    session.request("interrupt")
    outcome = session.finish(execution)
    assert (outcome.status, outcome.done["variables"]) == ("interrupted", "kept")
    assert outcome.error["ename"] == "KeyboardInterrupt"
    assert session.value("kept") == "1"


@pytest.mark.parametrize("start", ["await spin()", "asyncio.run(spin())"])
def test_an_interrupt_inside_the_event_loop_drops_no_task(session, start):
    # The signal comes when the loop has taken the task's next step from its queue, and not yet run it.
    session.run("""
import asyncio, signal, sys
def signal_at_next_step(frame, event, _):
    if event == 'call' and frame.f_code is asyncio.Handle._run.__code__:
        sys.setprofile(None)
        signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)
async def spin():
    sys.setprofile(signal_at_next_step)
    while True: await asyncio.sleep(0)""")
    assert session.run(start).status == "interrupted"
    assert session.value("await asyncio.sleep(0, 7)") == "7"


def test_an_interrupt_stops_a_background_task_that_blocks_the_kernel(session):
    session.run("""
import asyncio, time
async def hog():
    await asyncio.sleep(0.2); print('go'); time.sleep(60)
task = asyncio.create_task(hog())""")
    session.wait("stream")
    execution = session.start("1")
    session.wait("started", execution=execution)
    session.request("interrupt")
    assert session.finish(execution).status == "interrupted"
    assert session.value("task.done()") == "True"


def test_idle_threads_do_not_swallow_an_interrupt(session):
    session.run("""
%xmode Minimal
import threading, time
for _ in range(3): threading.Thread(target=threading.Event().wait).start()""")
    for _ in range(20):
        execution = session.start("time.sleep(0.01); print('go'); time.sleep(60)")
        session.wait_for_output(execution, "go")
        session.request("interrupt")
        done = session.finish(execution).done
        assert (done["status"], done["variables"]) == ("interrupted", "kept")


def test_an_alarm_between_cells_does_not_end_the_kernel(session):
    session.run("import os, signal; signal.signal(signal.SIGALRM, lambda *_: 1 / 0); pid = os.getpid()")
    session.run("signal.alarm(1)")
    session.wait("stream", lambda event: "ZeroDivisionError" in event["text"])
    assert session.value("pid == os.getpid()") == "True"


def test_an_interrupt_sent_at_once_is_neither_lost_nor_passed_on(session):
    for _ in range(30):
        execution = session.client.send("execute", session=session.name, code="import time; time.sleep(60)")
        session.request("interrupt")
        assert session.finish(execution).status in ("interrupted", "cancelled")
        assert session.value("7") == "7"


def test_a_cell_with_its_own_handler_may_take_its_time(session):
    session.run("import signal, time; stop = []; signal.signal(signal.SIGINT, lambda *_: stop.append(1))")
    execution = session.start("print('go')\nwhile not stop: time.sleep(0.01)\ntime.sleep(2.5); 'tidy'")
    session.wait_for_output(execution, "go")
    session.request("interrupt")
    assert session.finish(execution).result == "'tidy'"


def test_tasks_run_between_cells(session):
    session.run(
        "import asyncio\nasync def tick():\n await asyncio.sleep(0.2); print('tick')\n"
        "task = asyncio.create_task(tick())"
    )
    assert session.wait("stream")["text"].startswith("tick")
    assert session.value("task.done()") == "True"


@pytest.mark.parametrize(
    "code",
    [
        "await asyncio.sleep(0); asyncio.run(five())",
        "asyncio.run(five()); 5",
        "asyncio.get_event_loop().run_until_complete(five())",
        "asyncio.get_event_loop().close(); 5",
        "async with asyncio.Lock():\n    value = await five()\nvalue",
    ],
)
def test_loops_mix(shared, code):
    assert shared.value(f"import asyncio\nasync def five(): return 5\n{code}") == "5"
    assert shared.value("await five()") == "5"


def test_context_set_in_an_awaiting_cell_lasts(session):
    session.run(
        "import asyncio, decimal; await asyncio.sleep(0); decimal.setcontext(decimal.Context(prec=3))"
    )
    assert session.value("str(decimal.Decimal(1) / 3)") == "'0.333'"


def test_sessions_draw_different_random_numbers(client):
    code = "import random, numpy; random.random(), numpy.random.rand()"
    first, second = (eval(client.create().value(code)) for _ in range(2))
    assert first[0] != second[0] and first[1] != second[1]


def test_preloaded_multiprocessing_is_each_sessions_own(start_stack):
    client = start_stack({"launcher.preload": '["multiprocessing"]'}).connect()
    code = "import multiprocessing; multiprocessing.current_process().authkey"
    assert client.create().value(code) != client.create().value(code)


def test_a_session_starts_clean(session):
    assert session.request("variables")["variables"] == []
    assert session.value("len(In), Out, __name__") == "(2, {}, '__main__')"


def test_modules_in_the_working_folder_and_pickling(session):
    session.run("%%writefile helper.py\nVALUE = 3")
    session.run("!mkdir sub\nimport helper, pickle\nclass Point: pass\n%cd sub\n%cd")
    assert session.value("helper.VALUE, type(pickle.loads(pickle.dumps(Point()))) is Point") == "(3, True)"


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_fresh_processes_can_run_functions_from_cells(session, method):
    session.run(
        "import math\nSCALE = 10\nclass Box:\n def __init__(self, n): self.n = n\ndef work(n): return Box(math.isqrt(n) * SCALE)"
    )
    code = f"import multiprocessing\nwith multiprocessing.get_context({method!r}).Pool(1) as pool: boxes = pool.map(work, [4, 9])\n"
    assert session.value(code + "[box.n for box in boxes if isinstance(box, Box)]") == "[20, 30]"


def test_env_lasts_for_one_cell(shared):
    assert shared.run("!echo $ONCE", env={"ONCE": "here"}).stdout == "here\n"
    assert shared.value("import os; 'ONCE' in os.environ") == "False"


def test_completion_and_help_count_code_points(shared):
    shared.run("def größe(n):\n    'Twice n.'\ntable = {'first key': 1}")
    code = "'🙂'; grö"
    reply = shared.request("complete", code=code, cursor=len(code))
    assert (reply["matches"], reply["start"], reply["end"]) == (["größe"], 5, 8)
    assert "first key" in shared.request("complete", code="table['fi", cursor=9)["matches"][0]
    assert "Twice n." in shared.request("inspect", code="größe(1", cursor=7)["data"]["text/plain"]
    assert shared.request("inspect", code="missing", cursor=99)["found"] is False


def test_variables_survive_awkward_objects(session):
    session.run(
        "import numpy as np, time\nclass Bad:\n def __repr__(self): 1/0\n"
        "class Slow:\n def __repr__(self): time.sleep(60)\n"
        "bad, slow, array, text = Bad(), Slow(), np.zeros((100, 10)), 'x' * 10**7"
    )
    found = {variable["name"]: variable for variable in session.request("variables")["variables"]}
    assert set(found) == {"Bad", "Slow", "bad", "slow", "array", "text"}
    assert (found["array"]["type"], found["array"]["size"], found["array"]["shape"]) == (
        "ndarray",
        8000,
        [100, 10],
    )
    assert found["slow"]["preview"] == "<too slow to show>"
    assert len(found["text"]["preview"]) <= 120


def test_no_open_file_comes_from_the_template(session):
    code = (
        "import gc, io; gc.unfreeze()\n"
        "[f.name for f in gc.get_objects() if type(f) is io.FileIO and not f.closed and f.fileno() > 2]"
    )
    assert session.value(code) == "[]"
