"""Checkpoints in SeaweedFS, a real S3 server that checks signatures."""

import json
import subprocess

import pytest
from e2e.checkpoint.stored import description
from harness.process import Process, wait_until
from harness.programs import conda_program
from harness.stack import free_port

pytestmark = pytest.mark.full

PARTS = ("master", "volume", "filer", "s3")
ACCESS_KEY, SECRET_KEY = "tester", "a/secret+key"


class Seaweed(Process):
    def __init__(self, folder):
        identity = {
            "name": "tester",
            "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        ports = {f"{part}.port{kind}": free_port() for part in PARTS for kind in ("", ".grpc")}
        self.url = f"http://127.0.0.1:{ports['s3.port']}"
        command = [conda_program("seaweedfs", "weed"), "server", "-s3", f"-dir={folder}"]
        command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-s3.config={folder}/s3.json"]
        command += ["-master.volumeSizeLimitMB=64", "-volume.max=30", "-volume.minFreeSpace=0"]
        command += ["-master.telemetry=false", "-s3.port.iceberg=0"]
        command += [f"-{name}={port}" for name, port in ports.items()]
        super().__init__(command, folder / "seaweed.log")

    def curl(self, method, path, *options):
        """The reply's body, or None after an error."""
        command = ["curl", "-sf", "--noproxy", "*", "--max-time", "30", "-X", method, *options]
        command += ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{ACCESS_KEY}:{SECRET_KEY}"]
        command += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        done = subprocess.run([*command, self.url + path], capture_output=True, text=True)
        return done.stdout if done.returncode == 0 else None

    def objects(self):
        return [part.split("<")[0] for part in self.curl("GET", "/bucket?list-type=2").split("<Key>")[1:]]


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    server = Seaweed(tmp_path_factory.mktemp("seaweed"))
    try:
        server.start()
        wait_until(lambda: server.curl("PUT", "/bucket") is not None, "the bucket")
        wait_until(lambda: server.curl("PUT", "/bucket/other", "-d", "x") is not None, "a volume")
        yield server
    finally:
        server.discard()


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def settings(s3, **changes):
    return {
        "launcher.preload": "[]",
        "store.url": "s3://bucket/team/a",
        "store.s3_endpoint": s3.url,
        "store.s3_access_key": ACCESS_KEY,
        "store.s3_secret_key": SECRET_KEY,
    } | {f"store.{name}": value for name, value in changes.items()}


def test_a_session_moves_between_workers_and_leaves_nothing(s3, start_stack):
    expired = "/bucket/team/a/checkpoint-00000000001-" + "0" * 20 + "/files.0"
    assert s3.curl("PUT", expired, "-d", "x") is not None
    stack = start_stack(settings(s3, sweep_interval_s=0.5))
    session = stack.connect().create()
    session.value(
        "import random; x = random.Random(1).randbytes(20_000_000); open('f', 'wb').write(x[:9**7])"
    )
    session.request("pause")
    assert sum("-variables-" in key for key in s3.objects()) == 3
    session.value("y = 1")
    session.request("pause")
    assert description(stack, session)["written"] < 200_000
    wait_until(
        lambda: sum("-index" in key for key in s3.objects()) == 1, "the first checkpoint to be deleted"
    )
    stack.add_worker()
    stack.workers[0].stop()
    assert (
        session.value("x == random.Random(1).randbytes(20_000_000) and open('f', 'rb').read() == x[:9**7]")
        == "True"
    )
    session.request("close")
    wait_until(lambda: s3.objects() == ["other"], "the checkpoints to be deleted")


def test_listings_go_on_past_a_page_of_a_thousand(s3, start_stack):
    expired = "/bucket/team/a/checkpoint-00000000001-" + "0" * 20 + "/files.[0-1099]"
    assert s3.curl("PUT", expired, "-d", "x") is not None
    start_stack(settings(s3, sweep_interval_s=100))  # The first comes early.
    wait_until(lambda: s3.objects() == ["other"], "one sweep to delete them all", timeout=90)


def test_a_store_that_hangs_loses_nothing(s3, start_stack):
    session = start_stack(settings(s3, timeout_s=3)).connect().create()
    session.value("x = 1")
    s3.freeze()
    try:
        assert "could not be reached" in session.refusal("pause")["message"]
    finally:
        s3.thaw()
    assert session.value("x") == "1"


def test_a_wrong_key_is_named(s3, start_stack):
    stack = start_stack(settings(s3, s3_secret_key="not-the-key"), workers=0)
    with pytest.raises(AssertionError, match="ended with 78"):
        stack.add_worker()
    assert "SignatureDoesNotMatch" in stack.worker.log and "not-the-key" not in stack.worker.log
