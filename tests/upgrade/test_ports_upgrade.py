import pytest

pytestmark = pytest.mark.full


def test_a_session_on_a_released_worker_is_refused_a_port(release, start_stack):
    stack = start_stack({"launcher.preload": []}, workers=0, gateways=0)
    stack.add_worker(binary=release.binary)
    stack.add_gateway().wait_until_ready()
    reply = stack.http.post(f"/v1/sessions/{stack.connect().create().name}/ports", json={"port": 80})
    assert reply.status_code == 409 and "upgrade" in reply.json()["error"]["hint"]
