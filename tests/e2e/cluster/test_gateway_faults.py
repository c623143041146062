"""A gateway holds nothing, so its clients go on through another."""

import pytest
from harness.cluster import assert_unbroken
from websockets.exceptions import ConnectionClosed

COUNT_AND_ASK = """
import time
for i in range(200):
    print(i)
    time.sleep(0.002)
input('more?')
"""


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": []})


def test_a_client_of_a_killed_gateway_goes_on_from_its_cursor(stack):
    doomed = stack.add_gateway()
    first = doomed.connect().create()
    execution = first.start(COUNT_AND_ASK)
    first.wait_for_output(execution, "5\n")
    doomed.kill()

    second = stack.connect().attach(first.name, after=first.events[-1]["seq"])
    second.finish(execution, answers=["no"])
    events = first.events + second.events
    assert_unbroken(events)
    assert "".join(e["text"] for e in events if e["type"] == "stream").split() == [str(i) for i in range(200)]


def test_a_prompt_outlives_its_gateway(stack):
    doomed = stack.add_gateway()
    first = doomed.connect().create()
    execution = first.start("input('name?')")
    prompt = first.wait("ask_user")
    doomed.kill()

    second = stack.connect().attach(first.name, after=prompt["seq"])
    assert second.info["prompts"] == [prompt]
    second.request("answer", prompt=prompt["prompt"], value="Ada")
    assert second.finish(execution).result == "'Ada'"


def test_a_stopping_gateway_sends_what_is_queued_and_then_1012(stack, client):
    leaving = stack.add_gateway()
    session = client.create()
    idle = leaving.connect().attach(session.name, after=0)
    execution = session.start("print('x' * 20000)")
    session.finish(execution)
    # The gateway has been told of every event by the time it relays this later reply.
    assert leaving.http.post(f"/v1/sessions/{session.name}/interrupt", json={}).is_success
    leaving.popen.terminate()

    with pytest.raises(ConnectionClosed) as closed:
        while True:
            idle.client.receive()
    assert closed.value.rcvd.code == 1012
    assert idle.finish(execution).stdout == "x" * 20000 + "\n"
    assert leaving.wait() == 0


def test_every_gateway_shows_one_order_and_runs_an_id_once(stack, client):
    here = client.create()
    there = stack.add_gateway().connect().attach(here.name, after=0)
    here.run("count = 0")
    for number in range(30):
        for session in (here, there):
            session.client.send("execute", session=here.name, id=f"e{number}", code="count += 1")
    for session in (here, there):
        session.finish("e29")
    assert here.events == there.events
    assert_unbroken(here.events)
    assert here.value("count") == "30"
