"""`exec`, `jobs` and `kill`, on the socket and over REST."""

import hashlib
import json

import pytest
from harness import new_id, wait_until
from harness.terminal import Terminal

# One child leaves the process group, and another its parent too.
TREE = "sleep 601 & setsid sleep 602 & (setsid sleep 603 >/dev/null 2>&1 &); echo up; wait"
SLEEPERS = "grep -lsa '^sleep.60[123]' /proc/[0-9]*/cmdline | wc -l"
UNTIL_GO = "until [ -e go ]; do sleep 0.02; done"


def post(stack, session, command, **fields):
    return stack.http.post(f"/v1/sessions/{session.name}/exec", json={"command": command, **fields})


def run(stack, session, command, **fields):
    return post(stack, session, command, **fields).raise_for_status().json()


def read(stack, session, job, **query):
    return stack.http.get(f"/v1/sessions/{session.name}/jobs/{job}", params=query).raise_for_status().json()


def start(session, command, **fields):
    return session.request("exec", command=command, **fields)["job"]


def test_rest_gives_the_exit_code_and_both_streams(stack, session):
    result = run(stack, session, "echo out; echo err >&2; exit 3")
    assert result.keys() == {
        *("session", "job", "status", "exit_code", "stdout", "stderr"),
        *("seq", "time", "wall_ms", "truncated_bytes"),
    }
    assert [result[key] for key in ("status", "exit_code", "stdout", "stderr")] == [
        "error",
        3,
        "out\n",
        "err\n",
    ]
    assert run(stack, session, "[[ -n $BASH ]]")["status"] == "ok"
    assert run(stack, session, "-x")["exit_code"] == 127
    killed = run(stack, session, "kill -SEGV $$")
    assert (killed["status"], killed["exit_code"], killed["signal"]) == ("killed", 139, 11)


def test_it_has_the_sessions_files_variables_and_folder(stack, client):
    session = client.create(env={"A": "session", "B": "session"}, cwd="project")
    session.value("open('note', 'w').write('hello ')")
    assert run(stack, session, "cat note; echo $A $B", env={"B": "own"})["stdout"] == "hello session own\n"
    assert run(stack, session, "pwd", cwd="/tmp")["stdout"] == "/tmp\n"
    assert run(stack, session, "python -c 'import pandas'")["status"] == "ok"
    missing = run(stack, session, "pwd", cwd="nowhere")
    assert missing["exit_code"] == 127 and "nowhere: No such file" in missing["stderr"]


def test_standard_input_is_given_whole_and_then_ends(stack, session):
    text = "é\0" * 1_000_000
    assert (
        run(stack, session, "sha256sum", stdin=text)["stdout"][:64]
        == hashlib.sha256(text.encode()).hexdigest()
    )
    assert run(stack, session, "true", stdin=text)["status"] == "ok"
    assert [run(stack, session, "wc -c", **given)["stdout"] for given in ({}, {"stdin": ""})] == ["0\n"] * 2


def test_characters_stay_whole_and_other_bytes_are_replaced(stack, session):
    result = run(stack, session, r"printf '\xc3'; printf e >&2; sleep 0.05; printf '\xa9\xff\0\xc3'")
    assert (result["stdout"], result["stderr"]) == ("é\ufffd\0\ufffd", "e")


def test_much_output_arrives_whole(stack, session):
    assert run(stack, session, "seq 1500000")["stdout"] == "".join(f"{n}\n" for n in range(1, 1_500_001))


def test_output_past_the_limit_is_counted_and_its_end_kept(stack, client):
    result = run(stack, client.create(limits={"output_mb": 0.1}), "seq 500000")
    assert result["stdout"].endswith("\n500000\n")
    assert result["truncated_bytes"] > 1_000_000
    assert len(result["stdout"]) + result["truncated_bytes"] == sum(len(f"{n}\n") for n in range(1, 500_001))


def test_the_socket_streams_it_into_the_log_beside_a_running_cell(stack, session):
    cell = session.start("import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)")
    job = start(session, f"printf first; {UNTIL_GO}; echo second >&2", env={"KEY": "hush"}, stdin="hush")
    session.wait("job_output", job=job, text="first")
    run(stack, session, "touch go")
    session.wait("job_done", job=job, status="ok", exit_code=0)
    assert session.finish(cell).stdout == ""
    later = stack.connect().attach(session.name, after=0)
    events = [event for event in later.events if event.get("job") == job]
    assert [event["type"] for event in events] == ["job_started", "job_output", "job_output", "job_done"]
    assert events[0]["command"].startswith("printf first") and events[0]["by"]["user"]
    assert "hush" not in json.dumps(later.events)


