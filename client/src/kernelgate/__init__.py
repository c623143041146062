"""The client for kernelgate: live, sandboxed Python sessions that can stop and ask a person."""

from .async_client import AsyncClient
from .async_session import AsyncSession
from .commands import CommandResult, ExecOptions
from .errors import (
    BadRequest,
    CommandFailed,
    Conflict,
    ConnectionFailed,
    Decline,
    ExecutionFailed,
    Forbidden,
    KernelgateError,
    NoCapacity,
    NotFound,
    PolicyViolation,
    RateLimited,
    TooLarge,
    Unauthorized,
    Unavailable,
)
from .files import AsyncWorkspace
from .models import CellError, Event, FileEntry, Prompt, Result, Skipped
from .options import Mount, Program, ProgramOptions, RunOptions, SessionOptions
from .points import Mark, Points, Rewound
from .pool import AsyncPool
from .ports import Port
from .programs import ProgramResult
from .sync_client import Client, Pool, Session, Workspace

__all__ = [
    "AsyncClient",
    "AsyncPool",
    "AsyncSession",
    "AsyncWorkspace",
    "BadRequest",
    "CellError",
    "Client",
    "CommandFailed",
    "CommandResult",
    "Conflict",
    "ConnectionFailed",
    "Decline",
    "Event",
    "ExecOptions",
    "ExecutionFailed",
    "FileEntry",
    "Forbidden",
    "KernelgateError",
    "Mark",
    "Mount",
    "Points",
    "Rewound",
    "NoCapacity",
    "NotFound",
    "PolicyViolation",
    "Pool",
    "Port",
    "Program",
    "ProgramOptions",
    "ProgramResult",
    "Prompt",
    "RateLimited",
    "Result",
    "RunOptions",
    "Session",
    "SessionOptions",
    "Skipped",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "Workspace",
]
