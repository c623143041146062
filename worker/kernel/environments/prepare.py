"""Brings one environment's folder up to date. cli/host/environments.c runs this as the user that kernels run as.

image/            the unpacked image, unless that is a folder of the operator's
etc/              a copy of the image's, to which the worker adds its own files
python/           see layer.py
environment.json  what the worker reads; see worker/launcher/named.c
"""

import dataclasses
import json
import os
import sys
from pathlib import Path
from typing import Any

from . import foreign, image, layer
from .files import copy_readable, remove_tree
from .probe import Interpreter, probe
from .system import INNER_PYTHON, Refusal, Sandbox, System


def main(work: str) -> int:
    """`work` is our own folder, with the plan in it. The reason for a failure is left there too."""
    plan = json.loads(Path(work, "plan.json").read_text())
    scratch = Path(work, "scratch")
    scratch.mkdir()
    os.umask(0o022)
    # After `sudo`, these name root's folders, and skopeo and uv give up on what they may not read.
    for name in ("HOME", "XDG_RUNTIME_DIR"):
        if not os.access(os.environ.get(name, ""), os.R_OK | os.X_OK):
            os.environ[name] = str(scratch)
    try:
        _prepare(plan, Path(plan["folder"]), Path(work, "filter.bpf"), scratch)
    except (Refusal, OSError) as error:
        Path(work, "refusal.txt").write_text(str(error), errors="replace")
        return 1
    finally:
        remove_tree(scratch)
    return 0


def _prepare(plan: dict[str, Any], folder: Path, seccomp: Path, scratch: Path) -> None:
    if "image" in plan:
        system = image.find_system(plan["image"], plan.get("python"), folder, scratch)
    else:
        remove_tree(folder / "image")
        system = foreign.find_system(plan["python"])
    sandbox = Sandbox(plan["bwrap"], seccomp, system, scratch)
    interpreter = probe(sandbox)

    # The operator may have changed the Python's own packages too.
    recipe = [plan["requirements"], layer.SESSION_HOOK.read_text(), system.is_image]
    stamp = json.dumps([*recipe, dataclasses.asdict(interpreter)], sort_keys=True)
    stamp_file, python = folder / "built.json", folder / "python"
    if not stamp_file.exists() or stamp_file.read_text() != stamp:
        print(f"Building the Python environment in {python}. This happens once.", file=sys.stderr, flush=True)
        stamp_file.unlink(missing_ok=True)
        remove_tree(python)
        layer.build(python, interpreter, plan["requirements"], sandbox)
        layer.check(python, sandbox)
        stamp_file.write_text(stamp)
    if system.is_image:
        system.binds["/etc"] = str(_update_etc(Path(system.binds["/etc"]), folder))
    pending = scratch / "environment.json"
    pending.write_text(json.dumps(_describe(system, interpreter, python)))
    pending.rename(folder / pending.name)


def _update_etc(source: Path, folder: Path) -> Path:
    """The copy is left alone while it is current, since a worker may be using it."""
    changed_ns = max(path.lstat().st_ctime_ns for path in (source, *source.rglob("*")))
    copy, stamp_file, stamp = folder / "etc", folder / "etc.txt", f"{source} {changed_ns}"
    if not stamp_file.exists() or stamp_file.read_text() != stamp:
        remove_tree(copy)
        copy_readable(source, copy)
        stamp_file.write_text(stamp)
    return copy


def _describe(system: System, interpreter: Interpreter, python: Path) -> dict[str, Any]:
    variables = {
        name: value for name, value in system.variables.items() if name not in ("PATH", "PYTHONPATH")
    }
    search = system.variables.get("PATH", "/usr/local/bin:/usr/bin:/bin").split(":")
    return {
        "python": layer.PYTHON,
        "version": interpreter.version,
        "image": system.is_image,
        "binds": system.binds | {INNER_PYTHON: str(python)},
        "links": system.links,
        "foreign": system.foreign,
        "variables": variables,
        "search_path": ":".join(search if interpreter.scripts in search else [interpreter.scripts, *search]),
    }
