"""What is long arrives whole, or says what is missing."""

import json

import kernelgate
import pytest
from harness.jupyter import Channels

LONG = "'é\\n\"' * 500_000 + 'end'"
RAISE = f"raise ValueError({LONG})"
VALUE = eval(LONG)


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": []})


def test_an_exceptions_value_is_whole_on_the_socket_over_rest_and_in_the_client(stack, session):
    assert session.run(RAISE).error["evalue"] == VALUE
    assert stack.http.post("/v1/execute", json={"code": RAISE}).json()["exception"]["evalue"] == VALUE
    with kernelgate.Client(stack.url, stack.token) as client, client.session() as own:
        assert own.run(RAISE).exception.value == VALUE


def test_an_exceptions_value_is_whole_for_jupyter(stack):
    with Channels(stack, stack.http.post("/api/kernels").json()["id"]) as channels:
        request = channels.start(RAISE)
        assert channels.wait("error", request)["content"]["evalue"] == VALUE
        assert channels.wait("execute_reply", request)["content"]["evalue"] == VALUE


def test_an_exceptions_value_is_whole_for_together(stack):
    reply = stack.http.post("/v1/tci/execute", json={"code": RAISE, "language": "python"})
    assert json.dumps(VALUE, ensure_ascii=False)[1:-1] in reply.text


@pytest.mark.parametrize("unit", ["é", "\\\\", "\\x01", "😀x"])
def test_past_the_output_limit_an_exception_is_shortened_and_says_so(client, unit):
    outcome = client.create(limits={"output_mb": 0.01}).run(f"raise ValueError('a' + '{unit}' * 400_000)")
    kept, _, note = outcome.error["evalue"].partition(" [")
    assert outcome.error["ename"] == "ValueError" and "past the output limit" in note
    assert len(kept) > 10_000 and eval(f"'a' + '{unit}' * 400_000").startswith(kept)
    assert outcome.of_type("truncated")


def test_lists_of_variables_and_completions_count_what_they_leave_out(session):
    assert "more" not in session.request("variables")
    session.run("globals().update({f'name{n:04}': n for n in reversed(range(5003))})")
    listing = session.request("variables")
    assert (len(listing["variables"]), listing["more"]) == (5000, 3)
    assert listing["variables"][0]["name"] == "name0000"
    completions = session.request("complete", code="name1", cursor=5)
    assert len(completions["matches"]) == 1000 and "more" not in completions
    assert session.request("complete", code="name", cursor=4)["more"] >= 4003


def test_the_client_warns_of_a_list_that_is_cut(stack):
    with kernelgate.Client(stack.url, stack.token) as client, client.session() as own:
        own.run("globals().update({f'name{n}': [n] for n in range(5003)})")
        with pytest.warns(UserWarning, match="3 more variables"):
            assert len(own.variables()) == 5000


def test_long_help_says_what_is_left_out(session):
    session.run("def wordy(): pass\nwordy.__doc__ = 'words ' * 200_000")
    assert "characters left out" in session.request("inspect", code="wordy", cursor=5)["data"]["text/plain"]


def test_skipped_ends_with_a_count_of_the_rest(session):
    session.run("globals().update({f'lazy{n}': (m for m in ()) for n in range(1200)})")
    for request in ("pause", "resume"):
        skipped = session.request(request)["skipped"]
        assert len(skipped) == 1000 and skipped[-1] == {"name": "...", "reason": "201 more are not listed"}


def test_a_dry_run_counts_the_problems_that_it_does_not_list(start_stack):
    session = start_stack({"policy.forbidden_imports": ["os"], "launcher.preload": []}).connect().create()
    code = "import os\n" * 150 + "%pip install " + " ".join(f"p{n}" for n in range(1001))
    report = session.request("execute", code=code, dry_run=True)
    assert (len(report["problems"]), len(report["installs"])) == (100, 1001)
    assert report["problems"][-1]["message"] == "51 more problems are not listed"
    assert "and 140 more" in session.refusal("execute", code=code)["message"]
