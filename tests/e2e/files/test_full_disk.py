"""A file that cannot be replaced for lack of room stays whole."""

import contextlib
import os
from pathlib import Path

import pytest
from harness import Up, public_folder

pytestmark = pytest.mark.full

MOUNT = 'mount -t tmpfs -o size=16m,mode=777 tmpfs "$0" && exec'


def test_a_full_disk_leaves_no_mixture_in_a_file_that_is_written_in_place():
    """Another user's file is. Only root can make one; for anybody else this tests the usual rename."""
    folder = public_folder()
    up = Up({"launcher.preload": [], "launcher.spares": 0, "workspaces.folder": folder})
    if os.geteuid() == 0:
        up.command[:0] = ["unshare", "--mount", "sh", "-c", f'{MOUNT} "$@"', str(folder)]
    else:
        script = f'{MOUNT} unshare --map-user=1000 --map-group=1000 "$@"'
        up.command[:0] = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(folder)]
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(folder.rmdir)
        cleanup.enter_context(contextlib.closing(up)).start().wait_until_ready()
        file = Path(f"/proc/{up.pid}/root{folder}/a.ipynb")
        old, new = b"o" * 1000, b"n" * 10_000_000
        file.write_bytes(old)
        file.chmod(0o666)
        reply = up.http.put("/v1/workspaces/default/files/a.ipynb", content=new)
        assert reply.is_success or "the disk is full" in reply.text
        is_whole = file.read_bytes() == (new if reply.is_success else old)
        assert is_whole
