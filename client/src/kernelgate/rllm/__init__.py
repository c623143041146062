"""A code tool for rLLM. It subclasses rLLM's `CodeTool` where rLLM is installed, and works alone otherwise."""

from .tool import KernelgateOutput, KernelgateTool

__all__ = ["KernelgateOutput", "KernelgateTool"]
