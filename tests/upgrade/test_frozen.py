"""A released gateway knows nothing of frozen sessions, and takes them for paused ones."""

import pytest
from e2e.idle.idling import (
    LIGHT,
    assert_came_from_its_checkpoint,
    assert_kept_its_processes,
    fall_idle,
    frozen_session,
    stopped,
    wait_for_end,
)

pytestmark = pytest.mark.full


def test_it_wakes_places_and_closes_them(release, start_stack):
    stack = start_stack(gateways=0, workers=0)
    first = stack.add_worker(LIGHT | {"worker.max_sessions": 2, "worker.heartbeat_timeout_s": 5})
    stack.add_gateway(binary=release.binary).wait_until_ready()
    session = frozen_session(stack.connect())
    assert stack.http.get(f"/v1/sessions/{session.name}").json()["state"] == "paused"
    assert_kept_its_processes(session)

    fall_idle(session, "pass")
    frozen = stopped(first)
    second = stack.add_worker(LIGHT | {"worker.heartbeat_timeout_s": 5})
    assert_came_from_its_checkpoint(session)
    wait_for_end(frozen)

    fall_idle(session)
    frozen = stopped(second)
    session.request("close")
    wait_for_end(frozen)
