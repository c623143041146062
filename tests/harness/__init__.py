"""Real kernelgate processes and a native client, for end-to-end tests and benchmarks."""

from .client import Client, Outcome, Refused, Session, new_id
from .process import BINARY, KERNEL_PYTHON, ROOT, TIMEOUT_S, Process, public_folder, remove_folder, wait_until
from .programs import conda_program, kernel_python, node_project, offer_packages, python_environment
from .stack import Gateway, Redis, Stack, Worker
from .up import Up

__all__ = [
    "BINARY",
    "KERNEL_PYTHON",
    "ROOT",
    "TIMEOUT_S",
    "Client",
    "Gateway",
    "Outcome",
    "Process",
    "Redis",
    "Refused",
    "Session",
    "Stack",
    "Up",
    "Worker",
    "conda_program",
    "kernel_python",
    "new_id",
    "node_project",
    "offer_packages",
    "public_folder",
    "python_environment",
    "remove_folder",
    "wait_until",
]
