"""Commands, and folders in and out."""

import asyncio
import os

import pytest
from kernelgate import AsyncClient, Client, CommandFailed, NotFound

UNTIL_GO = "until [ -e go ]; do sleep 0.02; done"


def test_exec_streams_its_output_and_gives_the_exit_code(session):
    seen = []

    def on_output(text):
        seen.append(text)
        session.write_file("go", "")

    result = session.exec(
        f"cat; {UNTIL_GO}; echo $A >&2; exit 3", stdin="in", env={"A": "b"}, on_output=on_output
    )
    assert seen == ["in", "b\n"]
    assert (result.status, result.exit_code, result.stdout, result.stderr) == ("error", 3, "in", "b\n")
    with pytest.raises(CommandFailed, match="Exit code 3.\nb"):
        result.check()
    assert session.exec("sleep 600", timeout_s=0.1).status == "timeout"
    with pytest.raises(TypeError, match="timeout_s"):
        session.exec("true", timeout=1)


def test_a_background_job_is_listed_read_and_killed(session):
    job = session.exec("echo up; touch go; sleep 600", background=True).job
    session.exec(UNTIL_GO).check()
    assert [listed["status"] for listed in session.jobs()] == ["running", "ok"]
    session.kill(job)
    result = session.read_job(job, wait_s=60)
    assert (result.status, result.stdout) == ("killed", "up\n")
    assert session.read_job(job, after=result.seq).stdout == ""
    with pytest.raises(NotFound):
        session.read_job("none")


def test_cancelling_the_call_kills_the_command(stack):
    async def main():
        async with AsyncClient(stack.url, stack.token) as client, await client.session() as session:
            up = asyncio.Event()
            call = asyncio.create_task(session.exec("echo up; sleep 600", on_output=lambda _: up.set()))
            await up.wait()
            call.cancel()
            await asyncio.wait([call])
            [listed] = await session.jobs()
            return await session.read_job(listed["job"], wait_s=60)

    assert asyncio.run(main()).status == "killed"


def test_a_command_outlives_its_gateway_and_is_lost_with_its_worker(start_stack):
    stack = start_stack({"launcher.preload": []})
    with Client(stack.url, stack.token) as client:
        session = client.session()

        def restart(part):
            part.kill()
            part.start()

        def on_output(text):
            if text == "one\n":
                restart(stack.gateway)
                stack.http.put(f"/v1/sessions/{session.name}/files/go", content=b"").raise_for_status()

        assert session.exec(f"echo one; {UNTIL_GO}; echo two", on_output=on_output).stdout == "one\ntwo\n"
        result = session.exec("echo up; sleep 600", on_output=lambda _: restart(stack.worker))
        assert (result.status, result.exit_code, result.stdout) == ("lost", None, "up\n")


def describe(root):
    return {
        str(path.relative_to(root)): path.is_file() and (path.read_bytes(), os.access(path, os.X_OK))
        for path in root.rglob("*")
    }


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "project"
    for folder in ("src/deep", "empty/inner"):
        (root / folder).mkdir(parents=True)
    for name in (".hidden", "a b%#?é.txt", *(f"src/deep/{n}.py" for n in range(30))):
        (root / name).write_text(name)
    (root / "run.sh").write_text("#!/bin/sh\necho ran")
    (root / "run.sh").chmod(0o755)
    return root


def test_a_folder_goes_in_and_comes_out_the_same(client, session, project, tmp_path):
    session.upload(project)
    assert session.exec("./run.sh", cwd="project").stdout == "ran\n"
    session.download("project", tmp_path / "copy")
    assert describe(tmp_path / "copy") == describe(project)
    workspace = client.workspace("folders")
    workspace.upload(project, ".")
    workspace.download("", tmp_path / "other")
    assert describe(tmp_path / "other") == describe(project)


def test_what_is_excluded_stays_behind_and_links_are_named(session, project, tmp_path):
    (project / "key").symlink_to(project / ".hidden")
    with pytest.warns(UserWarning, match="not copied: key"):
        session.upload(project, "in/here", exclude=["src/deep", "*.txt", ".*"])
    session.exec("ln -s /etc in/here/out").check()
    with pytest.warns(UserWarning, match="not copied: out"):
        session.download("in/here/", tmp_path / "copy", exclude=["empty"])
    assert describe(tmp_path / "copy").keys() == {"run.sh", "src"}
