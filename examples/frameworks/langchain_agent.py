"""LangChain, through MCP. Each argument is a conversation."""

import asyncio
import os
import sys
from uuid import uuid4

from langchain.agents import create_agent
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_openai import ChatOpenAI

URL, TOKEN = os.environ["KERNELGATE_URL"], os.environ["KERNELGATE_TOKEN"]


async def converse(conversation: str, task: str) -> str:
    server = {
        "transport": "streamable_http",
        "url": f"{URL}/mcp?tools=core&session={conversation}",
        "headers": {"Authorization": f"Bearer {TOKEN}"},
    }
    tools = await MultiServerMCPClient({"kernelgate": server}).get_tools()
    agent = create_agent(ChatOpenAI(model=os.environ["MODEL"]), tools)
    result = await agent.ainvoke({"messages": [("user", task)]})
    return str(result["messages"][-1].text)


for task in sys.argv[1:]:
    print(asyncio.run(converse(uuid4().hex, task)))
