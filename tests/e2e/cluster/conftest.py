import pytest


@pytest.fixture
def start_cluster(start_stack):
    """A stack of the test's own whose workers start quickly."""

    def start(settings=None, **options):
        return start_stack({"launcher.preload": [], **(settings or {})}, **options)

    return start
