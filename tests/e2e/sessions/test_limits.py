"""Limits as a session's user meets them, and the clocks that end a session."""

import psutil
import pytest
from harness import wait_until


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(
        {"limits.memory_mb": 900, "limits.max_memory_mb": 1000, "limits.max_timeout_s": 500}
    )


def test_the_operator_sets_defaults_and_ceilings(client, session):
    limits = session.info["limits"]
    assert limits == {"memory_mb": 900, "disk_mb": 2048, "processes": 256, "output_mb": 32, "timeout_s": 500}
    error = client.refusal("create", session="greedy", limits={"memory_mb": 1001})
    assert error["code"] == "bad_request" and "limits.max_memory_mb" in error["hint"]
    assert client.create(session="greedy", limits={"memory_mb": 1000}).info["created"]
    assert "limits.max_timeout_s" in session.refusal("execute", code="1", timeout_s=501)["hint"]


def test_a_memory_kill_names_the_limit(client):
    session = client.create(limits={"memory_mb": 150})
    done = session.run("import time; hog = b'x' * 400_000_000; time.sleep(60)").done
    assert done["status"] == "crashed" and "memory_mb" in done["error"]["message"]
    assert session.value("1") == "1"


def test_a_quick_cell_cannot_slip_past_the_disk_limit(client):
    session = client.create(limits={"disk_mb": 2})
    done = session.run("for name in 'abc': open(name, 'wb').write(b'x' * 900_000)").done
    assert done["status"] in ("error", "crashed") and "disk_mb" in done["error"]["message"]
    assert session.run("import os\nfor name in os.listdir(): os.remove(name)").status == "ok"


def test_past_the_output_limit_the_end_still_arrives(client):
    session = client.create(limits={"output_mb": 0.1})
    outcome = session.run("for n in range(100_000): print('%09d' % n)\n'finished'")
    dropped = outcome.of_type("truncated")
    assert "limits.output_mb" in dropped[0]["message"]
    assert len(outcome.stdout) + sum(event["bytes"] for event in dropped) == 1_000_000
    assert outcome.stdout.startswith("000000000\n") and outcome.stdout.endswith("000099999\n")
    assert (outcome.status, outcome.result) == ("ok", "'finished'")
    assert session.run("print('x' * 90_000)").of_type("truncated") == []


def test_an_endless_loop_is_bounded_and_can_be_interrupted(client):
    session = client.create(limits={"output_mb": 1})
    execution = session.start("while True: print('x' * 999)")
    session.wait("truncated")
    session.request("interrupt")
    outcome = session.finish(execution)
    assert (outcome.status, outcome.error["ename"]) == ("interrupted", "KeyboardInterrupt")
    assert len(outcome.stdout) < 1_500_000


def test_while_redis_is_frozen_the_kernel_waits_and_the_worker_does_not_grow(start_stack):
    stack = start_stack()
    session = stack.connect().create(limits={"output_mb": 256})
    session.run("open('anchor', 'w').close()")
    home = next(stack.worker.state_dir.rglob("anchor")).parent
    code = "import os, time\nprint('set')\nwhile not os.path.exists('go'): time.sleep(0.01)\n"
    execution = session.start(
        code + "for n in range(200): open(f'line{n}', 'w').close(); print('x' * 999_999)"
    )
    session.wait_for_output(execution, "set")
    worker = psutil.Process(stack.worker.pid)
    before = worker.memory_info().rss
    stack.redis.freeze()
    (home / "go").touch()
    counts = []

    def has_stalled():
        counts.append(len(list(home.glob("line*"))))
        return counts[-1] > 0 and counts[-40:].count(counts[-1]) == 40

    wait_until(has_stalled, "the kernel to block")
    assert counts[-1] < 100 and worker.memory_info().rss - before < 100e6
    stack.redis.thaw()
    session.request("interrupt")
    assert session.finish(execution).status in ("interrupted", "ok")


def test_an_idle_session_pauses_but_not_while_a_prompt_is_open(client):
    waiting = client.create(idle_timeout_s=0.5)
    prompt = waiting.request("ask_user", question="There?")["id"]
    settled = len(client.events)
    idle = client.create(idle_timeout_s=1.5)
    idle.run("kept = 1")
    assert "idle" in idle.wait("status", state="paused")["reason"]
    assert idle.value("kept") == "1"
    assert not [
        e for e in client.events[settled:] if (e["session"], e.get("state")) == (waiting.name, "paused")
    ]
    waiting.request("answer", prompt=prompt, value="yes")
    waiting.wait("status", state="paused", start=settled)


def test_a_lifetime_ends_even_a_busy_session(stack, client):
    session = client.create(lifetime_s=600, labels={"team": "red", "tier": "1"})
    execution = session.start("input()")
    session.wait("ask_user")
    expires_at = session.request("configure", lifetime_s=300, labels={"tier": "2"})["expires_at"]
    listed = stack.http.get(f"/v1/sessions/{session.name}").json()
    assert (listed["labels"], listed["expires_at"]) == ({"team": "red", "tier": "2"}, expires_at)
    session.request("configure", lifetime_s=0.05)
    assert "lifetime_s" in session.wait("status", state="closed")["reason"]
    assert session.finish(execution).status == "interrupted"


def test_a_child_shares_its_parent_s_files_and_closes_with_it(client):
    parent = client.create(env={"FRUIT": "fig"})
    parent.request("pause")
    child = client.create(parent=parent.name)
    parent.run("mine = 1; open('shared.txt', 'w').close()")
    assert child.value("import os; 'mine' in globals(), os.listdir()") == "(False, ['shared.txt'])"
    assert child.value("os.environ['FRUIT']") == "'fig'"
    parent.request("close")
    child.wait("status", state="closed")


def test_a_dry_run_runs_nothing(session):
    report = session.request("execute", code="ran = 1\nif ran\n", dry_run=True, dependencies=["six"])
    assert ([problem["line"] for problem in report["problems"]], report["installs"]) == ([2], ["six"])
    assert session.request("execute", code="ran = 1", dry_run=True)["problems"] == []
    assert session.value("'ran' in globals()") == "False"


def test_a_quick_cell_s_usage_includes_what_it_allocated(session):
    during = session.run("kept = b'x' * 8_000_000").done["usage"]["memory_mb"]
    assert session.run("1").done["usage"]["memory_mb"] - during < 4
