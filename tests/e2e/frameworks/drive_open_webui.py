"""Open WebUI's own MCP client, header templates and Jupyter executor, with the recipe's settings."""

import asyncio
import json
import os
import string
import sys
import urllib.parse

from open_webui.utils.code_interpreter import execute_code_jupyter
from open_webui.utils.mcp.client import MCPClient
from without_host import converse, definition

names = {"quote": urllib.parse.quote, "punctuation": string.punctuation}
fill_headers = definition("open-webui", "open_webui/utils/headers.py", "parse_custom_headers", names)
[server] = json.loads(os.environ["TOOL_SERVER_CONNECTIONS"])


async def chat(chat_id):
    client = MCPClient()
    headers = fill_headers(server["headers"], metadata={"chat_id": chat_id})
    await client.connect(server["url"], headers | {"Authorization": f"Bearer {server['key']}"})

    async def call(name, arguments):
        try:
            return await client.call_tool(name, json.loads(arguments))
        except Exception as error:  # It raises this for a cell that failed.
            return str(error)

    try:
        tools = [{"type": "function", "function": spec} for spec in await client.list_tool_specs()]
        return await converse("Go on.", tools, call)
    finally:
        await client.disconnect()


async def interpret(code):
    url, token = (os.environ[f"CODE_EXECUTION_JUPYTER_{name}"] for name in ("URL", "AUTH_TOKEN"))
    return json.dumps(await execute_code_jupyter(url, code, token))


for argument in sys.argv[2:]:
    print(asyncio.run({"chat": chat, "interpret": interpret}[sys.argv[1]](argument)))
