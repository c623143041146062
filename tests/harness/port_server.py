"""Runs in a session: a server whose routes show what reached it, and reply in every way that HTTP allows."""

import base64
import hashlib
import json
import socket
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote_to_bytes

BLOCK = bytes(range(250)) * 4000
proceed, reader_left = threading.Event(), threading.Event()
blocks_sent = 0


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def serve(self):
        name, _, argument = self.path[1:].partition("?")
        getattr(self, f"serve_{name}", self.serve_echo)(argument)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_OPTIONS = serve

    def begin(self, **headers):
        self.send_response(200)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def pieces(self):
        if self.headers["Transfer-Encoding"]:
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size)
                self.rfile.readline()
            self.rfile.readline()
        left = int(self.headers["Content-Length"] or 0)
        while piece := self.rfile.read(min(left, len(BLOCK))):
            left -= len(piece)
            yield piece

    def serve_echo(self, _):
        digest = hashlib.sha256()
        for piece in self.pieces():
            digest.update(piece)
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = {"method": self.command, "path": self.path, "headers": headers, "sha256": digest.hexdigest()}
        body = json.dumps(seen).encode()
        self.begin(Content_Length=len(body))
        self.wfile.write(body)

    def serve_raw(self, reply):
        self.wfile.write(unquote_to_bytes(reply))

    def serve_sink(self, _):
        size = sum(map(len, self.pieces()))
        self.begin(Content_Length=0, Received=size)

    def serve_megabytes(self, count):
        global blocks_sent
        self.begin(Content_Length=int(count) * len(BLOCK))
        for blocks_sent in range(int(count)):  # noqa: B007
            self.wfile.write(BLOCK)

    def serve_events(self, _):
        self.begin(Content_Type="text/event-stream")
        self.wfile.write(b"data: first\n\n")
        proceed.wait()
        self.wfile.write(b"data: second\n\n")

    def serve_silence(self, _):
        self.begin(Content_Type="text/event-stream")
        self.wfile.write(b"data: first\n\n")
        self.rfile.read()
        reader_left.set()

    def serve_socket(self, _):
        """Sends each WebSocket frame back."""
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header(
            "Sec-WebSocket-Accept", base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        )
        if offered := self.headers["Sec-WebSocket-Protocol"]:
            self.send_header("Sec-WebSocket-Protocol", offered.split(",")[0])
        self.end_headers()
        while start := self.rfile.read(2):
            short = start[1] & 127
            long = self.rfile.read({126: 2, 127: 8}.get(short, 0))
            size = int.from_bytes(long, "big") if long else short
            mask, data = self.rfile.read(4), self.rfile.read(size)
            if any(mask):
                mask = (mask * (size // 4 + 1))[:size]
                data = (int.from_bytes(data, "big") ^ int.from_bytes(mask, "big")).to_bytes(size, "big")
            self.wfile.write(struct.pack("BB", start[0], short) + long + data)
            if start[0] & 15 == 8:
                break
        self.close_connection = True


def start(port, host="127.0.0.1"):
    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        request_queue_size = 1024

        def handle_error(self, *_):
            pass

    server = Server((host, port), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_address[1]
