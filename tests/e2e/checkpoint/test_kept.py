"""What people keep in a session comes back as it was on another worker, or is named."""

import pytest
from harness import offer_packages
from harness.kept import KEPT, check_resumed, pause_and_move

CASES = {name: case for name, case in KEPT.items() if "python" not in case}
LIGHT = [name for name, case in CASES.items() if "needs" not in case]
HEAVY = [name for name, case in CASES.items() if "needs" in case]


@pytest.fixture(scope="module")
def light(start_module_stack):
    return pause_and_move(start_module_stack(), LIGHT)


@pytest.fixture(scope="module")
def heavy(start_module_stack):
    packages = {package for name in HEAVY for package in CASES[name]["needs"]}
    return pause_and_move(start_module_stack(offer_packages(*packages)), HEAVY)


@pytest.mark.parametrize("name", LIGHT)
def test_with_the_default_packages(light, name):
    check_resumed(light[name], CASES[name])


@pytest.mark.full
@pytest.mark.parametrize("name", HEAVY)
def test_with_more_libraries(heavy, name):
    check_resumed(heavy[name], CASES[name])
