"""verl's own tool registry, BaseTool, trajectory and dispatch of calls, with the recipe's tool."""

import asyncio
import importlib.metadata
import json
import logging
import sys
import types
from unittest.mock import Mock

from without_host import converse, definition

# These two packages' __init__ would import PyTorch. Ray and transformers are imported on the way, but not used.
for name in "verl", "verl.utils":
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [
        str(importlib.metadata.distribution("verl").locate_file(name.replace(".", "/")))
    ]
sys.modules |= {name: Mock() for name in ("ray", "transformers", "transformers.utils")}

from verl.tools import function_tool, tool_registry  # noqa: E402

LOOP = "verl", "verl/experimental/agent_loop/tool_agent_loop.py"
names = vars(function_tool) | {"json": json, "logger": logging.getLogger()}
AgentData, call_tool = (definition(*LOOP, name, names) for name in ("AgentData", "_call_tool"))
[tool] = tool_registry.load_all_tools(sys.argv[1], None)
loop = types.SimpleNamespace(tools={tool.name: tool}, max_tool_response_length=10000)


async def roll_out(task):
    # With full_determinism, verl gives the same id to trajectories of different steps.
    trajectory = AgentData([], None, None, None, None, {}, "det-0", {})

    async def call(**function):
        return (await call_tool(loop, types.SimpleNamespace(**function), {}, trajectory))[0].text

    return await converse(task, [tool.tool_schema.model_dump(exclude_none=True)], call)


for task in sys.argv[2:]:
    print(asyncio.run(roll_out(task)))
    assert not sys.modules["verl_tool"].sessions, "a finished trajectory still has its session"
