"""The shipped nginx file, with only its addresses and paths changed, in front of two gateways."""

import json
import os
import socket
import ssl
import subprocess

import httpx
import pytest
from harness import BINARY, TIMEOUT_S, Client, wait_until
from harness.nginx import nginx_in_front
from harness.ports import open_port, start_server
from harness.process import clean_environment
from harness.stack import free_port
from websockets.sync.client import connect


@pytest.fixture(scope="module")
def front(start_module_stack):
    port = free_port()
    url = f"https://localhost:{port}"
    stack = start_module_stack(
        {"gateway.public_url": url, "ports.url": f"https://*.ports.example.net:{port}"}, gateways=2
    )
    with nginx_in_front(stack, "kernelgate.conf", port) as certificate:
        stack.front_url, stack.certificate = url, certificate
        stack.trust = ssl.create_default_context(cafile=certificate)
        headers = {"Authorization": f"Bearer {stack.token}"}
        with httpx.Client(
            base_url=url, headers=headers, verify=stack.trust, timeout=TIMEOUT_S, trust_env=False
        ) as stack.https:
            yield stack


def test_a_websocket_carries_a_prompt(front):
    # This client reads and writes from two threads, which can hang on TLS 1.3's session tickets.
    trust = ssl.create_default_context(cafile=front.certificate)
    trust.maximum_version = ssl.TLSVersion.TLSv1_2
    with Client(front.front_url, front.token, ssl=trust) as client:
        assert client.create().run("input()", answers=["through TLS"]).result == "'through TLS'"


@pytest.mark.parametrize("accept", ["application/x-ndjson", "text/event-stream"])
def test_a_stream_is_not_held_back(front, accept):
    path = "/v1/sessions/" + front.https.post("/v1/sessions", json={}).json()["session"]
    events = []
    with front.https.stream(
        "POST", f"{path}/execute", json={"code": "input()"}, headers={"Accept": accept}
    ) as reply:
        for line in reply.iter_lines():
            if line.startswith(("{", "data:")):
                events.append(json.loads(line.removeprefix("data:")))
                if events[-1]["type"] == "ask_user":
                    front.https.post(
                        f"{path}/answer", json={"prompt": events[-1]["prompt"], "value": "x"}
                    ).raise_for_status()
    assert events[-1]["status"] == "ok"


def test_a_large_file_goes_both_ways(front):
    path = "/v1/sessions/" + front.https.post("/v1/sessions", json={}).json()["session"] + "/files/big"
    content = os.urandom(20_000_000)
    front.https.put(path, content=iter([content])).raise_for_status()
    assert front.https.get(path).content == content


def test_a_port_is_served_on_the_wildcard_name_which_stays_out_of_the_log(front):
    session = front.connect().create()
    host = open_port(front.https, session.name, start_server(session))["url"].removeprefix("https://")
    seen = front.https.get("/through-nginx", headers={"Host": host}).json()["headers"]
    assert (seen["host"], seen["x-forwarded-proto"], seen.get("authorization")) == (host, "https", None)
    with front.https.stream("GET", "/silence", headers={"Host": host}) as reply:
        assert next(reply.iter_lines()) == "data: first"

    trust = ssl.create_default_context(cafile=front.certificate)
    trust.maximum_version = ssl.TLSVersion.TLSv1_2
    dialled = socket.create_connection(("127.0.0.1", int(host.rpartition(":")[2])))
    with connect(f"wss://{host}/socket", sock=dialled, ssl=trust, server_hostname="localhost") as connection:
        connection.send("through TLS")
        assert connection.recv(TIMEOUT_S) == "through TLS"

    log = front.folder / "nginx/kernelgate.log"
    wait_until(lambda: "/through-nginx" in log.read_text(), "the log line")
    assert host.partition(".")[0] not in log.read_text()


def test_signing_in_gives_a_secure_cookie_and_leaves_no_token_in_the_log(front):
    reply = front.https.get(f"/?token={front.token}")
    assert "Secure" in reply.headers["set-cookie"]
    log = front.folder / "nginx/kernelgate.log"
    wait_until(lambda: '"GET /"' in log.read_text(), "the log line")
    assert front.token not in log.read_text()


def test_the_command_line_checks_the_certificate(front):
    def run(**trust):
        env = clean_environment({"KERNELGATE_URL": front.front_url, "KERNELGATE_TOKEN": front.token})
        env.pop("SSL_CERT_FILE", None)
        return subprocess.run(
            [BINARY, "run", "-c", "6 * 7"], env=env | trust, capture_output=True, text=True, timeout=TIMEOUT_S
        )

    assert run(SSL_CERT_FILE=str(front.certificate)).stdout == "42\n"
    refused = run()
    assert refused.returncode == 1 and "certificate" in refused.stderr
