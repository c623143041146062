"""An overlay refuses to rename a folder that it shares with its snapshot, so Python moves the members instead."""

import errno
import functools
import os
import shutil
import stat
from typing import Any

_rename = os.rename


def _move_members(source: bytes, target: bytes) -> None:
    os.mkdir(target, 0o700)
    status = os.stat(source)
    os.chmod(source, 0o700)
    for name in os.listdir(source):
        _move(_rename, os.path.join(source, name), os.path.join(target, name))
    shutil.copystat(source, target)
    os.chmod(target, stat.S_IMODE(status.st_mode))
    os.rmdir(source)


def _move(
    rename: Any, src: Any, dst: Any, *, src_dir_fd: int | None = None, dst_dir_fd: int | None = None
) -> None:
    try:
        rename(src, dst, src_dir_fd=src_dir_fd, dst_dir_fd=dst_dir_fd)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        source, target = (
            os.path.join(b"" if fd is None else b"/proc/self/fd/%d" % fd, os.fsencode(path)).rstrip(b"/")
            for path, fd in ((src, src_dir_fd), (dst, dst_dir_fd))
        )
        status = os.lstat(source)
        if (
            not stat.S_ISDIR(status.st_mode)
            or status.st_dev != os.stat(os.path.dirname(target) or b".").st_dev
        ):
            raise
        if os.path.lexists(target):
            os.rmdir(target)  # As rename does, it replaces only an empty folder.
        _move_members(source, target)


def install() -> None:
    for name in ("rename", "replace"):
        function = getattr(os, name)
        if not hasattr(function, "__wrapped__"):
            wrapper = functools.update_wrapper(functools.partial(_move, function), function)
            wrapper.__module__ = "os"  # Where pickle will find it by name.
            os.supports_dir_fd.add(wrapper)
            setattr(os, name, wrapper)
