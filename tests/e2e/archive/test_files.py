"""The archive itself, made from state folders that the tests lay out by hand."""

import errno
import gzip
import io
import json
import os
import shutil
import signal
import socket
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest
from e2e.archive.steps import OTHER_USER, SlowBackup, command, describe, succeed
from harness import BINARY, KERNEL_PYTHON, wait_until
from harness.process import Process, clean_environment


@pytest.fixture
def state(folder):
    (folder / "state/workspaces/ada/study").mkdir(parents=True)
    (folder / "state/token").write_text("abc")
    return folder / "state"


@pytest.fixture
def study(state):
    return state / "workspaces/ada/study"


@pytest.fixture
def archive(folder, state, study):
    (study / "noise").write_bytes(os.urandom(2_000_000))
    succeed("backup", "--state-dir", state, folder / "backup.tar.gz")
    return folder / "backup.tar.gz"


def handmade(*entries, version=1):
    """A tar.gz that begins and ends like a backup. An entry is a name, or a name and a link's target."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as tar:
        for name, *target in [["kernelgate-backup.json"], *entries, ["notes.txt"]]:
            info, text = tarfile.TarInfo(name), json.dumps({"format": version}).encode()
            if target:
                info.type, info.linkname = tarfile.SYMTYPE, str(target[0])
            info.size = 0 if target else len(text)
            tar.addfile(info, io.BytesIO(text))
    return data.getvalue()


@pytest.mark.parametrize("user", [None, OTHER_USER], ids=["as it is", "as an ordinary user"])
def test_odd_files_are_kept_and_no_link_is_followed(folder, state, study, user):
    (folder / "outside").mkdir()
    (folder / "outside/secret").write_text("not ours to copy")
    (study / "to folder").symlink_to(folder / "outside")
    (study / "to nowhere").symlink_to(os.fsdecode(b"../\xfe" + b"n" * 200))
    (study.parent / "linked").symlink_to(folder / "outside")
    holes = os.fsdecode(b"-\xff\n" + "é".encode() * 120)
    with (study / holes).open("w") as file:
        file.seek(10**9)
        file.write("end")
    with (study / "only a hole").open("w") as file:
        file.truncate(10**9)
    (study / "shut/deep").mkdir(parents=True)
    (study / "shut/deep/closed").write_text("private")
    os.link(study / "shut/deep/closed", study / "twin")
    (study / "tagged").touch()
    tags = {"user.e2b.topic": b"tea", "user.größe=1%": b"\0\n", "user.empty": b""}
    for name, value in tags.items():
        os.setxattr(study / "tagged", name, value)
    os.mkfifo(study / "pipe")
    for name, mode in {"twin": 0, "tagged": 0o555, "shut/deep": 0o1500, "shut": 0}.items():
        (study / name).chmod(mode)
    (state / "python").mkdir()
    (state / "trial.lock").touch()
    (state / "my notes").write_text("the operator's")
    (state / "folder-0123456789ab/workspaces").mkdir(parents=True)
    (state / "folder-0123456789ab/token").write_text("nested")
    if user:
        subprocess.run(["chown", "-Rh", f"{user}:{user}", state], check=True)
    before = describe(state / "workspaces")

    archive, new = state / "inside.tar.gz", folder / "far/away"
    for _ in range(2):  # The second must not take the first along.
        said = succeed("backup", "--state-dir", state, archive, user=user).stderr
    assert said == f"  {study.parent}/linked is kept as a link. What is in {folder}/outside is left out.\n"
    assert b"not ours to copy" not in gzip.decompress(archive.read_bytes())
    succeed("restore", "--state-dir", new, archive, user=user)
    assert describe(new / "workspaces") == describe(state / "workspaces") == before
    assert sorted(os.listdir(new)) == [
        "folder-0123456789ab",
        "last-settings.json",
        "my notes",
        "token",
        "workspaces",
    ]
    assert (new / "folder-0123456789ab/token").read_text() == "nested"
    assert (new / "token").stat().st_uid == new.stat().st_uid
    study = new / "workspaces/ada/study"
    assert study.stat().st_uid != 0
    assert {name: os.getxattr(study / "tagged", name) for name in os.listxattr(study / "tagged")} == tags
    assert (study / holes).stat().st_blocks < 1000 > (study / "only a hole").stat().st_blocks
    with (study / holes).open("rb") as file:
        file.seek(10**9 - 1)
        assert file.read() == b"\0end"
    (study / "shut").chmod(0o700)
    (study / "twin").chmod(0o600)
    assert (study / "shut/deep/closed").read_text() == "private"


def test_one_files_attributes_cannot_spoil_the_backup(folder):
    # ext4 has room for only 4 kB of them. XFS and btrfs are like tmpfs, which has them since Linux 6.6.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as state:
        (Path(state) / "workspaces").mkdir()
        heavy = Path(state) / "workspaces/heavy"
        heavy.write_text("kept")
        try:
            for number in range(20):
                os.setxattr(heavy, f"user.{number}", bytes(65000))
        except OSError as error:
            assert error.errno == errno.ENOTSUP
        said = succeed("backup", "--state-dir", state, folder / "backup.tar.gz").stderr
        assert (f"{heavy} has more than 256 kB of attributes" in said) == bool(os.listxattr(heavy))
        Path(state).chmod(0o755)
        succeed("restore", "--state-dir", f"{state}/new", folder / "backup.tar.gz")
        assert (Path(state) / "new/workspaces/heavy").read_text() == "kept"


def test_what_changes_or_is_left_out_is_named(folder, state, study):
    values = {"store.url": "s3://bucket/kg", "workspaces.folder": "/srv/thesis"}
    (state / "last-settings.json").write_text(json.dumps({"values": values, "secrets": ["redis.url"]}))
    growing = study / "growing\x1b[2J"
    growing.write_bytes(os.urandom(4_000_000))
    study.joinpath(*"d" * 130).mkdir(parents=True)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(study / "socket"))
    with SlowBackup(state) as backup:
        with growing.open("a") as file:
            file.write("more")
        status, said = backup.finish(folder / "backup.tar.gz")
    assert status == 74 and "but not all of it" in said
    for news in [
        r"study/growing\x1b[2J changed while it was copied",
        "d/d is left out: it is nested too deeply",
        "study/socket is a socket or a device, and is left out",
        "The store s3://bucket/kg is left out",
        "The Redis of --redis is left out",
        "The folder /srv/thesis, which is served as the workspace `default`, is left out",
    ]:
        assert news in said
    restored = succeed("restore", "--state-dir", folder / "new", folder / "backup.tar.gz")
    assert said.rpartition("Backed up")[0] in restored.stderr
    assert (folder / "new/workspaces/ada/study" / growing.name).stat().st_size == 4_000_000


def test_a_client_that_starts_its_own_up_does_not_narrow_the_next_backup(folder, state):
    (folder / "spaces/ada/study").mkdir(parents=True)
    values = {"workspaces.dir": str(folder / "spaces")}
    (state / "last-settings.json").write_text(json.dumps({"values": values, "secrets": []}))
    (folder / "spaces/ada/study/thesis").touch()
    shutil.rmtree(state / "workspaces")
    succeed("status", "--state-dir", state, "--python", KERNEL_PYTHON)
    succeed("backup", "--state-dir", state, folder / "backup.tar.gz")
    with tarfile.open(folder / "backup.tar.gz") as tar:
        assert "state/workspaces/ada/study/thesis" in tar.getnames()


def test_a_bad_archive_is_refused_by_name_and_changes_nothing(folder, archive):
    whole, middle = archive.read_bytes(), archive.stat().st_size // 2
    (folder / "empty").mkdir(mode=0o700)
    for data, why in [
        (whole[:middle], "is truncated"),
        (whole[:20], "is truncated"),
        (whole[:-1], "is truncated"),
        (whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :], "is damaged"),
        (whole[:30] + bytes(30) + whole[60:], "is damaged"),
        (b"", "is not a backup"),
        (b"some text", "is not a backup"),
        (gzip.compress(b"some text"), "is not a backup"),
        (subprocess.check_output(["tar", "-cz", "-C", folder / "state", "token"]), "is not a backup"),
        (handmade(["state/../../escaped"]), "is not a backup"),
        (handmade([f"{folder}/escaped"]), "is not a backup"),
        (handmade(["state/token"], version=2), "is from a newer kernelgate: it has format 2"),
    ]:
        archive.write_bytes(data)
        for target in folder / "empty", folder / "not/there":
            refusal = command("restore", "--state-dir", target, archive)
            assert refusal.returncode == 64 and f"{archive} {why}" in refusal.stderr, why
        assert sorted(os.listdir(folder)) == ["backup.tar.gz", "empty", "state"]
        assert os.listdir(folder / "empty") == [] and (folder / "empty").stat().st_mode & 0o777 == 0o700


def test_a_restore_writes_through_no_link(folder):
    (folder / "made.tar.gz").write_bytes(handmade(["state/link", folder], ["state/link/escaped"]))
    ran = command("restore", "--state-dir", folder / "new", folder / "made.tar.gz")
    assert ran.returncode == 74 and "link/escaped could not be made" in ran.stderr
    assert not (folder / "escaped").exists()


def test_the_wrong_folder_is_refused(folder, state, archive):
    before = describe(state)
    refusal = command("restore", "--state-dir", state, archive)
    assert refusal.returncode == 64 and f"{state} already holds something (token, and more)" in refusal.stderr
    assert describe(state) == before
    for source, target, why in [
        (folder, folder / "x", "holds no data of `up`"),
        (folder / "missing", folder / "x", "Cannot read the state folder"),
        (state, folder, "is not a plain file"),
        (state, folder / "missing/x", "No such file or directory"),
    ]:
        refusal = command("backup", "--state-dir", source, target)
        assert refusal.returncode != 0 and why in refusal.stderr
    assert sorted(os.listdir(folder)) == ["backup.tar.gz", "state"]


def test_a_failed_write_leaves_the_last_backup_and_nothing_else(folder, state, archive):
    before, limit = archive.read_bytes(), ["prlimit", "--fsize=1000000"]
    failed = command("backup", "--state-dir", state, archive, prefix=limit)
    assert failed.returncode == 1 and "File too large. No backup was made." in failed.stderr
    failed = command("restore", "--state-dir", folder / "new", archive, prefix=limit)
    assert failed.returncode == 1 and "File too large. Nothing was changed." in failed.stderr
    assert archive.read_bytes() == before and sorted(os.listdir(folder)) == ["backup.tar.gz", "state"]


@pytest.mark.full
def test_a_full_disk_is_named(folder, state, archive):
    small = folder / "small"
    small.mkdir()
    run = '"$@"' if os.geteuid() == 0 else 'unshare --map-user=1000 --map-group=1000 "$@"'
    script = f'mount -t tmpfs -o size=1m,mode=777 tmpfs "$0" && {run}; echo $?; ls -A "$0"'
    prefix = ["unshare", *(["--map-root-user"] if os.geteuid() else []), "--mount", "sh", "-c", script, small]
    for words in (
        ["backup", "--state-dir", state, small / "x"],
        ["restore", "--state-dir", small / "x", archive],
    ):
        ran = command(*words, prefix=prefix)
        assert ran.stdout == "1\n" and "The disk is too full" in ran.stderr


def test_up_waits_for_a_backup_and_refuses_an_unfinished_restore(folder, state, archive):
    (folder / "new").mkdir()
    with SlowBackup(state):
        up = Process(
            [BINARY, "up", "--state-dir", state, "--listen", "127.0.0.1:0"], folder / "up.log"
        ).start()
        try:
            up.wait_for_log("Waiting for the backup or restore")
        finally:
            up.kill()

    restore = [BINARY, "restore", "--state-dir", folder / "new", "-"]
    for number in signal.SIGTERM, signal.SIGKILL:
        with subprocess.Popen(
            restore, stdin=subprocess.PIPE, env=clean_environment(), start_new_session=True
        ) as ran:
            ran.stdin.write(archive.read_bytes()[:1_500_000])
            ran.stdin.flush()
            wait_until((folder / "new/unfinished-restore/workspaces").exists, "the unpacking")
            os.killpg(ran.pid, number)
        assert os.listdir(folder / "new") == ([] if number == signal.SIGTERM else ["unfinished-restore"])
    refusal = command("up", "--state-dir", folder / "new", "--listen", "127.0.0.1:0")
    assert refusal.returncode == 78 and "did not finish" in refusal.stderr
    succeed("restore", "--state-dir", folder / "new", archive)
    assert (folder / "new/token").read_text() == "abc"
