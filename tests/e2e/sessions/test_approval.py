"""What a token that needs approval chooses has no effect until a person has seen it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.client import new_id
from harness.jupyter import Channels
from harness.stack import Stack


@pytest.fixture
def user():
    return f"user-{new_id()}"


@pytest.fixture
def token(stack, user):
    return stack.make_token(user, approval=True, label="Report bot")


@pytest.fixture
def agent(stack, token):
    with stack.connect(token["token"]) as client:
        yield client


@pytest.fixture
def person(stack, user):
    with stack.connect(stack.make_token(user)["token"]) as client:
        yield client


def decide(person, session, code, approved=True):
    """Runs code and has the person answer. Returns the prompt and the outcome."""
    execution = session.start(code)
    asked = session.wait("ask_user", execution=execution)
    person.request("answer", session=session.name, prompt=asked["prompt"], value=approved)
    return asked, session.finish(execution)


def test_no_interpreter_starts_with_a_variable_that_nobody_has_seen(agent, person):
    session = agent.create(env={"PYTHONHOME": "/nowhere"})  # Python cannot start with it.
    assert session.request("variables")["variables"] == []
    session.request("restart")
    asked, outcome = decide(person, session, "1", approved=False)
    assert "/nowhere" in asked["question"] and outcome.status == "denied"
    asked, outcome = decide(person, session, "1")
    assert "/nowhere" in asked["question"] and "could not start" in outcome.done["error"]["message"]


def test_the_options_are_shown_once_and_then_hold(agent, person):
    session = agent.create(env={"PLACE": "Lima"}, cwd="deep", tools=["lookup"], limits={"memory_mb": 777})
    code = "import os; os.environ['PLACE'], os.path.basename(os.getcwd()), lookup.__name__"
    asked, outcome = decide(person, session, code)
    assert [word for word in ("Lima", "deep", "lookup", "777") if word not in asked["question"]] == []
    assert outcome.result == "('Lima', 'deep', 'lookup')"
    session.request("pause")
    asked, outcome = decide(person, session, code)
    assert "Lima" not in asked["question"] and outcome.result == "('Lima', 'deep', 'lookup')"


def test_a_plain_session_asks_about_code_alone(agent, person):
    session = agent.create(env={}, network=False, labels={"for": "reports"})
    assert decide(person, session, "1")[0]["question"] == "Run this code?\n\n1"
    assert person.attach(session.name).value("2") == "2"


@pytest.mark.parametrize("way", ["pause", "fork", "child"])
def test_the_options_stay_unapproved_in_what_is_made_of_the_session(agent, person, way):
    name = agent.create(env={"PLACE": "Lima"}).name
    if way == "child":
        name = person.create(parent=name).name
    else:
        name = person.request(way, session=name).get("session", name)
    session = person.attach(name)
    execution = session.start("import os; os.environ['PLACE']")
    asked = session.wait(where=lambda event: event["type"] in ("ask_user", "done"), execution=execution)
    assert "Lima" in asked.get("question", "")
    answer = {"session": name, "prompt": asked["prompt"], "value": True}
    assert agent.refusal("answer", **answer)["code"] == "forbidden"
    person.request("answer", **answer)
    assert session.finish(execution).result == "'Lima'"


def test_a_child_shows_its_own_options_and_not_its_parent_s_secrets(agent, person):
    parent = person.create(env={"KEY": "hunter2"})
    asked, outcome = decide(person, agent.create(parent=parent.name, cwd="deep"), "1")
    assert parent.name in asked["question"] and "deep" in asked["question"]
    assert "hunter2" not in str(asked) and outcome.status == "ok"


def test_a_mount_is_out_of_reach_until_approved_even_after_the_worker_is_lost():
    with Stack({"worker.heartbeat_timeout_s": 3}, workers=0) as stack:
        shared = stack.make_folder("shared")
        (shared / "ledger.txt").write_text("42")
        settings = {"sandbox.mounts": [str(shared)]}
        stack.add_worker(settings)
        stack.gateway.wait_until_ready()
        agent = stack.connect(stack.make_token("ada", approval=True)["token"])
        person = stack.connect(stack.make_token("ada")["token"])
        session = agent.create(mounts=[{"host_path": str(shared), "path": "/data"}])
        typed = {"session": session.name, "code": "open('/data/l", "cursor": 13}
        assert "ledger" not in str(person.request("complete", **typed)["matches"])

        stack.worker.kill()
        session.wait("status", state="lost")
        stack.add_worker(settings)
        person.request("restart", session=session.name)
        asked, outcome = decide(person, session, "open('/data/ledger.txt').read()")
        assert str(shared) in asked["question"] and outcome.result == "'42'"
        assert "ledger" in str(person.request("complete", **typed)["matches"])


@pytest.mark.parametrize("type", ["complete", "inspect"])
def test_help_that_could_run_code_waits_for_approval(agent, person, type):
    session = person.create()
    session.value("class Gun:\n  shots = 0\n  @property\n  def fire(self): Gun.shots += 1\ngun = Gun()")
    agent.request(type, session=session.name, code="gun", cursor=3)
    sent = agent.send(type, session=session.name, code="gun.fire.x", cursor=10)
    asked = session.wait("ask_user", timeout=10)
    assert "gun" not in asked["headline"] and asked["details"] == [
        {"title": "The code", "text": "gun.fire.x"}
    ]
    session.request("answer", prompt=asked["prompt"], value=False)
    assert agent.reply(sent)["error"]["code"] == "forbidden"
    assert session.value("Gun.shots") == "0"


@pytest.mark.parametrize(
    ("content", "title", "text"),
    [
        (b"caf\xc3\xa9\n", "Its content (6 bytes)", "caf\xe9\n"),
        (b"\x7fELF\xff", "Its content (5 bytes), which is not all text", "\x7fELF\ufffd"),
        (b"x" * 600_000, "Only the first 100000 of its 600000 bytes", "x" * 100_000),
    ],
    ids=["text", "binary", "large"],
)
def test_a_write_shows_what_it_writes_and_who_asks(stack, token, person, content, title, text):
    session = person.create()
    with ThreadPoolExecutor() as pool:
        url = f"/v1/sessions/{session.name}/files/f"
        upload = pool.submit(stack.http_as(token["token"]).put, url, content=content)
        asked = session.wait("ask_user")
        session.request("answer", prompt=asked["prompt"], value=True)
        assert upload.result().is_success
    assert asked["details"] == [{"title": title, "text": text}]
    assert (asked["by"]["token_id"], asked["by"]["label"]) == (token["id"], "Report bot")


def test_a_failure_cancels_only_what_the_same_token_queued(stack, user, person):
    session = person.create()
    other = stack.connect(stack.make_token(user)["token"]).attach(session.name)
    failing = session.start("input(); 1 / 0", stop_on_error=True)
    theirs, mine = other.start("1"), session.start("1")
    assert session.finish(failing, [""]).status == "error"
    assert (session.finish(mine).status, session.finish(theirs).status) == ("cancelled", "ok")


def test_a_jupyter_kernel_answers_before_its_environment_is_approved(stack, token, person):
    kernel = stack.http_as(token["token"]).post("/api/kernels", json={"env": {"PLACE": "Lima"}}).json()["id"]
    session = person.attach(kernel)
    with Channels(stack, kernel, token=token["token"]) as channels:
        assert channels.wait("kernel_info_reply", channels.send("kernel_info_request"))
        request = channels.start("import os; os.environ['PLACE']")
        asked = session.wait("ask_user")
        assert "Lima" in asked["question"]
        session.request("answer", prompt=asked["prompt"], value=True)
        assert channels.wait("execute_result", request)["content"]["data"]["text/plain"] == "'Lima'"
