"""Copies the folders that belong to a sandbox and not to its volume, such as /tmp."""

import os
import shutil
import stat

from ..registry import Json

_MOST_BYTES = 64_000_000  # They are held in memory, once for each copy.
_ENTRY_BYTES = 16_000  # What any entry counts as, since each takes time.
_TOO_MUCH = f"A live copy gets {_MOST_BYTES // 10**6} MB of temporary files at most."


def copy_folders(old_root: str, folders: list[str]) -> list[Json]:
    """Gives what was left out."""
    left_out: list[Json] = []
    room = _MOST_BYTES
    waiting = list(folders)
    for folder in waiting:
        try:
            entries = [
                (entry.name, entry.stat(follow_symlinks=False)) for entry in os.scandir(old_root + folder)
            ]
        except OSError as error:
            left_out.append({"name": folder, "reason": error.strerror})
            continue
        for name, status in sorted(entries, key=lambda entry: entry[1].st_size):
            path = f"{folder}/{name}"
            if os.path.lexists(path) and (os.path.ismount(path) or not os.path.isdir(path)):
                continue  # The sandbox was built with it.
            if status.st_size + _ENTRY_BYTES > room:
                left_out.append({"name": path, "reason": _TOO_MUCH})
                continue
            room -= status.st_size + _ENTRY_BYTES
            try:
                if stat.S_ISDIR(status.st_mode):
                    os.makedirs(path, stat.S_IMODE(status.st_mode) | stat.S_IRWXU, exist_ok=True)
                    waiting.append(path)
                elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                    shutil.copy2(old_root + path, path, follow_symlinks=False)
            except OSError as error:
                left_out.append({"name": path, "reason": error.strerror})
    return left_out
