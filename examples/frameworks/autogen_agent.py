"""AutoGen, through its Jupyter executor, which needs no Docker here. Each argument is a conversation."""

import asyncio
import os
import sys
from pathlib import Path
from urllib.parse import urlsplit

from autogen_agentchat.agents import AssistantAgent
from autogen_core.models import ModelInfo
from autogen_ext.code_executors.docker_jupyter import DockerJupyterCodeExecutor
from autogen_ext.code_executors.docker_jupyter._jupyter_server import JupyterConnectionInfo
from autogen_ext.models.openai import OpenAIChatCompletionClient
from autogen_ext.tools.code_execution import PythonCodeExecutionTool

URL, TOKEN = urlsplit(os.environ["KERNELGATE_URL"]), os.environ["KERNELGATE_TOKEN"]
ABILITIES = ModelInfo(
    function_calling=True, vision=False, json_output=False, structured_output=False, family="unknown"
)


async def converse(task: str) -> str:
    model = OpenAIChatCompletionClient(model=os.environ["MODEL"], model_info=ABILITIES)
    server = JupyterConnectionInfo(host=URL.hostname, port=URL.port, use_https=False, token=TOKEN)
    # Each executor has a session of its own. Without `output_dir`, it saves plots to a folder that it has deleted.
    async with DockerJupyterCodeExecutor(server, output_dir=Path.cwd()) as executor:
        tools = [PythonCodeExecutionTool(executor)]
        result = await AssistantAgent("analyst", model, tools=tools, max_tool_iterations=20).run(task=task)
    await model.close()
    return result.messages[-1].to_text()


for task in sys.argv[1:]:
    print(asyncio.run(converse(task)))
