"""Installed packages go between a release, which keeps them read-only, and today's workers, which do not."""

import pytest
from e2e.checkpoint.stored import description
from harness import offer_packages, wait_until

pytestmark = pytest.mark.full


def test_they_go_both_ways(release, start_stack):
    settings = offer_packages("emoji", "dill") | {"launcher.preload": []}
    stack = start_stack(settings, workers=0)
    old = stack.add_worker(binary=release.binary)
    stack.gateway.wait_until_ready()
    session = stack.connect().create(dependencies=["emoji"])
    session.value("import emoji, os")
    session.request("pause")
    new = stack.add_worker()
    assert old.stop() == 0

    outcome = session.run("print(emoji.__name__)\n!pip uninstall -qy emoji; pip install -q dill\ndel emoji")
    assert (outcome.stdout, outcome.stderr) == ("emoji\n", "")
    old = stack.add_worker(binary=release.binary)
    session.value("link = os.environ['SANDBOX_PACKAGES'] + '/out'; os.symlink('/tmp', link)")

    def saved_format():
        session.request("resume")
        session.request("pause")
        return description(stack, session)["format"]

    wait_until(lambda: saved_format() == 1, "the worker to hear of the released one")
    session.request("resume")
    assert new.stop() == 0
    assert session.value("import dill; dill.__file__") == "'/opt/kernelgate/packages/dill/__init__.py'"
    assert session.value("os.path.islink(link), os.path.exists(link)") == "(True, False)"
    stack.add_worker()
    assert old.stop() == 0
    assert session.value("os.readlink(link)") == "'/tmp'"
    assert session.run("import emoji").error["ename"] == "ModuleNotFoundError"
