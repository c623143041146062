"""A backup of a real `up`, restored where there was nothing."""

import json
import re
import shutil
import subprocess
import tarfile
import time

import httpx
import redis
from e2e.archive.steps import LIGHT, OTHER_USER, SlowBackup, command, succeed
from e2e.folders.steps import kill_everything
from e2e.fork.steps import BULK, live_copy
from e2e.mcp.wire import MODERN, Wire, text_of
from harness import offer_packages, remove_folder, wait_until

NOTEBOOK = json.dumps({"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": []}).encode()
WORK = r"""
import os, iniconfig
total = 42
open(b'odd \xff\n', 'w').write('odd')
open('closed', 'w').write('private'); os.chmod('closed', 0)
os.symlink('/etc/passwd', 'link')
with open('holes', 'w') as file: file.seek(10**8); file.write('end')
del file
"""
CHECK = r"""
import iniconfig
(total, open(b'odd \xff\n').read(), os.stat('closed').st_mode & 0o777, os.readlink('link'),
 os.stat('holes').st_size, os.stat('holes').st_blocks < 1000)
"""
CHECKED = "(42, 'odd', 0, '/etc/passwd', 100000003, True)"
BUSY = """
total = 0
open('begun', 'w').write('by the running cell')
print('under way', flush=True)
while not os.path.exists('go'): __import__('time').sleep(0.02)
"""


def tools_for(up, token):
    up.gateways = [up]
    return Wire(up, MODERN, token)


def audited(up):
    return [record.get("execution") for record in up.http.get("/v1/audit").json()["records"]]


def test_all_comes_back_on_an_empty_machine_from_a_backup_made_while_cells_ran(start_up, restore_up, folder):
    secret = {"store.s3_secret_key": "not-for-backups"}
    up = start_up(
        LIGHT | offer_packages("iniconfig") | secret | {"worker.name": "old", "quota.live_sessions": 17}
    )
    token, revoked = up.make_token("ada")["token"], up.make_token("ada")
    up.http.delete(f"/v1/tokens/{revoked['id']}").raise_for_status()
    http, client, tools = up.http_as(token), up.connect(token), tools_for(up, token)
    tools.ok("save_memory", content="The kettle is blue.")
    http.put("/v1/notebooks/n", params={"name": "Größe"}, content=NOTEBOOK).raise_for_status()
    http.put("/v1/workspaces/study/files/data.csv", content="1,2").raise_for_status()
    paused, idle, busy = [
        client.create(session=name, dependencies=["iniconfig"]) for name in ("paused", "idle", "busy")
    ]
    for session in paused, idle, busy:
        assert session.run(WORK, id="work").status == "ok"
    paused.request("pause")
    idle.value("rows = (n for n in range(9)); next(rows)")
    client.create(session="child", parent="idle")
    busy.start(BUSY, id="long")
    busy.wait_for_output("long", "under way")
    wait_until(lambda: "work" in audited(up), "the audit")

    archive = folder / "all.tar.gz"
    said = succeed("backup", "--state-dir", up.state_dir, archive).stderr
    assert "The session busy of ada was running the cell long." in said
    assert "The session idle of ada could not save `rows`" in said
    assert "The secret setting store.s3_secret_key is left out." in said
    assert archive.stat().st_mode & 0o777 == 0o600
    assert b"not-for-backups" not in subprocess.check_output(["gzip", "-dc", archive])
    http.put("/v1/sessions/busy/files/go", content="").raise_for_status()
    assert busy.finish("long").status == "ok"
    outcome = idle.run("next(rows)")
    assert (outcome.result, outcome.stderr) == ("1", "")
    assert up.stop() == 0
    shutil.rmtree(up.state_dir)

    new = restore_up(archive, settings={"worker.name": "new"}, user=OTHER_USER)
    assert "wake when they are used: 3." in new.restored.stdout and "lost" not in new.restored.stdout
    assert "was running the cell long" in new.restored.stderr
    assert "quota.live_sessions = 17\n" in (new.state_dir / "restored.toml").read_text()
    assert new.token == up.token
    assert [worker["name"] for worker in new.http.get("/v1/workers").json()["workers"]] == ["new"]
    assert new.http_as(revoked["token"]).get("/v1/me").status_code == 401
    assert "work" in audited(new)
    http, client = new.http_as(token), new.connect(token)
    assert "The kettle is blue." in text_of(tools_for(new, token).call("recall_memory", keyword="kettle"))
    assert http.get("/v1/notebooks/n").content == NOTEBOOK
    assert http.get("/v1/workspaces/study/files/data.csv").text == "1,2"
    states = {session["session"]: session["state"] for session in http.get("/v1/sessions").json()["sessions"]}
    assert states == {"paused": "paused", "idle": "paused", "busy": "paused"}
    assert client.attach("paused").value(CHECK) == CHECKED
    idle = client.attach("idle")
    woken = idle.run(CHECK)
    assert woken.result == CHECKED and "worker" not in woken.stderr
    assert "restored from a backup" in woken.stderr and "could not be kept: rows" in woken.stderr
    idle.request("pause")
    assert idle.run("1").stderr == ""
    busy = client.attach("busy", after=0)
    cut_short = busy.finish("long")
    assert (cut_short.status, cut_short.stdout) == ("lost", "under way\n")
    woken = busy.run(CHECK)
    assert woken.result == CHECKED and "so run it again: long." in woken.stderr
    assert busy.value("open('begun').read()") == "'by the running cell'"


