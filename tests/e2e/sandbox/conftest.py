import contextlib
import textwrap

import psutil
import pytest


@pytest.fixture
def find():
    """The descendants of a worker that suit `test`. Some may end while they are being looked at."""

    def search(worker, test):
        found = []
        for process in worker.descendants():
            with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                if test(process):
                    found.append(process)
        return found

    return search


@pytest.fixture
def attempt():
    """Runs statements in a session, and gives the name of the OSError that they raise, or None."""

    def run(session, code):
        body = textwrap.indent(textwrap.dedent(code), "    ")
        outcome = session.run(
            f"import errno, os\ntry:\n{body}\nexcept OSError as e:\n    print(errno.errorcode[e.errno])"
        )
        assert outcome.status == "ok", outcome.error or outcome.done
        return outcome.stdout.strip() or None

    return run
