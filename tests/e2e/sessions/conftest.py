"""These tests need no preloaded library, and a worker starts several times sooner without them."""

import pytest


def lean(start):
    return lambda settings=None, **options: start({"launcher.preload": [], **(settings or {})}, **options)


@pytest.fixture
def start_stack(start_stack):
    return lean(start_stack)


@pytest.fixture(scope="module")
def start_module_stack(start_module_stack):
    return lean(start_module_stack)
