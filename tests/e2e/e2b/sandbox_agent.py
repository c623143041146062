"""OpenAI's SandboxAgent, unmodified, with a scripted model. The E2B_* variables point it at the gateway."""

import asyncio
import io
import os
import re
import sys
import tempfile
from pathlib import Path

from agents import RunConfig, Runner, set_tracing_disabled
from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import LocalSnapshotSpec, Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.entries import File
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseCustomToolCall

for name in "E2B_API_URL", "E2B_SANDBOX_URL", "OPENAI_BASE_URL":
    assert os.environ[name].startswith("http://127.0.0.1:")
set_tracing_disabled(True)

PATCH = """*** Begin Patch
*** Update File: app/sums.py
@@
-    return a - b
+    return a + b
*** End Patch
"""
CHECK = "python -B -c 'import pandas, sums; print(\"sum\", sums.add(2, 3))'; pwd"


def script():
    """Yields each call of a tool, and is sent its output."""

    def finish(reply, text, seen=""):
        """Polls a process that outlasted its call."""
        while text not in (seen := seen + reply):
            reply = yield "write_stdin", {"session_id": process_in(reply)}
        return reply

    def process_in(reply):
        found = re.search(r"session ID (\d+)", reply)
        assert found, reply
        return int(found[1])

    yield from finish((yield "exec_command", {"cmd": CHECK, "workdir": "app"}), "sum -1\n/workspace/app")
    yield "apply_patch", PATCH
    yield from finish((yield "exec_command", {"cmd": CHECK, "workdir": "app"}), "sum 5")

    ask = "python -c 'import sys; print(\"tty\", sys.stdin.isatty()); print(int(input()) * 2)'"
    reply = yield "exec_command", {"cmd": ask, "tty": True, "yield_time_ms": 250}
    terminal = process_in((yield from finish(reply, "tty True")))
    yield from finish((yield "write_stdin", {"session_id": terminal, "chars": "2100021\n"}), "4200042")


async def run_agent(options):
    calls = script()

    def next_step(call):
        model.enqueue(ModelStep.respond(next_step))
        last = call.input[-1]
        try:
            tool, arguments = calls.send(last.get("output"))
        except StopIteration:
            return [assistant_message("done")]
        call_id = f"call-{len(call.input)}"
        if tool == "apply_patch":
            return [
                ResponseCustomToolCall(type="custom_tool_call", name=tool, input=arguments, call_id=call_id)
            ]
        return [function_call(tool, arguments, call_id=call_id)]

    model = ScriptedModel([ModelStep.respond(next_step)])
    manifest = Manifest(entries={"app/sums.py": File(content=b"def add(a, b):\n    return a - b\n")})
    agent = SandboxAgent(name="coder", model=model, default_manifest=manifest)
    config = RunConfig(sandbox=SandboxRunConfig(client=E2BSandboxClient(), options=options))
    result = await Runner.run(agent, "Fix the sum.", run_config=config, max_turns=500)
    assert result.final_output == "done"


async def resume_after_its_sandbox_is_gone(options):
    client = E2BSandboxClient()
    with tempfile.TemporaryDirectory() as folder:
        session = await client.create(options=options, snapshot=LocalSnapshotSpec(base_path=Path(folder)))
        async with session:
            await session.write(Path("notes/a"), io.BytesIO(b"kept"))
        first = session.state.sandbox_id
        async with await client.resume(session.state) as again:
            assert again.state.sandbox_id != first
            assert (await again.read(Path("notes/a"))).read() == b"kept"


if sys.argv[1] == "agent":
    asyncio.run(run_agent(E2BSandboxClientOptions(sandbox_type="e2b")))
else:
    for persistence in "tar", "snapshot":
        options = E2BSandboxClientOptions("e2b_code_interpreter", workspace_persistence=persistence)
        asyncio.run(resume_after_its_sandbox_is_gone(options))
