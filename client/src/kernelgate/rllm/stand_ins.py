"""The part of rLLM's interface that we build on, for when rLLM is not installed."""

from dataclasses import dataclass
from typing import Any


@dataclass
class CodeToolOutput:
    name: str
    output: Any = None
    error: str | None = None
    metadata: dict[str, Any] | None = None
    stdout: str | None = None
    stderr: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "output": self.output, "error": self.error, "metadata": self.metadata}


class CodeTool:
    def __init__(self, name: str, description: str, n_sandboxes: int = 1) -> None:
        self.name = name
        self.description = description
        self.n_sandboxes = n_sandboxes

    @property
    def json(self) -> dict[str, Any]:
        properties = {
            "code": {"type": "string", "description": "The Python code to run."},
            "timeout": {"type": "integer", "description": "The time limit, in seconds.", "default": 12},
        }
        parameters = {"type": "object", "properties": properties, "required": ["code"]}
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}

    def forward(self, code: str, timeout: int = 12, **kwargs: Any) -> CodeToolOutput:
        raise NotImplementedError

    async def async_forward(self, *args: Any, **kwargs: Any) -> CodeToolOutput:
        return self.forward(*args, **kwargs)

    def __call__(self, *args: Any, use_async: bool | None = False, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs) if use_async is False else self.async_forward(*args, **kwargs)


class SandboxCommandTimeout(RuntimeError):
    """A command was killed at its time limit."""
