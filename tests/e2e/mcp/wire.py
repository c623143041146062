"""An MCP client that shows the wire. Each POST goes to the next gateway, and every result must fit its schema."""

import contextlib
import itertools
import json

import jsonschema

MODERN, LEGACY = "2026-07-28", "2025-11-25"
META = "io.modelcontextprotocol/"
ELICITS = {"elicitation": {"form": {}, "url": {}}}
_validators = {}


def text_of(result):
    return result["content"][0]["text"]


def accept(value):
    return {"action": "accept", "content": {"value": value}}


def messages_of(response):
    if not response.headers["content-type"].startswith("text/event-stream"):
        yield json.loads(response.read())
        return
    for line in response.iter_lines():
        if line.startswith("data: "):
            yield json.loads(line.removeprefix("data: "))


class Wire:
    def __init__(self, stack, version, token, capabilities=None, path="/mcp"):
        self.version, self.token, self.capabilities, self.path = version, token, capabilities or {}, path
        self.modern = version == MODERN
        self.session_id = None
        self.notifications, self.forms = [], []
        self._gateways = itertools.cycle([gateway.http_as(token) for gateway in stack.gateways])
        self._ids = itertools.count()
        if not self.modern:
            params = {"protocolVersion": version, "capabilities": self.capabilities, "clientInfo": {}}
            reply = self.post(self.message("initialize", params))
            self.session_id, self.server = reply.headers["mcp-session-id"], reply.json()["result"]

    def message(self, method, params=None, **meta):
        if self.modern:
            meta |= {f"{META}protocolVersion": MODERN, f"{META}clientCapabilities": self.capabilities}
        params = {**(params or {}), "_meta": meta}
        return {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}

    def tool_message(self, name, /, **arguments):
        return self.message("tools/call", {"name": name, "arguments": arguments})

    def headers(self, message):
        params = message.get("params", {}) if isinstance(message, dict) else {}
        headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": self.version}
        if self.modern:
            headers |= {"Mcp-Method": message["method"], "Mcp-Name": params.get("name") or params.get("uri")}
        return {
            name: value for name, value in (headers | {"Mcp-Session-Id": self.session_id}).items() if value
        }

    def post(self, message, **headers):
        return next(self._gateways).post(self.path, json=message, headers=self.headers(message) | headers)

    @contextlib.contextmanager
    def stream(self, message):
        with next(self._gateways).stream(
            "POST", self.path, json=message, headers=self.headers(message)
        ) as reply:
            yield messages_of(reply)

    def exchange(self, message, answers=()):
        """The final response to a request, giving `answers` to its forms in turn."""
        answers = iter(answers)
        while True:
            with self.stream(message) as incoming:
                for reply in incoming:
                    if reply.get("method") == "elicitation/create":
                        self.forms.append(reply["params"])
                        answer = {"jsonrpc": "2.0", "id": reply["id"], "result": next(answers)}
                        assert self.post(answer).status_code == 202
                    elif "method" in reply:
                        self.notifications.append(reply)
            result = reply.get("result", {})
            if result.get("resultType") != "input_required":
                return reply
            [(key, request)] = result["inputRequests"].items()
            self.forms.append(request["params"])
            message = self.repeat(message, result["requestState"], {key: next(answers)})

    def repeat(self, message, state, responses):
        params = message["params"] | {"requestState": state, "inputResponses": responses}
        return message | {"id": next(self._ids), "params": params}

    def request(self, method, **params):
        reply = self.exchange(self.message(method, params))
        assert "result" in reply, reply
        return reply["result"]

    def tools(self):
        return {tool["name"]: tool for tool in self.request("tools/list")["tools"]}

    def call(self, name, /, answers=(), **arguments):
        reply = self.exchange(self.tool_message(name, **arguments), answers)
        assert "result" in reply, reply
        if "structuredContent" in reply["result"]:
            if name not in _validators:
                for tool in self.tools().values():
                    _validators[tool["name"]] = jsonschema.Draft202012Validator(tool["outputSchema"])
            _validators[name].validate(reply["result"]["structuredContent"])
        return reply["result"]

    def ok(self, name, /, **arguments):
        """The structured result of a call that must succeed."""
        result = self.call(name, **arguments)
        assert not result["isError"], text_of(result)
        return result["structuredContent"]

    def error(self, name, /, **arguments):
        """The error of a call that must fail, which a model must be able to read in the text alone."""
        result = self.call(name, **arguments)
        assert result["isError"], text_of(result)
        error = result["structuredContent"]["error"]
        assert error["message"] and isinstance(error["retryable"], bool)
        assert error["hint"] and error["hint"] in text_of(result) and error["code"] in text_of(result)
        return error

    def value(self, code, **arguments):
        return self.ok("execute_code", code=code, **arguments).get("result")
