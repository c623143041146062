"""`kernelgate notebook`, started by a person who has a home folder and a browser of the test's own."""

import os
import shutil
import subprocess

from .process import (
    BINARY,
    KERNEL_PYTHON,
    clean_environment,
    public_folder,
    setting_flags,
    wait_until,
)
from .stack import Server

PERSON = "nobody" if os.geteuid() == 0 else None
BROWSER = """\
#!/usr/bin/python3 -I
import http.client, pathlib, sys, urllib.parse
here, address = pathlib.Path(__file__).parent, urllib.parse.urlsplit(sys.argv[1])
(here / "argument").write_text(sys.argv[1])
connection = http.client.HTTPConnection(address.netloc)
connection.request("GET", address.path)
link = connection.getresponse().getheader("Location")
with (here / "links").open("a") as links:
    links.write(link + "\\n")
"""


class Home:
    """`project` is a git repository in it, and `opened()` gives the links that its browser was sent to."""

    def __init__(self, person=PERSON):
        self.person = person
        self.top = public_folder()
        self.folder, self.project = self.top / "home", self.top / "home/project"
        self.project.mkdir(parents=True)
        (self.folder / "secret.txt").write_text("private")
        self._links = self.folder / "links"
        self._links.touch()
        browser = self.folder / "browser"
        browser.write_text(BROWSER)
        browser.chmod(0o755)
        self.env = {
            "HOME": str(self.folder),
            "BROWSER": str(browser),
            "XDG_STATE_HOME": "",
            "XDG_CONFIG_HOME": "",
        }
        self.hand_over()
        self.git("init", "--quiet")

    def hand_over(self, path=None):
        """Gives the person what the test has made. Name it while a server runs, whose files come and go."""
        if self.person:
            subprocess.run(["chown", "-Rh", f"{self.person}:nogroup", path or self.folder], check=True)

    def run(self, *command, cwd=None):
        who = {"user": self.person, "group": "nogroup", "extra_groups": []} if self.person else {}
        env = clean_environment(self.env)
        return subprocess.run(
            command, cwd=cwd or self.project, env=env, capture_output=True, text=True, **who
        )

    def git(self, *arguments):
        ran = self.run("git", *arguments)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    def opened(self):
        return self._links.read_text().split()

    def close(self):
        shutil.rmtree(self.top, ignore_errors=True)


def notebook_command(*arguments, settings=None):
    return [
        BINARY,
        "notebook",
        *arguments,
        "--python",
        KERNEL_PYTHON,
        *setting_flags({"launcher.preload": []} | (settings or {})),
    ]


class LocalNotebook(Server):
    """`link` is what the browser was opened on."""

    def __init__(self, home, *arguments, settings=None, env=None, prefix=(), **popen):
        self.home, self.link = home, None
        command = [*prefix, "env", "-C", home.project, *notebook_command(*arguments, settings=settings)]
        super().__init__(
            command, home.top / "notebook.log", env=home.env | (env or {}), user=home.person, **popen
        )

    def start(self):
        before = len(self.home.opened())
        # Building an environment takes long on a busy machine.
        match = super().start().wait_for_log(r"(http://\S+)/\?token=(\w+)\S*\n", timeout=600)
        self.serve_at(match[1], match[2])
        [self.link] = wait_until(lambda: self.home.opened()[before:], "the browser")
        return self
