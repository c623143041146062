"""Users who are e-mail addresses, in a cluster that still has released processes."""

import pytest
from harness import BINARY


@pytest.mark.parametrize("address", ["ada+lab@example.org", "josé@example.org"])
def test_released_processes_serve_them(release, start_stack, address):
    stack = start_stack(binary=release.binary)
    today = stack.add_gateway(binary=BINARY)
    token = today.make_token(address)["token"]
    session = today.connect(token).create()
    session.run("x = 42")
    session.request("pause")
    assert stack.gateway.connect(token).attach(session.name).value("x") == "42"
    assert stack.http.get("/v1/sessions").json()["sessions"] == []
