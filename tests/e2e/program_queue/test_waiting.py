"""Overload is a wait, shared fairly, and Redis holds only tickets."""

import base64
import random
import resource
import socket

import pytest
from e2e.program_queue.calls import (
    CORES,
    ENDLESS,
    HELD,
    PRINT_TIME,
    Call,
    add_worker,
    assert_all_ran,
    audited,
    await_waiting,
    fill,
    leave,
    metric,
    sleepers,
    tickets,
)
from harness import wait_until

ECHO = "import sys; sys.stdout.write(sys.stdin.read())"


@pytest.fixture(scope="module")
def stack(start_module_stack):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    stack = start_module_stack(workers=0, redis=["--appendonly", "yes", "--appendfsync", "no"])
    add_worker(stack)
    return stack


def test_results_come_in_the_order_of_their_cases(stack):
    cases = [{"stdin": str(number)} for number in range(7)] + [{}, {"stdin": None}]
    code = "import sys, time; text = sys.stdin.read(); time.sleep(0.1 * (text == '0')); print(text, end='')"
    assert Call(stack.gateway, code=code, cases=cases).outputs() == [*"0123456", "", ""]


def test_the_cases_of_one_call_spread_over_the_cores(stack):
    call = Call(stack.gateway, cases=[{}] * 5, **ENDLESS)
    wait_until(lambda: len(sleepers(stack.worker)) == CORES, "a case on each core")
    call.leave()
    wait_until(lambda: not sleepers(stack.worker), "the cases to end")


def test_a_core_goes_to_the_next_call_without_waiting_for_redis(stack):
    calls = fill(stack.gateway, stack.worker) + [Call(stack.gateway, **ENDLESS) for _ in range(CORES)]
    await_waiting(stack.gateway, CORES)
    wait_until(lambda: tickets(stack) == 0, "the worker to take them")
    stack.connect().create().request("close")  # It goes the same way, so by now they have arrived.
    first = sleepers(stack.worker)
    stack.redis.freeze()
    try:
        for sleeper in first:
            sleeper.kill()
        wait_until(lambda: len(set(sleepers(stack.worker)) - set(first)) == CORES, "the next ones")
    finally:
        stack.redis.thaw()
    leave(calls)
    wait_until(lambda: not sleepers(stack.worker), "them to end")


def test_a_thousand_calls_wait_without_a_timeout_while_sessions_go_on(stack, session):
    busy = fill(stack.gateway, stack.worker)
    calls = [Call(stack.gateway, code=f"print({number})", timeout_s=2) for number in range(1000)]
    await_waiting(stack.gateway, 1000)
    assert session.run("import time; time.sleep(2.1); 6 * 7").result == "42"  # Longer than their timeout.
    leave(busy)
    assert session.run("6 * 8").result == "48"
    assert metric(stack.gateway, "programs_waiting") > 0, "the cell waited behind the programs"
    assert_all_ran(calls)
    assert tickets(stack) == 0


def test_a_user_with_few_calls_does_not_wait_behind_one_with_many(stack):
    token = stack.make_token("few")["token"]
    busy = [Call(stack.gateway, holder, **ENDLESS) for holder in (stack.token, token)]
    wait_until(lambda: len(sleepers(stack.worker)) == 2, "each to have its share")
    many = [Call(stack.gateway, code=PRINT_TIME) for _ in range(60)]
    await_waiting(stack.gateway, 60)
    few = [Call(stack.gateway, token, code=PRINT_TIME) for _ in range(5)]
    await_waiting(stack.gateway, 65)
    leave(busy)
    last = max(int(call.outputs()[0]) for call in few)
    assert sum(int(call.outputs()[0]) < last for call in many) < 30


