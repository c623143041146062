"""A session's files over REST."""

import glob
import hashlib
import os
import random
import socket
import threading
from urllib.parse import quote

import psutil
import pytest
from harness.process import wait_until


@pytest.fixture(scope="module")
def stack(start_module_stack):
    with pytest.MonkeyPatch.context() as patch:
        # A sanitized build holds on to freed memory, which would count as growth.
        patch.setenv("ASAN_OPTIONS", "quarantine_size_mb=8")
        return start_module_stack({"launcher.preload": "[]", "files.max_file_mb": 200}, gateways=2)


def url(session, path=""):
    return f"/v1/sessions/{session.name}/files/{quote(path)}"


def names(stack, session, path="", **query):
    return [entry["path"] for entry in stack.http.get(url(session, path), params=query).json()["entries"]]


def put_head(stack, session, size):
    headers = f"Host: 127.0.0.1\r\nAuthorization: Bearer {stack.token}\r\nContent-Length: {size}\r\n"
    return f"PUT {url(session, 'f')} HTTP/1.1\r\n{headers}\r\n".encode()


def unnamed_files(stack):
    """Uploads in progress."""
    links = [os.path.realpath(link) for link in glob.glob(f"/proc/{stack.worker.pid}/fd/*")]
    return [link for link in links if "/#" in link and link.endswith("(deleted)")]


@pytest.mark.parametrize("size", [0, 1, 512 * 1024 - 1, 512 * 1024, 512 * 1024 + 1, 3_000_000])
def test_bytes_go_in_through_one_gateway_and_out_through_another(stack, session, size):
    data = random.Random(size).randbytes(size)
    assert stack.http.put(url(session, "a/b/data.bin"), content=data).json()["size"] == size
    assert stack.gateways[1].http.get(url(session, "a/b/data.bin")).content == data
    code = "import hashlib; hashlib.sha256(open('a/b/data.bin', 'rb').read()).hexdigest()"
    assert session.value(code) == repr(hashlib.sha256(data).hexdigest())


def test_names_stay_text(stack, session):
    name = 'résumé 100% "final"; $(x) <b>\n日本.txt'
    stack.http.put(url(session, name), content=b"\xef\xbb\xbfa\r\n").raise_for_status()
    assert names(stack, session) == [name]
    reply = stack.http.get(url(session, name), params={"download": 1})
    assert reply.content == b"\xef\xbb\xbfa\r\n"
    assert reply.headers["content-disposition"] == f"attachment; filename*=UTF-8''{quote(name)}"


def test_a_browser_never_runs_a_file_as_the_gateway(stack, session):
    for name, media_type in [("x.HTML", "text/html; charset=utf-8"), ("x.js", "application/octet-stream")]:
        stack.http.put(url(session, name), content=b"alert(1)")
        headers = stack.http.get(url(session, name)).headers
        assert headers["content-type"] == media_type
        assert headers["content-security-policy"] == "sandbox"
        assert headers["x-content-type-options"] == "nosniff"
    assert stack.http.head(url(session, "x.js")).headers["content-length"] == "8"


def test_list_stat_move_and_delete(stack, session):
    session.value("!mkdir -p d/e && echo hi > d/e/f.txt && ln -s d/e/f.txt link && chmod 500 d/e")
    assert names(stack, session) == ["d", "link"]
    assert names(stack, session, "d", depth=5) == ["d/e", "d/e/f.txt"]
    link = stack.http.get(url(session, "link"), params={"stat": "true"}).json()
    assert (link["type"], link["target"]) == ("link", "d/e/f.txt")
    assert stack.http.get(url(session, "link")).text == "hi\n"

    assert stack.http.post(url(session, "x/y"), json={"folder": True}).json()["created"] is True
    assert stack.http.post(url(session, "d"), json={"move_to": "x/z/d"}).json()["path"] == "x/z/d"
    assert stack.http.delete(url(session, "x")).status_code == 200
    assert names(stack, session) == ["link"]


def test_a_flag_is_read_as_clients_write_it(stack, session):
    stack.http.put(url(session, "f"), content=b"{}")
    replies = [
        stack.http.get(url(session, "f"), params={"stat": word}) for word in ("True", "1", "false", "maybe")
    ]
    assert [reply.json().get("size") for reply in replies[:3]] == [2, 2, None]
    assert "true or false" in replies[3].json()["error"]["message"]


def test_mistakes_are_named(stack, session):
    session.value("!mkdir d && touch f && mkfifo pipe")
    for method, path, body, status, words in [
        ("GET", "nothing", None, 404, "nothing does not exist"),
        ("GET", "pipe", None, 400, "not a regular file"),
        ("GET", "n" * 300, None, 400, "too long"),
        ("PUT", "d", None, 409, "d is a folder"),
        ("PUT", "new/", None, 400, "ends in a slash"),
        ("POST", "f", {"move_to": "new/"}, 400, "no final slash"),
        ("PUT", "f/g", None, 409, "needs a folder"),
        ("DELETE", "", None, 400, "top folder"),
        ("DELETE", "nothing", None, 404, "does not exist"),
        ("POST", "d", {"move_to": "d/e"}, 400, "into itself"),
        ("POST", "d", {"move_to": "../d"}, 400, "outside the session's working folder"),
        ("POST", "d", {}, 400, "move_to"),
    ]:
        reply = stack.http.request(method, url(session, path), json=body)
        assert reply.status_code == status and words in reply.json()["error"]["message"], (path, reply.text)


