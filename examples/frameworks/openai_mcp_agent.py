"""OpenAI's Agents SDK, through MCP. Each argument is a conversation."""

import asyncio
import os
import sys
from uuid import uuid4

from agents import Agent, Runner, set_default_openai_api, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp

URL, TOKEN = os.environ["KERNELGATE_URL"], os.environ["KERNELGATE_TOKEN"]
set_tracing_disabled(True)
set_default_openai_api("chat_completions")  # Which any compatible endpoint has.


async def converse(conversation: str, task: str) -> str:
    server = MCPServerStreamableHttp(
        {
            "url": f"{URL}/mcp?tools=core&session={conversation}",
            "headers": {"Authorization": f"Bearer {TOKEN}"},
        },
        client_session_timeout_seconds=120,  # The default is 5, and a call may take 50.
    )
    async with server:
        agent = Agent(name="analyst", model=os.environ["MODEL"], mcp_servers=[server])
        return str((await Runner.run(agent, task)).final_output)


async def main() -> None:
    for task in sys.argv[1:]:
        print(await converse(uuid4().hex, task))


asyncio.run(main())
