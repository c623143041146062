import pytest
from e2e.mcp.wire import LEGACY, MODERN, Wire
from harness import new_id


@pytest.fixture(scope="module")
def stack(start_module_stack):
    stack = start_module_stack({"launcher.preload": []}, gateways=2)
    yield stack
    # Only a gateway that exits by itself reports its leaks in a sanitized build.
    for gateway in stack.gateways:
        gateway.stop()


@pytest.fixture
def token(stack):
    """Each test is a user of its own."""
    return stack.make_token(new_id())["token"]


@pytest.fixture(params=[LEGACY, MODERN], ids=["legacy", "modern"])
def version(request):
    return request.param


@pytest.fixture
def mcp(stack, token):
    return Wire(stack, MODERN, token)


@pytest.fixture
def person(stack, token):
    """The same user, as the notebook connects."""
    with stack.connect(token) as client:
        yield client
