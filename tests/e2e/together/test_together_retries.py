"""Each SDK's own retry, after a connection that breaks while the code runs."""

import contextlib
import os
import select
import socket
import socketserver
import subprocess
import threading
from pathlib import Path

import pytest
from harness import new_id, node_project, python_environment, wait_until

HERE = Path(__file__).parent
CODE = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)\nprint('ran')"
PYTHON = """
import sys, together
interpreter = together.Together().code_interpreter
call = interpreter.run if hasattr(interpreter, "run") else interpreter.execute
print(call(code=sys.argv[1], language="python").data.outputs[0].data)
"""
JAVASCRIPT = """
import Together from "together-ai";
const reply = await new Together().codeInterpreter.execute({ code: process.argv[1], language: "python" });
console.log(reply.data.outputs[0].data);
"""


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": []})


@contextlib.contextmanager
def losing_the_first_reply(gateway):
    """Gives a relay's URL, and an event that is set once a second reply has begun."""
    lost, retried = threading.Event(), threading.Event()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", gateway.port)) as far, contextlib.suppress(OSError):
                while data := (source := select.select([self.request, far], [], [])[0][0]).recv(65536):
                    if source is far and not lost.is_set():
                        lost.set()
                        return
                    if source is far:
                        retried.set()
                    (self.request if source is far else far).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}", retried
        finally:
            server.shutdown()


@pytest.mark.timeout(600)
@pytest.mark.parametrize("sdk", ["js", "1", "2"])
def test_a_retry_joins_the_first_attempt(stack, sdk):
    if sdk == "js":
        folder, command = node_project(HERE / "js"), ["node", "--input-type=module", "-e", JAVASCRIPT]
    else:
        python = python_environment(f"together-{sdk}", HERE / f"requirements-{sdk}.txt")
        folder, command = HERE, [python, "-c", PYTHON]
    token = stack.make_token(new_id())["token"]
    http = stack.http_as(token)
    with losing_the_first_reply(stack.gateway) as (url, retried):
        env = {"PATH": os.environ["PATH"], "TOGETHER_BASE_URL": f"{url}/v1", "TOGETHER_API_KEY": token}
        client = subprocess.Popen([*command, CODE], cwd=folder, env=env, stdout=subprocess.PIPE, text=True)
        try:
            wait_until(lambda: retried.is_set() or client.poll() is not None, "the retry")
            [session] = http.get("/tci/sessions").json()["data"]["sessions"]
            http.put(f"/v1/sessions/{session['id']}/files/go", content=b"").raise_for_status()
            assert client.communicate()[0].split()[-1:] == ["ran"]
        finally:
            client.kill()
            client.wait()
    events = stack.connect(token).attach(session["id"], after=0).events
    assert [event["type"] for event in events].count("queued") == 1
