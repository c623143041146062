"""Makes the session's folder of packages this Python's own, as if it were a virtual environment on top of the shared one.

Every start of the environment's Python runs this, through kernelgate.pth, so it imports little. The folder is flat,
as `--target` makes it: checkpoints hold it, and must open in every tier and release.
"""

import os
import site
import sys


def _adopt(folder: str) -> None:
    shared = site.getsitepackages()
    sys.path.insert(
        min((at for at, path in enumerate(sys.path) if path in shared), default=len(sys.path)), folder
    )
    # pip changes only what lies beneath the prefix, and leaves the shared packages alone.
    sys.prefix = sys.exec_prefix = folder
    knew_old_prefix = "sysconfig" in sys.modules
    import sysconfig

    if knew_old_prefix:
        sysconfig.get_config_vars().update(base=folder, platbase=folder, prefix=folder, exec_prefix=folder)
    get_paths, get_site_packages = sysconfig.get_paths, site.getsitepackages

    def paths(
        scheme: str = "", vars: "dict[str, str] | None" = None, expand: bool = True
    ) -> "dict[str, str]":
        is_default = expand and not vars and not scheme.endswith(("_user", "_home"))  # The call fills `vars`.
        found = get_paths(scheme or sysconfig.get_default_scheme(), vars, expand)
        if is_default:
            found.update(purelib=folder, platlib=folder, scripts=f"{folder}/bin", data=folder)
        return found

    def site_packages(prefixes: "list[str] | None" = None) -> "list[str]":
        return [folder] * (prefixes is None) + get_site_packages(prefixes)

    sysconfig.get_paths, site.getsitepackages = paths, site_packages  # type: ignore[assignment]
    site.addsitedir(folder)


def _prepare_pip() -> None:
    import logging

    # It would warn, for each package, that the prefix has no pyvenv.cfg, and then assume what is right.
    logging.getLogger("pip._internal.utils.virtualenv").addFilter(lambda record: False)
    # The session's folder is the user's own already, and pip refuses the flag in a virtual environment.
    sys.argv[:] = [word for word in sys.argv if word != "--user"]
    flags = ("-i", "--index-url", "--extra-index-url")
    if any(word.partition("=")[0] in flags or word.startswith(("git+http", "http")) for word in sys.argv):
        import socket

        has_index = os.path.isdir(os.environ.get("SANDBOX_PIP", "") + "/uv")
        if has_index and len(socket.if_nameindex()) == 1:
            note = "Note: this session has no network. Give no address, and pip uses the operator's index."
            print(note, file=sys.stderr)


class _AwaitMatplotlib:
    """Gives a script's figures the fonts that a cell's have. Until it draws, it imports nothing for that."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name != "matplotlib" or "_kernelgate" in sys.modules:
            return
        from importlib import import_module

        package = sys.modules["_kernelgate"] = type(sys)("_kernelgate")
        package.__path__ = [os.path.dirname(os.path.dirname(start.__code__.co_filename))]
        import_module("_kernelgate.fonts").install()


def start() -> None:
    # As in cpu_count.py, which this Python cannot import.
    cpus = os.environ.get("PYTHON_CPU_COUNT", "")
    if cpus.isdecimal() and int(cpus) > 0 and sys.version_info < (3, 13):
        os.cpu_count = lambda: int(cpus)
    folder = os.environ.get("SANDBOX_PACKAGES", "/opt/kernelgate/packages")
    # What Python was told to run. A kernel adds the folder itself.
    program = os.path.basename("".join(sys.orig_argv[-len(sys.argv) :][:1]))
    if os.path.isdir(folder) and sys.prefix != folder and program != "kernelgate_kernel":
        _adopt(folder)
        sys.meta_path.insert(0, _AwaitMatplotlib())
        if program.rstrip("0123456789.") in ("pip", "-mpip"):
            _prepare_pip()


def _start_and_customize() -> None:
    start()
    _customize()


# `site` is still working out its folders from the prefix, so wait for its last step.
_customize, site.execsitecustomize = site.execsitecustomize, _start_and_customize
