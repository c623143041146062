import pytest


@pytest.fixture
def start_cluster(start_stack):
    """Its workers start quickly, and save only when they are asked to."""

    def start(settings=None, **options):
        quick = {"launcher.preload": [], "launcher.spares": 0, "store.checkpoint_interval_s": 0}
        return start_stack(quick | (settings or {}), **options)

    return start
