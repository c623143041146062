"""`kernelgate up`, as a user starts it."""

from .process import BINARY, KERNEL_PYTHON, public_folder, remove_folder, setting_flags
from .stack import Server, free_port


class Up(Server):
    """After `stop()`, `start()` brings it back with the same state folder and address. `link` is what it printed."""

    def __init__(self, settings=None, binary=BINARY, **options):
        self.folder = public_folder()
        self.state_dir = self.folder / "state"
        self.link = None
        settings = {
            "gateway.listen": f"127.0.0.1:{free_port()}",
            "python.path": KERNEL_PYTHON,
            **(settings or {}),
        }
        command = [binary, "up", "--state-dir", self.state_dir, *setting_flags(settings)]
        super().__init__(command, self.folder / "up.log", **options)

    def start(self):
        match = super().start().wait_for_log(r"(http://\S+)/\?token=(\S+)\n")
        if self.link is None:
            self.serve_at(match[1], match[2])
        self.link = match[0].strip()
        return self

    def close(self):
        try:
            super().close()
        finally:
            remove_folder(self.folder)