def test_checkpoints_stay_until_they_are_copied_and_outlive_their_time(start_up, restore_up, folder):
    brief = {"bus.paused_ttl_s": 0.2, "store.sweep_interval_s": 0.1}
    # The backup asks for the saves, even where none are made unasked.
    up = start_up(LIGHT | brief | {"store.checkpoint_interval_s": 0, "store.max_variables_mb": 5})
    client, store, archive = up.connect(), up.state_dir / "store", folder / "held.tar.gz"
    sessions = [client.create(session=name) for name in ("one", "two")]
    sums = [session.value("import os; data = os.urandom(2_000_000); sum(data)") for session in sessions]
    client.create(session="huge").value("open('note', 'w').write('kept'); data = b'x' * 9_000_000")

    with SlowBackup(up.state_dir) as backup:
        assert "Another backup is under way" in command("backup", "--state-dir", up.state_dir, archive).stderr
        pools = set(store.iterdir())
        for session in sessions:
            session.request("close")
        with redis.Redis(unix_socket_path=str(up.state_dir / "redis/redis.sock")) as records:
            wait_until(lambda: not records.exists("kernelgate:discards"), "the worker to take the deletions")
        assert sessions[0].client.create().value("1") == "1"
        assert pools <= set(store.iterdir())
        status, said = backup.finish(archive)
    assert status == 74 and "The session huge of operator could not be saved" in said
    wait_until(lambda: len(pools & set(store.iterdir())) <= 1, "the closed sessions' checkpoints to go")

    client.create().value("import os; data = os.urandom(2_000_000)")
    with SlowBackup(up.state_dir) as backup:
        kill_everything(up)
        status, said = backup.finish(folder / "cut.tar.gz")
    assert status == 1 and "The worker stopped during the backup" in said
    assert "is truncated" in command("restore", "--state-dir", folder / "no", folder / "cut.tar.gz").stderr

    with tarfile.open(archive) as tar:
        ends = [int(end) for end in re.findall(r"(?:pieces|until)-(\d{11})", " ".join(tar.getnames()))]
    wait_until(lambda: time.time() > max(ends), "the checkpoints' time to run out")
    new = restore_up(archive, "--set", "bus.paused_ttl_s=3600")
    for _ in "a sweep", "and one that began after it":
        decoy = new.state_dir / "store" / f"pieces-{1:011}-{0:020}"
        decoy.mkdir()
        wait_until(lambda decoy=decoy: not decoy.exists(), "a sweep")
    client = new.connect()
    assert [client.attach(name).value("sum(data)") for name in ("one", "two")] == sums
    assert client.attach("huge").value("open('note').read()") == "'kept'"


def test_a_backup_after_a_kill_has_the_folders_and_sessions_get_their_time_again(
    start_up, restore_up, folder
):
    up = start_up(
        LIGHT
        | {
            "workspaces.dir": folder / "spaces",
            "store.url": f"file://{folder}/store",
            "auth.token": "given-by-hand",
            "auth.user_header": "X-Forwarded-Email",
            "auth.trusted_proxies": ["127.0.0.1"],
            "auth.proxy_secret": "5ec2e7" * 8,
        }
    )
    client, archive = up.connect(), folder / "stopped.tar.gz"
    up.http.put("/v1/workspaces/study/files/data.csv", content="1,2").raise_for_status()
    old, original = client.create(session="old"), client.create(session="original")
    old.value("total = 42")
    old.request("pause")
    original.value(
        f"import os; {BULK}; open('gone', 'w').close(); os.mkdir('box'); open('box/old', 'w').close()"
    )
    copy = live_copy(original)
    copy.value(
        "os.remove('gone'); os.remove('box/old'); os.rmdir('box'); os.mkdir('box'); open('own', 'w').close()"
    )
    kill_everything(up)
    assert "given-by-hand" not in (up.state_dir / "last-settings.json").read_text()
    (up.state_dir / "token").write_text("replaced-long-ago")
    (folder / "spaces").chmod(0o755)
    words = [b"ZADD", b"kernelgate:expiry", b"1", b"operator:old"]
    with max((up.state_dir / "redis/appendonlydir").glob("*.incr.aof")).open("ab") as changes:
        changes.write(b"*4\r\n" + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words))

    succeed("backup", "--state-dir", up.state_dir, archive)
    for gone in up.state_dir, folder / "spaces", folder / "store":
        remove_folder(gone)
        assert not gone.exists()

    new = restore_up(archive)
    assert "leave workspaces.dir unset" in new.restored.stderr
    assert (new.state_dir / "workspaces").stat().st_mode & 0o777 == 0o700
    assert "The secret setting auth.token is left out." in new.restored.stderr
    assert b"given-by-hand" not in subprocess.check_output(["gzip", "-dc", archive])
    assert new.token not in ("given-by-hand", "replaced-long-ago")
    assert "Sign-on is off until" in new.restored.stderr
    assert (
        httpx.get(
            f"{new.url}/v1/me", headers={"X-Forwarded-Email": "ada@example.org"}, trust_env=False
        ).status_code
        == 401
    )
    assert new.http.get("/v1/workspaces/study/files/data.csv").text == "1,2"
    client = new.connect()
    assert client.attach("old").value("total") == "42"
    look = "import os; sorted(os.listdir()), os.listdir('box'), os.path.getsize('bulk')"
    assert client.attach(copy.name).value(look) == "(['box', 'bulk', 'own'], [], 5000000)"
    assert client.attach("original").value(look) == "(['box', 'bulk', 'gone'], ['old'], 5000000)"
    refusal = command("restore", "--state-dir", new.state_dir, archive)
    assert refusal.returncode == 64 and "kernelgate is up with the state folder" in refusal.stderr
    assert client.attach("old").value("total") == "42"
