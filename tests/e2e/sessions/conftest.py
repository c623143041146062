import pytest


@pytest.fixture
def start_stack(start_stack):
    """Workers start several times sooner with nothing to preload, and these tests start many."""
    return lambda settings=None, **options: start_stack(
        {"launcher.preload": [], **(settings or {})}, **options
    )
