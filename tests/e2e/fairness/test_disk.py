"""One user, or something outside, fills a small disk that `up` has to itself, while another user keeps working."""

import contextlib
import errno
import os
from pathlib import Path

import pytest
from harness import Up, wait_until

MB = 1_000_000
FILL = """
import itertools, os
os.makedirs('heap', exist_ok=True)
with open(f'heap/{len(os.listdir("heap"))}', 'wb', buffering=0) as file:
    for _ in itertools.count():
        try: file.write(bytes(100_000))
        except OSError: pass
"""
WRITE = "open('note', 'wb', buffering=0).write(bytes(100_000)), kept"


@pytest.fixture
def up(request):
    """Its state is on 160 MB of tmpfs, which only its own namespaces have. `disk` leads there from outside."""
    up = Up({"launcher.preload": [], "launcher.spares": 0, **getattr(request, "param", {})})
    mount = 'mount -t tmpfs -o size=160m tmpfs "$0" && exec unshare --map-user=1000 --map-group=1000 "$@"'
    up.state_dir.mkdir()
    up.command[:0] = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, str(up.state_dir)]
    with contextlib.closing(up):
        up.start()
        up.disk = Path(f"/proc/{up.pid}/root{up.state_dir}")
        yield up


def session_of(up, user):
    token = up.make_token(user)["token"]
    session = up.connect(token).create()
    session.http, session.files = up.http_as(token), f"/v1/sessions/{session.name}/files"
    session.value("kept = 42")
    return session


def free_bytes(up):
    disk = os.statvfs(up.disk)
    return disk.f_bavail * disk.f_frsize


def fill_from_outside(up):
    """Also takes whatever the worker gives up."""

    def is_all_taken():
        reserve_is_gone = "of which 0 MB are left" in up.log
        with (up.disk / "outside").open("ab", buffering=0) as file, pytest.raises(OSError) as raised:
            while True:
                file.write(bytes(MB))
        assert raised.value.errno == errno.ENOSPC
        return reserve_is_gone

    wait_until(is_all_taken, "the reserve to be used up")


def fill_until_stopped(up, session):
    outcome = session.run(FILL)
    assert "disk is full, and this session was writing the most" in outcome.done["error"]["message"]
    wait_until(lambda: free_bytes(up) > 2 * MB, "a part of the reserve")


def test_the_writer_who_takes_the_most_is_stopped_and_the_others_go_on(up):
    greedy, other = session_of(up, "greedy"), session_of(up, "other")
    # The bystander is writing too, and is in a cell throughout.
    cell = other.start("open('work', 'wb').write(bytes(1_000_000)); input(); kept")
    other.wait("ask_user", execution=cell)
    fill_until_stopped(up, greedy)
    assert other.finish(cell, [""]).result == "42"
    assert other.value(WRITE) == "(100000, 42)"
    assert greedy.value("kept") == "42"

    fill_until_stopped(up, greedy)
    assert "filled the worker's disk 2 times" in greedy.run(FILL).done["error"]["message"]
    assert "filled the worker's disk" in greedy.http.put(f"{greedy.files}/more", content=b"x").text
    assert other.value(WRITE) == "(100000, 42)"
    other.http.put(f"{other.files}/small", content=bytes(100_000)).raise_for_status()
    assert session_of(up, "newcomer").value(WRITE) == "(100000, 42)"

    greedy.http.delete(f"{greedy.files}/heap").raise_for_status()
    assert greedy.value(WRITE) == "(100000, 42)"
    assert "memory alone" not in up.log


def test_a_modest_write_that_tips_the_disk_over_is_not_blamed(up):
    other = session_of(up, "other")
    (up.disk / "outside").write_bytes(bytes(free_bytes(up) - 3 * MB))
    cell = other.start("open('work', 'wb').write(bytes(2_000_000)); input(); kept")
    up.wait_for_log("gave up a part of the reserve")
    assert other.finish(cell, [""]).result == "42"
    assert "stopped" not in up.log


def test_uploads_installs_and_checkpoints_leave_room_for_the_others(up):
    greedy, other = session_of(up, "greedy"), session_of(up, "other")
    greedy.value(
        f"import os; os.posix_fallocate(os.open('big', os.O_CREAT | os.O_WRONLY), 0, {free_bytes(up) - 6 * MB})"
    )
    # Each of these would fit, but only just.
    reply = greedy.http.put(f"{greedy.files}/more", content=bytes(4 * MB))
    assert reply.status_code == 413 and "the disk is full" in reply.text
    refusal = greedy.run("1", dependencies=["sample"]).done["error"]["message"]
    assert "cannot install: the worker's disk is full" in refusal
    saver = session_of(up, "greedy")
    saver.value("import os; data = os.urandom(4_000_000)")
    assert "No space left" in saver.refusal("pause")["message"]
    assert saver.value("len(data)") == "4000000"
    assert other.value(WRITE) == "(100000, 42)"
    assert "gave up" not in up.log


def test_a_disk_that_is_filled_from_outside_stops_no_request(up):
    first, second = session_of(up, "first"), session_of(up, "second")
    for session in (first, second):
        session.value("open('note', 'w').close()")
    fill_from_outside(up)
    assert second.value("print('x' * 500_000); kept") == "42"
    first.http.delete(f"{first.files}/note").raise_for_status()
    first.request("close")
    assert "stopped" not in up.log and "memory alone" not in up.log

    # Now Redis uses up what was set aside for it.
    second.start("for _ in range(60): print('x' * 100_000)")
    up.wait_for_log("in memory alone")
    second.http.delete(f"{second.files}/note").raise_for_status()
    second.request("close")

    token = up.make_token("meanwhile")["id"]
    (up.disk / "outside").unlink()
    up.wait_for_log("Redis saves its data again")

    def is_saved():
        with contextlib.suppress(FileNotFoundError):
            return any(
                token.encode() in path.read_bytes() for path in up.disk.glob("redis/appendonlydir/app*.rdb")
            )

    wait_until(is_saved, "what Redis had only in memory")


@pytest.mark.parametrize("up", [{"sandbox.tier": "landlock"}], indirect=True)
def test_a_program_that_fills_the_disk_gets_an_error_and_no_verdict(up):
    for code in (FILL, "open('big', 'wb').write(bytes(200 * 10**6))"):
        error = up.http.post("/v1/run", json={"code": code, "timeout_s": 5}).json()["error"]
        assert error["code"] == "unavailable" and "short of disk" in error["message"]
    [result] = up.http.post("/v1/run", json={"code": "open('note', 'wb').write(bytes(10**7))"}).json()[
        "results"
    ]
    assert result["exit_code"] == 0
