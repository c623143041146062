"""Workers that die, freeze or are cut off."""

import pytest
from harness import Redis, wait_until
from harness.cluster import Relay, assert_unbroken, insist, is_alive

# Only the worker that a test breaks is held to this, so that a busy machine loses no other.
BRITTLE = {"worker.heartbeat_timeout_s": 3}
CHATTER = "import time\nwhile True:\n    print('tick')\n    time.sleep(0.02)"


def test_a_killed_worker_loses_what_was_open_and_nothing_else(start_cluster):
    stack = start_cluster({"worker.max_sessions": 1}, gateways=2)
    client = stack.connect()
    bystander = client.create()
    bystander.run("x = 'here'")
    doomed = stack.add_worker(BRITTLE)
    session = client.create()
    running, waiting = session.start("input()"), session.start("1")
    prompt = session.wait("ask_user")
    family = doomed.descendants()
    doomed.kill()

    session.wait("status", state="lost")
    ends = [e for e in session.events if e["type"] in ("answered", "done")]
    assert [(e["execution"], e.get("status") or e["outcome"]) for e in ends] == [
        (running, "cancelled"),
        (running, "lost"),
        (waiting, "lost"),
    ]
    assert_unbroken(session.events)
    wait_until(lambda: not any(map(is_alive, family)), "the kernels to end")
    assert bystander.value("x") == "'here'"

    assert session.refusal("execute", code="1")["code"] == "conflict"
    assert session.refusal("answer", prompt=prompt["prompt"], value="late")["code"] == "conflict"
    assert stack.connect().attach(session.name).info["state"] == "lost"
    assert [worker["name"] for worker in stack.http.get("/v1/workers").json()["workers"]] == ["worker1"]
    wait_until(lambda: waiting in stack.http.get("/v1/audit").text, "the audit of a lost execution")

    bystander.request("close")
    session.request("restart")
    again = session.request("execute", id=running, code="input()")
    assert again["duplicate"] and again["done"]["status"] == "lost"
    assert session.value("6 * 7") == "42"


def test_a_worker_that_starts_again_does_not_wait_out_its_old_heartbeat(start_cluster):
    stack = start_cluster({"worker.heartbeat_timeout_s": 3000})
    session = stack.connect().create()
    execution = session.start("input()")
    stack.worker.kill()
    assert stack.connect().refusal("create")["code"] == "no_capacity"
    stack.worker.start()
    assert session.finish(execution).status == "lost"
    session.request("close")
    session.wait("status", state="closed")


@pytest.mark.parametrize("fault", ["frozen", pytest.param("cut off", marks=pytest.mark.full)])
def test_a_worker_that_comes_back_is_fenced(start_cluster, new_folder, fault):
    stack = start_cluster(workers=0, redis=Redis(new_folder(), tcp=True).start())
    with Relay(stack.redis.port) as relay:
        absent = stack.add_worker(BRITTLE | {"redis.url": relay.url})
        client = stack.connect()
        session = client.create()
        session.run("import ctypes; ctypes.CDLL(None).prctl(15, b'old-kernel')")
        execution = session.start(CHATTER)
        session.wait_for_output(execution, "tick")
        kernels = [process for process in absent.descendants() if process.name() == "old-kernel"]
        assert kernels

        (absent.freeze if fault == "frozen" else relay.cut)()
        unheard = client.send("execute", session=session.name, code="print('late')")
        assert session.finish(execution).status == "lost"
        assert client.reply(unheard)["error"]["code"] == "unavailable"
        stack.add_worker({"worker.max_sessions": 1})
        session.request("restart")
        (absent.thaw if fault == "frozen" else relay.mend)()

        wait_until(lambda: not any(map(is_alive, kernels)), "the old kernel to be killed")
        assert insist(client, "create", session="afterwards")["worker"] == absent.name
        assert session.value("6 * 7") == "42"

    events = stack.connect().attach(session.name, after=0).events
    assert_unbroken(events)
    assert [e for e in events if e.get("execution") == execution][-1]["type"] == "done"
    assert not [e for e in events if e.get("execution") == unheard]


def test_a_request_past_its_deadline_never_runs(start_cluster):
    stack = start_cluster()
    session = stack.connect().create()
    session.run("x = 1")
    impatient = stack.add_gateway({"bus.request_timeout_s": 0.5}).connect()
    stack.worker.freeze()
    assert impatient.refusal("execute", session=session.name, code="x = 2")["code"] == "unavailable"
    assert impatient.refusal("create", session="unborn")["code"] == "unavailable"
    assert impatient.refusal("variables", session=session.name)["code"] == "unavailable"
    stack.worker.thaw()
    assert session.value("x") == "1"
    wait_until(lambda: stack.http.get("/v1/sessions/unborn").status_code == 404, "the name to be free")
