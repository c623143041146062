"""Uploads that are refused before their bytes are sent, or given up half-way."""

import hashlib
import socket

import pytest
from harness.process import TIMEOUT_S


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": "[]"})


def url(session, path):
    return f"/v1/sessions/{session.name}/files/{path}"


def begin_upload(stack, session, size, *headers):
    sender = socket.create_connection(("127.0.0.1", stack.gateway.port), TIMEOUT_S)
    lines = [f"PUT {url(session, 'f')} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {stack.token}"]
    sender.sendall("\r\n".join([*lines, f"Content-Length: {size}", *headers, "", ""]).encode())
    return sender


def next_status(sender):
    return int(sender.recv(4096).split()[1])


def test_a_file_that_cannot_fit_is_not_invited(stack, client):
    session = client.create(limits={"disk_mb": 10})
    for size, status in (2_000_000_000, 413), (11_000_000, 413), (9_000_000, 100):
        with begin_upload(stack, session, size, "Expect: 100-continue") as sender:
            assert next_status(sender) == status


def test_conditions_keep_a_file_from_being_replaced_or_made(stack, session):
    def put(content, **header):
        headers = {name.replace("_", "-"): value for name, value in header.items()}
        return stack.http.put(url(session, "f"), content=content, headers=headers).status_code

    assert put("too early", if_match="*") == 412
    assert put("first", if_none_match="*") == 200
    assert put("second", if_none_match="*") == put("second", if_match='"tag"') == 412
    assert stack.http.get(url(session, "f")).text == "first"
    assert put("third", if_match="*") == 200


def test_a_file_made_during_an_upload_is_kept_if_none_may_match(stack, session):
    with begin_upload(stack, session, 4, "Expect: 100-continue", "If-None-Match: *") as sender:
        assert next_status(sender) == 100
        session.value("open('f', 'w').write('mine')")
        sender.sendall(b"late")
        assert next_status(sender) == 412
    assert stack.http.get(url(session, "f")).text == "mine"


def test_an_upload_given_up_at_its_first_chunk_holds_no_room(stack, client):
    session = client.create(limits={"disk_mb": 1})
    with stack.redis.db.monitor() as monitor:

        def wait_for(word):
            while word not in monitor.connection.read_response(disable_decoding=True):
                pass

        stack.worker.freeze()  # So that it finds the first bytes only after their sender has left.
        try:
            with begin_upload(stack, session, 900_000) as sender:
                sender.sendall(bytes(600_000))
                wait_for(b'"PUBLISH" "kernelgate:direct:')
                sender.shutdown(socket.SHUT_WR)
                while sender.recv(4096):
                    pass
        finally:
            stack.worker.thaw()
        wait_for(b" close ")
    session.value("1")
    assert stack.http.put(url(session, "other"), content=bytes(900_000)).is_success


def test_an_upload_replaces_only_the_content_that_it_names(stack, session):
    def tag(content):
        return f'"{hashlib.sha256(content).hexdigest()}"'

    def put(content, over):
        return stack.http.put(url(session, "f"), content=content, headers={"If-Match": tag(over)}).status_code

    assert put(b"one", over=b"") == 412
    stack.http.put(url(session, "f"), content=b"one").raise_for_status()
    assert (put(b"two", over=b"one"), put(b"three", over=b"one")) == (200, 412)
    with begin_upload(stack, session, 4, f"If-Match: {tag(b'two')}", "Expect: 100-continue") as sender:
        assert next_status(sender) == 100
        session.value("open('f', 'w').write('TWO')")
        sender.sendall(b"late")
        assert next_status(sender) == 412
    assert stack.http.get(url(session, "f")).text == "TWO"


def test_a_move_can_be_kept_from_replacing(stack, session):
    session.run("!echo a >a; echo b >b")
    assert stack.http.post(url(session, "a"), json={"move_to": "b", "replace": False}).status_code == 409
    stack.http.post(url(session, "a"), json={"move_to": "c/a", "replace": False}).raise_for_status()
    assert session.run("!cat b c/a").stdout.split() == ["b", "a"]
