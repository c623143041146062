"""Fixtures for the end-to-end tests."""

import contextlib
import socket

import pytest

pytest.register_assert_rewrite("harness")

from harness import Stack, Up  # noqa: E402
from harness.sanitizers import check_no_reports  # noqa: E402

_in_use = []


@contextlib.contextmanager
def _starter(make):
    """Gives a function that starts things, and closes them all afterwards."""
    with contextlib.ExitStack() as cleanup:

        def start(*arguments, **options):
            started = make(*arguments, **options)
            _in_use.append(started)
            cleanup.callback(started.close)
            cleanup.callback(_in_use.remove, started)
            return started

        yield start


@pytest.fixture
def start_stack():
    """Starts a Stack that this test may break."""
    with _starter(Stack) as start:
        yield start


@pytest.fixture(scope="module")
def start_module_stack():
    """Starts a Stack with special settings, for a module's own fixtures."""
    with _starter(Stack) as start:
        yield start


@pytest.fixture(scope="module")
def stack(start_module_stack):
    """Default settings, shared by a module's tests. Override it in a module to change what `client` talks to."""
    return start_module_stack()


@pytest.fixture
def start_up():
    with _starter(Up) as make:
        yield lambda *arguments, **options: make(*arguments, **options).start()


@pytest.fixture
def refusing_port():
    """A loopback port that is ours, and on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def client(stack):
    with stack.connect() as client:
        yield client


@pytest.fixture
def session(stack, client):
    session = client.create()
    yield session
    with stack.connect() as closer:
        closer.reply(closer.send("close", session=session.name))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown():
    """A module's stack stops after its last test, so that test answers for the stack's leaks."""
    try:
        return (yield)
    finally:
        check_no_reports()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        for started in _in_use:
            for process in getattr(started, "processes", [started]):
                if process.log_path.exists():
                    report.sections.append((f"log of {process.log_path.stem}", process.log[-3000:]))
    return report
