"""Seeded bursts of requests that cut across each other: none goes unanswered, and no execution is left open."""

import collections
import random

import pytest
from harness import new_id

CELLS = [
    "x = 1",
    "print('x' * 100_000)",
    "1 / 0",
    "input()",
    "import os; os.abort()",
    "import time; time.sleep(0.02)",
]
REQUESTS = [
    *[("execute", {"code": code, "timeout_s": 30}) for code in CELLS],
    ("execute", {"code": "x", "dry_run": True}),
    ("ask_user", {"question": "?"}),
    *[
        (type, {})
        for type in ("interrupt", "interrupt", "pause", "pause", "resume", "restart", "variables", "fork")
    ],
]


@pytest.fixture(scope="module")
def stack(start_module_stack):
    stack = start_module_stack()
    yield stack
    assert stack.worker.stop() == 0


@pytest.mark.parametrize("seed", range(3))
def test_every_request_is_answered_and_every_execution_ends_once(client, seed):
    dice = random.Random(seed)
    for _ in range(8):
        session = client.create(recovery=dice.random() < 0.5, idle_timeout_s=dice.choice([0.1, 600]))
        sent = {}
        for type, fields in dice.choices(REQUESTS, k=dice.randint(2, 10)):
            copy = {"into": new_id()} if type == "fork" else {}
            sent[client.send(type, session=session.name, **fields, **copy)] = type, fields
        replies = {id: client.reply(id) for id in list(sent)[: dice.randint(0, len(sent))]}
        session.request("close")
        session.wait("status", state="closed")
        replies |= {id: client.reply(id) for id in sent if id not in replies}

        accepted = []
        for id, (type, fields) in sent.items():
            if replies[id]["type"] == "refused":
                assert replies[id]["error"]["code"] in ("conflict", "not_found"), (type, replies[id])
            elif type == "fork":
                client.request("close", session=replies[id]["session"])
            elif type == "execute" and "dry_run" not in fields:
                accepted.append(id)
        ends = collections.Counter(event["execution"] for event in session.events if event["type"] == "done")
        assert ends == dict.fromkeys(accepted, 1)
        types = collections.Counter(event["type"] for event in session.events)
        assert types["ask_user"] == types["answered"]
