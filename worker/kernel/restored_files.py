"""After a rewind with `files`, a file that the undone cells had moved, replaced or deleted is a new one.

Whatever was open at the mark still leads to the old one, which has no name, so that writes to it would be lost.
"""

import os

from . import takeover
from .live_copy import databases, describe, descriptors, mappings
from .registry import Json, Query, handler

_NOT_OPENED = "It is back, but was not opened again ({}). Open it yourself, or writes to it are lost."


def _is_replaced(name: str, held: str) -> bool:
    try:
        return not os.path.samefile(name, held)
    except OSError:
        return False


class _Replaced(descriptors.OwnFiles):
    def is_own(self, name: str) -> bool:
        return name in self.former_names


@handler("follow_files")
def follow_files(query: Query) -> Json:
    """`moved` says that the state is no longer the mark's point's."""
    opened, home = takeover.opened, f"{query.fields['home']}/"
    if opened is None:  # The kernel was rebuilt.
        return {"moved": False}
    replaced = {
        fd: name
        for fd, name in opened.former_names().items()
        if name.startswith(home) and _is_replaced(name, f"/proc/self/fd/{fd}")
    }
    files = _Replaced([], False, replaced)
    skipped: list[Json] = []
    for fd, name in replaced.items():
        try:
            descriptors.reopen(fd, files)
        except OSError as error:
            skipped.append({"name": name.removeprefix(home), "reason": _NOT_OPENED.format(error.strerror)})
    if replaced:
        mappings.remap_all(files)
        opened.lock_again()
        skipped += databases.follow_files(files.former_identities)
    lost_folder = opened.folder.startswith(home) and _is_replaced(opened.folder, "/proc/self/cwd")
    if lost_folder:
        os.chdir(opened.folder)
    return {"moved": bool(replaced) or lost_folder, "skipped": describe(skipped)}
