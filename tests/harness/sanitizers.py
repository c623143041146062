"""Collects what the sanitizers say in any process of an instrumented build, wherever its stderr goes."""

import atexit
import os
import shutil

from .process import SANITIZED, public_folder


def _direct_reports():
    folder = public_folder()
    folder.chmod(0o1777)  # The services change user.
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    # ASan reads these too, which leaves ASAN_OPTIONS free for tests.
    os.environ["LSAN_OPTIONS"] = f"log_path={folder}/report:handle_abort=1"
    # GCC's UBSan writes only to stderr, so it aborts, and ASan reports that.
    os.environ["UBSAN_OPTIONS"] = f"log_path={folder}/report:abort_on_error=1:print_stacktrace=1"
    return folder


_folder = _direct_reports() if SANITIZED else None


def check_no_reports():
    """Fails with the reports that have been written since the last call."""
    reports = []
    for path in sorted(_folder.iterdir()) if _folder else ():
        reports.append(path.read_text(errors="replace")[:8000])
        path.unlink()
    if reports:
        raise AssertionError("a sanitizer spoke:\n" + "\n".join(reports))
