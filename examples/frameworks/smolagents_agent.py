"""smolagents, through its E2B executor. Each argument is a conversation."""

import os
import sys

from smolagents import CodeAgent, OpenAIModel

os.environ["E2B_API_URL"] = os.environ["E2B_SANDBOX_URL"] = os.environ["KERNELGATE_URL"]
os.environ["E2B_API_KEY"] = "e2b_" + os.environ["KERNELGATE_TOKEN"]


def converse(task: str) -> str:
    model = OpenAIModel(os.environ["MODEL"])
    # Each agent has a session of its own. Without `timeout`, E2B's SDK has it closed after five minutes.
    with CodeAgent([], model, executor_type="e2b", executor_kwargs={"timeout": 3600}) as agent:
        return str(agent.run(task))


for task in sys.argv[1:]:
    print(converse(task))