def test_rest_streams_events_as_they_come(stack, session):
    body, headers = {"command": f"echo first; {UNTIL_GO}"}, {"Accept": "application/x-ndjson"}
    with stack.http.stream("POST", f"/v1/sessions/{session.name}/exec", json=body, headers=headers) as reply:
        events = map(json.loads, reply.iter_lines())
        assert next(events)["type"] == "job_started"
        assert next(events)["text"] == "first\n"
        start(session, "touch go")
        assert [(event["type"], event["status"]) for event in events] == [("job_done", "ok")]


def test_a_timeout_kills_the_whole_tree(stack, session):
    result = run(stack, session, TREE, timeout_s=1)
    assert (result["status"], result["exit_code"]) == ("timeout", 137)
    assert "1 s" in result["reason"]
    wait_until(lambda: run(stack, session, SLEEPERS)["stdout"] == "0\n", "the end of its children")


@pytest.mark.parametrize(("signal", "code"), [(None, 137), ("terminate", 143)])
def test_kill_ends_the_whole_tree(stack, session, signal, code):
    job = start(session, TREE, background=True)
    wait_until(lambda: run(stack, session, SLEEPERS)["stdout"] == "3\n", "its children")
    session.request("kill", job=job, signal=signal)
    session.wait("job_done", job=job, status="killed", exit_code=code)
    wait_until(lambda: run(stack, session, SLEEPERS)["stdout"] == "0\n", "the end of its children")
    session.request("kill", job=job)


def test_a_child_that_is_left_behind_neither_delays_the_end_nor_dies(stack, session):
    assert run(stack, session, f"({UNTIL_GO}; echo late; touch lived) & echo early")["stdout"] == "early\n"
    assert run(stack, session, "touch go; until [ -e lived ]; do sleep 0.02; done")["status"] == "ok"


def test_a_background_job_is_listed_and_read_bit_by_bit(stack, session):
    command = f"echo one; {UNTIL_GO}; echo two"
    begun = run(stack, session, command, background=True)
    job = begun["job"]
    assert (begun["status"], begun["exit_code"]) == ("running", None)
    session.wait("job_output", job=job)
    first = read(stack, session, job)
    assert (first["status"], first["stdout"]) == ("running", "one\n")
    [listed] = stack.http.get(f"/v1/sessions/{session.name}/jobs").json()["jobs"]
    assert [listed[key] for key in ("job", "command", "status", "background")] == [
        job,
        command,
        "running",
        True,
    ]
    start(session, "touch go")
    rest = read(stack, session, job, after=first["seq"], wait_s=600)
    assert (rest["status"], rest["stdout"]) == ("ok", "two\n")
    last = read(stack, session, job, after=rest["seq"])
    assert (last["status"], last["stdout"]) == ("ok", "")
    assert session.request("jobs")["jobs"][0]["exit_code"] == 0


def test_an_id_takes_effect_once_even_across_a_pause(stack, session):
    id, command = new_id(), "echo x >>count; cat count"
    first = run(stack, session, command, id=id)
    assert run(stack, session, command, id=id) == first
    session.request("pause")
    assert session.request("jobs")["jobs"] == []
    assert read(stack, session, id) == first
    assert run(stack, session, command, id=id) == first
    assert post(stack, session, "other", id=id).status_code == 409
    assert session.refusal("execute", id=id, code=command)["code"] == "conflict"


def test_a_cell_is_no_job_and_a_job_no_cell(stack, session):
    cell, job = session.start("1"), start(session, "sleep 600")
    assert session.refusal("kill", job=cell)["code"] == "not_found"
    for path in (f"jobs/{cell}", f"executions/{job}", "jobs/none"):
        assert stack.http.get(f"/v1/sessions/{session.name}/{path}").status_code == 404


@pytest.mark.parametrize(
    "fields",
    [{"command": ""}, {"command": "a\0"}, {"timeout_s": 0}, {"env": {"A=": "1"}}, {"command": "x" * 131_001}],
)
def test_bad_input_is_refused(session, fields):
    assert session.refusal("exec", **{"command": "true"} | fields)["code"] in ("bad_request", "too_large")
    assert session.request("jobs")["jobs"] == []


def test_the_sessions_limits_apply(stack, client):
    session = client.create(limits={"timeout_s": 0.2})
    job = start(session, "sleep 600", background=True)
    assert run(stack, session, "sleep 600")["status"] == "timeout"
    assert read(stack, session, job)["status"] == "running"
    hog = "python -c 'import time; x = b\"x\" * 400_000_000; time.sleep(600)'"
    result = run(stack, client.create(limits={"memory_mb": 200}), hog)
    assert result["status"] == "killed" and "memory" in result["reason"]


