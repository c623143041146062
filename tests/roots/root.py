"""A root of tools/clean-root."""

import subprocess

from harness import ROOT
from harness.process import DEV_HOME

TOOL = ROOT / "tools/clean-root"
SUITES = {"12": "bookworm", "13": "trixie"}
SET_UP_S = 3600


class Root:
    def __init__(self, name):
        self.place = DEV_HOME / "roots" / name
        self.files = self.place / "root"

    def create(self, suite, *options):
        self.remove()
        subprocess.run([TOOL, "create", self.place, suite, *options], check=True)
        return self

    def remove(self):
        subprocess.run([TOOL, "remove", self.place], check=True)

    def command(self, user, *words):
        return [TOOL, "run", self.place, user, *words]

    def run(self, user, *words):
        """The output of a command that must succeed."""
        done = subprocess.run(
            self.command(user, *words), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
        )
        assert done.returncode == 0, done.stdout[-4000:]
        return done.stdout
