import textwrap

import pytest
from harness.cluster import processes_where


@pytest.fixture
def find():
    return processes_where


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
