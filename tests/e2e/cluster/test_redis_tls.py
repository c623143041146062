"""rediss://, against a real Redis. test_sentinel.py has the failover."""

import contextlib
import os
import shutil
import socket
import ssl
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import BINARY, wait_until
from harness.cluster import assert_unbroken, insist
from harness.process import KERNEL_PYTHON, TIMEOUT_S, clean_environment, setting_flags
from harness.tls import Authority, TlsRedis


@pytest.fixture(scope="module")
def world(new_folder):
    """An authority with a client and three servers, and an authority that is a stranger to those."""
    folder = new_folder()
    authority = Authority(folder / "own")
    servers = {
        "named": TlsRedis(folder / "named", authority, names="DNS:localhost"),
        "expired": TlsRedis(folder / "expired", authority, expired=True),
        "old": TlsRedis(folder / "old", authority, "--tls-protocols", "TLSv1.2", names="IP:127.0.0.1"),
    }
    with contextlib.ExitStack() as cleanup:
        for server in servers.values():
            cleanup.callback(server.start().discard)
        yield SimpleNamespace(
            authority=authority,
            stranger=Authority(folder / "stranger"),
            client=authority.client_settings(),
            ports={name: server.port for name, server in servers.items()},
        )


@pytest.fixture(scope="module")
def files(world):
    """What a case may name in braces."""
    certificate, key = world.client["redis.tls_cert_file"], world.client["redis.tls_key_file"]
    folder = key.parent
    (folder / "both.pem").write_text(key.read_text() + certificate.read_text())
    (folder / "cut.pem").write_text(certificate.read_text()[:-100])
    shutil.copy(key, folder / "shut.key")
    (folder / "shut.key").chmod(0)
    locked = ["openssl", "pkey", "-in", key, "-aes128", "-passout", "pass:word"]
    (folder / "locked.key").write_bytes(subprocess.check_output(locked))
    (foreign, foreign_key), (stale, stale_key) = world.stranger.issue(), world.authority.issue(expired=True)
    return world.ports | {
        "folder": folder,
        "stranger": world.stranger.path,
        "foreign": foreign,
        "foreign_key": foreign_key,
        "stale": stale,
        "stale_key": stale_key,
    }


def settings_for(world, files, url, changes):
    changed = {f"redis.{name}": value.format(**files) for name, value in changes.items()}
    return world.client | {"redis.url": url.format(**files)} | changed


def gateway_command(settings):
    return [BINARY, "gateway", "--listen", "127.0.0.1:0", "--token", "a" * 32, *setting_flags(settings)]


NAMED, OLD = "rediss://:hunter@localhost:{named}", "rediss://:hunter@127.0.0.1:{old}"
NO_CERTIFICATE = {"tls_cert_file": "", "tls_key_file": ""}


@pytest.mark.parametrize(
    ("url", "changes", "cause"),
    [
        (NAMED, {"tls_ca_file": ""}, "its certificate is from an unknown authority"),
        (NAMED, {"tls_ca_file": "{stranger}"}, "its certificate is from an unknown authority"),
        ("rediss://127.0.0.1:{named}", {}, "its certificate is not for 127.0.0.1"),
        ("rediss://localhost:{old}", {}, "its certificate is not for localhost"),
        (NAMED, {"tls_server_name": "other.test"}, "its certificate is not for other.test"),
        (NAMED, {"tls_server_name": "."}, "no certificate can be for the name"),
        ("rediss://localhost:{expired}", {}, "its certificate has expired"),
        (NAMED, NO_CERTIFICATE, "it wants a client certificate"),
        (OLD, NO_CERTIFICATE, "it wants a client certificate"),
        (NAMED, {"tls_cert_file": "{foreign}", "tls_key_file": "{foreign_key}"}, "certificate: unknown CA"),
        (
            NAMED,
            {"tls_cert_file": "{stale}", "tls_key_file": "{stale_key}"},
            "certificate: certificate expired",
        ),
        ("redis://localhost:{named}", NO_CERTIFICATE | {"tls_ca_file": ""}, "if that port wants TLS"),
        ("redis://localhost:{named}", {}, "redis.tls_ca_file is set, but redis:// is not encrypted"),
        (NAMED, {"tls_key_file": "{folder}/shut.key"}, "shut.key): permission denied"),
        (NAMED, {"tls_key_file": "{folder}/absent.key"}, "absent.key): No such file"),
        (NAMED, {"tls_key_file": "{folder}/locked.key"}, "the key has a passphrase"),
        (NAMED, {"tls_key_file": "{foreign_key}"}, "does not belong to the certificate"),
        (NAMED, {"tls_key_file": ""}, "redis.tls_key_file is not set"),
        (NAMED, {"tls_cert_file": ""}, "needs redis.tls_cert_file"),
        (NAMED, {"tls_ca_file": "{folder}/cut.pem"}, "whole certificates in PEM form"),
        (NAMED, {"tls_ca_file": "ca.pem"}, "must be absolute"),
        (
            "rediss://main",
            {"sentinels": "localhost:{expired},localhost:{named}"},
            "its certificate has expired): renew it",
        ),
    ],
)
def test_each_failure_gives_one_line_with_its_cause(world, files, url, changes, cause):
    command = gateway_command(settings_for(world, files, url, changes))
    ended = subprocess.run(
        command, capture_output=True, text=True, timeout=TIMEOUT_S, env=clean_environment()
    )
    assert ended.returncode != 0
    (line,) = ended.stderr.splitlines()
    assert cause in line and "hunter" not in line


