import pytest


@pytest.fixture(scope="module")
def shared(stack):
    """One session for tests that leave nothing behind that could disturb the next."""
    with stack.connect() as client:
        yield client.create()
