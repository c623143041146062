"""Workspaces on one worker: their routes, their sessions, and who may reach them."""

import os
import random

import pytest
from e2e.mcp.wire import MODERN, Wire
from harness import wait_until


def files(name):
    return f"/v1/workspaces/{name}/files"


def folder_of(stack, name, user="operator"):
    return stack.worker.state_dir / "workspaces" / user / name


def listed(http):
    return {entry["workspace"]: entry for entry in http.get("/v1/workspaces").json()["workspaces"]}


def code(response):
    return response.json()["error"]["code"]


def test_files_need_no_session(stack, name):
    http, content = stack.http_as(stack.make_token("ann")["token"]), random.Random(1).randbytes(3_000_000)
    assert code(http.get(files(name))) == "not_found"
    assert name not in listed(http)

    assert http.put(f"{files(name)}/data/big.bin", content=content).json()["size"] == len(content)
    assert (folder_of(stack, name, "ann") / "data/big.bin").read_bytes() == content
    assert http.get(f"{files(name)}/data/big.bin").content == content
    assert listed(http)[name] == {"workspace": name, "sessions": [], "available": True, "quota_mb": 16384}
    assert http.post(f"{files(name)}/data/big.bin", json={"move_to": "moved.bin"}).is_success
    assert http.post(f"{files(name)}/made/deep", json={"folder": True}).json()["created"]
    assert http.delete(f"{files(name)}/data").is_success
    tree = http.get(files(name), params={"depth": 2}).json()["entries"]
    assert [entry["path"] for entry in tree] == ["made", "made/deep", "moved.bin"]
    assert http.get(f"{files(name)}/moved.bin", params={"stat": "true"}).json()["size"] == len(content)
    assert (
        http.put(f"{files(name)}/moved.bin", content=b"", headers={"If-None-Match": "*"}).status_code == 412
    )
    assert code(http.get(f"{files(name)}/moved.bin", params={"depth": 0})) == "bad_request"
    assert http.get("/v1/sessions").json()["sessions"] == []

    assert http.delete(f"/v1/workspaces/{name}").is_success
    assert not folder_of(stack, name, "ann").exists()
    assert os.listdir(stack.worker.state_dir / "workspaces/.kernelgate/trash") == []
    assert name not in listed(http)
    assert code(http.delete(f"/v1/workspaces/{name}")) == "not_found"
    assert http.put(f"{files(name)}/again", content=b"1").is_success
    assert os.listdir(folder_of(stack, name, "ann")) == ["again"]


def test_sessions_share_a_workspace_and_close_leaves_it(stack, client, name):
    first, second = client.create(workspace=name), client.create(workspace=name)
    assert first.info["workspace"] == stack.http.get(f"/v1/sessions/{first.name}").json()["workspace"] == name
    assert first.run("open('helper.py', 'w').write('answer = 42')").done["files"] == ["helper.py"]
    assert second.value("import helper; helper.answer") == "42"
    stack.http.put(f"/v1/sessions/{second.name}/files/note", content=b"sent").raise_for_status()
    child = client.create(parent=first.name)
    assert child.value("open('note').read()") == "'sent'"

    second.request("pause")
    first.request("close")
    refused = stack.http.delete(f"/v1/workspaces/{name}")
    assert code(refused) == "conflict" and second.name in refused.text
    second.request("close")
    wait_until(lambda: listed(stack.http)[name]["sessions"] == [], "both to be closed")
    assert sorted(os.listdir(folder_of(stack, name))) == ["helper.py", "note"]
    assert client.create(workspace=name).value("open('note').read()") == "'sent'"


def test_a_workspace_is_in_no_checkpoint_and_not_in_disk_mb(stack, client, name):
    session = client.create(workspace=name, limits={"disk_mb": 2})
    session.value(
        "import os; x = 1; open('big', 'wb').write(os.urandom(9_000_000)); open('note', 'w').write('old')"
    )
    stack.http.put(f"/v1/sessions/{session.name}/files/sent", content=bytes(3_000_000)).raise_for_status()
    session.request("pause")
    assert sum(path.stat().st_size for path in stack.store_dir.rglob("*") if path.is_file()) < 1_000_000

    stack.http.put(f"{files(name)}/note", content=b"new").raise_for_status()
    stack.http.delete(f"{files(name)}/big").raise_for_status()
    assert session.value("x, open('note').read(), sorted(os.listdir())") == "(1, 'new', ['note', 'sent'])"


