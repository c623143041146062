"""Files through E2B's Python SDK: other names for the folder, kinds of upload, metadata and signed URLs."""

import gzip
import random
from concurrent.futures import ThreadPoolExecutor

import e2b
import pytest
from e2b_code_interpreter import Sandbox


@pytest.mark.parametrize("alias", ["/workspace", "/mnt/data"])
def test_replies_keep_the_name_that_was_asked_for(sandbox, alias):
    assert sandbox.files.write(f"{alias}/d/a", "1").path == f"{alias}/d/a"
    assert [entry.path for entry in sandbox.files.list(alias, depth=2)] == [f"{alias}/d", f"{alias}/d/a"]
    assert sandbox.files.rename(f"{alias}/d/a", "b").path == "/home/user/b"
    assert sandbox.files.make_dir(alias) is False
    assert sandbox.commands.run("pwd; cat ../b", cwd=f"{alias}/d").stdout == f"{alias}/d\n1"


@pytest.mark.parametrize("compressed", [False, True])
def test_uploads_from_an_iterator(sandbox, compressed):
    chunks = [random.Random(0).randbytes(1_500_000), bytes(5_000_000), b"end"]
    sandbox.files.write("big", iter(chunks), gzip=compressed)
    assert sandbox.files.read("big", format="bytes") == b"".join(chunks)
    sandbox.files.write("big", iter([]), gzip=compressed)
    assert sandbox.files.read("big") == ""


def test_a_broken_gzip_body_replaces_nothing(stack, sandbox):
    def post(body):
        headers = {"Content-Type": "application/octet-stream", "Content-Encoding": "gzip"}
        return stack.http_as(None).post(sandbox.upload_url("f"), content=body, headers=headers)

    assert post(gzip.compress(b"o") + gzip.compress(b"ld")).status_code == 200
    for body in b"", b"not gzip", gzip.compress(b"new")[:-1], gzip.compress(b"new") + b"more":
        assert "broken or cut short" in post(body).json()["message"]
    assert sandbox.files.read("f") == "old"


def test_metadata_stays_with_its_file(sandbox):
    files, notes = sandbox.files, {"content": "a b", "data": ""}
    assert files.write("a", "1", metadata={"Content": "a b", "data": ""}).metadata == notes
    written = files.write_files([{"path": "b", "data": "2"}, {"path": "c", "data": "3"}], metadata={"k": "v"})
    assert [entry.metadata for entry in written] == [{"k": "v"}] * 2
    assert files.write("c", "replaced").metadata is None
    assert files.rename("a", "moved").metadata == notes
    sandbox.run_code("import os; os.setxattr('b', 'user.e2b.by', b'code'); os.chmod('b', 0o444)")
    expected = {"b": {"k": "v", "by": "code"}, "c": None, "moved": notes}
    [copy] = sandbox.fork()
    with copy:
        for each in sandbox, copy:
            assert {entry.name: entry.metadata for entry in each.files.list(".")} == expected
        assert copy.files.get_info("moved").metadata == notes
    with pytest.raises(e2b.InvalidArgumentException, match="4096 bytes"):
        files.write("d", "", metadata={"k": "v" * 5000})
    assert not files.exists("d")


def test_signed_urls(stack, sandbox):
    anyone, path = stack.http_as(None), "d/é & ?.txt"
    with Sandbox.create() as other:
        for each, text in (sandbox, b"ours"), (other, b"theirs"):
            anyone.post(each.upload_url(path), files={"file": text}).raise_for_status()
        urls = [each.download_url(path, use_signature_expiration=600) for each in (sandbox, other)] * 40
        with ThreadPoolExecutor(80) as pool:
            assert [reply.text for reply in pool.map(anyone.get, urls)] == ["ours", "theirs"] * 40
        named = anyone.get(sandbox.download_url(path), headers={"E2b-Sandbox-Id": other.sandbox_id})
        assert named.text == "ours"
    assert anyone.get(urls[1]).status_code == 401
    assert anyone.get(sandbox.download_url("missing", user="user")).status_code == 404


def test_a_signed_url_does_only_what_was_signed(stack, sandbox):
    anyone = stack.http_as(None)
    sandbox.files.write_files([{"path": "a", "data": "1"}, {"path": "b", "data": "2"}])
    url = sandbox.download_url("a", use_signature_expiration=600)
    assert anyone.get(url).text == "1"
    for changed in url.replace("path=a", "path=b"), url + "0", url.replace("v1_", "v1_x"):
        assert anyone.get(changed).status_code == 401
    assert anyone.post(url, files={"file": b"3"}).status_code == 401
    assert anyone.get(sandbox.upload_url("a")).status_code == 401
    assert anyone.get(url.replace("/files", "/contexts")).status_code == 401
    assert "expired" in anyone.get(sandbox.download_url("a", use_signature_expiration=-5)).text


def test_a_signed_url_has_the_rights_and_the_life_of_its_key(stack, sandbox):
    anyone, key = stack.http_as(None), stack.make_token("operator", ["watch"])
    sandbox.files.write("a", "1")
    reader = Sandbox.connect(sandbox.sandbox_id, timeout=1, api_key=f"e2b_{key['token']}")
    assert anyone.get(reader.download_url("a")).text == "1"
    assert anyone.post(reader.upload_url("a"), files={"file": b"2"}).status_code == 403
    stack.http.delete(f"/v1/tokens/{key['id']}").raise_for_status()
    assert anyone.get(reader.download_url("a")).status_code == 401


def test_a_live_copy_has_its_own_folder_with_the_metadata(stack, sandbox):
    anyone = stack.http_as(None)
    sandbox.files.write("a", "1", metadata={"k": "v"})
    sandbox.run_code("true", language="bash")
    assert anyone.get(sandbox.download_url("a")).text == "1"
    forked = stack.http.post(f"/v1/sessions/{sandbox.sandbox_id}/fork", json={"live": True}).json()
    assert forked["exact"], forked
    with Sandbox.connect(forked["session"]) as copy:
        assert copy.files.get_info("a").metadata == {"k": "v"}
        copy.run_code("echo 2 > /workspace/a", language="bash")
        assert [anyone.get(each.download_url("/mnt/data/a")).text for each in (sandbox, copy)] == ["1", "2\n"]