def test_users_whose_programs_never_end_hold_up_only_themselves(stack):
    calls = fill(stack.gateway, stack.worker) + [Call(stack.gateway, **ENDLESS) for _ in range(10)]
    token = stack.make_token("second")["token"]
    calls += [Call(stack.gateway, token, **ENDLESS) for _ in range(10)]
    wait_until(lambda: len(sleepers(stack.worker)) == CORES + 1, "the second user to get a share")
    third = Call(stack.gateway, stack.make_token("third")["token"], code="print(3)", cases=[{}] * 20)
    assert third.outputs() == ["3\n"] * 20
    assert len(sleepers(stack.worker)) == CORES + 1
    leave(calls)
    await_waiting(stack.gateway, 0)
    wait_until(lambda: not sleepers(stack.worker), "them to end")


def test_a_call_with_many_long_cases_leaves_room_for_another_user(stack):
    long = Call(stack.gateway, cases=[{}] * 1000, command="sleep 0.3; exec sleep 0.1")
    wait_until(lambda: any(p.name() == "sleep" for p in stack.worker.descendants()), "it to start")
    assert (
        Call(stack.gateway, stack.make_token("other")["token"], code="", cases=[{}] * 200).outputs()
        == [""] * 200
    )
    long.leave()
    assert audited(stack, cases=1000)["outcome"] == "cancelled"


def test_a_call_whose_client_has_gone_is_forgotten_or_ended(stack):
    busy = fill(stack.gateway, stack.worker)
    waiting = [Call(stack.gateway, **ENDLESS) for _ in range(20)]
    await_waiting(stack.gateway, 20)
    wait_until(lambda: tickets(stack) == 20 - HELD, "the worker to take some ahead")
    leave(waiting)
    await_waiting(stack.gateway, 0)
    wait_until(lambda: not stack.redis.db.keys("kernelgate:t[iu][cr]*"), "the tickets and the turn to go")
    leave(busy)
    wait_until(lambda: not sleepers(stack.worker), "the running ones to end")
    assert Call(stack.gateway, code="", cases=[{}] * CORES).outputs() and not sleepers(stack.worker)


def test_a_client_that_has_only_stopped_sending_gets_its_result(stack):
    body = b'{"code": "print(6 * 7)"}'
    with socket.create_connection(("127.0.0.1", stack.gateway.port)) as client:
        head = f"POST /v1/run HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {stack.token}\r\n"
        client.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        client.shutdown(socket.SHUT_WR)
        assert b'"42\\n"' in client.makefile("rb").read()


@pytest.mark.parametrize("size", [100, 20_000, 3_000_000])
def test_code_input_and_files_arrive_whole_and_reach_no_append_only_file(stack, size):
    mark = f"mark{size}of"
    text = f"{mark}input" + 'é"\n\0🙂' * (size // 20)
    content = base64.b64encode(random.Random(size).randbytes(size)).decode()
    busy = fill(stack.gateway, stack.worker)
    held = [Call(stack.gateway, code="") for _ in range(HELD)]
    await_waiting(stack.gateway, HELD)
    call = Call(stack.gateway, code=f"{ECHO} # {mark}code", stdin=text, files={mark: content}, fetch=[mark])
    wait_until(lambda: tickets(stack) == 1, "its ticket")
    leave(busy + held)
    [result] = call.reply()["results"]
    assert result["stdout"] == text and result["files"] == {mark: content}
    stack.redis.db.set("written", f"end{size}")
    [log] = stack.redis.folder.glob("appendonlydir/*.incr.aof")
    stored = wait_until(lambda: f"end{size}".encode() in (data := log.read_bytes()) and data)
    assert b"kernelgate:tickets:default:operator" in stored
    assert mark.encode() not in stored and content[:100].encode() not in stored


def test_many_large_calls_at_once_all_arrive(stack):
    code = "import sys; print(len(sys.stdin.read()))"
    calls = [Call(stack.gateway, code=code, stdin="x" * (1_000_000 + n)) for n in range(40)]
    assert [call.outputs() for call in calls] == [[f"{1_000_000 + n}\n"] for n in range(40)]
