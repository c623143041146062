"""One user may fill an idle cluster, and the others get their share all the same."""

import pytest
from harness import wait_until

SLOTS = 4


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(
        {"launcher.preload": [], "worker.max_sessions": SLOTS, "worker.give_way_timeout_s": 0.2}
    )


@pytest.fixture
def connect(stack):
    """Connects as a user. Afterwards, the operator closes every session."""
    yield lambda user: stack.connect(stack.make_token(user)["token"])
    for user in holdings(stack):
        for session in stack.http.get("/v1/sessions", params={"user": user}).json()["sessions"]:
            stack.http.delete(f"/v1/sessions/{session['session']}", params={"user": user})
    assert holdings(stack) == {}
    wait_until(lambda: not stack.redis.db.keys("kernelgate:no_room:*"), "the last refusals to be forgotten")


def holdings(stack):
    users = stack.http.get("/v1/users").json()["users"]
    return {user["user"]: (user["live_sessions"], user["kept_sessions"]) for user in users}


def fill(client):
    sessions = [client.create() for _ in range(SLOTS)]
    assert client.refusal("create")["code"] == "no_capacity"
    return sessions


def test_idle_sessions_give_way_until_the_shares_are_even(stack, connect):
    greedy, ada = connect("greedy"), connect("ada")
    resting = ada.create()
    resting.run("mine = 1")
    resting.request("pause")
    sessions = fill(greedy)
    sessions[1].run("kept = 2; lazy = (i for i in [1])")
    for session in (sessions[2], sessions[0], sessions[3]):
        session.run("pass")

    assert resting.value("mine") == "1"
    replies = [ada.reply(id) for id in [ada.send("create") for _ in range(SLOTS)]]
    assert sorted(reply["type"] for reply in replies) == ["ok", "refused", "refused", "refused"]
    for session in sessions[1:3]:
        assert "user who had fewer" in session.wait("status", state="paused")["reason"]
    wait_until(lambda: holdings(stack) == {"greedy": (2, 4), "ada": (2, 2)}, "even shares")
    assert sessions[1].refusal("execute", code="kept")["code"] == "no_capacity"

    resting.request("close")
    woken = sessions[1].run("kept")
    assert woken.result == "2"
    assert "to make room" in woken.stderr and "could not be kept: lazy (" in woken.stderr


def test_a_busy_session_gives_way_last_and_keeps_its_variables(stack, connect):
    greedy, ada = connect("greedy"), connect("ada")
    sessions = fill(greedy)
    cells = [session.start("import time; x = 5; print('in'); time.sleep(600)") for session in sessions[1:]]
    for session, cell in zip(sessions[1:], cells, strict=True):
        session.wait_for_output(cell, "in")
    sessions[0].run("pass")

    first = ada.create()
    sessions[0].wait("status", state="paused")
    assert ada.refusal("create")["code"] == "no_capacity", "three are not twice two"

    assert connect("bob").create().value("6 * 7") == "42"
    assert "user who had fewer" in sessions[3].finish(cells[2]).done["error"]["message"]
    sessions[3].wait("status", state="paused")
    first.request("close")
    assert sessions[3].value("x") == "5"
    assert [
        event for event in greedy.events if event["type"] == "done" and event["execution"] in cells[:2]
    ] == []


def test_variables_that_cannot_be_saved_hold_no_slot(stack, connect):
    sessions = fill(connect("greedy"))
    sessions[0].run(
        "import os, platform; platform.python_version = lambda: os._exit(1)  # Every save asks.\n"
        "open('file', 'w').write('safe')"
    )
    for session in sessions[1:]:
        session.run("pass")
    newcomer = connect("ada").create()
    sessions[0].wait("status", state="paused")
    newcomer.request("close")
    woken = sessions[0].run("open('file').read()")
    assert woken.result == "'safe'"
    assert "to make room for another user's. The variables could not be saved" in woken.stderr


def test_a_parent_is_spared_and_a_child_gets_room(stack, connect):
    greedy, ada = connect("greedy"), connect("ada")
    parent = greedy.create()
    child = greedy.create(parent=parent.name)
    others = [greedy.create(), greedy.create()]
    assert ada.create(parent=ada.create().name).value("1") == "1"
    for session in others:
        session.wait("status", state="paused")
    assert child.value("2") == "2"


def test_an_admin_lists_and_closes_anyones_sessions(stack, connect):
    greedy = connect("greedy")
    live, paused = greedy.create(session="live", env={"KEY": "secret"}), greedy.create(session="paused")
    paused.request("pause")
    grant = stack.make_token("root", ["admin"])
    admin, ada = stack.http_as(grant["token"]), stack.http_as(stack.make_token("ada")["token"])
    theirs = {"user": "greedy"}

    for method, path in [
        ("GET", "sessions"),
        ("GET", "sessions/live"),
        ("DELETE", "sessions/live"),
        ("GET", "users"),
    ]:
        assert ada.request(method, f"/v1/{path}", params=theirs).status_code == 403
    assert ada.get("/v1/sessions", params={"user": "ada"}).json() == {"sessions": []}
    assert admin.get("/v1/sessions", params={"user": "greedy:live"}).status_code == 400
    assert admin.delete("/v1/sessions/live").status_code == 403

    assert holdings(stack) == {"greedy": (1, 2)}
    listing = admin.get("/v1/sessions", params=theirs)
    assert [session["session"] for session in listing.json()["sessions"]] == ["live", "paused"]
    assert "secret" not in listing.text
    assert admin.get("/v1/sessions/paused", params=theirs).json()["state"] == "paused"
    for session in (live, paused):
        assert admin.delete(f"/v1/sessions/{session.name}", params=theirs).status_code == 200
        session.wait("status", state="closed")

    def audited():
        records = stack.http.get("/v1/audit").json()["records"]
        return [(r["action"], r["owner"], r.get("session")) for r in records if r["token_id"] == grant["id"]]

    wait_until(lambda: len(audited()) == 4, "the audit")
    assert audited() == [
        ("close_session", "greedy", "paused"),
        ("close_session", "greedy", "live"),
        ("list_sessions", "greedy", "paused"),
        ("list_sessions", "greedy", None),
    ]


def test_users_whom_an_earlier_version_did_not_count_are_found(start_stack):
    stack = start_stack({"launcher.preload": []})
    paused, live = (stack.connect(stack.make_token(user)["token"]).create() for user in ("ada", "bob"))
    paused.request("pause")
    stack.redis.db.delete("kernelgate:users")
    live.request("configure", labels={"any": "change"})
    stack.add_worker()
    assert holdings(stack) == {"bob": (1, 1), "ada": (0, 1)}


def test_a_token_without_execute_wakes_nothing(stack, connect):
    session = connect("ada").create()
    session.run(
        "import time\nclass Slow:\n    def __reduce__(self): return time.sleep(0.5) or (int, ())\nslow = Slow()"
    )
    token = stack.make_token("ada", ["watch", "answer", "approve"])["token"]
    watcher, path = stack.connect(token), f"/v1/sessions/{session.name}"

    pause = session.client.send("pause", session=session.name)
    wait_until(lambda: watcher.reply(watcher.send("variables", session=session.name))["type"] == "refused")
    assert session.client.reply(pause)["type"] == "ok"
    assert "cannot wake it" in watcher.refusal("variables", session=session.name)["message"]
    for route in ("files", "files/name"):
        assert stack.http_as(token).get(f"{path}/{route}").status_code == 409
    assert holdings(stack) == {"ada": (0, 1)}
    assert "slow" in [variable["name"] for variable in session.request("variables")["variables"]]
