"""What a session may ask for beyond its own folders."""

import pytest


@pytest.fixture(scope="module")
def stack(start_module_stack):
    stack = start_module_stack(workers=0)
    for name in ("data", "data-private", "out", "everyone"):
        folder = stack.make_folder(name)
        folder.chmod(0o777)
        (folder / "note").write_text(name)
    (stack.folder / "data/link").symlink_to(stack.folder / "data-private")
    allowed = [f"{stack.folder}/data", f"{stack.folder}/out:rw", f"{stack.folder}/worker1"]
    stack.add_worker(
        {
            "sandbox.mounts": allowed,
            "sandbox.read_paths": [f"{stack.folder}/everyone"],
            "launcher.preload": [],
        }
    )
    stack.gateway.wait_until_ready()
    return stack


def mount(stack, name, path="/mnt/data", **fields):
    return {"host_path": f"{stack.folder}/{name}", "path": path, **fields}


def test_mounts_are_read_only_unless_both_sides_say_otherwise(stack, client, attempt):
    session = client.create(
        mounts=[mount(stack, "data"), mount(stack, "out", "/home/user/out/", read_only=False)]
    )
    assert session.value("open('/mnt/data/note').read()") == "'data'"
    assert attempt(session, "open('/mnt/data/new', 'w')") == "EROFS"
    assert attempt(session, "open('/mnt/data/link/note')") == "ENOENT"
    session.value("open('out/result', 'w').write('42')")
    session.request("close")
    assert (stack.folder / "out/result").read_text() == "42"
    refusal = client.refusal("create", mounts=[mount(stack, "data", read_only=False)])
    assert refusal["code"] == "forbidden" and "for writing" in refusal["message"]


@pytest.mark.parametrize(
    "name", ["data-private", "data/link", "data/../data-private", "missing", "worker1", ""]
)
def test_only_listed_folders_can_be_mounted(stack, client, name):
    assert client.refusal("create", mounts=[mount(stack, name)])["code"] == "forbidden"


@pytest.mark.parametrize("path", ["/", "/usr/lib", "/home", "/proc/1", "/opt", "relative", "/mnt/../etc"])
def test_a_mount_cannot_cover_the_sandbox(stack, client, path):
    assert client.refusal("create", mounts=[mount(stack, "data", path)])["code"] == "bad_request"


@pytest.mark.parametrize("path", ["/mnt", "/mnt/data", "/mnt/data/in"])
def test_a_mount_wins_over_an_alias_of_the_working_folder(stack, client, path):
    session = client.create(mounts=[mount(stack, "data", path)])
    session.value("import os; open('/workspace/mine', 'w').write('1')")
    assert session.value(f"open('{path}/note').read(), os.path.exists('/mnt/data/mine')") == "('data', False)"
    files = f"/v1/sessions/{session.name}/files/"
    assert stack.http.get(files + "%2Fworkspace/mine").text == "1"
    refused = stack.http.get(files + "%2Fmnt/data/mine")
    assert refused.status_code == 400 and "a mount or its cwd" in refused.text


def test_a_missing_folder_on_the_list_is_named(stack, client):
    assert "No such file" in client.refusal("create", mounts=[mount(stack, "data/missing")])["message"]


def test_read_paths_are_in_every_session(stack, session):
    assert session.value(f"open('{stack.folder}/everyone/note').read()") == "'everyone'"


def test_a_network_needs_the_operators_leave(client):
    refusal = client.refusal("create", network=True)
    assert refusal["code"] == "forbidden" and "sandbox.network" in refusal["hint"]
