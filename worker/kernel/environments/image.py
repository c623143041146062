"""Unpacks an image once, and says which parts of it sandboxes show."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from .files import remove_tree
from .system import Refusal, System

# A sandbox has its own of these.
_REPLACED = {"/proc", "/dev", "/sys", "/tmp", "/run", "/etc", "/home/user", "/opt/kernelgate"}
# A sandbox makes folders in these, so they cannot be read-only mounts. Their members are shown one by one.
_OPENED = {"/", "/home", "/opt", "/mnt"}
_MAX_PARTS = 100
_LOCAL_TRANSPORTS = ("oci", "oci-archive", "docker-archive", "dir", "sif", "tarball")
_OTHER_TRANSPORTS = ("docker://", "docker-daemon:", "containers-storage:", "ostree:")
_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# These would point tools past the virtual environment that sessions run in.
_DROPPED_VARIABLES = ("PYTHONHOME", "VIRTUAL_ENV", "HOSTNAME", "TERM", "HOME")


def find_system(image: str, python: str | None, folder: Path, scratch: Path) -> System:
    if image.startswith("/") and not os.access(image, os.R_OK):
        raise Refusal(f"{image} does not exist, or the user that kernels run as may not read it")
    source = _as_source(image)
    if source:
        root, variables = _unpack(source, folder / "image", scratch)
    else:
        remove_tree(folder / "image")
        root, variables = Path(image).resolve(), {}
    if not _is_folder(root / "usr") or not _is_folder(root / "etc"):
        raise Refusal(f"the image has no /usr or no /etc, in {root}")
    system = System(python or "python3", is_image=True, variables={"PATH": _DEFAULT_PATH} | variables)
    _show(system, root, "/")
    if len(system.binds) > _MAX_PARTS:
        raise Refusal(f"the image has more than {_MAX_PARTS} files and folders at its top and in /opt")
    system.binds["/etc"] = str(root / "etc")
    return system


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _show(system: System, root: Path, inner: str) -> None:
    host = root / inner.lstrip("/")
    if inner in _REPLACED or (inner in _OPENED and not _is_folder(host)):
        return
    if host.is_symlink():  # Never followed here, where it would lead into the host's files.
        system.links[inner] = os.readlink(host)
    elif not os.access(host, os.R_OK):
        return
    elif inner in _OPENED:
        for name in sorted(os.listdir(host)):
            _show(system, root, os.path.join(inner, name))
    elif os.listdir(host) if host.is_dir() else host.is_file() and host.stat().st_size > 0:
        system.binds[inner] = str(host)


def _as_source(image: str) -> str | None:
    """How skopeo names it. None for a folder that is a root file system already."""
    if not image.startswith("/"):
        if image.startswith((".", "~")):
            raise Refusal(f"a folder must be given by its absolute path, not as {image}")
        has_transport = image.startswith(_OTHER_TRANSPORTS) or image.partition(":")[0] in _LOCAL_TRANSPORTS
        return image if has_transport else f"docker://{image}"
    if not os.path.isdir(image):
        raise Refusal(f"{image} is a file: put oci-archive: or docker-archive: before its path")
    return f"oci:{image}" if os.path.exists(f"{image}/oci-layout") else None


def _stamp(source: str) -> str:
    """It changes when the image must be unpacked again. A registry is not asked, so that a start needs no network."""
    transport, _, rest = source.partition(":")
    path = Path(rest.partition(":")[0])
    for file in (path / "index.json", path / "manifest.json", path) if transport in _LOCAL_TRANSPORTS else ():
        if os.path.isfile(file):
            return f"{source} {file.stat().st_size} {file.stat().st_mtime_ns}"
    return source


def _unpack(source: str, bundle: Path, scratch: Path) -> tuple[Path, dict[str, str]]:
    stamp_file, stamp = bundle / "source.txt", _stamp(source)
    if not stamp_file.exists() or stamp_file.read_text() != stamp:
        skopeo, umoci = map(_find_program, ("skopeo", "umoci"))
        print(f"Unpacking {source} in {bundle}. This happens once.", file=sys.stderr, flush=True)
        # umoci takes a colon in the path for the start of the tag, so the path is relative.
        _run([skopeo, "--tmpdir", str(scratch), "copy", "--quiet", source, "oci:layout:image"], scratch)
        _run([umoci, "unpack", "--rootless", "--image", "layout:image", "bundle"], scratch)
        remove_tree(scratch / "layout")
        (scratch / "bundle" / stamp_file.name).write_text(stamp)
        remove_tree(bundle)
        (scratch / "bundle").rename(bundle)
    entries = json.loads((bundle / "config.json").read_text())["process"].get("env", [])
    pairs = (entry.partition("=") for entry in entries)
    return bundle / "rootfs", {
        name: value
        for name, _, value in pairs
        if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name not in _DROPPED_VARIABLES
    }


def _find_program(name: str) -> str:
    if path := shutil.which(name) or shutil.which(name, path=_DEFAULT_PATH):
        return path
    raise Refusal("unpacking an image takes skopeo and umoci: install Debian's packages of those names")


def _run(command: list[str], folder: Path) -> None:
    result = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    if result.returncode != 0:
        reason = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Refusal(f"{Path(command[0]).name} failed: {reason.rpartition('msg=')[2]}")
