"""rLLM's `Sandbox` protocol: a shell and files, in a session of their own."""

from __future__ import annotations

import os
import warnings
import weakref
from contextlib import suppress
from typing import TYPE_CHECKING

from ..errors import KernelgateError, NotFound
from ..options import SessionOptions, check_session_options
from .tool import Sandboxes

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .stand_ins import SandboxCommandTimeout as SandboxCommandTimeout
else:
    try:
        from rllm.sandbox.protocol import SandboxCommandTimeout
    except ImportError:
        from .stand_ins import SandboxCommandTimeout

TAIL_CHARACTERS = 2000


class KernelgateSandbox:
    """Starts a new session, which `close`, the end of a `with` block or the collector ends."""

    def __init__(
        self, *, url: str | None = None, token: str | None = None, **options: Unpack[SessionOptions]
    ) -> None:
        check_session_options(options)
        self._closed = False
        self._sandboxes = Sandboxes(url, token, options)
        weakref.finalize(self, self._sandboxes.close_when_collected)
        self.session = self._sandboxes.get(0)

    def __enter__(self) -> KernelgateSandbox:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def exec(self, command: str, timeout: float | None = None, user: str | None = None) -> str:
        """Returns standard output. Any failure is a `RuntimeError`, which is what rLLM's callers catch.

        A session has one user, so `user` is ignored, as the protocol allows.
        """
        self._check_open()
        try:
            result = self.session.exec(command, timeout_s=timeout)
        except KernelgateError as error:
            raise RuntimeError(f"The command could not be run: {error}") from error
        if not result.ok:
            kind = SandboxCommandTimeout if result.status == "timeout" else RuntimeError
            raise kind(f"{result.explanation}\n{result.stdout[-TAIL_CHARACTERS:]}".rstrip())
        if result.truncated:
            warnings.warn("Some of the command's output was dropped, past the session's limit.", stacklevel=2)
        return result.stdout

    def upload_file(self, local_path: str, remote_path: str) -> None:
        self._check_open()
        if os.path.isdir(local_path):
            raise IsADirectoryError(f"{local_path} is a folder. Use upload_dir.")
        self.session.upload(local_path, remote_path)

    def upload_dir(self, local_path: str, remote_path: str) -> None:
        """Merges the folder's contents into `remote_path`."""
        self._check_open()
        if os.path.isfile(local_path):
            raise NotADirectoryError(f"{local_path} is a file. Use upload_file.")
        self.session.upload(local_path, remote_path)

    def download_file(self, remote_path: str) -> bytes:
        self._check_open()
        try:
            return self.session.read_file(remote_path)
        except NotFound as error:
            raise FileNotFoundError(str(error)) from error

    def is_alive(self) -> bool:
        """A paused session counts, since its next use resumes it."""
        with suppress(KernelgateError):
            return not self._closed and self.session.info()["state"] != "lost"
        return False

    def close(self) -> None:
        self._closed = True
        self._sandboxes.close()

    def _check_open(self) -> None:
        if self._closed:
            raise RuntimeError("The sandbox is closed.")
