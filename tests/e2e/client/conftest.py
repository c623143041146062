import pytest
from kernelgate import Client


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": []})


@pytest.fixture
def client(stack):
    with Client(stack.url, stack.token) as client:
        yield client


@pytest.fixture
def session(client):
    with client.session() as session:
        yield session
