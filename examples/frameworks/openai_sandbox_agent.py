"""OpenAI's SandboxAgent, through its E2B client. Each argument is a conversation."""

import asyncio
import os
import sys

from agents import RunConfig, Runner, set_default_openai_api, set_tracing_disabled
from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import SandboxAgent, SandboxRunConfig
from agents.sandbox.capabilities import Shell

os.environ["E2B_API_URL"] = os.environ["E2B_SANDBOX_URL"] = os.environ["KERNELGATE_URL"]
os.environ["E2B_API_KEY"] = "e2b_" + os.environ["KERNELGATE_TOKEN"]
set_tracing_disabled(True)
set_default_openai_api("chat_completions")  # Which any compatible endpoint has, but apply_patch cannot use.
agent = SandboxAgent(name="coder", model=os.environ["MODEL"], capabilities=[Shell()])


async def converse(task: str) -> str:
    # Each run has a session of its own, which is closed at its end.
    sandbox = SandboxRunConfig(client=E2BSandboxClient(), options=E2BSandboxClientOptions(sandbox_type="e2b"))
    result = await Runner.run(agent, task, run_config=RunConfig(sandbox=sandbox), max_turns=50)
    return str(result.final_output)


async def main() -> None:
    for task in sys.argv[1:]:
        print(await converse(task))


asyncio.run(main())
