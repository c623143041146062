"""Programs run only on workers that know them."""

import pytest

pytestmark = pytest.mark.full


def test_released_workers_are_a_clear_refusal_and_one_new_worker_is_enough(release, start_stack):
    stack = start_stack(gateways=0, workers=0)
    stack.add_worker(binary=release.binary)
    stack.add_gateway().wait_until_ready()
    reply = stack.http.post("/v1/run", json={"code": "print(1)"})
    assert reply.status_code == 503 and "of an earlier version" in reply.json()["error"]["message"]
    stack.add_worker()
    for _ in range(5):
        assert stack.http.post("/v1/run", json={"code": "print(1)"}).json()["results"][0]["stdout"] == "1\n"
    assert stack.http.post("/v1/execute", json={"code": "1"}).json()["status"] == "ok"
