"""`kernelgate mcp`."""

import json
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from e2e.mcp.wire import ELICITS, LEGACY, META, MODERN, accept, text_of
from harness import BINARY, KERNEL_PYTHON, TIMEOUT_S, public_folder, python_environment
from harness.process import clean_environment
from harness.stack import free_port

HERE = Path(__file__).parent
INITIALIZE = {
    "jsonrpc": "2.0",
    "id": "hello",
    "method": "initialize",
    "params": {"protocolVersion": LEGACY, "capabilities": ELICITS, "clientInfo": {}},
}


def call(version, id, name, /, **arguments):
    meta = {"progressToken": id}
    if version == MODERN:
        meta |= {f"{META}protocolVersion": MODERN, f"{META}clientCapabilities": ELICITS}
    params = {"name": name, "arguments": arguments, "_meta": meta}
    return {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}


class Bridge(subprocess.Popen):
    def __init__(self, *flags, **environment):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        super().__init__([BINARY, "mcp", *flags], text=True, env=clean_environment(environment), **pipes)

    def send(self, *messages):
        self.stdin.write("".join(json.dumps(message) + "\r\n\n" for message in messages))
        self.stdin.flush()

    def until(self, **fields):
        return next(message for message in map(json.loads, self.stdout) if fields.items() <= message.items())


@pytest.fixture
def bridge(stack, token):
    with Bridge(KERNELGATE_URL=stack.url, KERNELGATE_TOKEN=token) as bridge:
        yield bridge
        bridge.stdin.close()
        assert bridge.wait(TIMEOUT_S) == 0


def test_it_reads_on_while_a_call_is_blocked_and_cancels_it(bridge, version):
    code = "import time\ntry:\n print('in'); time.sleep(600)\nexcept KeyboardInterrupt:\n stopped = True"
    bridge.send(*[INITIALIZE] * (version == LEGACY), call(version, 1, "execute_code", code=code))
    bridge.until(method="notifications/progress")
    bridge.send(call(version, 2, "list_sessions"))
    assert bridge.until(id=2)["result"]["structuredContent"]["sessions"][0]["running"] == 1
    bridge.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}})
    bridge.send(call(version, 3, "execute_code", code="stopped"))
    assert text_of(bridge.until(id=3)["result"]) == "True"


def test_it_elicits_and_replaces_a_session_that_has_expired(stack, bridge):
    bridge.send(INITIALIZE)
    bridge.until(id="hello")
    stack.redis.db.delete(*stack.redis.db.keys("*mcp_session*"))
    bridge.send(call(LEGACY, 1, "execute_code", code="input()"))
    bridge.send(
        {"jsonrpc": "2.0", "id": bridge.until(method="elicitation/create")["id"], "result": accept("é")}
    )
    assert text_of(bridge.until(id=1)["result"]) == "'é'"


def test_bad_lines_get_errors_and_it_goes_on(bridge):
    for line, code in [("{", -32700), ('"' + "x" * 16_000_001 + '"', -32600), ("{}", -32600)]:
        print(line, file=bridge.stdin, flush=True)
        reply = bridge.until(jsonrpc="2.0")
        assert reply["error"]["code"] == code and "id" not in reply
    bridge.send(call(MODERN, 0, "list_sessions"))
    assert "result" in bridge.until(id=0)


def test_a_wrong_token_or_address_is_the_requests_error(stack):
    for url, code in [(stack.url, "unauthorized"), (f"http://127.0.0.1:{free_port()}", "unavailable")]:
        with Bridge("--url", url, "--token", "wrong") as bridge:
            bridge.send(INITIALIZE)
            assert bridge.until(id="hello")["error"]["data"]["code"] == code


def test_a_call_whose_connection_breaks_is_not_sent_again():
    received = []

    class DiesDuringTheSecondCall(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["id"])
            self.close_connection = len(received) == 2
            if not self.close_connection:
                body = b'{"jsonrpc": "2.0", "result": {}}'
                self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    with ThreadingHTTPServer(("127.0.0.1", 0), DiesDuringTheSecondCall) as gateway:
        threading.Thread(target=gateway.serve_forever, args=[0.01], daemon=True).start()
        with Bridge("--url", f"http://127.0.0.1:{gateway.server_port}", "--token", "any") as bridge:
            replies = []
            for id in 1, 2, 3:
                bridge.send(call(MODERN, id, "execute_code", code="pay()"))
                replies.append(bridge.until(id=id))
        gateway.shutdown()
    assert received == [1, 2, 3] and "may have run" in replies[1]["error"]["data"]["hint"]


OFFICIAL_CLIENT = """
import asyncio, json, sys, mcp

async def main(command, *args):
    async with mcp.Client(mcp.StdioServerParameters(command=command, args=list(args))) as client:
        await client.call_tool("save_memory", {"content": "kept"})
        await client.call_tool("execute_code", {"code": "x = 42"})
        await client.call_tool("pause_session", {})

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.mark.timeout(900)
def test_with_no_server_it_starts_one_and_everything_lasts_until_the_next():
    folder = public_folder()
    flags = ["--state-dir", folder / "state", "--python", KERNEL_PYTHON, "--set", "launcher.preload=[]"]
    python = python_environment("mcp-modern", HERE / "requirements-modern.txt")
    try:
        subprocess.run([python, "-c", OFFICIAL_CLIENT, BINARY, "mcp", *flags], check=True, timeout=150)
        with Bridge(*flags) as bridge:
            bridge.send(call(MODERN, 1, "recall_memory"))
            assert "kept" in text_of(bridge.until(id=1)["result"])
            bridge.send(call(MODERN, 2, "execute_code", code="x"))
            assert text_of(bridge.until(id=2)["result"]) == "42"
        assert not (folder / "state/up.json").exists()
    finally:
        shutil.rmtree(folder, ignore_errors=True)
