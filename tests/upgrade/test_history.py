"""A released worker would ignore `history`, and the user would find that out only when it mattered."""

import pytest
from e2e.mcp.wire import MODERN, Wire, text_of

pytestmark = pytest.mark.full


def test_history_is_off_while_a_released_worker_runs(release, start_stack):
    stack = start_stack({"launcher.preload": []}, workers=0)
    released = stack.add_worker(binary=release.binary)
    client = stack.connect()

    error = client.refusal("create", history=1)
    assert error["code"] == "conflict" and released.name in error["message"]
    assert "does not know" in client.create().refusal("mark", mark="m")["message"]
    mcp = Wire(stack, MODERN, stack.token)
    assert mcp.value("1 + 1") == "2"
    assert "does not know" in text_of(mcp.call("undo"))

    stack.add_worker()
    released.stop()
    assert mcp.value("(x := 1)") == "1"
    assert not mcp.call("undo").get("isError")
    assert client.create(history=1).info["history"] == 1
