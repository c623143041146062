"""Small disks in memory that can be filled, wiped or taken away. Use them only in the run's mount namespace."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import threading

from harness import wait_until

SIZE = 4 << 30


class Disk:
    def __init__(self, path):
        self.path = path
        path.mkdir()
        self._mount(f"size={SIZE},mode=755", "-t", "tmpfs", "tmpfs")

    def _mount(self, options, *source):
        subprocess.run(["mount", "-o", options, *source, self.path], check=True, capture_output=True)

    def _shrink(self):
        """It fails if something was written since the disk was measured."""
        with contextlib.suppress(subprocess.CalledProcessError):
            self._mount(f"remount,size={max(shutil.disk_usage(self.path).used, 4096)}")
            return True

    def _take_what_is_freed(self):
        """A worker frees its reserve, which would otherwise end the fault at once."""
        with tempfile.TemporaryFile(dir=self.path) as file:
            while not self._mended.wait(0.01):
                with contextlib.suppress(OSError):
                    size = os.fstat(file.fileno()).st_size
                    os.posix_fallocate(file.fileno(), size, shutil.disk_usage(self.path).free)

    def fill(self):
        wait_until(self._shrink, "the disk to shrink")
        self._mended = threading.Event()
        self._filler = threading.Thread(target=self._take_what_is_freed, daemon=True)
        self._filler.start()

    def make_room(self):
        self._mended.set()
        self._filler.join()
        self._mount(f"remount,size={SIZE}")

    def replace(self):
        subprocess.run(["umount", "--lazy", self.path], check=True)
        self._mount(f"size={SIZE},mode=755", "-t", "tmpfs", "tmpfs")


class Store:
    def __init__(self, path):
        self.disk = Disk(path)
        path.chmod(0o777)
        self.folder = path / "checkpoints"

    def take_away(self):
        self.folder.rename(self.disk.path / "away")
        self.folder.write_text("in the way")

    def bring_back(self):
        self.folder.unlink()
        (self.disk.path / "away").rename(self.folder)
