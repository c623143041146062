"""Redis goes back in time, as after a failover, and no worker holds the session to say what came after."""

import pytest
from harness import wait_until
from harness.cluster import assert_unbroken, insist


@pytest.fixture
def stack(start_cluster):
    return start_cluster()


@pytest.fixture
def session(stack):
    """Its client has had events that Redis will lack at its next start."""
    session = stack.connect().create()
    session.run("1")
    stack.redis.db.save()
    session.run("2")
    session.run("3")
    return session


def assert_goes_on_after_a_gap(session):
    session.wait("status", state="lost")
    insist(session.client, "restart", session=session.name)
    assert session.value("4") == "4"
    assert_unbroken(session.events)
    assert [event["type"] for event in session.events].count("gap") == 1


def test_a_session_whose_pause_was_lost_uses_no_seq_again(stack, session):
    session.request("pause")
    stack.redis.db.ping()  # By now the worker has been sent its acknowledgement, too.
    stack.redis.kill()
    stack.redis.start()
    assert_goes_on_after_a_gap(session)


def test_a_session_whose_worker_died_too_uses_no_seq_again(stack, session):
    stack.worker.kill()
    stack.redis.kill()
    stack.redis.start()
    wait_until(
        lambda: stack.redis.db.hget(f"kernelgate:session:operator:{session.name}", "seen"), "the gateway"
    )
    stack.worker.start()
    assert_goes_on_after_a_gap(session)


def test_a_client_is_detached_if_its_gateway_comes_back_too_late_to_say_so(stack, session):
    stack.gateway.freeze()
    stack.worker.kill()
    stack.redis.kill()
    stack.redis.start()
    stack.worker.start()
    stack.gateway.thaw()
    assert session.wait("detached")["error"]["code"] == "conflict"
    replay = session.client.attach(session.name, after=0).events
    assert replay[-1]["state"] == "lost"


def test_an_execution_whose_done_was_lost_still_has_an_end(stack):
    session = stack.connect().create()
    execution = session.start("input()")
    session.wait("ask_user")
    stack.redis.db.save()
    session.finish(execution, ["yes"])
    session.run("1")  # By its end, the worker has had the acknowledgement of that `done`.
    stack.redis.kill()
    stack.redis.start()
    insist(session.client, "variables", session=session.name)
    stack.worker.kill()
    stack.worker.start()
    insist(session.client, "resume", session=session.name)
    assert session.request("execute", id=execution, code="input()")["done"]["status"] == "lost"


def test_a_job_whose_end_was_lost_still_has_one(stack):
    session = stack.connect().create()
    ended, running = (session.request("exec", command="sleep 600")["job"] for _ in range(2))
    stack.redis.db.save()
    session.request("kill", job=ended)
    session.wait("job_done", job=ended)
    session.run("1")  # By its end, the worker has had the acknowledgement of that `job_done`.
    stack.redis.kill()
    stack.redis.start()
    insist(session.client, "variables", session=session.name)

    def read(job, **query):
        return stack.http.get(f"/v1/sessions/{session.name}/jobs/{job}", params=query).json()

    result = read(ended, wait_s=10)
    assert result["status"] == "lost" and "Redis lost" in result["reason"]
    assert read(running)["status"] == "running"
