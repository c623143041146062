"""Installed packages go between a release, which keeps them read-only, and today's workers, which do not."""

import pytest
from harness import BINARY, offer_packages, wait_until

pytestmark = pytest.mark.full


def test_they_go_both_ways(release, start_stack):
    settings = offer_packages("emoji", "dill") | {"launcher.preload": []}
    stack = start_stack(settings, workers=0)
    stack.binary = release.binary
    old = stack.add_worker()
    stack.gateway.wait_until_ready()
    session = stack.connect().create(dependencies=["emoji"])
    session.value("import emoji, os")
    session.request("pause")
    stack.binary = BINARY
    new = stack.add_worker()
    assert old.stop() == 0

    outcome = session.run("print(emoji.__name__)\n!pip uninstall -qy emoji; pip install -q dill\ndel emoji")
    assert (outcome.stdout, outcome.stderr) == ("emoji\n", "")
    stack.binary = release.binary
    stack.add_worker()
    session.value("link = os.environ['SANDBOX_PACKAGES'] + '/out'; os.symlink('/tmp', link)")

    def pause_is_refused():
        """Not until the session's worker has heard of the released one."""
        session.request("resume")
        reply = session.client.reply(session.client.send("pause", session=session.name))
        return reply["type"] == "refused" and reply["error"]["message"]

    assert "A link leads out" in wait_until(pause_is_refused, "a refusal")
    session.value("os.remove(link)")
    assert new.stop() == 0
    assert session.value("import dill; dill.__file__") == "'/opt/kernelgate/packages/dill/__init__.py'"
    assert session.run("import emoji").error["ename"] == "ModuleNotFoundError"
