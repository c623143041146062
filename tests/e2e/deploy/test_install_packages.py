"""The script behind `make`'s set-up, against stand-ins for apt and systemd."""

import shutil
import subprocess

import pytest
from harness import ROOT

STAND_INS = {
    "dpkg-query": "exit 1",
    "apt-cache": '[ "$2" = only-in-newer ] || echo "$2"',
    "apt-get": '[ "$1" = update ] || : >nginx.unit',
    "systemctl": 'if [ "$1" = cat ]; then [ -e "$2.unit" ]; else echo "systemctl $*"; fi',
}


@pytest.fixture
def install(tmp_path):
    (tmp_path / "packages").mkdir()
    (tmp_path / "packages/some.txt").write_text("nginx-light\nonly-in-newer|older\n")
    shutil.copy(ROOT / "tools/install-packages", tmp_path)
    for name in ("cut", "dirname", "env", "sed", "tr"):
        (tmp_path / name).symlink_to(shutil.which(name))

    def run(user_id):
        for name, script in (STAND_INS | {"id": f"echo {user_id}"}).items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        command = [tmp_path / "install-packages", "some"]
        return subprocess.run(command, cwd=tmp_path, env={"PATH": tmp_path}, capture_output=True, text=True)

    return run


def test_a_server_that_it_brings_is_turned_off_and_one_that_was_there_is_not(install):
    first, second = install(0), install(0)
    assert (first.returncode, second.returncode) == (0, 0)
    assert first.stdout.splitlines()[1:] == ["systemctl disable --now nginx"]
    assert second.stdout.splitlines()[1:] == []


def test_without_sudo_it_gives_a_command_that_root_can_paste(install):
    refused = install(1000)
    assert refused.returncode == 1
    assert refused.stderr.endswith("Ask for: apt-get install nginx-light older\n")
