"""One user may fill a gateway, and the others, the health checks and the operator get through all the same."""

import contextlib
import json
import os
import resource
import socket

import pytest
from harness import TIMEOUT_S, wait_until
from websockets.exceptions import ConnectionClosed, InvalidStatus

SEATS = 6


@pytest.fixture(scope="module")
def stack(start_module_stack):
    # Root could raise its limit on open files again.
    return start_module_stack({"launcher.preload": []}, user="nobody" if os.geteuid() == 0 else None)


@pytest.fixture(scope="module")
def tokens(stack):
    return {user: stack.make_token(user)["token"] for user in ("greedy", "ada")}


@pytest.fixture
def small(stack):
    return stack.add_gateway({"gateway.max_connections": SEATS})


@pytest.fixture
def send():
    with contextlib.ExitStack() as peers:

        def send(gateway, line=None, token=None, body="", headers=""):
            peer = peers.enter_context(socket.create_connection(("127.0.0.1", gateway.port), TIMEOUT_S))
            headers += f"Authorization: Bearer {token}\r\n" if token else ""
            if line:
                head = f"{line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n{headers}\r\n"
                peer.sendall((head + body).encode())
            return peer

        yield send


def read_to_end(peer):
    return b"".join(iter(lambda: peer.recv(1 << 20), b""))


def assert_refused(gateway, token):
    with pytest.raises(InvalidStatus) as refused:
        gateway.connect(token)
    assert json.loads(refused.value.response.body)["error"]["code"] == "no_capacity"


