"""Carries out a Dockerfile's steps in clean roots, with no Docker engine. An instruction that it lacks is an error."""

import json
import re
import shlex
import shutil
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from .root import SUITES, Root

# What Debian's slim images leave out, as far as a package could miss it.
SLIM = [
    *(f"--dpkgopt=path-exclude /usr/share/{name}/*" for name in ("doc", "info", "locale", "man")),
    "--dpkgopt=path-include /usr/share/doc/*/copyright",
]
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass
class Image:
    root: Root
    env: dict = field(default_factory=lambda: {"PATH": PATH})
    workdir: str = "/"
    user: str = "0"
    entrypoint: list = field(default_factory=list)
    cmd: list = field(default_factory=list)

    def environment(self, **more):
        """The start of a command that runs with the image's variables and folder."""
        variables = [f"{name}={value}" for name, value in (self.env | more).items()]
        inherited = ["--unset=LANG", "--unset=TERM", "--unset=USER"]
        return ["env", *inherited, f"--chdir={self.workdir}", *variables]

    def path(self, name):
        return self.root.files / Path(self.workdir, name).relative_to("/")


def _copy_context(dockerfile, context, target):
    patterns = Path(f"{dockerfile}.dockerignore").read_text().split()

    def ignored(folder, names):
        def matches(path):
            return any(fnmatch(str(path), pattern) for pattern in patterns)

        return [name for name in names if matches(Path(folder, name).relative_to(context))]

    shutil.copytree(context, target, symlinks=True, ignore=ignored, dirs_exist_ok=True)


def build(dockerfile, context, new_root):
    """The last stage's Image."""
    stages = {}
    steps = re.sub(r"(?m)^\s*#.*\n", "", dockerfile.read_text()).replace("\\\n", "")
    for step in filter(None, steps.splitlines()):
        instruction, text = step.split(maxsplit=1)
        match instruction, shlex.split(text):
            case "FROM", [base, *alias]:
                name = alias[-1] if alias else "last"
                suite = SUITES[re.fullmatch(r"debian:(\d+)-slim", base)[1]]
                image = stages[name] = Image(new_root(f"docker-{name}", suite, *SLIM))
            case "WORKDIR", [folder]:
                image.path(folder).mkdir(parents=True, exist_ok=True)
                image.workdir = folder
            case "COPY", [".", target]:
                _copy_context(dockerfile, context, image.path(target))
            case "COPY", [option, pattern, target] if option.startswith("--from="):
                sources = list(stages[option.removeprefix("--from=")].root.files.glob(pattern.lstrip("/")))
                assert sources, step
                for source in sources:
                    shutil.copy(source, image.path(target))
            case "RUN", _ if image.user == "0":
                image.root.run("root", *image.environment(), "/bin/sh", "-c", text)
            case "ENV", pairs:
                image.env |= dict(pair.split("=", 1) for pair in pairs)
            case "USER", [user]:
                image.user = user
            case "ENTRYPOINT" | "CMD", _:
                setattr(image, instruction.lower(), json.loads(text))
            case "VOLUME" | "EXPOSE", _:
                pass
            case _:
                raise NotImplementedError(step)
    return image
