"""Ubuntu's gcc hardens by default, which adds warnings to a build and checks to the running code."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import ROOT
from harness.tour import take_tour

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]
COMPILER = Path(__file__).with_name("ubuntu-cc")
BUILD = "build/ubuntu"


@pytest.fixture(scope="module")
def binary():
    compilers = [f"CC={COMPILER} cc", f"CXX={COMPILER} c++"]
    subprocess.run(
        ["make", "-s", f"BUILD={BUILD}", *compilers], cwd=ROOT, check=True, env=os.environ | {"MAKEFLAGS": ""}
    )
    library = (ROOT / BUILD / "worker/kernel/libstandby.so").read_bytes()
    assert b"printf_chk" in library, "the compiler did not fortify"
    return ROOT / BUILD / "kernelgate"


@pytest.mark.parametrize("tier", ["bubblewrap", "landlock"])
def test_it_builds_and_serves_with_ubuntus_compiler_defaults(binary, start_up, tier):
    take_tour(start_up({"sandbox.tier": tier}, binary=binary), tier)
