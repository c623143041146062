"""Forks that go through a checkpoint: plain ones, and live ones that cannot be exact."""

import pytest
from e2e.fork.steps import GENERATOR, LIGHT, close, fork, live_copy
from harness import offer_packages, wait_until

STATE = f"{GENERATOR}\nx = 1; open('note', 'w').write('kept')"


def assert_falls_back(session, reason, **fields):
    reply, copies = fork(session, live=True, **fields)
    assert reply["exact"] is False and reason in reply["reason"], reply
    assert [entry["name"] for entry in reply["skipped"]] == ["rows"]
    for copy in copies:
        outcome = copy.run("x, open('note').read()")
        assert outcome.result == "(1, 'kept')" and "rows" in outcome.stderr
    return copies


def test_a_plain_fork_with_count_saves_once_and_its_copies_share_nothing(stack, session):
    session.value(
        f"{STATE}\nclass Counted:\n"
        "    def __reduce__(self):\n        open('pickled', 'a').write('.'); return list, ()\n"
        "counted = Counted()"
    )
    [single] = fork(session)[1]
    once = session.value("open('pickled').read()")
    session.value("open('pickled', 'w').close()")
    reply, copies = fork(session, count=3)
    assert (reply["exact"], len(set(reply["sessions"]))) == (False, 3) and "reason" not in reply
    assert session.value("open('pickled').read()") == once
    close(single, copies[0])
    for number, copy in enumerate(copies[1:]):
        copy.value(f"x += {number}")
        copy.request("pause")
    assert [copy.value("x, open('note').read()") for copy in copies[1:]] == ["(1, 'kept')", "(2, 'kept')"]
    close(*copies[1:])


@pytest.mark.parametrize("live", [True, False])
def test_if_one_name_is_taken_no_copy_is_made(client, session, live):
    taken = client.create(session=f"{session.name}-2")
    assert session.refusal("fork", live=live, count=3, into=session.name)["code"] == "conflict"
    for name in f"{session.name}-1", f"{session.name}-3":
        wait_until(
            lambda name=name: "error" in client.reply(client.send("attach", session=name)), "a free name"
        )
    close(taken)


@pytest.mark.parametrize(
    "fields", [{"count": 0}, {"count": 101}, {"count": 2, "into": "n" * 64}, {"live": "yes"}]
)
def test_bad_requests(session, fields):
    assert session.refusal("fork", **fields)["code"] == "bad_request"


def test_a_paused_original(session):
    session.value(STATE)
    session.request("pause")
    close(*assert_falls_back(session, "paused"))
    close(live_copy(session))


def test_other_environment_variables(session):
    session.value(STATE)
    [copy] = assert_falls_back(session, "environment", env={"EXTRA": "1"})
    assert copy.value("import os; os.environ['EXTRA']") == "'1'"
    close(copy)


def test_without_a_standby_it_is_still_exact(client):
    session = client.create(recovery=False)
    session.value(GENERATOR)
    copy = live_copy(session)
    assert copy.value("next(rows)") == "1"
    close(session, copy)


def test_as_deep_as_linux_nests(client):
    session, depth = client.create(), 0
    session.value(STATE)
    while (made := fork(session, live=True))[0]["exact"]:
        close(session)
        session, depth = made[1][0], depth + 1
        assert depth < 32
    assert depth > 20 and "no deeper" in made[0]["reason"]
    assert made[1][0].value("x, open('note').read()") == "(1, 'kept')"
    close(session, live_copy(made[1][0]), *made[1])


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"sandbox.live_fork": False}, "sandbox.live_fork"),
        ({"sandbox.tier": "landlock"}, "bubblewrap"),
        ({"limits.snapshot_ratio": 0}, "budget"),
    ],
)
def test_where_the_worker_cannot(start_stack, settings, reason):
    session = start_stack(LIGHT | settings).connect().create()
    session.value(STATE)
    assert_falls_back(session, reason, count=2)


def test_copies_with_no_room_go_to_another_worker(start_stack):
    stack = start_stack(LIGHT | {"worker.max_sessions": 2})
    session = stack.connect().create()
    session.value(STATE)
    stack.add_worker({"worker.max_sessions": 10})
    first, *others = assert_falls_back(session, "no room", count=3)
    close(first)
    for copy in others:
        copy.request("pause")
        assert copy.value("x") == "1"


def test_a_library_with_threads_of_its_own(start_stack):
    session = start_stack(LIGHT | offer_packages("polars")).connect().create(dependencies=["polars"])
    total = "pl.DataFrame({'n': range(1000)}).group_by(pl.col('n') % 2).len()['len'].sum()"
    session.value(f"{STATE}\nimport polars as pl\n{total}")
    [copy] = assert_falls_back(session, "polars")
    assert copy.value(total) == "1000"


@pytest.mark.full
def test_a_point_that_does_not_answer(start_stack):
    stack = start_stack(LIGHT)
    session = stack.connect().create()
    session.value(STATE)
    session.request("mark", mark="stuck")
    # The point of the mark, and any other: the kernel's siblings.
    session.value(
        "import os, signal\n"
        "for pid in open(f'/proc/{os.getppid()}/task/{os.getppid()}/children').read().split():\n"
        "    if int(pid) != os.getpid(): os.kill(int(pid), signal.SIGSTOP)"
    )
    id = session.client.send("fork", session=session.name, live=True, mark="stuck")
    while (reply := session.client.receive(180)).get("id") != id:
        continue
    assert "does not answer" in reply["error"]["message"]
    close(live_copy(session))
