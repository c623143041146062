"""Folders that came from an image, whose modes and links are its author's."""

import os
import shutil
from pathlib import Path


def remove_tree(folder: Path) -> None:
    if not folder.exists():
        return
    folder.chmod(0o700)
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink():
                path.chmod(0o700)
    shutil.rmtree(folder)


def copy_readable(source: Path, copy: Path) -> None:
    """Links stay links. What only root may read, such as /etc/shadow, is left out."""
    copy.mkdir()
    for path in source.iterdir():
        if path.is_symlink():
            (copy / path.name).symlink_to(os.readlink(path))
        elif path.is_dir() and os.access(path, os.R_OK | os.X_OK):
            copy_readable(path, copy / path.name)
        elif path.is_file() and os.access(path, os.R_OK):
            shutil.copy(path, copy / path.name)
