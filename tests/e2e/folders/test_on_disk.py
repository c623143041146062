"""No test can cut the power, so this one watches the worker's system calls instead."""

import os
import re

from e2e.folders.steps import kill_everything


def test_a_change_of_files_is_on_disk_before_it_is_acknowledged(start_cluster, request):
    stack = start_cluster(workers=0)
    trace = stack.folder / "trace"
    options = ["-fy", "--seccomp-bpf", "--trace=fsync,linkat,renameat,renameat2,mkdirat,unlinkat,prctl"]
    if os.geteuid() != 0:  # With prctl, the worker would hide its descriptors from all but root.
        options.append("--inject=prctl:retval=0")
    stack.add_worker({"sandbox.tier": "none"}, prefix=["strace", *options, "-o", trace])
    request.addfinalizer(lambda: kill_everything(stack.worker))  # strace would not pass on a signal.
    stack.gateway.wait_until_ready()
    files = f"/v1/sessions/{stack.connect().create().name}/files"

    def synced_after(change, method, path, **options):
        """What was synced before the last call `change`, and between that and the reply."""
        start = len(trace.read_text())
        stack.http.request(method, f"{files}/{path}", **options).raise_for_status()
        parts = trace.read_text()[start:].rsplit(f" {change}", 1)
        return [re.findall(r"fsync\(\d+<\S*?/volumes/\w+/(home\S*?)>", part) for part in parts]

    [file], after = synced_after("linkat", "PUT", "a/b/file", content="text")
    assert file.startswith("home/#") and after == ["home", "home/a", "home/a/b"]
    for path in r"volumes/\w+/record", r"volumes/\w+", "volumes":
        assert re.search(rf"fsync\(\d+<\S*/{path}>", trace.read_text())
    moved = synced_after("renameat", "POST", "a/b/file", json={"move_to": "c/file"})[1]
    assert set(moved) == {"home", "home/a", "home/a/b", "home/c"}
    assert synced_after("mkdirat", "POST", "d/e", json={"folder": True})[1] == ["home", "home/d", "home/d/e"]
    assert synced_after("unlinkat", "DELETE", "c/file")[1] == ["home", "home/c"]
