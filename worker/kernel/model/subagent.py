"""A model's loop over one task. It is a job: its steps are the standard error, and its conclusion the output."""

import json
import socket
from dataclasses import dataclass
from typing import Any, NoReturn

from .endpoint import Chat, Endpoint, EndpointError, Patience
from .line import Line
from .tools import Tools, ToolsError

_INSTRUCTIONS = (
    "You are a sub-agent with one task. Use your tools to carry it out. Nobody can answer questions, so decide for "
    "yourself. When you are done, reply with your conclusion and no tool call. Whoever gave you the task sees only "
    "that reply, so put in it all that they need."
)
_LAST_STEP = "You have no steps left. Reply now with your conclusion, and say what is unfinished."
_TRIES = 5
_MAX_CALLS = 16  # In one step.
_MAX_ARGUMENTS_BYTES = 1_000_000
_MAX_CONCLUSION_CHARACTERS = 100_000
_SHOWN_CHARACTERS = 200
_BYTES_PER_TOKEN = 4  # For the prompt that is about to be sent, and for endpoints that do not count.


class _Stop(Exception):
    def __init__(self, text: str, code: str, hint: str) -> None:
        super().__init__(text)
        self.code, self.hint = code, hint


@dataclass
class _Call:
    """`problem` says why it cannot be run. `echo` is the call as the model is shown it later, mended if need be."""

    name: str
    arguments: dict[str, Any]
    problem: str | None
    echo: dict[str, Any]


def run(task: dict[str, Any], control: socket.socket) -> NoReturn:
    line = Line(control)
    tools = Tools(line, task["gateway_timeout_s"])
    line.start(_Loop(task, line, tools).run)
    line.serve(tools.receive)