def test_the_quietest_sockets_give_way_until_the_shares_are_even(small, tokens):
    sockets = [small.connect(tokens["greedy"]) for _ in range(SEATS)]
    assert_refused(small, tokens["greedy"])
    working = sockets[0].create()

    newcomers = [small.connect(tokens["ada"]) for _ in range(SEATS // 2)]
    assert_refused(small, tokens["ada"])
    assert_refused(small, tokens["greedy"])
    for quiet in sockets[1:4]:
        with pytest.raises(ConnectionClosed) as closed:
            quiet.receive()
        assert closed.value.rcvd.code == 1013 and "user who had fewer" in closed.value.rcvd.reason
    assert newcomers[0].create().value("1") == working.value("1") == "1"


def test_streams_and_waiting_requests_give_way_too(stack, small, tokens, send):
    session = stack.connect(tokens["greedy"]).create()
    path = f"/v1/sessions/{session.name}"
    waiting = send(small, f"POST {path}/ask_user", tokens["greedy"], '{"question": "?"}')
    session.wait("ask_user")
    streams = [send(small, f"GET {path}/events", tokens["greedy"]) for _ in range(SEATS - 1)]
    assert {stream.recv(12) for stream in streams} == {b"HTTP/1.1 200"}

    first = small.connect(tokens["ada"])
    reply = read_to_end(waiting)
    assert reply.startswith(b"HTTP/1.1 503") and b"user who had fewer" in reply
    assert small.http_as(tokens["ada"]).post("/v1/execute", json={"code": "1"}).json()["status"] == "ok"
    assert first.create().value("1") == "1"


def test_a_full_gateway_serves_health_checks_the_operator_and_what_frees_room(stack, small, tokens):
    names = [stack.connect(tokens["greedy"]).create().name for _ in range(3)]
    # With one each, nobody has a connection to spare.
    for user in range(SEATS):
        small.connect(stack.make_token(f"user{user}")["token"])

    anyone, greedy = small.http_as(None), small.http_as(tokens["greedy"])
    assert greedy.get("/v1/sessions").json()["error"]["code"] == "no_capacity"
    assert anyone.get("/healthz").status_code == anyone.get("/readyz").status_code == 200
    assert small.http.get("/metrics").is_success
    assert small.http.delete(f"/v1/sessions/{names[0]}", params={"user": "greedy"}).is_success
    assert greedy.delete(f"/v1/sessions/{names[1]}").is_success
    for verb in ("interrupt", "pause", "close"):
        assert greedy.post(f"/v1/sessions/{names[2]}/{verb}").is_success


def test_a_burst_of_silent_connections_displaces_no_request_that_has_arrived(stack, send):
    descriptors = 200
    gateway = stack.add_gateway(
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    )
    gateway.freeze()
    checks = []
    for _ in range(3):
        checks.append(send(gateway, "GET /healthz"))
        for _ in range(descriptors):
            send(gateway)
    gateway.thaw()
    assert [check.recv(12) for check in checks] == [b"HTTP/1.1 200"] * 3


def test_users_take_turns_to_move_file_chunks(stack, tokens, send):
    sessions = {user: stack.connect(token).create() for user, token in tokens.items()}
    sessions["ada"].run("open('file', 'w').write('mine')")
    # Each read that reaches this session waits behind its pause, and has its turn until the next heartbeat.
    stuck = sessions["greedy"]
    stuck.run("import time\nclass Slow:\n    def __reduce__(self): time.sleep(600)\nslow = Slow()")
    stuck.client.send("pause", session=stuck.name)
    gateway = stack.add_gateway()
    for _ in range(400):
        send(gateway, f"GET /v1/sessions/{stuck.name}/files/file", tokens["greedy"])
    wait_until(lambda: "kernelgate_hub_requests_total 400" in gateway.http.get("/metrics").text, "the reads")

    assert (
        gateway.http_as(tokens["ada"]).get(f"/v1/sessions/{sessions['ada'].name}/files/file").text == "mine"
    )
    stuck.request("close")


def test_a_full_inbox_refuses_only_those_with_many_requests_under_way(stack, tokens):
    greedy, ada = (stack.connect(token).create() for token in tokens.values())
    db = stack.redis.db
    (worker,) = db.smembers("kernelgate:workers")
    stack.worker.freeze()
    try:
        fill = "for i = 1, 100000 do redis.call('XADD', KEYS[1], '*', 'm', '') end"
        db.eval(fill, 1, b"kernelgate:inbox:" + worker)
        flood = [greedy.client.send("execute", session=greedy.name, code="") for _ in range(101)]
        assert greedy.client.reply(flood[-1])["error"]["code"] == "rate_limited"
        waiting = db.xlen(b"kernelgate:inbox:" + worker)
        requests = [
            (ada.client, ada.client.send("execute", session=ada.name, code="1")),
            (greedy.client, greedy.client.send("close", session=greedy.name)),
        ]
        wait_until(lambda: db.xlen(b"kernelgate:inbox:" + worker) == waiting + 2, "both to be taken")
    finally:
        stack.worker.thaw()
    assert [client.reply(id)["type"] for client, id in requests] == ["ok", "ok"]


@pytest.mark.parametrize("accept", ["application/json", "text/event-stream"])
def test_a_client_that_closes_only_its_side_keeps_its_seat(stack, tokens, send, accept):
    gateway = stack.add_gateway({"gateway.max_connections": 1})
    session = stack.connect(tokens["ada"]).create()
    path, headers = f"/v1/sessions/{session.name}", f"Accept: {accept}\r\n"

    def run_until_told(name):
        code = f"import os, time\nwhile not os.path.exists('{name}'): time.sleep(0.01)\n6 * 7"
        body = json.dumps({"id": name, "code": code})
        peer = send(gateway, f"POST {path}/execute", tokens["ada"], body, headers)
        session.wait("started", execution=name)
        return peer

    patient = run_until_told("first")
    patient.shutdown(socket.SHUT_WR)
    assert patient.recv(1, socket.MSG_PEEK) == b"H"
    stack.http_as(tokens["ada"]).put(f"{path}/files/first", content=b"").raise_for_status()
    reply = read_to_end(patient)
    assert reply.startswith(b"HTTP/1.1 200") and b'"42"' in reply

    leaving = run_until_told("second")
    if accept == "text/event-stream":
        received = b""
        while b'"started"' not in received:  # With bytes unread, closing would reset the connection.
            received += leaving.recv(1 << 20)
    leaving.close()
    ada = gateway.http_as(tokens["ada"])
    wait_until(lambda: ada.get("/v1/me").is_success, "the seat to be free", timeout=10)
    session.request("close")
