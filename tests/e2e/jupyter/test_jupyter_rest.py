import re

import pytest
from harness.jupyter import Channels
from websockets.exceptions import InvalidStatus


def test_each_way_to_give_the_token(stack):
    anonymous = stack.http_as(None)
    assert "version" in anonymous.get("/api").json()
    for scheme in ("token", "Token", "Bearer"):
        assert (
            anonymous.get("/api/status", headers={"Authorization": f"{scheme} {stack.token}"}).status_code
            == 200
        )
    assert anonymous.get(f"/api/kernelspecs?token={stack.token}").json()["default"] == "python3"
    for headers in ({}, {"Authorization": "token"}, {"Authorization": "token wrong"}):
        refusal = anonymous.get("/api/kernels", headers=headers)
        assert (refusal.status_code, set(refusal.json())) == (403, {"message", "reason"})


def test_a_kernels_life(stack, client):
    started = stack.http.post(
        "/api/kernels", json={"name": "python3", "path": None, "env": {"KERNEL_X": "1", "A": "b"}}
    )
    kernel = started.json()
    path = f"/api/kernels/{kernel['id']}"
    assert started.status_code == 201 and started.headers["Location"].endswith(path)
    assert re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{6}Z", kernel["last_activity"])
    client.create()
    assert [listed["id"] for listed in stack.http.get("/api/kernels?1767225600000").json()] == [kernel["id"]]
    assert (
        client.attach(kernel["id"]).value("import os; os.getenv('KERNEL_X'), os.getenv('A')") == "(None, 'b')"
    )
    with Channels(stack, kernel["id"]):
        assert stack.http.get(path).json()["connections"] == 1
    assert stack.http_as(stack.make_token("other")["token"]).get(path).status_code == 404
    assert [stack.http.delete(path).status_code, stack.http.get(path).status_code] == [204, 404]
    with pytest.raises(InvalidStatus, match="404"):
        Channels(stack, kernel["id"])


def test_what_is_not_supported_says_so(stack):
    assert "No such kernel: ir" in stack.http.post("/api/kernels", json={"name": "ir"}).json()["message"]
    missing = stack.http.post(
        "/api/sessions", json={"path": "r", "type": "console", "kernel": {"name": "ir"}}
    )
    assert (missing.status_code, missing.json()["short_message"]) == (501, "ir not found")
    for path in (
        "/api/contents/a",
        "/api/me",
        "/api/kernelspecs/ir",
        "/api/sessions/none",
        "/api/kernels/a%20b",
    ):
        reply = stack.http.get(path)
        assert reply.status_code == 404 and reply.json()["message"]
    assert [stack.http.get(path).status_code for path in ("/tree", "/hub/api")] == [404, 404]


def test_sessions_tie_paths_to_kernels(stack):
    body = {"path": "a/é.ipynb", "type": "notebook", "kernel": {"name": "python3"}}
    first, again = (stack.http.post("/api/sessions", json=body) for _ in range(2))
    session = first.json()
    path = f"/api/sessions/{session['id']}"
    assert (first.status_code, again.status_code, again.json()["id"]) == (201, 201, session["id"])
    assert session["notebook"] == {"path": "a/é.ipynb", "name": ""}
    assert stack.http.post("/api/sessions", json={"type": "notebook"}).status_code == 400

    renamed = stack.http.patch(path, json={"name": "b"}).json()
    assert (renamed["name"], renamed["kernel"]["id"]) == ("b", session["kernel"]["id"])
    assert stack.http.patch(path, json={"kernel": {"id": "none"}}).status_code == 400
    changed = stack.http.patch(path, json={"kernel": {"name": "python3"}}).json()
    assert [kernel["id"] for kernel in stack.http.get("/api/kernels").json()] == [changed["kernel"]["id"]]

    stack.http.delete(f"/api/kernels/{changed['kernel']['id']}")
    assert stack.http.get("/api/sessions").json() == []
    last = stack.http.post("/api/sessions", json=body).json()
    assert stack.http.delete(f"/api/sessions/{last['id']}").status_code == 204
    assert stack.http.get("/api/kernels").json() == []