@pytest.mark.parametrize("tier", ["bubblewrap", "landlock"])
def test_code_reaches_its_own_workspace_and_no_other(start_stack, tier):
    stack = start_stack({"launcher.preload": [], "sandbox.tier": tier})
    stack.http.put(f"{files('other')}/secret", content=b"1").raise_for_status()
    session = stack.connect().create(workspace="own")
    assert session.info["sandbox"] == tier
    session.value("open('data', 'w').write('mine')")
    assert stack.http.get(f"{files('own')}/data").content == b"mine"
    for path in ("../other/secret", folder_of(stack, "other") / "secret"):
        assert session.run(f"open('{path}')").error["ename"] in ("FileNotFoundError", "PermissionError")


def test_a_fork_shares_the_workspace_and_says_so(stack, client, name):
    session = client.create(workspace=name)
    session.run("x = 1")
    forked = session.request("fork")
    assert forked["workspace"] == name
    client.attach(forked["session"]).value("open('from-copy', 'w').write(str(x))")
    assert session.value("open('from-copy').read()") == "'1'"
    assert listed(stack.http)[name]["sessions"] == sorted([session.name, forked["session"]])
    note = Wire(stack, MODERN, stack.token).ok("fork_session", session=session.name)["note"]
    assert f"shares the workspace `{name}`" in note


def test_a_session_is_never_handed_another_folder_than_it_asked_for(stack, client, name):
    plain, session = client.create(), client.create(workspace=name)
    assert not session.request("create", workspace=name)["created"]
    assert plain.refusal("create", workspace=name)["code"] == "conflict"
    assert session.refusal("create", workspace="other")["code"] == "conflict"
    assert client.refusal("create", workspace=name, parent=plain.name)["code"] == "bad_request"
    assert client.refusal("create", workspace="refused", limits={"memory_mb": 1e8})["code"]
    assert not {"other", "refused"} & set(listed(stack.http))

    session.run("x = 1")
    session.request("pause")
    folder_of(stack, name).rename(folder_of(stack, f"{name}.away"))
    assert name in session.refusal("execute", code="x")["message"]
    assert not folder_of(stack, name).exists()
    folder_of(stack, f"{name}.away").rename(folder_of(stack, name))
    assert session.value("x") == "1"


def test_a_folder_that_a_person_puts_there_is_a_workspace(stack, name):
    stack.http.put(f"{files(name)}/a", content=b"restored").raise_for_status()
    folder_of(stack, name).rename(folder_of(stack, f"{name}-2"))
    assert stack.http.get(files(f"{name}-2") + "/a").content == b"restored"
    assert f"{name}-2" in listed(stack.http)


@pytest.mark.parametrize("bad", ["..", ".kernelgate", "a/b", "a:b", "a b", "é", "x" * 65])
def test_a_name_is_never_a_path(stack, client, bad):
    assert client.refusal("create", workspace=bad)["code"] == "bad_request"
    encoded = "".join(f"%{byte:02X}" for byte in bad.encode())
    assert stack.http.put(f"{files(encoded)}/a", content=b"1").status_code in (400, 404)
    assert stack.http.delete(f"/v1/workspaces/{encoded}").status_code in (400, 404)


def test_users_and_paths_stay_apart(stack, client, name):
    other = stack.http_as(stack.make_token("operator-2")["token"])
    stack.http.put(f"{files(name)}/secret", content=b"mine").raise_for_status()
    assert code(other.get(f"{files(name)}/secret")) == "not_found"
    assert listed(other) == {}
    other.put(f"{files(name)}/secret", content=b"theirs").raise_for_status()
    assert stack.http.get(f"{files(name)}/secret").content == b"mine"

    client.create(workspace=name).value(f"import os; os.symlink('../../operator-2/{name}', 'out')")
    assert code(stack.http.get(f"{files(name)}/out/secret")) == "forbidden"
    assert code(stack.http.put(f"{files(name)}/out/secret", content=b"1")) == "forbidden"
    assert code(stack.http.get(f"{files(name)}/%2Ftmp")) == "bad_request"


