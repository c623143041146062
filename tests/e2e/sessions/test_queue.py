"""The queue, ids, interrupts and timeouts, and the ends of a kernel's life."""

import pytest
from harness import new_id

WAIT = "print('running'); import time; time.sleep(600)"
# It prints from inside the native call, so an interrupt cannot land between the two.
STUCK = "import itertools, os; sum(itertools.chain(map(os.write, [1], [b'running\\n']), range(10 ** 13)))"


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"worker.query_timeout_s": 3})


def running(session, code=WAIT, **options):
    execution = session.start(code, **options)
    session.wait_for_output(execution, "running")
    return execution


def test_a_cell_gives_its_events_in_order(session):
    outcome = session.run("print('hi', end=''); open('made.txt', 'w').close(); 6 * 7")
    assert [event["type"] for event in outcome.events] == ["queued", "started", "stream", "result", "done"]
    assert (outcome.status, outcome.result, outcome.done["variables"]) == ("ok", "42", "kept")
    assert outcome.events[0]["by"]["user"] == "operator"
    assert outcome.done["files"] == ["made.txt"]
    assert outcome.done["usage"]["memory_mb"] > 0
    numbers = [event["seq"] for event in session.events]
    assert numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def test_usage_tells_computing_from_sleeping(session):
    spin = "import time\nend = time.process_time() + 0.3\nwhile time.process_time() < end: pass"
    assert session.run(spin).done["usage"]["cpu_ms"] >= 250
    usage = session.run("time.sleep(0.3)").done["usage"]
    assert usage["wall_ms"] >= 290 and usage["cpu_ms"] < 200


def test_requests_sent_without_waiting_keep_their_order(client, session):
    session.run("seen = []")
    ids = [client.send("execute", session=session.name, code=f"seen.append({n})") for n in range(200)]
    assert session.finish(ids[-1]).status == "ok"
    assert session.value("seen == list(range(200))") == "True"


def test_an_id_runs_once(session):
    session.run("runs = 0")
    id = new_id()
    first = session.run("runs += 1", id=id)
    again = session.request("execute", code="runs += 1", id=id)
    assert (again["duplicate"], again["seq"], again["done"]) == (True, first.events[0]["seq"], first.done)
    assert session.refusal("execute", code="runs += 2", id=id)["code"] == "conflict"
    assert session.value("runs") == "1"


@pytest.mark.parametrize(("stop_on_error", "status"), [(True, "cancelled"), (False, "ok")])
def test_stop_on_error(session, stop_on_error, status):
    failing = session.start("input(); 1 / 0", stop_on_error=stop_on_error)
    waiting = session.start("1")
    assert session.finish(failing, [""]).status == "error"
    assert session.finish(waiting).status == status


def test_interrupt_stops_the_cell_and_all_that_wait(session):
    session.run("kept = 1")
    first, second = running(session), session.start("kept = 2")
    assert session.refusal("variables")["code"] == "conflict"
    session.request("interrupt")
    outcome = session.finish(first)
    assert (outcome.status, outcome.error["ename"]) == ("interrupted", "KeyboardInterrupt")
    assert session.finish(second).status == "cancelled"
    session.request("interrupt")
    assert session.value("kept") == "1"


def test_an_interrupt_right_behind_its_execute_is_not_lost(client, session):
    for _ in range(20):
        execution = client.send("execute", session=session.name, code=WAIT)
        client.send("interrupt", session=session.name)
        outcome = session.finish(execution)
        assert outcome.status in ("interrupted", "cancelled")
        assert outcome.done["variables"] == "kept"


def test_an_interrupt_in_a_hook_before_the_cell_is_not_lost(session):
    session.run("import time\ndef hook(info): print('hook'); time.sleep(600)")
    session.run("get_ipython().events.register('pre_run_cell', hook)")
    execution = session.start(WAIT)
    session.wait_for_output(execution, "hook")
    session.request("interrupt")
    outcome = session.finish(execution)
    assert outcome.status == "interrupted" and not outcome.stdout.endswith("running\n")


def test_without_a_standby_one_interrupt_never_kills(client):
    session = client.create(recovery=False)
    execution = running(session, STUCK)
    session.request("interrupt")
    session.wait_for_output(execution, "Interrupt again")
    session.request("interrupt")
    outcome = session.finish(execution)
    assert (outcome.status, outcome.done["variables"]) == ("interrupted", "lost")
    assert outcome.error["ename"] == "KeyboardInterrupt"
    assert session.value("1 + 1") == "2"


def test_a_timeout_names_itself_and_keeps_the_variables(session):
    session.run("kept = 1")
    outcome = session.run(WAIT, timeout_s=0.2)
    assert outcome.status == "timeout"
    assert "timeout_s" in outcome.done["error"]["message"]
    assert session.value("kept") == "1"


def test_a_death_is_put_in_words_and_the_queue_goes_on(client):
    session = client.create(recovery=False)
    session.run("gone = 1; open('kept.txt', 'w').close()")
    crash = session.start("import ctypes\nctypes.string_at(0)")
    after = session.start("import os; 'gone' in globals(), os.listdir()")
    done = session.finish(crash).done
    assert (done["status"], done["variables"]) == ("crashed", "lost")
    assert "SIGSEGV" in done["error"]["message"]
    assert session.finish(after).result == "(False, ['kept.txt'])"


def test_restart_clears_variables_and_keeps_files(session):
    session.run("gone = 1; open('kept.txt', 'w').close()")
    first, second = running(session), session.start("1")
    session.request("restart")
    assert session.finish(first).done["variables"] == "lost"
    assert session.finish(second).status == "cancelled"
    outcome = session.run("import os; 'gone' in globals(), os.listdir()")
    assert (outcome.result, outcome.of_type("started")[0]["count"]) == ("(False, ['kept.txt'])", 1)


def test_close_ends_every_execution_and_prompt(session):
    first, second = session.start("input()"), session.start("1")
    session.wait("ask_user", execution=first)
    question = session.request("ask_user", question="Still there?")["id"]
    session.request("close")
    session.wait("status", state="closed")
    assert [session.finish(id).status for id in (first, second)] == ["interrupted", "cancelled"]
    assert session.wait("answered", prompt=question)["outcome"] == "cancelled"
    assert session.refusal("execute", code="1")["code"] == "not_found"


def test_complete_inspect_and_variables(session):
    session.run("def harvest(field):\n    'Bring it in.'\nacres = [1, 2]")
    assert "harvest" in session.request("complete", code="harv", cursor=4)["matches"]
    assert "Bring it in." in session.request("inspect", code="harvest", cursor=7)["data"]["text/plain"]
    assert "acres" in [variable["name"] for variable in session.request("variables")["variables"]]


def test_a_query_that_hangs_does_not_take_the_session_with_it(session):
    session.run(
        "import time\nclass Slow:\n    def __str__(self): time.sleep(600)\n    __repr__ = __str__\nslow = Slow()"
    )
    session.client.send("inspect", session=session.name, code="slow", cursor=4)
    assert session.value("type(slow).__name__") == "'Slow'"


def test_an_execution_is_cancelled_if_the_one_that_it_requires_failed(session):
    good, bad = (session.run(code).done["execution"] for code in ("1", "1 / 0"))
    second = session.start("1", requires=bad)
    third = session.start("1", requires=second)
    assert [session.finish(id).status for id in (second, third)] == ["cancelled"] * 2
    assert session.run("1", requires=good).status == "ok"
