"""A code tool and a sandbox for rLLM. They build on rLLM's classes where it is installed, and work alone otherwise."""

from .sandbox import KernelgateSandbox, SandboxCommandTimeout
from .tool import KernelgateOutput, KernelgateTool

__all__ = ["KernelgateOutput", "KernelgateSandbox", "KernelgateTool", "SandboxCommandTimeout"]