class _Loop:
    def __init__(self, task: dict[str, Any], line: Line, tools: Tools) -> None:
        self._task, self._line, self._tools = task, line, tools
        self._chat = Chat(Endpoint(task["url"], task["key"]), task["model"])
        self._steps = self._tokens = 0
        briefing = "\n\n".join(filter(None, [task["task"], task.get("context")]))
        self._messages: list[dict[str, Any]] = [
            {"role": "system", "content": _INSTRUCTIONS},
            {"role": "user", "content": briefing},
        ]

    def run(self) -> None:
        try:
            self._send("end", reason=self._work())
        except _Stop as stop:
            self._send("end", reason=str(stop), code=stop.code, hint=stop.hint)
        except ToolsError as error:
            self._send("end", reason=str(error), code=error.code, hint="Spawn another to go on.")
        except EndpointError as error:
            is_refused = 300 <= error.status < 500 and not error.may_pass
            code = "rate_limited" if error.status == 429 else "bad_request" if is_refused else "unavailable"
            self._send(
                "end", reason=str(error), code=code, hint="The operator can test it with `kernelgate doctor`."
            )

    def _send(self, kind: str, **fields: object) -> None:
        self._line.send(kind, steps=self._steps, tokens=self._tokens, **fields)

    def _tell(self, text: str) -> None:
        self._send("output", name="stderr", text=f"{text}\n")

    def _work(self) -> str | None:
        """Returns what the caller should know about the conclusion, if anything."""
        functions = self._tools.describe()
        names = [function["function"]["name"] for function in functions]
        while True:
            is_last = self._steps + 1 >= self._task["max_steps"]
            must_conclude = is_last and self._steps > 0
            if must_conclude:
                # Not a message of its own, since some models' templates refuse a user's after a tool's.
                self._messages[-1]["content"] += f"\n\n{_LAST_STEP}"
            choice = self._ask_model({"tools": functions} | ({"tool_choice": "none"} if is_last else {}))
            text, given = _text_of(choice["message"]), choice["message"].get("tool_calls")
            if not given:
                self._conclude(text)
                if choice.get("finish_reason") == "length":
                    return "The conclusion was cut off at a limit on tokens."
                return (
                    "It was told to conclude, since it had used all of its steps." if must_conclude else None
                )
            if is_last:
                raise _Stop(
                    f"The sub-agent reached no conclusion in {self._steps} steps (model.subagent_steps).",
                    "too_large",
                    "Give it a smaller task.",
                )
            given = given if isinstance(given, list) else [given]
            self._act(choice["message"], given, names)

    def _ask_model(self, request: dict[str, Any]) -> dict[str, Any]:
        request["messages"] = self._messages
        prompt_tokens = _estimate(request)
        room = self._task["max_tokens"] - self._tokens - prompt_tokens
        if room <= 0:
            raise _Stop(
                f"The sub-agent's next step would pass {self._task['max_tokens']} tokens (model.subagent_tokens).",
                "too_large",
                "Give it a smaller task, or fewer tools.",
            )
        patience = Patience(self._task["timeout_s"], _TRIES, on_retry=self._tell)
        choice, tokens = self._chat.reply(request, min(room, self._task["reply_tokens"]), patience)
        self._steps += 1
        self._tokens += tokens or prompt_tokens + _estimate(choice)
        return choice

    def _conclude(self, text: str) -> None:
        if not text.strip():
            raise _Stop("The model's reply had neither text nor a tool call.", "unavailable", "Try again.")
        self._send("output", name="stdout", text=_cut(text.strip(), _MAX_CONCLUSION_CHARACTERS))

    def _act(self, message: dict[str, Any], given: list[Any], names: list[str]) -> None:
        calls: list[_Call] = []
        for one in given[:_MAX_CALLS]:
            calls.append(
                _read_call(one, names, f"c{self._steps:04}{len(calls):04}", [c.echo["id"] for c in calls])
            )
        # Some models need their own reasoning back.
        kept = {name: message[name] for name in ("reasoning_content",) if message.get(name)}
        echo = {
            "role": "assistant",
            "content": _text_of(message),
            "tool_calls": [call.echo for call in calls],
        }
        self._messages.append(echo | kept)
        for call in calls:
            shown = call.arguments.get("code") or call.arguments.get("command") or call.arguments or ""
            self._tell(f"Step {self._steps}: {call.name} {_brief(shown)}".rstrip())
            if call.problem:
                result = {"text": f"Error: {call.problem}", "is_error": True}
            else:
                result = self._tools.call(call.name, call.arguments, self._tell)
            outcome = "failed" if result["is_error"] else "gave"
            self._tell(f"Step {self._steps}: {call.name} {outcome}: {_brief(result['text'])}")
            self._messages.append(
                {"role": "tool", "tool_call_id": call.echo["id"], "content": result["text"]}
            )
        if len(given) > len(calls):
            self._messages[-1]["content"] += (
                f"\n\nOnly the first {_MAX_CALLS} of your {len(given)} calls were run."
            )


def _read_call(given: Any, names: list[str], spare_id: str, taken_ids: list[str]) -> _Call:
    given = given if isinstance(given, dict) else {}
    function = given["function"] if isinstance(given.get("function"), dict) else {}
    name, problem = function.get("name"), None
    arguments: Any = function.get("arguments") or {}
    try:
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
        text = json.dumps(arguments, ensure_ascii=False, allow_nan=False)
    except (ValueError, RecursionError):
        arguments, text = None, ""
    if not isinstance(arguments, dict):
        problem = "The arguments must be one JSON object. Send the call again."
    elif len(text.encode(errors="replace")) > _MAX_ARGUMENTS_BYTES:
        problem = "The arguments are too large."
    if problem:
        arguments, text = {}, "{}"
    if name not in names:
        problem = f"You have no tool called {_brief(name)}. Yours are: {', '.join(names)}."
        name = (
            name
            if isinstance(name, str) and name.isidentifier() and name.isascii() and len(name) <= 64
            else "unknown"
        )
    call_id = given.get("id")
    echo = {
        "id": call_id if call_id and isinstance(call_id, str) and call_id not in taken_ids else spare_id,
        "type": "function",
        "function": {"name": name, "arguments": text},
    }
    return _Call(
        str(name), arguments, problem, echo | {key: given[key] for key in ("extra_content",) if key in given}
    )


def _text_of(message: dict[str, Any]) -> str:
    content = message.get("content")
    if isinstance(content, list):
        return "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""


def _estimate(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode(errors="replace")) // _BYTES_PER_TOKEN


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}… [cut]"


def _brief(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return _cut(" ".join(text.split()), _SHOWN_CHARACTERS)
