"""For tests that break a cluster: a link that can be cut, and checks of what a client saw."""

import contextlib
import socket
import threading

import psutil

from .process import wait_until


class Relay:
    """Carries TCP between two loopback ports. While it is cut, connections stay open and nothing passes."""

    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self._passing = threading.Event()
        self.carried = []  # Every piece, whichever way it went.
        self._passing.set()
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        self.cut, self.mend = self._passing.clear, self._passing.set
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(self._target)
                self._sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                self._passing.wait()
                self.carried.append(data)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.mend()
        for end in self._sockets:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()


def assert_unbroken(events, after=0):
    """Each seq from `after` on is there once, in order, as an event or within a gap."""
    for event in events:
        first, last = (event["from"], event["to"]) if event["type"] == "gap" else (event["seq"],) * 2
        assert first == after + 1 <= last, f"after {after} came {str(event)[:200]}"
        after = last


def insist(client, type, **fields):
    """Sends a request that is safe to repeat until it is accepted, as a client should after a retryable refusal."""

    def attempt():
        reply = client.reply(client.send(type, **fields))
        assert reply["type"] == "ok" or reply["error"]["retryable"], reply
        return reply["type"] == "ok" and reply

    return wait_until(attempt, f"{type} to be accepted")


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def processes_where(worker, test):
    """The descendants of a worker that suit `test`. Some may end while they are being looked at."""
    found = []
    for process in worker.descendants():
        with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            if test(process):
                found.append(process)
    return found
