"""A released worker would ignore a fork's new fields, and make one plain copy of the present."""

import pytest

pytestmark = pytest.mark.full


def test_the_new_fields_are_refused_while_a_released_worker_runs(release, start_stack):
    stack = start_stack({"launcher.preload": []}, workers=0)
    released = stack.add_worker(binary=release.binary)
    session = stack.connect().create()
    session.value("x = 1")
    for fields in {"live": True}, {"count": 2}, {"mark": "m"}:
        error = session.refusal("fork", **fields)
        assert error["code"] == "conflict" and released.name in error["message"]
    assert session.request("fork", live=False)["session"]

    stack.add_worker()
    released.stop()
    assert session.value("x") == "1"
    assert session.request("fork", live=True)["exact"]
