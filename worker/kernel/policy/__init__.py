"""Checks code without running it: syntax, the operator's lists, named rules, and what it would install."""

import base64
import importlib.util
from collections.abc import Callable, Iterable

from ..registry import Json, Query, Refusal, handler
from . import codebox, command_line, lists
from .scan import Problem, Scan

MAX_PROBLEMS = 100
_MAX_IN_REFUSAL = 10

Rule = Callable[[Scan], Iterable[tuple[int | None, str]]]

_NAMED_RULES: dict[str, Rule] = {**codebox.RULES, "saved_tool": lists.check_saved_tool}
_PRESETS = {"codebox": list(codebox.RULES)}


def _decode_module(path: str, content: str) -> str:
    try:
        return importlib.util.decode_source(base64.b64decode(content))
    except (SyntaxError, ValueError, LookupError):
        raise Refusal(
            "policy", f"{path[:200]} is not Python text in base64, so it cannot be checked"
        ) from None


@handler("check")
def check(query: Query) -> Json:
    fields = query.fields
    operator = fields.get("operator", {})
    names = {*_PRESETS.get(operator.get("preset"), ()), *fields.get("rules", ())}
    if unknown := names - set(_NAMED_RULES):
        raise Refusal(
            "bad_request", f"there is no rule {min(unknown)!r}; there are {', '.join(_NAMED_RULES)}"
        )
    rules = {name: rule for name, rule in _NAMED_RULES.items() if name in names}
    rules["policy"] = lists.Lists.from_settings(operator).check

    cell = Scan(query.shell, fields.get("code", ""), fields.get("dependencies", ()))
    if "command" in fields:
        cell.note_command(fields["command"])
    if "argv" in fields:
        cell.note_command(command_line.as_script(fields["argv"]))
    expressions = [Scan(query.shell, code, ()) for code in fields.get("user_expressions", {}).values()]
    hits: list[Problem] = []
    for scan in (cell, *expressions):
        for name, rule in rules.items():
            found = dict.fromkeys(rule(scan))
            hits += [Problem(line, message, name) for line, message in found]
    for path, content in fields.get("modules", {}).items():
        scan = Scan(query.shell, _decode_module(path, content), ())
        for name, rule in rules.items():
            found = dict.fromkeys(rule(scan))
            hits += [Problem(line, f"{message} (in {path})", name) for line, message in found]
    problems = cell.syntax_errors + hits
    if len(problems) > MAX_PROBLEMS:
        rest = len(problems) - MAX_PROBLEMS + 1
        problems[-rest:] = [Problem(None, f"{rest} more problems are not listed", problems[-1].rule)]
    report: Json = {
        "problems": [problem.to_json() for problem in problems],
        "installs": list(dict.fromkeys(requirement for _, requirement in cell.installs)),
    }
    if hits:
        words = [hit.words() for hit in hits[:_MAX_IN_REFUSAL]]
        if len(hits) > _MAX_IN_REFUSAL:
            words.append(f"and {len(hits) - _MAX_IN_REFUSAL} more")
        report["refusal"] = "; ".join(words).replace("\0", " ")
    return report
