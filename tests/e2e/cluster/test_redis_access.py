"""Reaching Redis: passwords, ACL users, databases, and one line for each way in which it can go wrong."""

import re
import subprocess

import pytest
from harness import BINARY, ROOT, Redis
from harness.process import clean_environment
from harness.stack import free_port

PASSWORD = "p@ss/w:rd"
ENCODED = "p%40ss%2Fw%3Ard"


@pytest.fixture(scope="module")
def guarded(new_folder):
    redis = Redis(new_folder(), tcp=True, password=PASSWORD).start()
    redis.db.execute_command("ACL", "SETUSER", "deaf", "on", ">secret", "~*", "resetchannels", "+@all")
    redis.db.set("newer:format", "2")
    yield redis
    redis.discard()


@pytest.mark.parametrize(
    ("url", "flags", "advice"),
    [
        ("redis://127.0.0.1:{unused}", [], "start redis-server"),
        ("unix://{folder}/absent.sock", [], "start redis-server"),
        ("redis://127.0.0.1:{port}", [], "wants a password"),
        ("redis://:secret@127.0.0.1:{port}", [], "password in redis.url is wrong"),
        ("redis://deaf:secret@127.0.0.1:{port}", [], "ACL user"),
        ("redis://:{password}@127.0.0.1:{port}/99", [], "no database"),
        ("redis://:{password}@127.0.0.1:{port}", ["--set", "redis.prefix=newer"], "format 2"),
        ("rediss://:secret@127.0.0.1:{port}", ["--set", "redis.timeout_s=2"], "if that port has no TLS"),
        ("redis://:secret@primary", ["--set", "redis.sentinels=127.0.0.1:{unused}"], "No Sentinel"),
    ],
)
def test_a_redis_that_cannot_be_used_gives_one_line(guarded, refusing_port, url, flags, advice):
    values = {"port": guarded.port, "unused": refusing_port, "folder": guarded.folder, "password": ENCODED}
    words = [word.format(**values) for word in ["--redis", url, *flags]]
    command = [BINARY, "gateway", "--listen", f"127.0.0.1:{free_port()}", "--token", "a" * 32, *words]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60, env=clean_environment())
    assert ended.returncode != 0
    (line,) = ended.stderr.splitlines()
    assert advice in line
    assert "secret" not in line and ENCODED not in line and PASSWORD not in line


def test_the_documented_acl_user_can_do_everything(start_cluster, new_folder):
    rules = re.search(r"ACL SETUSER kernelgate on >PASSWORD (.*)", (ROOT / "docs/cluster.md").read_text())[1]
    redis = Redis(new_folder(), tcp=True, password="other").start()
    redis.db.execute_command("ACL", "SETUSER", "kernelgate", "on", f">{PASSWORD}", *rules.split())
    stack = start_cluster(
        {"redis.url": f"redis://kernelgate:{ENCODED}@localhost:{redis.port}/3"}, redis=redis
    )

    session = stack.connect(stack.make_token("ada")["token"]).create()
    assert session.run("x = input()", answers=["one"]).status == "ok"
    session.request("fork", into="twin")
    session.request("pause")
    assert session.value("x") == "'one'"
    session.request("close")
    for path in ("/v1/audit", "/v1/workers", "/v1/sessions", "/v1/prompts", "/metrics"):
        assert stack.http.get(path).is_success
    assert stack.worker.stop() == 0

    assert redis.db.acl_log() == []
    assert list(redis.db.info("keyspace")) == ["db3"]
    assert PASSWORD not in stack.gateway.log + stack.worker.log


def test_a_secret_answer_is_never_written_down(start_cluster):
    stack = start_cluster(redis=["--appendonly", "yes", "--appendfsync", "always"])
    session = stack.connect().create()
    assert session.run("import getpass; len(getpass.getpass())", answers=["hunter-2"]).result == "8"
    written = b"".join(path.read_bytes() for path in stack.redis.folder.rglob("*.aof"))
    assert b"getpass" in written
    assert b"hunter-2" not in written
