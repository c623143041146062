"""When a part of the cluster fails, a call that waits goes on waiting, and one that runs gets an error."""

import signal

import pytest
from e2e.program_queue.calls import (
    CORES,
    ENDLESS,
    HELD,
    Call,
    add_worker,
    assert_all_ran,
    audited,
    fill,
    leave,
    numbered,
    sleepers,
    tickets,
)
from harness import wait_until


@pytest.fixture
def start(start_stack):
    def start(settings=None, **options):
        stack = start_stack({"launcher.preload": [], **(settings or {})}, workers=0, **options)
        add_worker(stack)
        return stack

    return start


def assert_no_verdict(calls):
    for call in calls:
        error = call.error()
        assert error["code"] == "unavailable" and error["retryable"] and "no result" in error["message"]


def test_a_workers_death_is_an_error_for_what_ran_and_a_wait_for_the_rest(start):
    stack = start()
    running, waiting = fill(stack.gateway, stack.worker), numbered(stack.gateway, 10)
    stack.worker.kill()
    stack.worker.start()
    assert_no_verdict(running)
    assert_all_ran(waiting)
    assert audited(stack, outcome="lost")["user"] == "operator"


def test_a_worker_that_stands_still_loses_its_calls_to_another(start):
    stack = start({"worker.heartbeat_timeout_s": 2})
    running, waiting = fill(stack.gateway, stack.worker), numbered(stack.gateway, 10)
    stack.worker.freeze()
    add_worker(stack)
    assert_no_verdict(running)
    assert_all_ran(waiting)
    stack.worker.thaw()
    wait_until(lambda: not sleepers(stack.worker), "it to end what nobody waits for")


def test_a_stopping_worker_finishes_what_it_began_and_hands_back_the_rest(start):
    stack = start()
    begun = Call(stack.gateway, cases=[{}] * (CORES + 1), **ENDLESS)
    wait_until(lambda: len(sleepers(stack.worker)) == CORES, "every core to be busy")
    waiting = numbered(stack.gateway, 10)
    wait_until(lambda: tickets(stack) < 10 or CORES == 1, "the worker to hold one")
    stack.worker.signal(signal.SIGTERM)
    add_worker(stack)
    assert_all_ran(waiting)
    for _ in range(CORES + 1):
        sleeper = wait_until(lambda: sleepers(stack.worker), "a case")[0]
        sleeper.kill()
        wait_until(lambda: sleeper not in sleepers(stack.worker), "it to end")  # noqa: B023
    assert [result["exit_code"] for result in begun.reply()["results"]] == [-9] * (CORES + 1)
    assert stack.worker.wait() == 0


def test_the_end_of_a_drain_is_an_error_and_so_is_having_no_worker(start):
    stack = start({"worker.drain_timeout_s": 0.1, "bus.request_timeout_s": 2})
    running, waiting = fill(stack.gateway, stack.worker), numbered(stack.gateway, 10)
    stack.http.post("/v1/workers/worker1/drain").raise_for_status()
    assert_no_verdict(running)
    errors = [call.error() for call in [*waiting, Call(stack.gateway, code="")]]
    assert {(error["code"], error["message"]) for error in errors} == {
        ("no_capacity", "No worker is taking programs.")
    }
    assert not sleepers(stack.worker)
    wait_until(lambda: tickets(stack) == 0, "the tickets to go")


@pytest.mark.parametrize("options", [[], ["--appendonly", "yes"]], ids=["empty", "with its data"])
def test_waiting_calls_outlast_a_restart_of_redis(start, options):
    stack = start(redis=options)
    running, waiting = fill(stack.gateway, stack.worker), numbered(stack.gateway, 30)
    stack.redis.stop()
    assert_no_verdict(running)
    stack.redis.start()
    assert_all_ran(waiting)
    assert not sleepers(stack.worker)


def test_tickets_that_redis_has_lost_are_queued_again(start):
    stack = start()
    running, waiting = fill(stack.gateway, stack.worker), numbered(stack.gateway, 10)
    wait_until(lambda: tickets(stack) == 10 - HELD, "the tickets")
    stack.redis.db.delete("kernelgate:tickets:default:operator", "kernelgate:turns:default")
    leave(running)
    assert_all_ran(waiting)


def test_waiting_calls_are_told_when_redis_stays_away(start):
    stack = start({"bus.request_timeout_s": 2})
    running, waiting = fill(stack.gateway, stack.worker), numbered(stack.gateway, 10)
    stack.redis.kill()
    assert_no_verdict(running)
    assert {call.error()["message"] for call in waiting} == {
        "Redis is not answering, so the program was not run."
    }


def test_a_call_that_a_busy_worker_holds_goes_to_an_idle_one(start):
    stack = start()
    running, waiting = fill(stack.gateway, stack.worker), numbered(stack.gateway, CORES)
    wait_until(lambda: tickets(stack) == 0, "the worker to take them")
    add_worker(stack)
    assert_all_ran(waiting)
    assert len(sleepers(stack.worker)) == CORES
    leave(running)


def test_a_gateway_that_stands_still_or_dies_holds_nobody_up(start):
    stack = start({"gateway.stop_timeout_s": 0}, gateways=2)
    first, second = stack.gateways
    running, waiting = fill(first, stack.worker), numbered(second, 200)
    wait_until(lambda: tickets(stack) == 200 - HELD, "the tickets")
    second.freeze()
    leave(running)
    assert Call(first, code="print(1)").outputs() == ["1\n"]
    second.thaw()
    assert_all_ran(waiting)

    running, waiting = fill(first, stack.worker), numbered(second, 20)
    second.kill()
    leave(running + waiting)
    assert Call(first, code="print(2)").outputs() == ["2\n"]
    assert tickets(stack) == 0

    calls = fill(first, stack.worker) + numbered(first, 5)
    assert first.stop() == 0
    assert {call.error()["code"] for call in calls} == {"unavailable"}
    wait_until(lambda: not sleepers(stack.worker) and tickets(stack) == 0, "its calls to be forgotten")
