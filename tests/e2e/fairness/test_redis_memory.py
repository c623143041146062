"""Each user's share of Redis is bounded, and a full Redis still lets room be freed."""

import base64
import json
import random
import shutil
import subprocess

import pytest
from harness import public_folder, wait_until
from harness.process import BINARY
from harness.stack import Redis, free_port

QUOTA_MB = 2


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": [], "quota.redis_mb": QUOTA_MB})


def sign_up(stack, user):
    token = stack.make_token(user)["token"]
    return stack.http_as(token), stack.connect(token)


def save(http, name, size=400_000):
    noise = base64.b64encode(random.Random(0).randbytes(size * 3 // 4)).decode()
    cell = {"id": "a", "cell_type": "markdown", "metadata": {}, "source": noise}
    notebook = {"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": [cell]}
    return http.put(f"/v1/notebooks/{name}", params={"name": name}, content=json.dumps(notebook))


def fill(http):
    """Saves notebooks, and gives the refusal that ends it."""
    for number in range(10):
        if (reply := save(http, f"n{number}")).is_error:
            return reply.json()["error"]
    pytest.fail("No notebook was refused.")


def stored_bytes(stack, *patterns):
    db = stack.redis.db
    return sum(db.memory_usage(key, samples=0) for each in patterns for key in db.keys(f"kernelgate:{each}"))


def test_notebooks_stop_at_the_quota_and_the_refusal_says_what_to_delete(stack):
    http, client = sign_up(stack, "writer")
    error = fill(http)
    assert "notebook `n" in error["message"]
    assert "quota.redis_mb" in error["hint"]
    assert save(sign_up(stack, "modest")[0], "mine").is_success
    assert all(save(stack.http, f"n{number}").is_success for number in range(6))

    session = client.create()
    assert session.value("1") == "1"
    assert "quota.redis_mb" in session.refusal("execute", code="#" * 900_000)["hint"]
    assert http.get("/v1/notebooks/n0").is_success
    assert http.delete("/v1/notebooks/n0").is_success
    assert save(http, "another").is_success


def test_what_an_earlier_version_deletes_stops_counting(stack):
    http, _ = sign_up(stack, "upgraded")
    fill(http)
    stack.redis.db.delete(*stack.redis.db.keys("kernelgate:record:*:upgraded:n0"))
    assert save(http, "another").is_success


def test_the_options_of_sessions_count_until_they_are_closed(stack):
    _, client = sign_up(stack, "labeller")
    labels = {f"label{number}": "x" * 16_000 for number in range(25)}
    first, _ = client.create(labels=labels), client.create(labels=labels)
    assert (
        f"session `{first.name}`"
        in client.refusal("create", labels=labels | {"more": "x" * 16_000})["message"]
    )
    assert "quota.redis_mb" in first.refusal("fork")["hint"]
    first.request("close")
    assert client.create(labels=labels).value("1") == "1"


def test_code_that_waits_for_a_stalled_worker_counts(stack):
    client = sign_up(stack, "sender")[1]
    session = client.create()
    stack.worker.freeze()
    try:
        accepted = [client.send("execute", session=session.name, code="#" * 700_000) for _ in range(2)]
        assert "quota.redis_mb" in session.refusal("execute", code="#" * 700_000)["hint"]
    finally:
        stack.worker.thaw()
    assert [client.reply(id)["type"] for id in accepted] == ["ok", "ok"]


@pytest.mark.parametrize("ending", ["pause", "close"])
def test_the_logs_of_a_users_idle_sessions_are_bounded_together(stack, ending):
    def leave_log(client):
        session = client.create()
        session.run("print('x' * 200_000)")
        session.request(ending)
        return session

    def sizes(sessions):
        return [stored_bytes(stack, f"log:{session.info['incarnation']}") > 200_000 for session in sessions]

    modest, greedy = leave_log(sign_up(stack, "modest")[1]), sign_up(stack, f"greedy-{ending}")[1]
    sessions = [leave_log(greedy) for _ in range(3)]
    assert sizes([modest, *sessions]) == [True, False, True, True]
    if ending == "pause":
        assert sign_up(stack, "greedy-pause")[1].attach(sessions[0].name, after=0).events[0]["type"] == "gap"
        assert sessions[0].value("1") == "1"


def test_a_users_history_is_bounded_in_bytes(stack):
    session = sign_up(stack, "historian")[1].create()
    for number in range(40):
        session.run("#" + "\x01" * 4900, id=f"e{number}")
    history = "kernelgate:journal:history:historian"
    wait_until(lambda: b'"e39"' in stack.redis.db.xrevrange(history, count=1)[0][1][b"j"], "the last record")
    assert 100_000 < stored_bytes(stack, "journal:history:historian") < QUOTA_MB * 1e6 / 4 * 1.1


def test_a_large_end_arrives_whole_and_is_remembered_abridged(stack):
    session = stack.connect().create()
    options = {"id": "large", "user_expressions": {"text": "'x' * 900_000"}}
    assert len(json.dumps(session.run("1", **options).events[-1])) > 900_000
    assert stored_bytes(stack, f"ids:{session.info['incarnation']}") < 8000
    live = session.request("execute", code="1", **options)["done"]
    assert live["abridged"]
    session.request("pause")
    assert session.request("execute", code="1", **options)["done"] == live


def test_a_resume_carries_every_id_but_not_every_large_end(stack):
    session = stack.connect().create()
    session.run("1", id="old")
    session.request("pause")
    ids = f"kernelgate:ids:{session.info['incarnation']}"
    # As an earlier version left it.
    stack.redis.db.hset(
        ids, "old", stack.redis.db.hget(ids, "old")[:-1] + b',"big":"' + b"x" * 9_000_000 + b'"}'
    )
    sent = stack.redis.db.info("stats")["total_net_output_bytes"]
    done = session.request("execute", code="1", id="old")["done"]
    assert (done["status"], done["abridged"]) == ("ok", True)
    assert stack.redis.db.info("stats")["total_net_output_bytes"] - sent < 1_000_000


def test_a_full_redis_still_serves_reads_and_whatever_frees_room(start_stack):
    stack = start_stack({"launcher.preload": []})
    http, client = sign_up(stack, "user")
    token = stack.make_token("user")
    busy, paused = client.create(), client.create()
    paused.request("pause")
    assert save(http, "notebook").is_success
    flood = busy.start("import time\nwhile True:\n    print('x' * 1000)\n    time.sleep(0.01)")
    busy.wait("stream")

    stack.redis.db.config_set("maxmemory", 1)
    assert busy.refusal("execute", code="1")["message"] == "Redis is out of memory."
    busy.request("interrupt")
    assert busy.finish(flood).status == "interrupted"
    assert "variables" in busy.request("variables")
    for path in ["/healthz", "/v1/sessions", "/v1/notebooks", "/v1/notebooks/notebook"]:
        assert http.get(path).status_code == 200
    assert http.delete("/v1/notebooks/notebook").is_success
    assert stack.http.delete(f"/v1/tokens/{token['id']}").is_success
    wait_until(lambda: "token_revoke" in stack.http.get("/v1/audit").text, "the revocation's record")
    busy.request("close")
    paused.request("close")
    assert http.get("/v1/sessions").json()["sessions"] == []


def test_eviction_is_warned_of_and_takes_no_token_or_audit_record(start_stack):
    stack = start_stack(workers=0, redis=["--maxmemory", "100mb", "--maxmemory-policy", "volatile-lru"])
    stack.gateway.wait_for_log("volatile-lru")
    token = stack.make_token("user", expires_in_s=3600)
    wait_until(lambda: "token_create" in stack.http.get("/v1/audit").text, "the record")
    stack.redis.db.config_set("maxmemory", 1)
    wait_until(lambda: stack.redis.db.info("stats")["evicted_keys"] > 0, "an eviction")
    assert stack.http_as(token["token"]).get("/v1/sessions").is_success
    assert "token_create" in stack.http.get("/v1/audit").text


@pytest.mark.parametrize(
    ("options", "verdict", "words"),
    [
        (["--maxmemory", "9gb", "--maxmemory-policy", "allkeys-lru"], "weak", "noeviction"),
        (["--maxmemory", "100mb"], "weak", "quota.redis_mb"),
        (["--cluster-enabled", "yes", "--cluster-port", "{port}"], "FAIL", "cluster mode"),
    ],
)
def test_doctor_finds_a_redis_that_will_not_do(options, verdict, words):
    folder = public_folder()
    redis = Redis(folder, *(option.format(port=free_port()) for option in options), tcp=True).start()
    try:
        # Without a Python, doctor starts no kernel.
        flags = ["--redis", redis.url, "--state-dir", folder / "state", "--listen", "127.0.0.1:0"]
        doctor = subprocess.run(
            [BINARY, "doctor", *flags, "--python", folder / "none"], capture_output=True, text=True
        )
    finally:
        redis.close()
        shutil.rmtree(folder)
    [line] = [line for line in doctor.stdout.splitlines() if line.split()[1:2] == ["Redis"]]
    assert line.startswith(verdict)
    assert words in line


def test_large_prompts_hide_no_small_one_and_a_listing_of_sessions_reads_none(stack, client):
    sessions = [client.create(tools=["tool"]) for _ in range(4)]
    for session, code in zip(sessions, [*["tool('x' * 9_000_000)"] * 3, "input('Name?')"], strict=True):
        session.wait("ask_user", execution=session.start(code))

    listing = stack.http.get("/v1/prompts").json()
    assert sorted(prompt["kind"] for prompt in listing["prompts"]) == ["text", "tool", "tool"]
    assert listing["more"] == 1

    with stack.redis.db.monitor() as monitor:
        listed = stack.http.get("/v1/sessions").json()["sessions"]
        stack.redis.db.echo("the end")
        commands = iter(lambda: monitor.next_command()["command"], "ECHO the end")
        assert {command.split()[0] for command in commands if ":open:" in command} == {"HKEYS"}
    waiting = {each["session"]: each["waiting"] for each in listed}
    for session in sessions:
        assert waiting[session.name] == 1
        session.request("close")


def test_a_session_s_open_prompts_are_bounded_in_bytes(client):
    session = client.create(tools=["tool"])
    execution = session.start(
        "import threading\nbulk = 'x' * 9_000_000\n"
        "for _ in range(2): threading.Thread(target=tool, args=[bulk]).start()\n"
        "input()\ntool(bulk)"
    )
    first = session.wait("ask_user", kind="tool")
    session.wait("ask_user", lambda event: event is not first, kind="tool")
    question = session.wait("ask_user", kind="text")
    session.request("answer", prompt=question["prompt"], value="")
    assert "already hold 16 MB" in session.finish(execution).error["evalue"]
    session.request("close")