def test_no_link_leads_out(stack, session):
    outside = stack.make_folder("outside")
    outside.chmod(0o777)
    (outside / "kept").write_text("mine")
    session.value(
        f"import os; os.symlink('{outside}', 'absolute'); os.symlink('../' * 20 + '{outside}', 'up')"
    )
    for link in ("absolute", "up"):
        for method in ("GET", "PUT", "DELETE"):
            assert stack.http.request(method, url(session, f"{link}/kept")).status_code == 403
        assert stack.http.delete(url(session, link)).status_code == 200
    assert (outside / "kept").read_text() == "mine"


def test_scopes_and_users(stack, session):
    stack.http.put(url(session, "f"), content=b"1")
    watcher = stack.http_as(stack.make_token("operator", ["watch"])["token"])
    assert watcher.get(url(session, "f")).content == b"1"
    assert watcher.put(url(session, "f"), content=b"2").status_code == 403
    assert watcher.delete(url(session, "f")).status_code == 403
    assert stack.http_as(stack.make_token("other")["token"]).get(url(session, "f")).status_code == 404


@pytest.mark.parametrize("approved", [True, False])
def test_a_write_waits_for_approval(stack, session, approved):
    agent = stack.http_as(stack.make_token("operator", ["execute"], approval=True)["token"])
    replies = []
    upload = threading.Thread(
        target=lambda: replies.append(agent.put(url(session, "f"), content=b"x" * 2**21))
    )
    upload.start()
    prompt = session.wait("ask_user", kind="approval")
    assert "Write the file f" in prompt["question"] and names(stack, session) == []
    session.request("answer", prompt=prompt["prompt"], value=approved)
    upload.join()
    assert (replies[0].status_code, names(stack, session)) == ((200, ["f"]) if approved else (403, []))


def test_a_broken_upload_leaves_the_old_file_whole(stack, session):
    stack.http.put(url(session, "f"), content=b"old")
    relayed = stack.redis.db.info()["total_net_output_bytes"]
    with socket.create_connection(("127.0.0.1", stack.gateway.port)) as sender:
        sender.sendall(put_head(stack, session, 9_000_000) + bytes(2_000_000))
        if os.geteuid() == 0:
            wait_until(lambda: unnamed_files(stack), "the upload to begin")
        else:  # A worker shows its descriptors only to root.
            wait_until(lambda: stack.redis.db.info()["total_net_output_bytes"] > relayed + 1_000_000)
        assert stack.http.get(url(session, "f")).content == b"old"
    wait_until(lambda: not unnamed_files(stack), "the upload to be dropped")
    assert stack.http.get(url(session, "f")).content == b"old"
    assert names(stack, session) == ["f"]


def test_a_part_of_a_file_does_not_replace_it(stack, session):
    stack.http.put(url(session, "f"), content=b"whole")
    resumed = stack.http.put(url(session, "f"), content=b"le", headers={"Content-Range": "bytes 3-4/5"})
    assert resumed.status_code == 400 and stack.http.get(url(session, "f")).content == b"whole"


def test_uploads_keep_to_the_disk_limit(stack, client):
    session = client.create(limits={"disk_mb": 5})
    assert stack.http.put(url(session, "a"), content=bytes(3_000_000)).status_code == 200
    assert stack.http.put(url(session, "a"), content=bytes(3_000_001)).status_code == 200
    for content in (bytes(3_000_000), iter([bytes(100_000)] * 30)):
        reply = stack.http.put(url(session, "b"), content=content)
        assert reply.status_code == 413 and "disk limit of 5 MB" in reply.json()["error"]["message"]
    stack.http.delete(url(session, "a"))
    assert stack.http.put(url(session, "b"), content=bytes(3_000_000)).status_code == 200


def test_a_file_past_the_size_limit_is_refused_at_its_first_chunk(stack, session):
    with socket.create_connection(("127.0.0.1", stack.gateway.port)) as sender:
        sender.sendall(put_head(stack, session, 200_000_001) + bytes(600_000))
        assert sender.recv(12) == b"HTTP/1.1 413"


def test_a_large_file_is_streamed(stack, session):
    parts = [psutil.Process(part.pid) for part in (stack.gateway, stack.worker, stack.redis)]
    before = [part.memory_info().rss for part in parts]
    growth = []

    def measure():
        growth.append(max(part.memory_info().rss - rss for part, rss in zip(parts, before, strict=True)))

    def pieces():
        for index in range(120):
            measure()
            if index == 60:
                assert session.value("1 + 1") == "2"
            yield bytes([index]) * 1_000_000

    assert stack.http.put(url(session, "large"), content=pieces()).json()["size"] == 120_000_000
    with stack.http.stream("GET", url(session, "large")) as reply:
        for index, piece in enumerate(reply.iter_bytes(1_000_000)):
            measure()
            if index == 0:  # The download goes on with the file that it opened.
                stack.gateways[1].http.put(url(session, "large"), content=b"new").raise_for_status()
            assert piece == bytes([index]) * 1_000_000
    assert index == 119 and max(growth) < 50_000_000


def test_done_names_what_a_cell_wrote(stack, session):
    stack.http.put(url(session, "uploaded"), content=b"1")
    code = (
        "import os; os.makedirs('d/.cache'); [open(name, 'w').close() for name in ('b', 'd/a', 'd/.cache/c')]"
    )
    assert session.run(code).done["files"] == ["b", "d/a"]
    assert session.run("open('b').read()").done["files"] == []
    assert session.run("!echo 1 >> uploaded").done["files"] == ["uploaded"]
    assert len(session.run("for i in range(300): open(f'd/{i}', 'w').close()").done["files"]) == 300
    assert session.run("open('d/7', 'w').write('x')").done["files"] == ["d/7"]
    assert session.run("pass").done["files"] == []
