"""/workspace and /mnt/data lead to the working folder."""

import base64

import pytest


@pytest.mark.parametrize("alias", ["/workspace", "/mnt/data"])
def test_code_and_the_files_routes_meet_there(stack, session, alias):
    files = f"/v1/sessions/{session.name}/files/"
    stack.http.put(f"{files}%2F{alias[1:]}/in/a", content=b"sent").raise_for_status()
    assert session.value(f"open('{alias}/in/a').read(), open('in/a').read()") == "('sent', 'sent')"
    assert session.run(f"!echo made > {alias}/b").done["files"] == ["b"]
    assert stack.http.get(f"{files}b").text == stack.http.get(f"{files}%2F{alias[1:]}/b").text == "made\n"


def test_a_cwd_there_is_still_a_folder_of_its_own(stack, client):
    session = client.create(cwd="/workspace")
    session.value("import os; open('a', 'w').close(); open('/mnt/data/b', 'w').close()")
    assert session.value("os.getcwd(), os.listdir(), os.path.exists('/home/user/b')") == (
        "('/workspace', ['a'], True)"
    )
    assert stack.http.get(f"/v1/sessions/{session.name}/files/%2Fworkspace/b").status_code == 400


def test_a_program_has_them_too(stack):
    program = {
        "command": "cp /mnt/data/a /workspace/b",
        "files": {"/workspace/a": base64.b64encode(b"sent").decode()},
        "fetch": ["/mnt/data/b"],
    }
    (result,) = stack.http.post("/v1/run", json=program).json()["results"]
    assert base64.b64decode(result["files"]["/mnt/data/b"]) == b"sent"
