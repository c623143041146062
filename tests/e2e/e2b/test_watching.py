"""Watching a folder through E2B's Python SDK."""

import asyncio

import e2b
import pytest
from e2b_code_interpreter import AsyncSandbox, Sandbox
from harness import TIMEOUT_S


def news(watcher):
    """A set, since a change that spans two scans is told twice."""
    return {(event.type.value, event.name) for event in watcher.get_new_events()}


def test_each_kind_of_change(sandbox):
    sandbox.files.write("d/old", "1")
    watcher = sandbox.files.watch_dir("d")
    assert news(watcher) == set()
    sandbox.files.write("d/new", "2")
    assert news(watcher) == {("create", "new"), ("write", "new")}
    sandbox.commands.run("echo more >> d/old; chmod +x d/new; mkdir d/sub; touch d/sub/deep outside")
    assert news(watcher) == {("write", "old"), ("chmod", "new"), ("create", "sub")}
    sandbox.files.rename("d/old", "d/moved")
    assert news(watcher) == {("rename", "old"), ("create", "moved")}
    sandbox.files.remove("d")
    assert news(watcher) == {("remove", "moved"), ("remove", "new"), ("remove", "sub")}
    watcher.stop()


def test_recursively_and_with_entries(sandbox):
    watcher = sandbox.files.watch_dir("/workspace", recursive=True, include_entry=True)
    sandbox.files.write("a/b/c", "123", metadata={"k": "v"})
    entries = {event.name: event.entry for event in watcher.get_new_events()}
    assert list(entries) == ["a", "a/b", "a/b/c"]
    assert (entries["a/b/c"].size, entries["a/b/c"].metadata) == (3, {"k": "v"})


def test_many_changes_come_in_several_reads(sandbox):
    sandbox.commands.run("mkdir d staged; cd staged; seq 2500 | xargs touch")
    watcher = sandbox.files.watch_dir("d", recursive=True)
    sandbox.files.rename("staged", "d/all")
    assert len(news(watcher)) == 2000 and len(news(watcher)) == 501


def test_a_workspace_that_is_changed_from_outside(stack, client):
    session = client.create(workspace="watched")
    watcher = Sandbox.connect(session.name).files.watch_dir(".", allow_network_mounts=True)
    [folder] = stack.folder.glob("**/operator/watched")
    (folder / "from-the-host").touch()
    assert news(watcher) == {("create", "from-the-host")}


def test_what_cannot_be_watched_says_so(sandbox):
    sandbox.files.write("file", "")
    with pytest.raises(e2b.FileNotFoundException):
        sandbox.files.watch_dir("missing")
    with pytest.raises(e2b.InvalidArgumentException, match="not a folder"):
        sandbox.files.watch_dir("file")
    watchers = [sandbox.files.watch_dir("/tmp") for _ in range(16)]
    with pytest.raises(e2b.RateLimitException, match="16 watchers"):
        sandbox.files.watch_dir(".")
    watchers.pop().stop()
    sandbox.files.watch_dir(".")
    sandbox.pause()
    sandbox.connect()
    with pytest.raises(e2b.NotFoundException, match="Start watching again"):
        watchers[0].get_new_events()


def test_the_async_sdk_gets_a_stream():
    async def main():
        async with await AsyncSandbox.create() as sandbox, asyncio.timeout(TIMEOUT_S):
            events, endings = asyncio.Queue(), asyncio.Queue()
            await sandbox.files.watch_dir(".", events.put_nowait, on_exit=endings.put_nowait, timeout=0)
            await sandbox.run_code("open('a', 'w').close()")
            event = await events.get()
            assert (event.type.value, event.name) == ("create", "a")

            # From Python 3.12 on, the SDK's own timeout cancels the task that began the watch.
            await asyncio.create_task(
                sandbox.files.watch_dir(".", print, on_exit=endings.put_nowait, timeout=2)
            )
            assert isinstance(await endings.get(), e2b.TimeoutException)
            with pytest.raises(e2b.FileNotFoundException):
                await sandbox.files.watch_dir("missing", print)
            await sandbox.kill()
            assert isinstance(await endings.get(), e2b.SandboxException)

    asyncio.run(main())
