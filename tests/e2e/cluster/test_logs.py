"""Logs are bounded, and what is no longer kept is a gap."""

import pytest
from harness import wait_until
from harness.cluster import assert_unbroken

SMALL = {"output_mb": 0.2}


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": [], "bus.session_log_mb": 0.1, "bus.worker_log_mb": 3})


def replay(stack, session):
    events = stack.connect().attach(session.name, after=0).events
    assert_unbroken(events)
    return events


def test_a_log_keeps_one_executions_output_and_drops_what_is_older(stack, client):
    session = client.create(limits=SMALL)
    for _ in range(8):
        last = session.run("print('x' * 150_000)")
    events = replay(stack, session)
    assert events[0]["type"] == "gap"
    assert events[-len(last.events) :] == last.events
    assert sum(len(event.get("text", "")) for event in events) < 700_000


def test_a_workers_budget_trims_the_oldest_log(stack, client):
    old, new = client.create(), client.create()
    old.run("print('old')")
    for _ in range(4):
        last = new.run("print('x' * 1_000_000)")
    wait_until(lambda: [event["type"] for event in replay(stack, old)] == ["gap"], "the old log to go")
    assert replay(stack, new)[-len(last.events) :] == last.events
    assert old.value("1") == "1"
    assert_unbroken(old.events)


def test_the_parts_of_large_events_are_replayed_and_trimmed_with_them(stack, client):
    session = client.create()
    for letter in "abcdef":
        last = session.run(f"display({{'text/plain': '{letter}é' * 300_000}}, raw=True)")
        assert last.displays[0]["data"]["text/plain"] == f"{letter}é" * 300_000
    assert replay(stack, session)[-len(last.events) :] == last.events
    parts = f"kernelgate:parts:{session.info['incarnation']}"
    assert 0 < sum(len(fields[b"p"]) for _, fields in stack.redis.db.xrange(parts)) < 4_000_000
    session.request("close")
    wait_until(lambda: stack.redis.db.ttl(parts) > 0, "the parts to be due to go")


def test_an_event_too_large_to_publish_arrives_in_its_place(session):
    outcome = session.run("print('a'); display({'text/plain': 'b' * 900_000}, raw=True); print('c')")
    assert [event["type"] for event in outcome.events if event.get("text") != "\n"][2:-1] == [
        "stream",
        "display",
        "stream",
    ]
    assert len(outcome.displays[0]["data"]["text/plain"]) == 900_000
    assert_unbroken(session.events)


def test_a_flood_with_events_of_every_size_arrives_whole_and_in_order(start_stack):
    stack = start_stack({"launcher.preload": []})
    session = stack.connect().create()
    code = """
for size in [200_000, 20_000, 600_000, 10, 90_000, 700_000, 30_000] * 2:
    print('€' * (size // 3), end='')
    display({'text/plain': 'd' * size}, raw=True)
"""
    outcome = session.run(code)
    sizes, printed = [], 0
    for event in outcome.events:
        printed += event.get("text", "").count("€")
        if event["type"] == "display":
            sizes.append((printed, len(event["data"]["text/plain"])))
            printed = 0
    assert sizes == [
        (size // 3, size) for size in [200_000, 20_000, 600_000, 10, 90_000, 700_000, 30_000] * 2
    ]
    assert replay(stack, session)[-len(outcome.events) :] == outcome.events
