"""A released worker knows neither sub-agents nor vectors."""

import pytest
from e2e.mcp.wire import MODERN, Wire
from harness.model import ScriptedModel, write_history

pytestmark = pytest.mark.full


def test_subagents_are_off_and_searches_avoid_a_released_worker(release, start_stack):
    stack = start_stack({"launcher.preload": []}, gateways=0, workers=0)
    released = stack.add_worker(binary=release.binary)
    with ScriptedModel() as model:
        stack.add_gateway(model.settings).wait_until_ready()
        mcp = Wire(stack, MODERN, stack.token)
        write_history(stack, "operator", ["apple"])
        assert mcp.ok("conversation_search", query="apple", mode="semantic")["mode"] == "keyword"

        stack.add_worker(model.settings | {"model.search_timeout_s": 120})
        assert mcp.ok("conversation_search", query="apple", mode="semantic")["mode"] == "semantic"
        error = mcp.error("spawn_subagent", task="Work.")
        assert error["code"] == "conflict" and released.name in error["message"]
