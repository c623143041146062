"""Going back to before a cell, or to a mark."""

import pytest
from harness import new_id, wait_until

CRASH = "import os; os._exit(1)"


@pytest.fixture
def create(client):
    sessions = []

    def create(**options):
        sessions.append(client.create(**options))
        return sessions[-1]

    yield create
    for session in sessions:
        session.request("close")


def run_all(session, cells):
    """As Run all does: every cell is queued before the first has ended."""
    ids = [session.start(cell) for cell in cells]
    return ids, [session.finish(id) for id in ids][-1]


def test_a_rewind_brings_back_what_no_pickle_could(create):
    session = create(history=3)
    session.value(
        "import decimal, random, sqlite3, sys\n"
        "rows = (n for n in range(9)); next(rows); random.seed(1)\n"
        "db = sqlite3.connect(':memory:'); db.execute('create table t as select 1 as v')\n"
        "open('lines', 'w').write('a\\nb\\nc\\n'); lines = open('lines', 'rb', 0); lines.readline()"
    )
    look = (
        "next(rows), random.random(), db.execute('select v from t').fetchall(), lines.readline(), "
        "'wave' in sys.modules, decimal.getcontext().prec"
    )
    first = session.run(look)
    spoiler = session.start("import wave; decimal.getcontext().prec = 3; db.execute('drop table t')")
    session.finish(spoiler)

    reply = session.request("rewind", before=first.done["execution"])
    assert reply["undone"] == [first.done["execution"], spoiler]
    assert (reply["exact"], reply["skipped"]) == (True, [])
    event = session.wait("rewound")
    assert event["undone"] == reply["undone"] and event["by"] == session.wait("queued")["by"]
    for _ in range(3):
        assert session.value(look) == first.result
        assert len(session.request("rewind")["undone"]) == 1


def test_the_first_cell_can_be_undone_and_no_more(create):
    session = create(history=2)
    session.value("x = 1")
    session.request("rewind")
    assert session.refusal("rewind")["code"] == "conflict"
    assert session.value("'x' in globals()") == "False"


def test_history_keeps_that_many_cells_and_says_which(create):
    session = create(history=3)
    assert session.info["history"] == 3
    ids, last = run_all(session, [f"x = {n}" for n in range(6)])
    assert last.done["undoable"] == ids[3:]
    quiet = session.run("y = 1", silent=True).done
    assert session.request("points")["undoable"] == quiet["undoable"] == ids[3:]
    for gone in (ids[2], "never-ran"):
        assert session.refusal("rewind", before=gone)["code"] == "conflict"
    assert not [event for event in session.events if event["type"] == "rewound"]

    reply = session.request("rewind")
    assert reply["undone"] == [ids[5], quiet["execution"]] and reply["undoable"] == ids[3:5]
    assert session.value("x") == "4"


def test_a_crash_at_the_end_of_run_all_costs_one_cell(create):
    session = create(history=2)
    ids, last = run_all(session, [*(f"x = {n}" for n in range(60)), CRASH])
    assert last.done["variables"] == "rolled_back" and "undone" not in last.done
    assert session.request("rewind")["undone"] == [ids[59]]
    assert session.value("x") == "58"


def test_without_a_history_only_marks_can_be_gone_back_to(create):
    session = create()
    assert "undoable" not in session.run("x = 1").done
    refusal = session.refusal("rewind")
    assert refusal["code"] == "conflict" and "`history`" in refusal["hint"]
    session.request("mark", mark="one")
    ids, _ = run_all(session, ["x += 1"] * 40)
    assert session.request("rewind", mark="one")["undone"] == ids
    assert session.value("x") == "1"


def test_marks_work_without_recovery_and_end_with_the_kernel(create):
    session = create(recovery=False)
    for _ in range(2):
        session.value("x = 1")
        session.request("mark", mark="one")
        session.value("x = 2")
        session.request("rewind", mark="one")
        assert session.value("x") == "1"
    assert session.run(CRASH).done["variables"] == "lost"
    assert "rewind to: one." in session.run("1").stderr


def test_a_mark_is_reached_from_a_sibling_and_outlasts_a_crash(create):
    session = create()
    session.value("path = []")
    session.request("mark", mark="root")
    left = session.run("path.append('left')").done["execution"]
    session.request("mark", mark="left")
    session.request("rewind", mark="root")
    assert session.run(CRASH).done["variables"] == "rolled_back"
    session.request("rewind", mark="root")
    right = session.run("path.append('right')").done["execution"]
    reply = session.request("rewind", mark="left")
    assert (reply["undone"], reply["restored"]) == ([right], [left])
    assert session.value("path") == "['left']"


def test_files_go_back_only_when_asked_for(create):
    session = create()
    session.value(
        "import os, sqlite3; db = sqlite3.connect('db', isolation_level=None)\n"
        "db.execute('create table t as select 1 as v'); open('kept', 'w').write('old')"
    )
    assert session.request("mark", mark="m")["files"]
    session.value("db.execute('insert into t values (2)'); os.remove('kept'); os.makedirs('new/deep')")
    session.request("rewind", mark="m")
    assert session.value("sorted(os.listdir())") == "['db', 'new']"
    reply = session.request("rewind", mark="m", files=True)
    assert reply["files"] and reply["skipped"] == []
    assert session.value("sorted(os.listdir()), open('kept').read()") == "(['db', 'kept'], 'old')"
    assert session.value("db.execute('select v from t').fetchall()") == "[(1,)]"


