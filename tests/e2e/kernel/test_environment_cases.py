import json

import pytest
from e2e.sandbox.test_packages import serve_index
from harness import ROOT
from harness.programs import download_packages

CASES = json.loads((ROOT / "tests/cases/environment.json").read_text())


@pytest.fixture(scope="module")
def stack(start_module_stack):
    folder = download_packages("dill", "emoji", "docopt", "setuptools", "wheel", only_wheels=False)
    with serve_index(files={path.name: path.read_bytes() for path in folder.iterdir()}) as index:
        yield start_module_stack({"packages.index_url": index.url})


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(client, case):
    session = client.create(dependencies=case["dependencies"])
    outcomes = [session.run(step["code"]) for step in case["steps"]]
    assert case["expect"] in outcomes[-1].stdout, [
        each.error or each.stdout + each.stderr for each in outcomes
    ]