def test_a_running_job_keeps_its_session_awake(stack, client):
    session = client.create(idle_timeout_s=0.5)
    job = start(session, "sleep 600", background=True)
    client.create(idle_timeout_s=1).wait("status", state="paused")
    assert stack.http.get(f"/v1/sessions/{session.name}").json()["state"] == "ready"
    session.request("kill", job=job)
    done = session.wait("job_done", job=job)
    session.wait("status", lambda event: event["seq"] > done["seq"], state="paused")


def test_what_a_pause_ends_is_told_in_the_log_and_once_to_the_next_command(stack, session):
    job = start(session, "sleep 600 & echo up; wait", background=True)
    session.wait("job_output", job=job)
    session.request("pause")
    assert "paused" in session.wait("job_done", job=job, status="killed")["reason"]
    assert "bash" in run(stack, session, "true")["notice"]
    assert "notice" not in run(stack, session, "true")


def test_a_job_outlives_an_interrupt_a_restart_and_a_fork(stack, session):
    job = start(session, f"{UNTIL_GO}; echo lived")
    for request in ("interrupt", "restart", "fork"):
        session.request(request)
    start(session, "touch go")
    assert read(stack, session, job, wait_s=600)["stdout"] == "lived\n"


def test_a_job_ends_before_its_session_closes(session):
    job = start(session, "sleep 600")
    session.request("close")
    done = session.wait("job_done", job=job, status="killed")
    assert done["seq"] < session.wait("status", state="closed")["seq"]


def test_a_job_whose_worker_died_is_lost_and_not_run_again(start_stack):
    stack = start_stack({"launcher.preload": []})
    session = stack.connect().create()
    job = start(session, "echo up; sleep 600")
    session.wait("job_output", job=job)
    stack.worker.kill()
    stack.worker.start()
    result = read(stack, session, job, wait_s=600)
    assert (result["status"], result["exit_code"], result["stdout"]) == ("lost", None, "up\n")
    session.request("restart")
    session.wait("job_done", job=job, status="lost")
    assert session.request("exec", id=job, command="echo up; sleep 600")["done"]["status"] == "lost"


def test_a_watcher_reads_jobs_but_neither_starts_nor_kills_them(stack):
    session = stack.connect(stack.make_token("wanda")["token"]).create()
    job = start(session, "sleep 600")
    watcher = stack.http_as(stack.make_token("wanda", ["watch"])["token"])
    base = f"/v1/sessions/{session.name}"
    assert watcher.get(f"{base}/jobs/{job}").json()["status"] == "running"
    assert watcher.post(f"{base}/exec", json={"command": "true"}).status_code == 403
    assert watcher.post(f"{base}/kill", json={"job": job}).status_code == 403
    assert stack.http.get(f"{base}/jobs/{job}").status_code == 404


@pytest.mark.parametrize("approved", [True, False])
def test_an_approver_sees_all_of_it_and_the_audit_its_digest(stack, approved):
    user = new_id()
    session = stack.connect(stack.make_token(user)["token"]).create()
    agent = stack.connect(stack.make_token(user, ["execute"], approval=True)["token"])
    id = agent.send("exec", session=session.name, command="touch ran", env={"A": "b"}, stdin="in", cwd="~")
    asked = session.wait("ask_user", kind="approval")
    assert [detail["text"] for detail in asked["details"]] == ["touch ran", "~", '{"A":"b"}', "in", id]
    session.request("answer", prompt=asked["prompt"], value=approved)
    assert agent.reply(id)["type"] == ("ok" if approved else "refused")
    if approved:
        session.wait("job_done", job=id)
        digest = hashlib.sha256(b"touch ran").hexdigest()
        wait_until(lambda: audited(stack, id) == [(digest, "ok"), (digest, "started")], "the audit")
    assert session.value("import os; os.path.exists('ran')") == str(approved)


def audited(stack, job):
    records = stack.http.get("/v1/audit").json()["records"]
    return sorted(
        (record["code_sha256"], record["outcome"]) for record in records if record.get("job") == job
    )


def test_the_operators_policy_and_ceiling_apply(start_stack):
    stack = start_stack(
        {"policy.forbidden_commands": ["rm"], "limits.max_timeout_s": 1, "launcher.preload": []}
    )
    session = stack.connect().create()
    refused = post(stack, session, "true\nls && rm -r x", id="bad")
    assert refused.status_code == 422 and "rm" in refused.json()["error"]["message"]
    wait_until(lambda: [outcome for _, outcome in audited(stack, "bad")] == ["refused"], "the audit")
    assert session.refusal("exec", command="true", timeout_s=3)["code"] == "bad_request"
    job = start(session, "sleep 600", background=True)
    with Terminal(stack.gateway, session.name) as terminal:
        assert terminal.closing()[0] == 4422
        assert "policy.allow_terminals" in terminal.message()["error"]["hint"]
    session.wait("job_done", job=job, status="timeout")
