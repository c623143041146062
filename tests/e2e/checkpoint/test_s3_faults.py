"""What S3 may do and a real server does not do on demand, played by a stand-in."""

import subprocess

import pytest
from harness.process import BINARY, clean_environment, setting_flags, wait_until
from harness.s3 import HANG, serve_bucket


@pytest.fixture
def bucket(monkeypatch):
    with serve_bucket(monkeypatch) as server:
        yield server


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
