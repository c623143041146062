"""Workspaces, through the client."""

import asyncio

import pytest
from kernelgate import AsyncClient, BadRequest, Conflict, NotFound


def test_a_workspace_is_filled_used_and_deleted(client, tmp_path):
    workspace = client.workspace("study")
    (tmp_path / "in.txt").write_text("21")
    workspace.upload(tmp_path / "in.txt")
    with client.session(workspace="study") as session:
        session.run("open('out.txt', 'w').write(str(2 * int(open('in.txt').read())))")
        assert [(w["workspace"], w["sessions"]) for w in client.workspaces()] == [("study", [session.name])]
        with pytest.raises(Conflict, match=session.name):
            workspace.delete()

    assert [entry.name for entry in workspace.list_files()] == ["in.txt", "out.txt"]
    workspace.download("out.txt", tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text() == "42"
    workspace.delete()
    with pytest.raises(NotFound):
        workspace.read_file("out.txt")
    with pytest.raises(BadRequest):
        client.workspace("../sessions/x")


def test_the_same_with_asyncio(stack):
    async def work():
        async with AsyncClient(stack.url, stack.make_token("other")["token"]) as client:
            workspace = client.workspace("notes")
            await workspace.write_file("a/b.txt", "text")
            assert await workspace.read_file("a/b.txt") == b"text"
            await workspace.delete()
            assert await client.workspaces() == []

    asyncio.run(work())
