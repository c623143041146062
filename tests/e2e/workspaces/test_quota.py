"""What bounds a workspace, and what does not."""

import os

import pytest

FLOOD = """
import itertools, time
for i in itertools.count():
    with open(f"{prefix}{i}", "wb") as file:
        file.write(bytes(500_000))
    time.sleep(0.01)
"""


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(
        {
            "launcher.preload": [],
            "workspaces.quota_mb": 5,
            "workspaces.max_per_user": 4,
            "quota.live_sessions": 2,
        }
    )


@pytest.fixture
def token(stack, name):
    """Of a user who has nothing yet."""
    return stack.make_token(name)["token"]


def test_uploads_are_bounded_with_a_session_or_without(stack, token):
    http, session = stack.http_as(token), stack.connect(token).create(workspace="w")
    direct, through = "/v1/workspaces/w/files", f"/v1/sessions/{session.name}/files"
    http.put(f"{direct}/a", content=bytes(3_000_000)).raise_for_status()
    for route in (direct, through):
        for content in (bytes(3_000_000), iter([bytes(1_000_000)] * 3)):
            error = http.put(f"{route}/b", content=content).json()["error"]
            assert error["code"] == "too_large" and "workspaces.quota_mb" in error["hint"]
    assert [entry["name"] for entry in http.get(direct).json()["entries"]] == ["a"]
    http.put(f"{through}/a", content=bytes(4_000_000)).raise_for_status()
    http.put("/v1/workspaces/another/files/a", content=bytes(4_000_000)).raise_for_status()
    http.delete(f"{direct}/a").raise_for_status()
    http.put(f"{direct}/b", content=bytes(3_000_000)).raise_for_status()


def test_code_is_stopped_nothing_is_deleted_and_a_bystander_goes_on(stack, token, name):
    client, http = stack.connect(token), stack.http_as(token)
    writer, bystander = client.create(workspace="w"), client.create(workspace="w")
    http.put("/v1/workspaces/w/files/precious", content=bytes(1_000_000)).raise_for_status()
    waiting = bystander.start("import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)")

    stopped = writer.run("prefix = 'junk'" + FLOOD)
    assert "workspaces.quota_mb" in stopped.done["error"]["hint"]
    folder = stack.worker.state_dir / "workspaces" / name / "w"
    (folder / "go").touch()
    assert bystander.finish(waiting).done["variables"] == "kept"
    assert (folder / "precious").stat().st_size == 1_000_000

    assert http.put("/v1/workspaces/w/files/more", content=b"1").status_code == 413
    http.put("/v1/workspaces/w/files/precious", content=b"smaller").raise_for_status()
    assert writer.run("!rm junk*").status == "ok"
    assert writer.run("open('fits', 'wb').write(bytes(1_000_000))").status == "ok"


def test_new_sessions_do_not_get_past_the_quota_and_room_can_still_be_freed(stack, token, name):
    client, http = stack.connect(token), stack.http_as(token)
    for attempt in range(3):
        session = client.create(workspace="w")
        assert session.run(f"import os; os.mkdir('{attempt}'); prefix = '{attempt}/'" + FLOOD).status != "ok"
        session.request("close")
    session = client.create(workspace="w")
    assert "DELETE /v1/workspaces" in session.run("open('more', 'w')").done["error"]["hint"]
    assert sorted(os.listdir(stack.worker.state_dir / "workspaces" / name / "w")) == ["0", "1", "2"]
    for attempt in range(3):
        http.delete(f"/v1/workspaces/w/files/{attempt}").raise_for_status()
    assert session.value("1") == "1"


def test_files_take_no_live_session_and_workspaces_are_counted(stack, token):
    client, http = stack.connect(token), stack.http_as(token)
    client.create(), client.create()
    assert client.refusal("create")["code"] == "rate_limited"
    statuses = [http.put(f"/v1/workspaces/w{i}/files/a", content=b"1").status_code for i in range(5)]
    assert statuses == [200, 200, 200, 200, 413]
    assert len(http.get("/v1/workspaces").json()["workspaces"]) == 4
    http.delete("/v1/workspaces/w0").raise_for_status()
    http.put("/v1/workspaces/w4/files/a", content=b"1").raise_for_status()
