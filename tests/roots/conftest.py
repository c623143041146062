import contextlib

import pytest
from harness.stack import Server

from .root import SET_UP_S, Root


class WrappedUp(Server):
    def terminate(self):
        """Sends SIGTERM to `up` itself, and gives the exit status of the whole command."""
        next(process for process in self.descendants() if process.name() == "kernelgate").terminate()
        return self.wait()


@pytest.fixture
def serve(tmp_path):
    """Starts a command that ends up as `kernelgate up`."""
    with contextlib.ExitStack() as cleanup:

        def serve(command, **options):
            server = WrappedUp(command, tmp_path / "up.log", **options).start()
            cleanup.callback(server.close)
            server.serve_at(*server.wait_for_log(r"(http://\S+)/\?token=(\S+)\n", SET_UP_S).groups())
            return server

        yield serve


@pytest.fixture
def new_root(request):
    """A root takes minutes to make, so those of a test that failed stay, to be looked into."""
    made, failures = [], request.session.testsfailed

    def new_root(name, suite, *options):
        made.append(Root(f"test-{name}"))
        return made[-1].create(suite, *options)

    yield new_root
    if request.session.testsfailed == failures:
        for root in made:
            root.remove()
