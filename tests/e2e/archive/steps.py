"""What the tests of `backup` and `restore` do again and again."""

import os
import stat
import subprocess

from harness import BINARY, TIMEOUT_S
from harness.process import clean_environment

LIGHT = {"launcher.preload": [], "launcher.spares": 0}
# None for whoever runs the tests, if that is not root.
OTHER_USER = "daemon" if os.geteuid() == 0 else None


def as_user(user):
    return {"user": user, "group": user, "extra_groups": []} if user else {}


def command(*words, user=None, prefix=(), **options):
    return subprocess.run(
        [*prefix, BINARY, *words],
        env=clean_environment(),
        cwd="/",
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
        **as_user(user),
        **options,
    )


def succeed(*words, **options):
    ran = command(*words, **options)
    assert ran.returncode == 0, ran.stderr
    return ran


class SlowBackup:
    """A backup to a pipe. It stands still in the first large file that does not compress, until `finish`."""

    def __init__(self, state):
        self.popen = subprocess.Popen(
            [BINARY, "backup", "--state-dir", state, "-"],
            env=clean_environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
        )

    def __enter__(self):
        self._start = b""
        while len(self._start) < 200_000:
            more = self.popen.stdout.read(200_000 - len(self._start))
            assert more, self.popen.stderr.read()
            self._start += more
        return self

    def __exit__(self, *raised):
        self.popen.kill()
        self.popen.__exit__(*raised)

    def finish(self, archive):
        """Gives the exit status, and what it said."""
        rest, said = self.popen.communicate(timeout=TIMEOUT_S)
        archive.write_bytes(self._start + rest)
        return self.popen.returncode, said.decode()


def describe(folder):
    """Each entry's kind, mode, time and size, or a link's target. It enters no folder that forbids it."""
    found = {}
    for entry in os.scandir(folder):
        status = entry.stat(follow_symlinks=False)
        if entry.is_symlink():
            content = os.readlink(entry)
        elif stat.S_ISDIR(status.st_mode):
            content = describe(entry.path) if status.st_mode & stat.S_IXUSR else None
        else:
            content = (status.st_size, status.st_nlink)
        found[entry.name] = (status.st_mode, status.st_mtime_ns, content)
    return found
