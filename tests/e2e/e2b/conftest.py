import os

import pytest
from e2b_code_interpreter import Sandbox


@pytest.fixture(scope="module", autouse=True)
def point_the_sdk_at_the_gateway(stack):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("E2B_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.setenv("E2B_API_URL", stack.url)
        patch.setenv("E2B_SANDBOX_URL", stack.url)
        patch.setenv("E2B_API_KEY", f"e2b_{stack.token}")
        patch.setenv("E2B_DOMAIN", f"localhost:{stack.gateway.port}")
        yield


@pytest.fixture
def sandbox():
    with Sandbox.create(envs={"GREETING": "hello"}) as sandbox:
        yield sandbox
