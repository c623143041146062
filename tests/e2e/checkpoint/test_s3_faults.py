"""What S3 may do and a real server does not do on demand, played by a stand-in."""

import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from harness.process import BINARY, clean_environment, setting_flags, wait_until

HANG = object()


class Handler(BaseHTTPRequestHandler):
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

    def list(self, query):
        """Every other page is empty, and the rest hold one name."""
        prefix, grouped = query["prefix"][0], "delimiter" in query
        names = sorted(
            {
                k.split("/")[0] + "/" if grouped else k
                for k in list(self.server.objects)
                if k.startswith(prefix)
            }
        )
        empty, after = query.get("continuation-token", ["1+="])[0].split("+=")
        rest = [name for name in names if name > after]
        page = [] if empty == "1" else rest[:1]
        form = "<CommonPrefixes><Prefix>{}</Prefix></CommonPrefixes>" if grouped else "<Key>{}</Key>"
        body = "".join(map(form.format, page)) + f"<IsTruncated>{str(page != rest).lower()}</IsTruncated>"
        if page != rest:
            body += (
                f"<NextContinuationToken>{len(page)}+={page[0] if page else after}</NextContinuationToken>"
            )
        self.reply(200, body.encode())

    def serve(self):
        bucket, url = self.server, urlsplit(self.path)
        body, key = self.rfile.read(int(self.headers.get("content-length", 0))), url.path[len("/bucket/") :]
        if f"/{bucket.region}/s3/" not in self.headers["authorization"]:
            self.refuse(301, "PermanentRedirect", x_amz_bucket_region=bucket.region)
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


@pytest.fixture
def bucket(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("AWS_REGION", "AWS_DEFAULT_REGION"):
        monkeypatch.delenv(name, raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.objects, server.faults, server.region, server.versioned = {}, [], "us-east-1", False
        server.settings = {
            "launcher.preload": "[]",
            "store.url": "s3://bucket",
            "store.s3_endpoint": f"http://127.0.0.1:{server.server_port}",
            "store.s3_access_key": "tester",
            "store.s3_secret_key": "secret",
        }
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def test_a_worker_does_not_start_in_the_wrong_region(bucket, start_stack):
    bucket.region = "eu-west-1"
    stack = start_stack(bucket.settings, workers=0)
    with pytest.raises(AssertionError, match="ended with 78"):
        stack.add_worker()
    assert "Set store.s3_region to eu-west-1" in stack.worker.log

    stack.add_worker(env={"AWS_REGION": "eu-west-1"})
    stack.gateway.wait_until_ready()
    stack.connect().create().request("pause")
    assert bucket.objects


def test_a_worker_starts_while_its_store_is_busy(bucket, start_stack):
    bucket.faults = [(503, "SlowDown")]
    stack = start_stack(bucket.settings)
    assert "503 SlowDown" in stack.worker.log
    stack.connect().create().request("pause")


@pytest.mark.parametrize(
    "faults, timeout_s", [([(400, "RequestTimeout"), *[(503, "SlowDown")] * 4], 30), ([HANG], 1)]
)
def test_passing_faults_do_not_fail_a_pause(bucket, start_stack, faults, timeout_s):
    session = start_stack(bucket.settings | {"store.timeout_s": timeout_s}).connect().create()
    session.value("x = 1")
    bucket.faults = list(faults)
    session.request("pause")
    assert not bucket.faults and session.value("x") == "1"


def test_a_refusal_is_given_in_the_stores_own_words(bucket, start_stack):
    session = start_stack(bucket.settings).connect().create()
    bucket.faults = [(400, "InvalidRequest")]
    error = session.refusal("pause")
    assert error["code"] == "unavailable" and "400 InvalidRequest: As told." in error["message"]


def test_listings_are_followed_past_empty_pages(bucket, start_stack):
    bucket.objects = {f"checkpoint-0000000000{n}-{'0' * 20}/files.0": b"" for n in (1, 2, 3)}
    bucket.objects[f"pieces-00000000001-{'0' * 20}/until-00000000002.0"] = b""
    session = start_stack(bucket.settings | {"store.sweep_interval_s": 0.5}).connect().create()
    wait_until(lambda: not bucket.objects, "the expired checkpoints to be deleted")
    session.request("pause")
    assert len(bucket.objects) == 2
    session.request("close")
    wait_until(lambda: not bucket.objects, "the session's checkpoint to be deleted")


def test_a_bucket_that_keeps_versions_is_warned_of(bucket, start_stack):
    bucket.versioned = True
    stack = start_stack(bucket.settings)
    assert "keeps old versions" in stack.worker.log
    flags = [
        "--state-dir",
        stack.make_folder("doctor"),
        "--listen",
        "127.0.0.1:0",
        *setting_flags(stack.settings),
    ]
    done = subprocess.run([BINARY, "doctor", *flags], capture_output=True, text=True, env=clean_environment())
    assert any(line.startswith("weak") and "keeps old versions" in line for line in done.stdout.splitlines())
