import copy
import json
import os
import subprocess
import sys

import pytest
from chaos.checker import check
from harness import ROOT

pytestmark = pytest.mark.full


def chaos(*words):
    command = [sys.executable, "-m", "chaos", *map(str, words)]
    return subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(ROOT / "tests")}, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def short_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("chaos") / "records.json"
    result = chaos("--faults", 20, "--records", path)
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(path.read_text())


def test_a_short_run_keeps_every_promise(short_run):
    assert check(**short_run) == []
    assert len(short_run["ledger"]) > 20


def test_code_that_really_runs_twice_is_caught():
    result = chaos("--faults", 3, "--plant")
    assert result.returncode == 1 and "ran 2 times" in result.stderr, result.stdout + result.stderr


def first(record, type):
    return next(event for event in record["events"] if event["type"] == type)


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda record: record["events"].remove(first(record, "started")), "a client got"),
        (lambda record: record["events"].append(first(record, "done")), "has 2 done events"),
        (lambda record: record["accepted"].append("forgotten"), "has 0 done events"),
        (lambda record: first(record, "queued").update(code="other"), "clients disagree"),
        (
            lambda record: record["answers"].append((first(record, "answered")["prompt"], "late")),
            "took 2 answers",
        ),
    ],
)
def test_damaged_records_are_caught(short_run, damage, complaint):
    run = copy.deepcopy(short_run)
    damage(max(run["records"], key=lambda record: len(record["answers"])))
    assert any(complaint in problem for problem in check(**run))
