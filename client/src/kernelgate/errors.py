"""One exception for each of the protocol's error codes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .commands import CommandResult
    from .models import Result


class KernelgateError(Exception):
    """`retryable` says whether the same request may succeed later, and `hint` what to do next."""

    code = "error"
    retryable = False

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message} ({self.hint})" if self.hint else self.message


class BadRequest(KernelgateError):
    code = "bad_request"


class Unauthorized(KernelgateError):
    code = "unauthorized"


class Forbidden(KernelgateError):
    code = "forbidden"


class NotFound(KernelgateError):
    code = "not_found"


class Conflict(KernelgateError):
    code = "conflict"


class TooLarge(KernelgateError):
    code = "too_large"


class PolicyViolation(KernelgateError):
    code = "policy"


class RateLimited(KernelgateError):
    code = "rate_limited"
    retryable = True


class NoCapacity(KernelgateError):
    code = "no_capacity"
    retryable = True


class Unavailable(KernelgateError):
    """The outcome is unknown: the request may or may not have taken effect."""

    code = "unavailable"
    retryable = True


class ConnectionFailed(Unavailable):
    """No gateway could be reached."""


class ExecutionFailed(KernelgateError):
    """From `Result.check`, for a cell that did not end with `ok`."""

    code = "execution_failed"

    def __init__(self, result: Result) -> None:
        super().__init__(result.explanation)
        self.result = result

    def __reduce__(self) -> tuple[type[ExecutionFailed], tuple[Result]]:
        return type(self), (self.result,)


class CommandFailed(KernelgateError):
    """From `CommandResult.check`, for a command that did not end with `ok`."""

    code = "command_failed"

    def __init__(self, result: CommandResult) -> None:
        super().__init__(result.explanation)
        self.result = result

    def __reduce__(self) -> tuple[type[CommandFailed], tuple[CommandResult]]:
        return type(self), (self.result,)


class Decline(Exception):
    """Raise this in a prompt callback to refuse the question. The cell gets `EOFError`."""


_BY_CODE = {
    kind.code: kind
    for kind in KernelgateError.__subclasses__()
    if kind not in (ExecutionFailed, CommandFailed)
}


def error_from_json(error: Mapping[str, Any]) -> KernelgateError:
    code = error.get("code", KernelgateError.code)
    raised = _BY_CODE.get(code, KernelgateError)(error.get("message", code), error.get("hint", ""))
    raised.code = code
    raised.retryable = error.get("retryable", raised.retryable)
    return raised
