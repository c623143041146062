import json

import pytest
from harness import ROOT, offer_packages

CASES = json.loads((ROOT / "tests/cases/state.json").read_text())
# These need not come back, but must then be named.
NAMED = {"pause-lxml": {"letter"}, "pause-sqlalchemy": {"Base", "User"}}
LIGHT = [case for case in CASES if not case["dependencies"]]
HEAVY = [case for case in CASES if case["dependencies"]]


def start(client, case):
    """Takes the steps up to a `resume`. Gives the session, the outcomes of its cells and the other steps."""
    session, steps, outcomes = client.create(dependencies=case["dependencies"]), list(case["steps"]), []
    while steps and steps[0].get("request") != "resume":
        step = steps.pop(0)
        if "code" in step:
            outcomes.append(session.run(step["code"]))
        else:
            session.request(step["request"])
    return session, outcomes, steps


def start_all(stack, cases):
    """The sessions that have paused will resume on another worker."""
    client = stack.connect()
    started = {}
    for case in cases:
        session, _, steps = started[case["name"]] = start(client, case)
        if not steps:
            session.request("close")
    assert stack.worker.stop() == 0
    stack.add_worker()
    return started


def finish(case, session, outcomes, steps):
    if steps:
        skipped = {entry["name"] for entry in session.request("resume")["skipped"]}
        outcomes += [session.run(step["code"]) for step in steps[1:]]
        session.request("close")
        if case["name"] in NAMED:
            assert skipped == NAMED[case["name"]]
            return
    assert case["expect"] in outcomes[-1].stdout, [outcome.error or outcome.done for outcome in outcomes]


@pytest.fixture(scope="module")
def light(start_module_stack):
    return start_all(start_module_stack(), LIGHT)


@pytest.fixture(scope="module")
def heavy(start_module_stack):
    packages = {name for case in HEAVY for name in case["dependencies"]}
    return start_all(start_module_stack(offer_packages(*packages)), HEAVY)


@pytest.mark.parametrize("case", LIGHT, ids=lambda case: case["name"])
def test_with_the_default_packages(light, case):
    finish(case, *light[case["name"]])


@pytest.mark.full
@pytest.mark.parametrize("case", HEAVY, ids=lambda case: case["name"])
def test_with_more_libraries(heavy, case):
    finish(case, *heavy[case["name"]])
