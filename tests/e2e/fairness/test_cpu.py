"""Whoever wants more than a share of the CPUs is kept to some of them, for as long as another wants the rest."""

import contextlib
import os

import pytest
from harness import wait_until

CPUS = set(sorted(os.sched_getaffinity(0))[:2])
SPIN = "print('on')\nwhile True: pass"
# Hashing lets go of Python's lock, so threads can do it at once.
GREED = """
import hashlib, os, signal, subprocess, threading
def hash_until(done):
    while not done.is_set(): hashlib.sha256(bytes(10_000_000))
def start_shell():
    return subprocess.Popen(['sh', '-c', 'while :; do :; done'], start_new_session=True)
def cpus(ids):
    return [os.sched_getaffinity(id) for id in ids]
"""


@pytest.fixture(scope="module")
def stack(start_module_stack):
    assert len(CPUS) == 2, "sharing CPUs takes two"
    stack = start_module_stack({"launcher.preload": []}, workers=0)
    stack.add_worker(prefix=["taskset", "--cpu-list", ",".join(map(str, CPUS))])
    stack.gateway.wait_until_ready()
    return stack


@pytest.fixture
def session_of(stack):
    with contextlib.ExitStack() as cleanup:

        def create(user, **options):
            session = stack.connect(stack.make_token(user)["token"]).create(**options)
            cleanup.callback(session.request, "close")
            session.value(GREED)
            return session

        yield create


def spin(session):
    cell = session.start(SPIN)
    session.wait_for_output(cell, "on")
    return cell


def stop(session, cell):
    session.request("interrupt")
    session.finish(cell)


def cpus_of(session, ids):
    return eval(session.value(f"cpus({ids})"))


def wait_until_confined(session, ids):
    """Returns the one CPU that those threads are kept to."""

    def only_cpu():
        used = set().union(*cpus_of(session, ids))
        return len(used) == 1 and used

    return wait_until(only_cpu, "the threads to be kept to one CPU")


@pytest.mark.parametrize("neighbour", ["other", "greedy"], ids=["another user", "the same user"])
def test_children_with_setsid_leave_a_cpu_to_another_session(session_of, neighbour):
    greedy, other = session_of("greedy"), session_of(neighbour)
    greedy.value("children = [start_shell() for _ in range(5)]; ids = [child.pid for child in children]")
    wait_until(lambda: cpus_of(greedy, "ids") == [CPUS] * 5, "a lone user to have every CPU")
    cell = spin(other)
    confined = wait_until_confined(greedy, "[0, *ids]")
    greedy.value("children.append(start_shell()); ids.append(children[-1].pid)")
    assert cpus_of(greedy, "ids") == [confined] * 6

    stop(other, cell)
    assert cpus_of(other, "[0]") == [CPUS]
    wait_until(lambda: cpus_of(greedy, "[0, *ids]") == [CPUS] * 7, "every CPU to be given back")
    ended = greedy.value("{os.killpg(child.pid, signal.SIGKILL) or child.wait() for child in children}")
    assert ended == "{-9}"


def test_a_user_with_only_brief_cells_gets_a_share_too(session_of):
    greedy, other = session_of("greedy"), session_of("other")
    greedy.value("ids = [start_shell().pid for _ in range(5)]")
    wait_until(lambda: other.value("1") and len(cpus_of(greedy, "ids")[0]) == 1, "one CPU to be left free")


def test_a_lone_user_cannot_swamp_the_services(session_of):
    greedy = session_of("greedy")
    # They are made while asleep, since a crowd would slow the making of the rest.
    loop = "read line; while :; do :; done"
    greedy.value(f"shells = [subprocess.Popen(['sh', '-c', {loop!r}], stdin=-1) for _ in range(100)]")
    greedy.value("for shell in shells: shell.stdin.close()")
    wait_until_confined(greedy, "[shell.pid for shell in shells]")


def test_threads_count_like_processes(session_of):
    greedy, other = session_of("greedy"), session_of("other")
    greedy.value(
        "done = threading.Event()\n"
        "threads = [threading.Thread(target=hash_until, args=[done]) for _ in range(6)]\n"
        "for thread in threads: thread.start()"
    )
    spin(other)
    wait_until_confined(greedy, "[thread.native_id for thread in threads]")


def test_many_sessions_get_no_more_than_their_user_would_with_one(session_of):
    sessions = [session_of("greedy") for _ in range(4)]
    for session in sessions:
        session.value("child = start_shell()")
    spin(session_of("other"))
    assert len(set().union(*(wait_until_confined(session, "[child.pid]") for session in sessions))) == 1


def test_cpus_that_code_chose_for_itself_are_given_back(session_of):
    greedy, other = session_of("greedy"), session_of("other")
    greedy.value("ids = [start_shell().pid for _ in range(5)]")
    greedy.value(f"os.sched_setaffinity(ids[0], [{max(CPUS)}])")
    cell = spin(other)
    assert wait_until_confined(greedy, "ids") == {min(CPUS)}
    stop(other, cell)
    wait_until(lambda: cpus_of(greedy, "ids") == [{max(CPUS)}, *[CPUS] * 4], "each thread's own CPUs")


@pytest.mark.full
def test_code_that_keeps_taking_the_cpus_back_is_stopped(session_of):
    greedy, other = session_of("greedy"), session_of("other")
    greedy.value("kept = 42")
    spin(other)
    outcome = greedy.run(f"for _ in range(3): os.fork()\nwhile True: os.sched_setaffinity(0, {CPUS})")
    assert "CPUs that are other sessions' share" in outcome.done["error"]["message"]
    assert greedy.value("kept") == "42"