def test_a_token_for_one_session_reaches_a_workspace_only_if_its_maker_agreed(stack, client, name):
    session = client.create(workspace=name)
    session.value("open('secret', 'w').write('text')")
    own_files = f"/v1/sessions/{session.name}/files"
    tied = stack.make_token("operator", session=session.name)["token"]
    agreed = stack.make_token("operator", session=session.name, workspace_access=True)["token"]
    for token in (tied, agreed):
        http = stack.http_as(token)
        for response in (
            http.get("/v1/workspaces"),
            http.get(f"{files(name)}/secret"),
            http.put(f"{files(name)}/new", content=b"1"),
            http.delete(f"/v1/workspaces/{name}"),
            http.post("/v1/sessions", json={"session": session.name, "workspace": name}),
        ):
            assert code(response) == "forbidden"

    guest, http = stack.connect(tied).attach(session.name), stack.http_as(tied)
    session.request("pause")
    assert "workspace_access" in guest.refusal("execute", code="1")["hint"]
    assert guest.refusal("complete", code="open('", cursor=6)["code"] == "forbidden"
    for response in (
        http.get(own_files),
        http.get(f"{own_files}/secret"),
        http.delete(f"{own_files}/secret"),
    ):
        assert code(response) == "forbidden"
    assert (
        code(http.post("/v1/tokens", json={"scopes": ["execute"], "workspace_access": True})) == "forbidden"
    )
    asking = session.start("input()")
    guest.finish(asking, ["watching and answering still work"])
    sandbox = http.post(
        f"/sandboxes/{session.name}/connect", json={"timeout": 300}, headers={"X-API-Key": tied}
    )
    watching = http.post(
        "/filesystem.Filesystem/CreateWatcher",
        json={"path": "/home/user"},
        headers={"E2b-Sandbox-Id": session.name, "X-Access-Token": sandbox.json()["envdAccessToken"]},
    )
    assert "works in a workspace" in watching.text

    assert stack.http_as(agreed).get(f"{own_files}/secret").content == b"text"
    assert stack.connect(agreed).attach(session.name).value("open('secret').read()") == "'text'"

    child = client.create(parent=session.name)
    for_child = stack.http_as(stack.make_token("operator", session=child.name)["token"])
    assert code(for_child.get(f"/v1/sessions/{child.name}/files/secret")) == "forbidden"


def test_a_sub_agent_gets_a_workspace_only_if_that_was_meant(stack, client, name):
    session, agent = client.create(workspace=name), Wire(stack, MODERN, stack.token)
    session.value("open('secret', 'w').write('text')")
    assert name in agent.error("delegate_session", from_session=session.name)["message"]
    wait_until(lambda: listed(stack.http)[name]["sessions"] == [session.name], "the copy to be closed")
    grant = agent.ok("delegate_session", from_session=session.name, workspace_access=True)
    assert Wire(stack, MODERN, grant["token"]).value("open('secret').read()") == "'text'"
    assert code(stack.http_as(grant["token"]).get(f"{files(name)}/secret")) == "forbidden"


def test_a_token_that_needs_approval_writes_only_through_a_session(stack, client, name):
    stack.http.put(f"{files(name)}/kept", content=b"1").raise_for_status()
    token = stack.make_token("operator", ["execute", "watch"], approval=True)["token"]
    for http in (stack.http_as(token), stack.http_as(stack.make_token("operator", ["watch"])["token"])):
        assert http.get(f"{files(name)}/kept").content == b"1"
        for response in (
            http.put(f"{files(name)}/kept", content=b"2"),
            http.post(f"{files(name)}/kept", json={"move_to": "moved"}),
            http.post(f"{files(name)}/made", json={"folder": True}),
            http.delete(f"{files(name)}/kept"),
            http.delete(f"/v1/workspaces/{name}"),
        ):
            assert code(response) == "forbidden"
    assert os.listdir(folder_of(stack, name)) == ["kept"]

    session = stack.connect(token).create(workspace=name)
    execution = session.start("open('kept', 'w').write('2')")
    question = session.wait("ask_user", execution=execution)
    assert name in str(question)
    client.request("answer", session=session.name, prompt=question["prompt"], value=True)
    assert session.finish(execution).status == "ok"
    assert (folder_of(stack, name) / "kept").read_text() == "2"
