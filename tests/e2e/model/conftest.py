import pytest
from e2e.mcp.wire import MODERN, Wire
from harness import new_id
from harness.model import ScriptedModel, bag_of_words

KEY = "sk-0f3a9c41d7e85b26"


@pytest.fixture(scope="module")
def endpoint():
    with ScriptedModel(KEY) as endpoint:
        yield endpoint


@pytest.fixture
def model(endpoint):
    endpoint.script()
    endpoint.key, endpoint.embed, endpoint.embeddings = KEY, bag_of_words, []
    return endpoint


@pytest.fixture(scope="module")
def stack(start_module_stack, endpoint):
    stack = start_module_stack({"launcher.preload": [], **endpoint.settings}, gateways=2)
    yield stack
    for gateway in stack.gateways:
        gateway.stop()
    assert not [process.log_path for process in stack.processes if KEY in process.log]


@pytest.fixture
def user():
    return new_id()


@pytest.fixture
def token(stack, user):
    return stack.make_token(user)["token"]


@pytest.fixture
def mcp(stack, token):
    return Wire(stack, MODERN, token)


@pytest.fixture
def person(stack, token):
    with stack.connect(token) as client:
        yield client
