"""pydantic-ai, through MCP. Each argument is a conversation."""

import os
import sys
from uuid import uuid4

from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset

URL, TOKEN = os.environ["KERNELGATE_URL"], os.environ["KERNELGATE_TOKEN"]
agent = Agent("openai-chat:" + os.environ["MODEL"])


def converse(conversation: str, task: str) -> str:
    tools = MCPToolset(
        f"{URL}/mcp?tools=core&session={conversation}",
        headers={"Authorization": f"Bearer {TOKEN}"},
        tool_error_behavior="failed",  # By default, the second failing cell in a row ends the run.
    )
    return agent.run_sync(task, toolsets=[tools]).output


for task in sys.argv[1:]:
    print(converse(uuid4().hex, task))
