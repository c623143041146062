"""Keys from a role. STS, the container's endpoint and the bucket are all stand-ins on the loopback."""

import hashlib
import hmac
import json
import re
import shutil
import time
from datetime import UTC, datetime
from urllib.parse import parse_qs

import pytest
from harness import public_folder, wait_until
from harness.s3 import Answers, serve, serve_bucket

ARN = "arn:aws:iam::123456789012:role/kernelgate"


class Issuer(Answers):
    def issue(self, token, form):
        role = self.server
        role.tokens.append(token)
        if role.refusal and (refusal := role.refusal()):
            return self.refuse(*refusal)
        name = f"ASIA{len(role.issued)}"
        role.issued[name] = expiry = time.time() + role.lifetime_s
        values = name, f"hunter/{name}", f"hunter+{name}==", datetime.fromtimestamp(expiry, UTC).isoformat()
        return self.reply(200, form(*values).encode())

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["content-length"])).decode())
        [token] = form.pop("WebIdentityToken")
        self.server.form = form
        xml = (
            "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>"
            "<AccessKeyId>{}</AccessKeyId><SecretAccessKey>{}</SecretAccessKey><SessionToken>{}</SessionToken>"
            "<Expiration>{}</Expiration></Credentials></AssumeRoleWithWebIdentityResult>"
            "</AssumeRoleWithWebIdentityResponse>"
        )
        self.issue(token, xml.format)

    def do_GET(self):
        names = "AccessKeyId", "SecretAccessKey", "Token", "Expiration"
        self.issue(
            self.headers["authorization"], lambda *values: json.dumps(dict(zip(names, values, strict=True)))
        )


def is_signed(request, secret):
    """Signature Version 4, over the session's token too."""
    fields = dict(re.findall(r"(\w+)=([^, ]+)", request.headers["authorization"]))
    scope, names = fields["Credential"].split("/", 1)[1], fields["SignedHeaders"]
    path, _, query = request.path.partition("?")
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    canonical = "\n".join(
        [request.command, path, query, headers, names, request.headers["x-amz-content-sha256"]]
    )
    text = f"AWS4-HMAC-SHA256\n{request.headers['x-amz-date']}\n{scope}\n"
    key = f"AWS4{secret}".encode()
    for step in [*scope.split("/"), text + hashlib.sha256(canonical.encode()).hexdigest()]:
        key = hmac.digest(key, step.encode(), "sha256")
    return key.hex() == fields["Signature"] and "x-amz-security-token" in names


@pytest.fixture
def role(monkeypatch, refusing_port):
    with serve_bucket(monkeypatch) as bucket, serve(Issuer) as role:
        # Whatever else the worker tried to reach would fail here. The container's endpoint must skip this.
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{refusing_port}")
        role.tokens, role.issued, role.used, role.refusal, role.lifetime_s = [], {}, set(), None, 3600

        def admit(request):
            name = re.search(r"Credential=(\w+)", request.headers["authorization"])[1]
            if (
                not is_signed(request, f"hunter/{name}")
                or request.headers["x-amz-security-token"] != f"hunter+{name}=="
            ):
                return 403, "SignatureDoesNotMatch"
            role.used.add(name)
            return (400, "ExpiredToken") if role.issued[name] < time.time() else None

        bucket.admit = admit
        role.settings = bucket.settings | {"store.s3_access_key": "", "store.s3_secret_key": ""}
        role.token_file = public_folder() / "token"
        role.token_file.write_text("hunter.first+/=\n")
        container = {
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"http://localhost:{role.server_port}/hunter",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN": "Bearer hunter",
        }
        role.variables = {
            "web identity": {
                "AWS_ENDPOINT_URL_STS": f"http://127.0.0.1:{role.server_port}",
                "AWS_WEB_IDENTITY_TOKEN_FILE": str(role.token_file),
                "AWS_ROLE_ARN": ARN,
                "AWS_ROLE_SESSION_NAME": "one@two",
            },
            "container": container,
            "container file": container | {"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(role.token_file)},
        }
        yield role
        shutil.rmtree(role.token_file.parent)


def start(start_stack, role, kind, settings=None):
    stack = start_stack(role.settings | (settings or {}), workers=0)
    stack.add_worker(env=role.variables[kind])
    stack.gateway.wait_until_ready()
    return stack


@pytest.mark.parametrize("kind", ["web identity", "container file"])
def test_keys_are_renewed_with_the_latest_token(role, start_stack, kind):
    role.lifetime_s = 3
    stack = start(start_stack, role, kind, {"store.sweep_interval_s": 0.1, "log.level": "debug"})
    session = stack.connect().create()
    session.run("import os; x = 1")
    assert role.tokens[0] == "hunter.first+/="
    if kind == "web identity":
        assert role.form == {
            "Action": ["AssumeRoleWithWebIdentity"],
            "Version": ["2011-06-15"],
            "RoleArn": [ARN],
            "RoleSessionName": ["one@two"],
        }

    fresh = role.token_file.with_name("fresh")
    fresh.write_text("hunter.second")
    fresh.replace(role.token_file)
    role.refusal = lambda: max(role.issued.values()) > time.time() and (503, "ServiceUnavailable")
    stack.worker.wait_for_log("could not be renewed, and the old ones last .* 503 ServiceUnavailable")
    role.lifetime_s, role.refusal, old = 3600, None, set(role.issued)
    wait_until(lambda: role.tokens[-1] == "hunter.second" and role.used - old, "new keys in use")
    session.request("pause")
    assert session.value("x") == "1"

    assert "hunter" not in stack.worker.log
    assert session.value(f"os.path.exists({str(role.token_file)!r})") == "False"


def test_keys_that_s3_calls_expired_are_replaced_at_once(role, start_stack):
    stack = start(start_stack, role, "container")
    session = stack.connect().create()
    assert set(role.tokens) == {"Bearer hunter"}
    environment = session.value("import os; str(os.environ) + open('/proc/self/environ').read()")
    assert "AWS_" not in environment and "hunter" not in environment

    session.request("pause")
    session.value("x = 1")
    role.issued = dict.fromkeys(role.issued, 0)
    session.request("pause")
    assert session.value("x") == "1"

    role.refusal, role.issued = lambda: (403, "AccessDenied"), dict.fromkeys(role.issued, 0)
    session.value("x = 2")
    error = session.refusal("pause")
    assert "403 AccessDenied" in error["message"] and "hunter" not in str(error) + stack.worker.log


def test_a_worker_says_why_it_has_no_keys(role, start_stack, refusing_port):
    stack = start_stack(role.settings, workers=0, gateways=0)
    variables = role.variables["web identity"]

    def expect_exit(cause, settings=None, **changes):
        with pytest.raises(AssertionError, match="ended with 78"):
            stack.add_worker(settings, env=variables | changes)
        assert cause in stack.workers[-1].log and "hunter" not in stack.workers[-1].log

    expect_exit("lies in", {"sandbox.read_paths": [str(role.token_file.parent)]})
    expect_exit("Cannot read AWS_WEB_IDENTITY_TOKEN_FILE (/absent)", AWS_WEB_IDENTITY_TOKEN_FILE="/absent")
    role.refusal = lambda: (400, "InvalidIdentityToken")
    expect_exit("400 InvalidIdentityToken: As told.")

    worker = stack.add_worker(env=variables | {"AWS_ENDPOINT_URL_STS": f"http://127.0.0.1:{refusing_port}"})
    assert f"STS at 127.0.0.1:{refusing_port} gave no keys for S3" in worker.log
