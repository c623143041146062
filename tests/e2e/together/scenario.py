"""Drives either line of Together's Python SDK, and prints what it saw as JSON."""

import json

import together

interpreter = together.Together().code_interpreter
call = interpreter.run if hasattr(interpreter, "run") else interpreter.execute


def run(code, **more):
    return call(code=code, language="python", **more).data


first = run(
    "x = open('in/a.txt').read()",
    files=[{"name": "in/a.txt", "encoding": "string", "content": "from a file"}],
)
second = run("print(x); 6 * 7", session_id=first.session_id)
seen = {"outputs": [output.model_dump(by_alias=True, exclude_none=True) for output in second.outputs]}
try:
    run("1", session_id="ses_unknown")
except Exception as error:
    seen["missing"] = type(error).__name__
if hasattr(interpreter, "sessions"):
    seen["counts"] = [session.execute_count for session in interpreter.sessions.list().data.sessions]
print(json.dumps(seen))
