import json

import pytest
from harness import ROOT, offer_packages

CASES = json.loads((ROOT / "tests/cases/state.json").read_text())


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(offer_packages(*{name for case in CASES for name in case["dependencies"]}))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(client, case):
    session = client.create(dependencies=case["dependencies"])
    outcomes = [session.run(step["code"]) for step in case["steps"]]
    assert case["expect"] in outcomes[-1].stdout, [outcome.error or outcome.done for outcome in outcomes]
