import shutil

import pytest
from harness import public_folder


@pytest.fixture
def start_cluster(start_stack):
    """A stack of the test's own whose workers start quickly."""

    def start(settings=None, **options):
        return start_stack({"launcher.preload": [], **(settings or {})}, **options)

    return start


@pytest.fixture(scope="module")
def new_folder():
    """Makes folders with paths short enough for a Unix socket, which those of tmp_path may not be."""
    made = []

    def make():
        made.append(public_folder())
        return made[-1]

    yield make
    for folder in made:
        shutil.rmtree(folder, ignore_errors=True)
