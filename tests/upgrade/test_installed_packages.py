"""Packages that a release installed are the session's own to change, and nobody else's."""

import pytest
from e2e.folders.test_kills import kill_everything
from harness import BINARY, offer_packages

pytestmark = pytest.mark.full


def test_they_come_back_and_can_be_changed(release, start_up):
    up = start_up(offer_packages("emoji") | {"launcher.preload": []}, binary=release.binary)
    client = up.connect()
    for name in "paused", "first", "second":
        client.create(session=name, dependencies=["emoji"]).value("import emoji; open('note', 'w').close()")
    client.request("pause", session="paused")
    files = list(up.state_dir.glob("worker/launcher/packages/installed/*/emoji/__init__.py"))
    assert files[0].samefile(files[1])
    kill_everything(up)

    up.command[0] = str(BINARY)
    up.start().wait_until_ready()
    client = up.connect()
    client.attach("first").value("import emoji; open(emoji.__file__, 'a').write('CHANGED = 1')")
    assert client.attach("second").value("import emoji; 'CHANGED' in open(emoji.__file__).read()") == "False"
    outcome = client.attach("paused").run(
        "print(emoji.__name__)\n!pip uninstall -qy emoji; python -c 'import emoji'"
    )
    assert outcome.stdout == "emoji\n" and "No module named 'emoji'" in outcome.stderr
