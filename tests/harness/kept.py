"""Runs the cases of tests/cases/kept.toml."""

import tomllib

from .process import ROOT

KEPT = tomllib.loads((ROOT / "tests/cases/kept.toml").read_text())

_RAISES = """
def raises(error, function, *arguments, **keywords):
    try: function(*arguments, **keywords)
    except error: return True
"""


def prepare(client, name):
    session = client.create(dependencies=KEPT[name].get("needs", []))
    session.value(_RAISES + KEPT[name]["before"])
    return session


def pause_and_move(stack, names, **successor):
    """Gives a paused session for each case, by name. Their worker is then replaced by one with those options."""
    client, sessions = stack.connect(), {}
    for name in names:
        sessions[name] = prepare(client, name)
        sessions[name].request("pause")
    assert stack.worker.stop() == 0
    stack.add_worker(**successor)
    return sessions


def check_resumed(session, case):
    skipped = {entry["name"]: entry["reason"] for entry in session.request("resume")["skipped"]}
    expected = case.get("skipped", {})
    assert skipped.keys() == expected.keys(), skipped
    assert all(expected[name] in reason for name, reason in skipped.items()), skipped
    session.value(case["after"])
    session.request("close")
