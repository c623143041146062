"""The README's first steps, taken by a user with sudo on each supported Debian. They use what is committed."""

import shutil
import subprocess

import pytest
from harness import ROOT
from harness.process import clean_environment
from harness.tour import take_tour

from .root import SET_UP_S, SUITES, Root

pytestmark = [pytest.mark.timeout(SET_UP_S), pytest.mark.parametrize("release", SUITES)]
OWN_OPTIONS = {"MAKEFLAGS": ""}


def in_root(release, *settings):
    return ["make", "-C", ROOT, "in-root", f"SUITE={SUITES[release]}", *settings]


def check_serves(up, release):
    take_tour(up, "bubblewrap")
    python = {"12": "(3, 11)", "13": "(3, 13)"}[release]
    assert up.connect().create().value("import sys; sys.version_info[:2]") == python
    assert up.terminate() == 0


def test_make_run_sets_up_all_that_it_needs(release, serve):
    check_serves(serve(in_root(release, "DO=run ARGS='--listen 127.0.0.1:0'"), env=OWN_OPTIONS), release)


def test_the_package_brings_all_that_it_needs_to_a_host_with_no_compiler(release, new_root, serve):
    subprocess.run(in_root(release, "DO=deb", "KEEP=1"), env=clean_environment(OWN_OPTIONS), check=True)
    [package] = Root(SUITES[release]).files.glob("home/person/kernelgate/build/kernelgate_*.deb")
    host = new_root("package", SUITES[release])
    shutil.copy(package, host.files / "tmp/kernelgate.deb")
    host.run("root", "apt-get", "update")
    host.run("root", "apt-get", "install", "-y", "--no-install-recommends", "/tmp/kernelgate.deb")
    host.run("root", "useradd", "--create-home", "person")
    assert not (host.files / "usr/bin/gcc").exists()

    check_serves(serve(host.command("person", "kernelgate", "up", "--listen", "127.0.0.1:0")), release)

    host.run("root", "apt-get", "purge", "-y", "kernelgate")
    assert not (host.files / "etc/kernelgate").exists()
