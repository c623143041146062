"""
What the costliest messages take from a gateway and a worker: the longest turn of each one's loop, in CPU time, and
the rise of its peak memory. Each case has fresh services, so that none reuses memory that another has freed.
"""

import contextlib
import json
import os
import random
import re
import struct
import subprocess
import tempfile
from pathlib import Path

from harness.jupyter import Channels, v1_frame

MB = 1_000_000
REQUEST_BYTES, DISPLAY_BYTES = 15 * MB, 31 * MB
TURN_MS = 100


def _filled(items, size):
    block = ",".join(items)
    return "[" + ",".join([block] * (size // (len(block.encode()) + 1))) + "]"


def _mixed(choices):
    """In an order that the processor cannot predict."""
    return random.Random(1).choices(choices, k=50_000)


# JSON of about a given size.
SHAPES = {
    "empty objects": lambda size: _filled(["{}"], size),
    "floats": lambda size: _filled(_mixed([repr(number / 7) for number in range(1000)]), size),
    "mixed values": lambda size: _filled(_mixed(["0", "-1.5", '""', "[]", '{"":1}', "null", "1e308"]), size),
    "deep lists": lambda size: _filled(["[" * 40 + "]" * 40], size),
    "many names": lambda size: "{" + ",".join(f'"{n:07}":0' for n in range(size // 12)) + "}",
    "plain text": lambda size: '"' + "x" * size + '"',
    "escaped text": lambda size: (
        '"' + "".join(_mixed(["a", "\\n", '\\"', "é", "€", "\\u001b"])) * (size // 140_000) + '"'
    ),
}


class Meter:
    def __init__(self, library, start):
        self._path = Path(tempfile.mkstemp(dir=library.parent)[1])
        self._path.write_bytes(bytes(8))
        self._pid = start(env={"LD_PRELOAD": str(library), "LONGEST_TURN_FILE": str(self._path)}).pid

    def _peak_mb(self):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self._pid}/status").read_text())[1]) * 1024 / MB

    def reset(self):
        self._before_mb = self._peak_mb()
        with self._path.open("r+b") as file:
            file.write(bytes(8))

    def read(self):
        """The longest turn in milliseconds, and the rise in megabytes."""
        (turn_ns,) = struct.unpack("q", self._path.read_bytes())
        assert turn_ns > 0, "the loop no longer waits in epoll_wait"
        return turn_ns / 1e6, self._peak_mb() - self._before_mb


class Subject:
    """The services, and a session named `s` whose cells can read `payload.json`."""

    def __init__(self, stack, library):
        self.stack = stack
        self.meters = {
            "worker": Meter(library, stack.add_worker),
            "gateway": Meter(library, stack.add_gateway),
        }
        stack.gateway.wait_until_ready()
        self.http, self.client = stack.http, stack.connect()
        self.session = self.client.create(session="s", tools=["tool"], recovery=False)
        self.session.run("1")

    def post(self, path, text, status=200, **headers):
        reply = self.http.post(path, content=text, headers={"Content-Type": "application/json", **headers})
        assert reply.status_code == status, reply.text[:500]
        return reply

    def give(self, session, payload):
        self.http.put(f"/v1/sessions/{session}/files/payload.json", content=payload).raise_for_status()

    def mcp(self, name, arguments):
        version = "2026-07-28"
        meta = {
            "io.modelcontextprotocol/protocolVersion": version,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        params = f'{{"name":"{name}","arguments":{arguments},"_meta":{json.dumps(meta)}}}'
        headers = {"MCP-Protocol-Version": version, "Mcp-Method": "tools/call", "Mcp-Name": name}
        return self.post(
            "/mcp", f'{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}', **headers
        )

    def sandbox(self):
        made = self.post("/sandboxes", "{}", 201, **{"X-API-Key": self.stack.token}).json()
        return made["sandboxID"], {
            "E2b-Sandbox-Id": made["sandboxID"],
            "X-Access-Token": made["envdAccessToken"],
        }


# The file's text goes into the kernel's message as it is. Building and encoding it would take Python minutes.
LOAD = """
from kernelgate_kernel import wire
payload, text = "PAYLOAD", open("payload.json", "rb").read()
wire.encode = lambda value, encode=wire.encode: encode(value).replace(b'"PAYLOAD"', text)
"""
SHOW = LOAD + "display({'application/json': payload}, raw=True)"


def _check_shown(reply, payload):
    assert len(reply.content) > len(payload) / 2, reply.text[:500]


# Each way in prepares, yields, and then sends the payload.


def socket_comm(subject, payload):
    yield
    comm = f'{{"action":"comm_msg","content":{{"comm_id":"c","data":{{"a":{payload}}}}},"metadata":{{}},"buffers":[]}}'
    subject.client.socket.send(f'{{"type":"execute","id":"x","session":"s","code":"","comm":{comm}}}')
    assert subject.client.reply("x")["type"] == "ok"
    subject.session.finish("x")


def rest_answer(subject, payload):
    execution = subject.session.start("result = tool()")
    prompt = subject.session.wait("ask_user", execution=execution)["prompt"]
    yield
    subject.post("/v1/sessions/s/answer", f'{{"value":{payload},"prompt":"{prompt}"}}')
    assert subject.session.finish(execution).status == "ok"


def rest_refused(subject, payload):
    yield
    subject.post("/v1/sessions/s/execute", f'{{"code":"1","client":{{"a":{payload}}}}}', 413)


def jupyter_comm(subject, payload):
    with Channels(subject.stack, subject.post("/api/kernels", "{}", 201).json()["id"]) as channels:
        channels.run("1")
        yield
        header = '{"msg_id":"x","msg_type":"comm_msg"}'
        channels.socket.send(f'{{"header":{header},"content":{{"comm_id":"c","data":{{"a":{payload}}}}}}}')
        channels.finish("x")


def jupyter_binary_comm(subject, payload):
    with Channels(subject.stack, subject.post("/api/kernels", "{}", 201).json()["id"], v1=True) as channels:
        channels.run("1")
        yield
        header, content = (
            '{"msg_id":"x","msg_type":"comm_msg"}',
            f'{{"comm_id":"c","data":{{"a":{payload}}}}}',
        )
        channels.socket.send(v1_frame("shell", [header, "{}", "{}", content]))
        channels.finish("x")


def mcp_arguments(subject, payload):
    yield
    subject.mcp("execute_code", f'{{"code":"1","more":{payload}}}')


def notebook(subject, payload):
    yield
    text = f'{{"nbformat":4,"cells":[],"metadata":{{"a":{payload}}}}}'
    subject.http.put("/v1/notebooks/n", content=text).raise_for_status()
    _check_shown(subject.http.get("/v1/notebooks/n"), payload)


def tool_call(subject, payload):
    subject.give("s", payload)
    yield
    asked = subject.post("/v1/sessions/s/execute", json.dumps({"code": LOAD + "tool(payload)"}))
    _check_shown(asked, payload)
    _check_shown(subject.http.get("/v1/prompts"), payload)


def _query_answer(subject, payload):
    subject.give("s", payload)
    answer = "{**value, 'reply': {'variables': [payload]}} if 'reply' in value else value"
    subject.session.value(LOAD + f"wire.encode = lambda value, encode=wire.encode: encode({answer})")
    yield
    _check_shown(subject.post("/v1/sessions/s/variables", "{}"), payload)


def query_answer(subject, payload):
    return _query_answer(subject, payload)


def small_query_answer(subject, payload):
    return _query_answer(subject, payload)


def rest_display(subject, payload):
    subject.give("s", payload)
    subject.client.close()
    yield
    _check_shown(subject.post("/v1/sessions/s/execute", json.dumps({"code": SHOW})), payload)


def jupyter_display(subject, payload):
    kernel = subject.post("/api/kernels", "{}", 201).json()["id"]
    subject.give(kernel, payload)
    with Channels(subject.stack, kernel) as channels:
        yield
        assert "display_data" in channels.run(SHOW)


def mcp_display(subject, payload):
    subject.give("s", payload)
    subject.client.close()
    yield
    assert "left out" in subject.mcp("execute_code", json.dumps({"code": SHOW, "session": "s"})).text


def e2b_display(subject, payload):
    sandbox, headers = subject.sandbox()
    subject.give(sandbox, payload)
    yield
    _check_shown(subject.post("/execute", json.dumps({"code": SHOW}), **headers), payload)


def together_display(subject, payload):
    session = subject.post("/v1/tci/execute", '{"code":"1"}').json()["data"]["session_id"]
    subject.give(session, payload)
    yield
    _check_shown(subject.post("/v1/tci/execute", json.dumps({"code": SHOW, "session_id": session})), payload)


WAYS = {
    socket_comm: REQUEST_BYTES,
    rest_answer: REQUEST_BYTES,
    rest_refused: REQUEST_BYTES,
    jupyter_comm: REQUEST_BYTES,
    jupyter_binary_comm: REQUEST_BYTES,
    mcp_arguments: REQUEST_BYTES,
    notebook: REQUEST_BYTES,
    tool_call: REQUEST_BYTES,
    query_answer: 7_900_000,
    small_query_answer: 300_000,
    rest_display: DISPLAY_BYTES,
    jupyter_display: DISPLAY_BYTES,
    mcp_display: DISPLAY_BYTES,
    e2b_display: DISPLAY_BYTES,
    together_display: DISPLAY_BYTES,
}


def _running(code, door):
    def way(subject, _):
        subject.client.close()
        yield
        if door == "MCP":
            subject.mcp("execute_code", json.dumps({"code": code, "session": "s"}))
        else:
            subject.post("/v1/sessions/s/execute", json.dumps({"code": code}))

    return way


# Cells whose output is many small messages, and about how many bytes those are in all.
FLOODS = {
    "short lines": ("print('a\\n' * 15_000_000)", 45 * MB),
    "colours": ("print('\\x1b[m' * 10_000_000)", 80 * MB),
    "small displays": ("for n in range(30_000): display({'text/plain': str(n)}, raw=True)", 5 * MB),
}


def _program(subject, body):
    subject.post("/v1/run", '{"code":""}')
    yield
    subject.post("/v1/run", body)


def _printing(text, times, cases):
    return lambda size: json.dumps({"code": f"print({text!r} * {times})", "cases": [{}] * cases})


# Calls to run programs: about how many bytes each sends or gets, and its body.
PROGRAMS = {
    "escaped input": (REQUEST_BYTES, lambda size: f'{{"code":"","stdin":{SHAPES["escaped text"](size)}}}'),
    "a file, in four cases": (
        REQUEST_BYTES,
        lambda size: json.dumps({"code": "", "files": {"a": "A" * size}, "cases": [{}] * 4}),
    ),
    "many fetched files": (
        4 * MB,
        lambda size: json.dumps(
            {"code": "", "cases": [{}] * 20, "fetch": (names := [f"{n:0200}" for n in range(1000)])}
            | {"files": dict.fromkeys(names, "")}
        ),
    ),
    "plain output": (120 * MB, _printing("a", 30 * MB, 4)),
    "escaped output": (120 * MB, _printing("\x1b", 20 * MB, 1)),
    "endless escaped output": (128 * MB, _printing("\x1b", 40 * MB, 4)),
}


def _cases():
    """Every shape goes one way in and one way out, and the two costliest go every way."""
    for way, size in WAYS.items():
        for shape, make in SHAPES.items():
            if way in (socket_comm, rest_display) or shape in ("mixed values", "escaped text"):
                yield f"{way.__name__.replace('_', ' ')}, {shape}", way, size, make
    for shape, (code, size) in FLOODS.items():
        for door in ("REST", "MCP"):
            yield f"{door} output, {shape}", _running(code, door), size, lambda size: ""
    for shape, (size, make) in PROGRAMS.items():
        yield f"program, {shape}", _program, size, make


def measure(bench):
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "longest_turn.so")
        source = Path(__file__).with_name("longest_turn.c")
        subprocess.run(["cc", "-O2", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source], check=True)
        for name, way, size, make in _cases():
            if not re.search(os.environ.get("CASES", ""), name):
                continue
            settings = {"launcher.preload": [], "limits.memory_mb": 4096}
            with bench.stack(settings, gateways=0, workers=0) as stack:
                subject = Subject(stack, library)
                steps = way(subject, make(size))
                next(steps)
                for meter in subject.meters.values():
                    meter.reset()
                with contextlib.suppress(StopIteration):
                    next(steps)
                subject.http.get("/readyz")  # The turn that sent the reply has ended by then.
                (worker_ms, worker_mb), (gateway_ms, gateway_mb) = (m.read() for m in subject.meters.values())
            bench.record(f"{name}: gateway's longest turn", gateway_ms, "ms", at_most=TURN_MS)
            bench.record(f"{name}: worker's longest turn", worker_ms, "ms", at_most=TURN_MS)
            bench.record(f"{name}: memory", max(gateway_mb, worker_mb), "MB", at_most=1 + 10 * size / MB)
