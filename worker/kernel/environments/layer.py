"""A virtual environment on top of an image's or a foreign Python, with what that lacks.

uv runs on the host, where the index and its credentials are, and is only told the version and the platform. So it never
runs the Python that it installs for, and that Python's own folders are never written.
"""

import ctypes
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from ..packages.build import adopt_pip
from .probe import Interpreter
from .system import INNER_PYTHON, INNER_RUNTIME, Refusal, Sandbox

PYTHON = f"{INNER_PYTHON}/bin/python"
_NEWEST_MANYLINUX = 39  # Of those that every uv of the last years knows.
_ALWAYS_OURS = ("pip", "uv")  # Their scripts must be beside our interpreter.
_OLDEST_IPYTHON = "ipython>=8"
_STAND_IN = "kernelgate-stand-in"
SESSION_HOOK = Path(__file__).parents[1] / "packages/kernelgate.pth"
_SECCOMP = "libseccomp.so.2"
_CHECK = f"""
import ctypes, glob, sys
try:
    for library in glob.glob("{INNER_RUNTIME}/kernelgate_kernel/*.so"):
        ctypes.CDLL(library)
except OSError as error:
    sys.exit("its C library is older than the one that kernelgate was built for (%s)" % error)
import IPython, cloudpickle, stack_data
"""


def build(layer: Path, interpreter: Interpreter, requirements: Sequence[str], sandbox: Sandbox) -> None:
    site = layer / f"lib/python{interpreter.minor_version}/site-packages"
    site.mkdir(parents=True)
    (layer / "bin").mkdir()
    _install(site, interpreter, requirements, sandbox.scratch)
    _move_scripts(site / "bin", layer / "bin")
    _write_venv(layer, site, interpreter)
    if sandbox.system.is_image:
        _copy_seccomp(layer / "lib")
    # Sessions cannot write here, so each would compile what it imports again.
    compile_all = "import compileall, sys; compileall.compile_dir(sys.argv[1], quiet=2, workers=0)"
    sandbox.run(
        [interpreter.base, "-I", "-S", "-W", "ignore", "-c", compile_all, f"{INNER_PYTHON}/lib"],
        ["--bind", str(layer), INNER_PYTHON, "--tmpfs", "/dev/shm"],
        timeout_s=3600,
    )


def check(layer: Path, sandbox: Sandbox) -> None:
    runtime = Path(__file__).parents[2]
    sandbox.run(
        [PYTHON, "-s", "-B", "-c", _CHECK],
        ["--ro-bind", str(layer), INNER_PYTHON, "--ro-bind", str(runtime), INNER_RUNTIME],
    )


def _install(site: Path, interpreter: Interpreter, requirements: Sequence[str], scratch: Path) -> None:
    uv = shutil.which(
        "uv", path=os.pathsep.join([sysconfig.get_path("scripts"), "/usr/local/bin", "/usr/bin"])
    )
    try:
        options = adopt_pip()
    except subprocess.CalledProcessError:
        uv = None
    if uv is None:
        raise Refusal(f"building it takes pip and uv, which python.path ({sys.executable}) must have")
    # uv leaves alone what it takes to be installed already, if that meets the requirements.
    for name, version in interpreter.installed.items():
        if name not in _ALWAYS_OURS:
            info = site / f"{name}-{version}.dist-info"
            info.mkdir()
            (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
            (info / "RECORD").write_text(
                f"{info.name}/METADATA,,\n{info.name}/RECORD,,\n{info.name}/{_STAND_IN},,\n"
            )
            (info / _STAND_IN).touch()
    listing = scratch / "requirements.txt"
    listing.write_text("".join(f"{line}\n" for line in [*requirements, _OLDEST_IPYTHON]))
    glibc = min(int(interpreter.glibc.split(".")[1]), _NEWEST_MANYLINUX)
    options += ["--python", sys.executable, "--python-version", interpreter.minor_version]
    options += ["--python-platform", f"{platform.machine()}-manylinux_2_{glibc if glibc >= 31 else 17}"]
    options += ["--cache-dir", str(scratch / "cache"), "--target", str(site), "--requirements", str(listing)]
    if (
        subprocess.run([uv, "pip", "install", *options], cwd=scratch, stdin=subprocess.DEVNULL).returncode
        != 0
    ):
        raise Refusal("uv could not install its packages: mend what it reported above, and start again")
    for marker in list(site.glob(f"*.dist-info/{_STAND_IN}")):
        shutil.rmtree(marker.parent)


def _move_scripts(source: Path, scripts: Path) -> None:
    """uv has named the host's Python in them, in the first line or, if that is too long, in a line for the shell."""
    for script in list(source.iterdir()) if source.is_dir() else ():
        content = script.read_bytes()
        if content.startswith(b"#!"):
            script.write_bytes(content.replace(os.fsencode(sys.executable), PYTHON.encode(), 1))
        script.rename(scripts / script.name)
    shutil.rmtree(source, ignore_errors=True)


def _write_venv(layer: Path, site: Path, interpreter: Interpreter) -> None:
    (layer / "pyvenv.cfg").write_text(
        f"home = {os.path.dirname(interpreter.base)}\ninclude-system-site-packages = false\n"
        f"version = {interpreter.version}\n"
    )
    for name in ("python", "python3", f"python{interpreter.minor_version}"):
        (layer / "bin" / name).symlink_to(interpreter.base)
    shutil.copyfile(SESSION_HOOK, site / SESSION_HOOK.name)
    # Unlike a plain line, this has Python read those folders' own .pth files too.
    lines = (f"import site; site.addsitedir({path!a})\n" for path in interpreter.sites)
    (site / "zz_kernelgate_base.pth").write_text("".join(lines))


def _copy_seccomp(folder: Path) -> None:
    """libstandby.so looks here for it, since not every image has it."""
    ctypes.CDLL(_SECCOMP)
    lines = Path("/proc/self/maps").read_bytes().rstrip().split(b"\n")
    mapped = (os.fsdecode(line.split(maxsplit=5)[-1]) for line in lines)
    shutil.copyfile(next(path for path in mapped if _SECCOMP in path), folder / _SECCOMP)