@pytest.mark.parametrize(
    ("url", "changes"),
    [
        ("rediss://127.0.0.1:{old}", {"tls_cert_file": "{folder}/both.pem", "tls_key_file": ""}),
        ("rediss://127.0.0.1:{named}", {"tls_server_name": "localhost"}),
        ("rediss://localhost:{named}", {"tls_ca_file": ""}),
    ],
)
def test_other_good_settings_connect(world, files, start_stack, url, changes):
    system = world.stranger if changes.get("tls_ca_file") is None else world.authority
    stack = start_stack(settings_for(world, files, url, changes), workers=0, gateways=0)
    gateway = stack.add_gateway(env={"SSL_CERT_FILE": str(system.path)})
    assert gateway.http.get("/v1/workers").is_success


@pytest.mark.parametrize(("host", "sent"), [("localhost", "localhost"), ("127.0.0.1", None)])
def test_a_name_is_sent_in_the_handshake_and_an_address_is_not(world, host, sent):
    names, context = [], ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*world.authority.issue())
    context.sni_callback = lambda _, name, __: names.append(name)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(TIMEOUT_S)
        url = f"rediss://{host}:{listener.getsockname()[1]}"
        command = gateway_command(world.client | {"redis.url": url})
        with (
            subprocess.Popen(command, stderr=subprocess.DEVNULL, env=clean_environment()),
            contextlib.suppress(OSError),  # The gateway gives up if its other connection is kept waiting.
        ):
            context.wrap_socket(listener.accept()[0], server_side=True).close()
    assert names == [sent]


def has_unread_bytes(port):
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return any(row[1].endswith(f":{port:04X}") and row[3] == "01" and int(row[4][9:], 16) for row in rows)


def test_large_data_a_reset_and_renewed_certificates(start_cluster, new_folder):
    folder = new_folder()
    first, second = Authority(folder / "first"), Authority(folder / "second")
    settings = first.client_settings()
    redis = TlsRedis(folder / "redis", first, "--appendonly", "yes").start()
    stack = start_cluster(settings, redis=redis)
    session = stack.connect().create()

    content, path = os.urandom(12_000_000), f"/v1/sessions/{session.name}/files/large"
    stack.http.put(path, content=content).raise_for_status()
    assert stack.http.get(path).content == content

    # Killing a Redis that has bytes unread resets its connections.
    execution = session.start("import time\nfor n in range(60): print(f'{n:09}' * 10_000); time.sleep(0.005)")
    session.wait_for_output(execution, "0" * 9)
    redis.freeze()
    wait_until(lambda: has_unread_bytes(redis.port), "a command that Redis has not read")
    redis.kill()
    redis.start()
    lines = session.finish(execution).stdout.splitlines()
    assert lines == [f"{n:09}" * 10_000 for n in range(60)]
    assert_unbroken(session.events)

    # A certificate that has come without its key is not used yet.
    renewed = second.client_settings()
    shutil.copy(renewed["redis.tls_cert_file"], settings["redis.tls_cert_file"])
    for process in (stack.gateway, stack.worker):
        process.wait_for_log("does not belong to the certificate. The TLS files that were read before stay")
    redis.db.client_kill_filter(_type="normal")
    insist(session.client, "execute", session=session.name, id="before", code="n")
    assert session.finish("before").result == "59"

    for name in ("redis.tls_key_file", "redis.tls_ca_file"):
        shutil.copy(renewed[name], settings[name])
    certificate, key = map(str, second.issue())
    files = ["tls-ca-cert-file", str(second.path), "tls-cert-file", certificate, "tls-key-file", key]
    redis.db.execute_command("CONFIG", "SET", *files)
    redis.db.client_kill_filter(_type="normal")
    insist(session.client, "execute", session=session.name, id="after", code="n")
    assert session.finish("after").result == "59"


def test_no_session_is_given_the_key(world, files, start_cluster, new_folder):
    settings = settings_for(world, files, "rediss://localhost:{named}", {"prefix": "hidden"})
    key, link = settings["redis.tls_key_file"], new_folder() / "link"
    link.symlink_to(key)
    stack = start_cluster(settings | {"redis.tls_key_file": link}, workers=0)
    for shared in ({"sandbox.read_paths": [str(key.parent)]}, {"workspaces.dir": key.parent}):
        with pytest.raises(AssertionError, match="holds a secret of the worker's, but lies in"):
            stack.add_worker(shared)

    stack.add_worker({"sandbox.mounts": [str(key.parent)]})
    stack.gateway.wait_until_ready()
    client = stack.connect()
    error = client.refusal("create", mounts=[{"host_path": str(key.parent), "path": "/mnt/keys"}])
    assert error["code"] == "forbidden" and "one of kernelgate's own secrets" in error["message"]
    assert client.create().value(f"import os; os.path.exists({str(key)!r})") == "False"


@pytest.mark.full
def test_doctor_tries_the_certificates(world, files, new_folder):
    settings = settings_for(world, files, "rediss://localhost:{named}", {}) | {"python.path": KERNEL_PYTHON}
    command = [
        BINARY,
        "doctor",
        "--state-dir",
        new_folder(),
        "--listen",
        "127.0.0.1:0",
        *setting_flags(settings),
    ]
    done = subprocess.run(command, capture_output=True, text=True, env=clean_environment())
    assert done.returncode == 0 and f"at localhost:{files['named']}" in done.stdout, done.stdout
