import copy
import json
import os
import random
import subprocess
import sys

import pytest
from chaos import faults, losses
from chaos.checker import check
from harness import ROOT

pytestmark = pytest.mark.full
SEED, FAULTS = 24, 20


def chaos(*words):
    command = [sys.executable, "-m", "chaos", *map(str, words)]
    return subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(ROOT / "tests")}, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def short_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("chaos") / "records.json"
    result = chaos("--seed", SEED, "--faults", FAULTS, "--slack", 5, "--records", path)
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(path.read_text())


def test_a_short_run_keeps_every_promise(short_run):
    assert check(**short_run) == []
    assert len(short_run["ledger"]) > 20 and all(short_run["found"].values())


def test_the_short_run_has_each_fault_that_threatens_files():
    parts = ["store", "redis", "gateway1", "gateway2", "worker1", "worker2", "worker3"]
    planned = {
        (fault.part.rstrip("123"), fault.kind) for fault in faults.plan(random.Random(SEED), parts, FAULTS, 1)
    }
    assert planned >= {("store", "fill"), ("store", "take away")}
    assert planned >= {("worker", kind) for kind in ("fill", "destroy", "kill in a save", "stop")}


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


def test_a_file_that_is_gone_is_caught(short_run):
    run = copy.deepcopy(short_run)
    record = run["records"][0]
    run["found"][record["session"]].remove(max(record["files"], key=record["files"].get))
    assert any("is gone" in problem for problem in check(**run | {"destructions": []}))


def test_variables_that_no_cell_left_are_caught(short_run):
    run = copy.deepcopy(short_run)
    run["states"][-1]["before"] = "half done"
    assert any("no cell left" in problem for problem in check(**run))


@pytest.mark.parametrize("complaint", ["no later cell was told", "nothing named it", "files may be newer"])
def test_a_silent_loss_is_caught(complaint):
    ends = [{"type": "done", "status": "ok", "execution": id, "seq": seq} for seq, id in enumerate("ab")]
    resumes = [{"cursor": 0, "reply": {"type": "ok", "checkpoint_at": 1}}]
    states = [{"id": id, "before": None, "after": id, "had_last_file": id == "b"} for id in "ab"]
    record = {"session": "s", "events": ends, "resumes": resumes, "files": {}}
    assert any(complaint in problem for problem in losses.check([record], states, {"s": []}, []))
