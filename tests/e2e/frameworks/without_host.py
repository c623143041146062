"""For driving parts of a program that is too large to install whole."""

import __future__

import ast
import importlib.metadata
import json
import os
import urllib.request


def definition(package, path, name, namespace):
    """Runs one class or function of an installed file as it is, without that file's imports, and returns it."""
    source = importlib.metadata.distribution(package).locate_file(path)
    [node] = (node for node in ast.walk(ast.parse(source.read_text())) if getattr(node, "name", "") == name)
    exec(compile(ast.Module([node], []), source, "exec", __future__.annotations.compiler_flag), namespace)
    return namespace[name]


async def converse(task, tools, call_tool):
    """The host's loop: asks the model, and gives its calls to `call_tool`, until it answers."""
    messages = [{"role": "user", "content": task}]
    while True:
        body = json.dumps({"model": os.environ["MODEL"], "messages": messages, "tools": tools}).encode()
        with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as reply:
            messages.append(message := json.load(reply)["choices"][0]["message"])
        if not message.get("tool_calls"):
            return message["content"]
        for call in message["tool_calls"]:
            content = await call_tool(**call["function"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})
