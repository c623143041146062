"""A released worker would ignore `workspace`, and give the session a folder that `close` deletes."""

import pytest

pytestmark = pytest.mark.full


def test_workspaces_are_off_while_a_released_worker_runs(release, start_stack):
    stack = start_stack({"launcher.preload": []})
    client = stack.connect()
    session = client.create(workspace="w")
    session.value("open('data', 'w').write('mine')")
    session.request("pause")
    released = stack.add_worker(binary=release.binary)

    error = client.refusal("create", workspace="w")
    assert error["code"] == "conflict" and released.name in error["message"]
    assert stack.http.put("/v1/workspaces/new/files/a", content=b"1").status_code == 409
    assert session.value("open('data').read()") == "'mine'"
    stack.worker.stop()
    assert "away" in session.refusal("execute", code="1")["message"]

    released.stop()
    stack.worker.start()
    assert client.create(workspace="w").value("open('data').read()") == "'mine'"
