import os
import shutil

import pytest
from harness import new_id, public_folder


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": []})


@pytest.fixture
def name():
    """A workspace's name that no other test uses."""
    return new_id()


@pytest.fixture
def new_folder():
    """Makes empty folders that the services can write in."""
    top = public_folder()

    def make(name):
        (top / name).mkdir()
        if os.geteuid() == 0:
            shutil.chown(top / name, "nobody", "nogroup")
        return top / name

    yield make
    shutil.rmtree(top)
