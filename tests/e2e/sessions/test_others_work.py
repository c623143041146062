"""A token that needs approval discards its own work unasked, and another's only when a person agrees."""

import pytest
from harness import new_id


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": []})


@pytest.fixture
def user():
    return f"user-{new_id()}"


@pytest.fixture
def agent(stack, user):
    with stack.connect(stack.make_token(user, approval=True)["token"]) as client:
        yield client


@pytest.fixture
def person(stack, user):
    with stack.connect(stack.make_token(user)["token"]) as client:
        yield client


def ask(agent, watched, type, approved, **fields):
    """The agent sends a request, and whoever watches the session decides. Gives the question and the reply."""
    start = len(watched.client.events)
    sent = agent.send(type, session=watched.name, **fields)
    prompt = watched.wait("ask_user", start=start)
    watched.request("answer", prompt=prompt["prompt"], value=approved)
    return prompt["question"], agent.reply(sent)


def test_a_person_s_work_is_kept_unless_they_agree(agent, person):
    session = person.create()
    session.run("x = 42")
    session.request("mark", mark="good")
    for type, fields, words in [
        ("close", {}, "Close this session"),
        ("restart", {}, "Restart this session"),
        ("unmark", {"mark": "good"}, "Drop a mark"),
        ("pause", {"variables": False}, "without saving"),
        ("configure", {"lifetime_s": 0.001}, "close by itself"),
        ("resume", {"on_expiry": "close"}, "close by itself"),
    ]:
        question, reply = ask(agent, session, type, False, **fields)
        assert words in question and reply["error"]["code"] == "forbidden"
    agent.request("configure", session=session.name, labels={"seen": "yes"})
    for type in ("close", "restart"):
        agent.request("pause", session=session.name)
        assert ask(agent, session, type, False)[1]["error"]["code"] == "forbidden"
    assert session.value("x") == "42"

    assert ask(agent, session, "restart", True)[1]["type"] == "ok"
    assert session.value("'x' in dir()") == "False"
    person.request("pause", session=session.name)
    assert ask(agent, session, "close", True)[1]["type"] == "ok"
    session.wait("status", state="closed")


@pytest.mark.parametrize("is_paused", [False, True])
def test_a_program_tidies_up_unasked(agent, person, is_paused):
    watched = person.create()
    session = agent.attach(watched.name)
    execution = session.start("x = 1")
    watched.request("answer", prompt=watched.wait("ask_user")["prompt"], value=True)
    session.finish(execution)
    for type in ("restart", "close"):
        if is_paused:
            session.request("pause")
        session.request(type)


def test_whose_work_it_is(agent, person):
    shared = person.attach(agent.create().name)
    person.create(parent=shared.name).run("x = 1")
    assert ask(agent, shared, "close", False)[1]["type"] == "refused"

    agent.request("close", session=agent.request("fork", session=shared.name)["session"])
    kept = person.attach(shared.request("fork")["session"])
    assert ask(agent, kept, "close", False)[1]["type"] == "refused"

    # The session's own `approval` is about its code, and a person still closes it.
    person.create(approval=True).request("close")
