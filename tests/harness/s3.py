"""A stand-in for S3, which does on demand what a real server does not."""

import contextlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

HANG = object()


class Answers(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in (headers | {"content_length": len(body)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def refuse(self, status, code, **headers):
        self.reply(
            status, f"<Error><Code>{code}</Code><Message>As told.</Message></Error>".encode(), **headers
        )


class Bucket(Answers):
    def list(self, query):
        """Every other page is empty, and the rest hold one name. Markers may have additions, as MinIO's do."""
        assert query["delimiter"] == ["/"] and "list-type" not in query
        prefix = query["prefix"][0]
        names = sorted(
            {
                prefix + "".join(key.removeprefix(prefix).partition("/")[:2])
                for key in list(self.server.objects)
                if key.startswith(prefix)
            }
        )
        after, empty = query.get("marker", ["[1"])[0].split("[")
        rest = [name for name in names if name > after]
        page = [] if empty == "1" else rest[:1]
        body = f"<IsTruncated>{str(page != rest).lower()}</IsTruncated>"
        for name in page:
            is_group = name.endswith("/")
            body += (
                f"<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>"
                if is_group
                else f"<Key>{name}</Key>"
            )
        if page != rest:
            body += f"<NextMarker>{page[0] if page else after}[{len(page)}</NextMarker>"
        self.reply(200, body.encode())

    def serve(self):
        bucket, url = self.server, urlsplit(self.path)
        body, key = self.rfile.read(int(self.headers.get("content-length", 0))), url.path[len("/bucket/") :]
        if f"/{bucket.region}/s3/" not in self.headers["authorization"]:
            self.refuse(301, "PermanentRedirect", x_amz_bucket_region=bucket.region)
        elif refusal := bucket.admit(self):
            self.refuse(*refusal)
        elif self.command == "PUT" and bucket.faults:
            fault = bucket.faults.pop(0)
            self.close_connection = True
            self.rfile.read(1) if fault is HANG else self.refuse(*fault)
        elif self.command == "PUT":
            bucket.objects[key] = body
            self.reply(200)
        elif self.command == "DELETE":
            bucket.objects.pop(key, None)
            self.reply(204, **({"x_amz_delete_marker": "true"} if bucket.versioned else {}))
        elif url.query:
            self.list(parse_qs(url.query))
        elif key in bucket.objects and "range" in self.headers:
            first, last = map(int, self.headers["range"].removeprefix("bytes=").split("-"))
            self.reply(206, bucket.objects[key][first : last + 1])
        elif key in bucket.objects:
            self.reply(200, bucket.objects[key])
        else:
            self.refuse(404, "NoSuchKey")

    do_GET = do_PUT = do_DELETE = serve


@contextlib.contextmanager
def serve(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextlib.contextmanager
def serve_bucket(monkeypatch):
    """It also hides this host's own AWS settings. `admit` may give a status and a code to refuse a request."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with serve(Bucket) as server:
        server.admit = lambda request: None
        server.objects, server.faults, server.region, server.versioned = {}, [], "us-east-1", False
        server.settings = {
            "launcher.preload": "[]",
            "store.url": "s3://bucket",
            "store.s3_endpoint": f"http://127.0.0.1:{server.server_port}",
            "store.s3_access_key": "tester",
            "store.s3_secret_key": "secret",
        }
        yield server