def test_a_workspace_is_never_rewound_and_the_reply_says_so(create):
    session = create(workspace=new_id())
    marked = session.request("mark", mark="m")
    assert not marked["files"] and "workspace" in marked["message"]
    session.value("x = open('shared', 'w').write('new')")
    assert session.request("rewind", mark="m", files=True)["skipped"] == [
        {"name": ".", "reason": marked["message"]}
    ]
    assert session.value("open('shared').read(), 'x' in globals()") == "('new', False)"


def test_processes_of_undone_cells_end_and_lost_threads_are_named(create):
    session = create(history=2)
    session.value(
        "import os, subprocess, threading\nolder = subprocess.Popen(['sleep', '600'])\n"
        "threading.Thread(target=threading.Event().wait, name='poller', daemon=True).start()"
    )
    session.request("mark", mark="m")
    # Popen returns a moment before its process has the program's name.
    newer = session.value(
        "newer = subprocess.Popen(['sleep', '600']).pid\n"
        "while not open(f'/proc/{newer}/cmdline').read().startswith('sleep'): pass\nnewer"
    )
    session.value(
        "import multiprocessing, time; named = multiprocessing.Event()\n"
        "def work(): open('/proc/self/comm', 'wb', 0).write(b'forked'); named.set(); time.sleep(600)\n"
        "multiprocessing.Process(target=work).start(); named.wait()"
    )
    skipped = {entry["name"]: entry["reason"] for entry in session.request("rewind", mark="m")["skipped"]}
    assert set(skipped) == {"thread poller", "process sleep", "process forked"}
    assert "killed" in skipped["process sleep"]
    wait_until(lambda: session.value(f"os.path.exists('/proc/{newer}')") == "False")
    assert session.value("older.poll() is None") == "True"


def test_a_mark_has_what_a_thread_did_after_the_last_cell(create, stack):
    session = create()
    session.value(
        "import os, threading, time; done = []\n"
        "def work():\n"
        "    while not os.path.exists('go'): time.sleep(0.01)\n"
        "    done.append(1); print('worked')\n"
        "threading.Thread(target=work).start()"
    )
    session.request("mark", mark="early")
    stack.http.put(f"/v1/sessions/{session.name}/files/go", content=b"").raise_for_status()
    session.wait("stream", lambda event: "worked" in event["text"])
    session.request("mark", mark="late")
    for mark, done in (("early", "[]"), ("late", "[1]")):
        session.request("rewind", mark=mark)
        assert session.value("done") == done


def test_a_repeated_create_is_held_to_the_history_in_force_whether_paused_or_not(create, client):
    keeping, bare = create(fallback_history=3), create(fallback_history=3, recovery=False)
    for is_paused in (False, True):
        for session, same, other in ((keeping, 3, 0), (bare, 0, 3)):
            if is_paused:
                session.request("pause")
            found = client.request("create", session=session.name, history=same, fallback_history=9)
            assert (found["created"], found.get("history", 0)) == (False, same)
            refusal = client.refusal("create", session=session.name, history=other)
            assert "another `history`" in refusal["message"]


def test_bad_requests_change_nothing(create, client):
    session = create(history=1, limits={"processes": 4})
    session.request("mark", mark="a")
    session.request("mark", mark="b")
    assert session.refusal("mark", mark="c")["code"] == "too_large"
    session.request("mark", mark="b")
    assert session.request("unmark", mark="b")["dropped"]
    assert "`unmark`" in session.refusal("rewind", mark="b")["message"]
    assert session.refusal("rewind", mark="unheard-of")["code"] == "conflict"
    assert session.refusal("rewind", mark="a", before="e")["code"] == "bad_request"
    assert session.refusal("rewind", files=True)["code"] == "bad_request"
    assert client.refusal("create", history=1, recovery=False)["code"] == "bad_request"
    assert client.refusal("create", session=session.name, history=2)["code"] == "conflict"

    asking = session.start("input()")
    prompt = session.wait("ask_user", execution=asking)["prompt"]
    assert (
        session.refusal("rewind", mark="a")["code"] == session.refusal("mark", mark="a")["code"] == "conflict"
    )
    session.request("answer", prompt=prompt, value="still here")
    assert session.finish(asking).result == "'still here'"


def test_watchers_cannot_rewind_and_files_need_approval(stack):
    user = new_id()
    with (
        stack.connect(stack.make_token(user)["token"]) as owner,
        stack.connect(stack.make_token(user, scopes=["watch"])["token"]) as watcher,
    ):
        session = owner.create(approval=True)
        session.request("mark", mark="m")
        assert watcher.refusal("rewind", session=session.name, mark="m")["code"] == "forbidden"
        assert watcher.request("points", session=session.name)["marks"] == [{"mark": "m", "files": True}]
        id = owner.send("rewind", session=session.name, mark="m", files=True)
        prompt = session.wait("ask_user", kind="approval")
        assert "'m'" in prompt["question"]
        session.request("answer", prompt=prompt["prompt"], value=False)
        assert owner.reply(id)["error"]["code"] == "forbidden"
        session.request("close")


def test_undo_in_a_cell_takes_back_the_cells_before_it(create):
    session = create(history=3)
    ids = [session.start(cell) for cell in ("x = 1", "x = 2", "x = 3", "x = 4", "%undo", "%undo 2", "x")]
    assert session.finish(ids[6]).result == "1"
    assert "Undid 2 executions" in session.finish(ids[5]).stdout
    assert [event["undone"] for event in session.events if event["type"] == "rewound"] == [[ids[3]], ids[1:3]]
    for cell, words in (("%undo some", "number of cells"), ("%undo 9", "that far back")):
        outcome = session.run(cell)
        assert outcome.status == "error" and words in outcome.error["evalue"]
    assert outcome.done["execution"] not in outcome.done["undoable"]
    assert "keeps no history" in create().run("%undo").error["evalue"]
