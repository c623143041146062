"""A tool for verl's agent loop. verl_tools.yaml declares it."""

from typing import Any
from weakref import WeakKeyDictionary

from kernelgate.rllm import KernelgateTool
from verl.tools.base_tool import BaseTool
from verl.tools.schemas import ToolResponse

# verl calls a tool's `create` and `release` around every call, so a session must belong to the trajectory instead.
# It is closed once verl lets go of that.
sessions: WeakKeyDictionary[object, KernelgateTool] = WeakKeyDictionary()


class PythonTool(BaseTool):
    async def execute(
        self, instance_id: str, parameters: dict[str, Any], **kwargs: Any
    ) -> tuple[ToolResponse, float, dict[str, Any]]:
        session = sessions.setdefault(kwargs["agent_data"], KernelgateTool())
        output = await session.async_forward(parameters["code"], timeout=self.config["timeout_s"])
        return ToolResponse(text=output.to_string()), 0.0, {}
