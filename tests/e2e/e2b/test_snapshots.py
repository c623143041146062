"""Snapshots and templates through E2B's Python SDK."""

import json
from concurrent.futures import ThreadPoolExecutor

import e2b
import pytest
from e2b_code_interpreter import Sandbox
from e2e.idle.idling import LIGHT
from harness.process import wait_until

YEAR_MS = 365 * 86_400_000


def listed(**query):
    pages, found = Sandbox.list_snapshots(**query), []
    while pages.has_next:
        found.append(sorted(snapshot.snapshot_id for snapshot in pages.next_items()))
    return found


def test_a_snapshot_outlives_its_sandbox_and_never_changes(stack):
    with Sandbox.create(envs={"A": "old", "B": "old"}, metadata={"of": "source"}) as source:
        source.run_code("x = [1]; open('f', 'w').write('saved')")
        snapshot = source.create_snapshot().snapshot_id
        source.run_code("x.append('later'); open('f', 'w').write('later')")
    assert Sandbox.list(e2b.SandboxQuery(metadata={"of": "source"})).next_items() == []

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda envs: Sandbox.create(snapshot, envs=envs), [{"B": "new"}, None])
    code = "import os; x.append(2); x, open('f').read(), os.environ['A'], os.environ['B']"
    assert first.run_code(code).text == "([1, 2], 'saved', 'old', 'new')"
    assert second.run_code(code).text == "([1, 2], 'saved', 'old', 'old')"
    assert (first.get_info().template_id, first.get_info().metadata) == (snapshot, {})

    def states():
        sessions = stack.http.get("/v1/sessions").json()["sessions"]
        return [session["state"] for session in sessions if session["session"].startswith("snapshot-")]

    wait_until(lambda: states() == ["paused"], "the snapshot to give its slot back")
    assert listed(sandbox_id=source.sandbox_id) == [[snapshot]]
    assert (Sandbox.delete_snapshot(snapshot), Sandbox.delete_snapshot(snapshot)) == (True, False)
    first.pause()
    assert first.connect().commands.run("echo $B; cat f").stdout == "new\nsaved"
    with pytest.raises(e2b.SandboxException, match="no template or snapshot"):
        Sandbox.create(snapshot)
    assert first.kill() and second.kill()


def test_names_tags_and_files_only(stack, sandbox):
    sandbox.run_code("x = 1")
    assert sandbox.create_snapshot("team/app").snapshot_id == "team/app:default"
    sandbox.run_code("x = 2; open('f', 'w').close()")
    sandbox.create_snapshot("team/app")
    sandbox.create_snapshot("team/app:bare", mode="filesystem")
    assert listed(name="team/app") == [["team/app:bare", "team/app:default"]]
    assert sorted(listed(name="team/app", limit=1)) == [["team/app:bare"], ["team/app:default"]]

    with Sandbox.create("team/app", idempotency_key="from-a-snapshot-1") as newest:
        assert newest.run_code("x").text == "2"
        assert Sandbox.create("team/app", idempotency_key="from-a-snapshot-1").sandbox_id == newest.sandbox_id
    with Sandbox.create("team/app:bare") as bare:
        assert bare.files.exists("f") and bare.run_code("x").error.name == "NameError"
    with pytest.raises(e2b.SandboxException, match="memory .* of its snapshot"):
        Sandbox.create("team/app", memory_mb=300)
    with pytest.raises(e2b.SandboxException, match="no template or snapshot"):
        Sandbox.create("team/app", api_key=f"e2b_{stack.make_token('other')['token']}")
    with pytest.raises(e2b.SandboxException, match="A snapshot's name"):
        sandbox.create_snapshot("base")
    assert Sandbox.delete_snapshot("team/app") and listed(name="team/app") == [[]]


def test_a_key_that_needs_approval_cannot_slip_variables_in(stack):
    trusted, guarded = (
        {"api_key": "e2b_" + stack.make_token("guarded", ["execute"], approval=approval)["token"]}
        for approval in (False, True)
    )
    with Sandbox.create(**trusted) as source:
        snapshot = source.create_snapshot().snapshot_id
    with pytest.raises(e2b.SandboxException, match="needs approval"):
        Sandbox.create(snapshot, envs={"PYTHONSTARTUP": "x"}, **guarded)


def test_a_workspace_is_no_snapshot(client):
    with pytest.raises(e2b.SandboxException, match="works in a workspace"):
        Sandbox.create_snapshot(client.create(workspace="shared").name)


def test_a_snapshot_outlasts_paused_sandboxes_and_its_copies_do_not(start_stack):
    stack = start_stack(LIGHT | {"bus.paused_ttl_s": 0.5})
    at = {"api_url": stack.url, "sandbox_url": stack.url, "api_key": f"e2b_{stack.token}"}
    with Sandbox.create(**at) as source:
        source.files.write("f", "saved")
        snapshot = source.create_snapshot().snapshot_id

    def only_the_snapshot():
        sessions = stack.http.get("/v1/sessions").json()["sessions"]
        return [session["state"] for session in sessions] == ["paused"] and sessions[0]

    for _ in range(2):
        copy = Sandbox.create(snapshot, **at)
        assert copy.files.read("f") == "saved"
        paused = stack.http.post(f"/v1/sessions/{copy.sandbox_id}/pause").raise_for_status().json()
        kept = wait_until(only_the_snapshot, "the copy to expire")
        assert kept["session"].startswith("snapshot-")
        assert kept["expires_at"] > paused["expires_at"] + YEAR_MS
        checkpoint = stack.redis.db.hget(f"kernelgate:session:operator:{kept['session']}", "checkpoint")
        assert json.loads(checkpoint)["expires_at"] > kept["expires_at"]
