"""Drives the official Python client, of either generation, and prints what it saw as JSON.

Usage: python_client.py MODE TOKEN URL URL. Each request goes to the other gateway than the one before.
"""

import asyncio
import contextlib
import itertools
import json
import sys

import mcp
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

mode, token, *urls = sys.argv[1:]
ports = itertools.cycle(int(url.rpartition(":")[2]) for url in urls)
report = {"asked": [], "progress": []}


async def alternate(request):
    request.url = request.url.copy_with(port=next(ports))


async def on_form(context, params):
    report["asked"].append(params.message)
    return ElicitResult(action="accept", content={"value": "Ada"})


async def on_progress(progress, total, message):
    report["progress"].append(message)


@contextlib.asynccontextmanager
async def connect():
    library = __import__("httpx" if mode == "1.x" else "httpx2")
    headers = {"Authorization": f"Bearer {token}"}
    async with library.AsyncClient(
        headers=headers, event_hooks={"request": [alternate]}, timeout=60, trust_env=False
    ) as http:
        transport = streamable_http_client(f"{urls[0]}/mcp", http_client=http)
        if mode == "1.x":
            async with (
                transport as streams,
                mcp.ClientSession(*streams[:2], elicitation_callback=on_form) as client,
            ):
                report["version"] = (await client.initialize()).protocolVersion
                yield client
        else:
            async with mcp.Client(transport, mode=mode, elicitation_callback=on_form) as client:
                report["version"] = client.protocol_version
                yield client


async def main():
    async with connect() as client:
        report["tools"] = [tool.name for tool in (await client.list_tools()).tools]
        report["results"] = []
        for code in json.load(sys.stdin):
            result = await client.call_tool("execute_code", {"code": code}, progress_callback=on_progress)
            report["results"].append(result.model_dump(mode="json", by_alias=True))
        report["sessions"] = (await client.read_resource("sessions://")).contents[0].text
    print(json.dumps(report))


asyncio.run(main())
