"""A receiver for notify.url."""

import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .process import wait_until

PATH = "/hooks/T0-very-secret-path"


@dataclass
class Post:
    path: str
    headers: dict
    raw: bytes
    time: float

    body = property(lambda self: json.loads(self.raw))


class Receiver(ThreadingHTTPServer):
    """`respond(post)` gives each reply's status and headers. It may block."""

    def __init__(self, respond=lambda post: (200, {})):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}{PATH}"
        self.posts, self.respond = [], respond
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def matching(self, **fields):
        return [post for post in self.posts if fields.items() <= post.body.items()]

    def wait(self, count=1, **fields):
        """The posts whose bodies have these fields, once there are `count` of them."""
        wait_until(lambda: len(self.matching(**fields)) >= count, f"{count} posts with {fields}")
        return self.matching(**fields)

    def handle_error(self, request, client_address):
        """A sender that has stopped waiting is no fault."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        post = Post(
            self.path, {name.lower(): value for name, value in self.headers.items()}, raw, time.time()
        )
        self.server.posts.append(post)
        status, headers = self.server.respond(post)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(f"You posted to {self.path}".encode())

    def log_message(self, *_):
        pass
