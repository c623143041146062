"""The kernel's side of prompts and host tools."""

import pytest


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": []})


@pytest.mark.parametrize(
    ("call", "answer", "result", "fields"),
    [
        ("ask_user('q')", "hi", "'hi'", {"kind": "text"}),
        (
            "ask_user('q', [10, 20])",
            "20",
            "20",
            {"kind": "choice", "options": ["10", "20"], "free_text": True},
        ),
        ("ask_user('q', ['a'])", "other", "'other'", {}),
        ("ask_user('q', ['a', 'b'], kind='multi', default=['a'])", ["b"], "['b']", {"default": ["a"]}),
        ("ask_user('q', kind='confirm', default=False)", True, "True", {"default": False}),
        ("ask_user('q', kind='number')", 3.0, "3", {}),
        ("ask_user('q', kind='number')", 2.5, "2.5", {}),
        ("__import__('getpass').getpass('q')", "pw", "'pw'", {"kind": "secret", "question": "q"}),
        ("input(5)", "a\0b", "'a\\x00b'", {"question": "5"}),
        ("__import__('sys').stdin.buffer.readline()", "é", "b'\\xc3\\xa9\\n'", {}),
        ("[__import__('sys').stdin.read(1) for _ in 'ab']", "éx", "['é', 'x']", {}),
    ],
)
def test_answers_come_back_typed(shared, call, answer, result, fields):
    outcome = shared.run(call, [answer])
    (prompt,) = outcome.of_type("ask_user")
    assert outcome.result == result
    assert prompt == prompt | fields


@pytest.mark.parametrize(
    "call",
    [
        "ask_user('q', kind='approval')",
        "ask_user('q', kind='multi')",
        "ask_user('q', [])",
        "ask_user('q', timeout=-1)",
    ],
)
def test_a_bad_question_raises(shared, call):
    assert shared.run(call).error["ename"] == "ValueError"


def test_timeouts(shared):
    assert shared.value("ask_user('q', kind='confirm', default=False, timeout=0.05)") == "False"
    assert shared.run("ask_user('q', timeout=0.05)").error["ename"] == "TimeoutError"


def test_reading_all_of_stdin_ends_at_a_decline(session):
    execution = session.start("import sys; sys.stdin.read()")
    first = session.wait("ask_user")["prompt"]
    session.request("answer", prompt=first, value="one")
    session.request(
        "answer", prompt=session.wait("ask_user", lambda e: e["prompt"] != first)["prompt"], decline=True
    )
    assert session.finish(execution).result == "'one\\n'"


def test_input_takes_the_lines_that_stdin_left(shared):
    code = "import sys; sys.stdin.readline(), input(), input(prompt='third? ')"
    assert shared.run(code, ["a\nb", "c"]).result == "('a\\n', 'b', 'c')"


def test_given_stdin_feeds_every_reader(shared):
    assert (
        shared.run("input('n? '), list(__import__('sys').stdin)", stdin="1\n2\n3").result
        == "('1', ['2\\n', '3'])"
    )
    assert shared.run("open(0).read()", stdin="all").result == "'all'"
    assert shared.run("!cat", stdin="child").stdout == "child"
    assert shared.run("input()", stdin="").error["ename"] == "EOFError"
    assert shared.run("input()", ["asked"]).result == "'asked'"


def test_threads_get_their_own_answers(session):
    execution = session.start(
        "from concurrent.futures import ThreadPoolExecutor\nlist(ThreadPoolExecutor(4).map(input, 'abcd'))"
    )
    prompts = [session.wait("ask_user", question=question) for question in "dbca"]
    for prompt in prompts:
        session.request("answer", prompt=prompt["prompt"], value=prompt["question"].upper())
    assert session.finish(execution).result == "['A', 'B', 'C', 'D']"


def test_cells_run_while_a_thread_waits_for_an_answer(session):
    session.run("import threading; threading.Timer(0.3, lambda: print('got', input('late'))).start()")
    prompt = session.wait("ask_user")
    assert session.value("1 + 1") == "2"
    session.request("answer", prompt=prompt["prompt"], value="it")
    session.wait("stream", lambda event: "it" in event["text"])


def test_a_prompt_that_code_abandons_is_closed(session):
    outcome = session.run(
        "import signal\ndef give_up(*_): raise TimeoutError\nsignal.signal(signal.SIGALRM, give_up)\n"
        "signal.setitimer(signal.ITIMER_REAL, 0.3)\ntry: input()\nexcept TimeoutError: print('moved on')"
    )
    assert (outcome.stdout, outcome.of_type("answered")[0]["outcome"]) == ("moved on\n", "cancelled")


def test_the_debugger_reads_its_commands_from_prompts(session):
    outcome = session.run("def f(secret):\n    breakpoint()\n    return 1\nf(41)", ["p secret + 1", "c"])
    assert "42" in outcome.stdout and outcome.result == "1"


def test_host_tools(client):
    session = client.create(tools=["search"])
    execution = session.start("search('cats', limit=2)", interactive=False)
    call = session.wait("ask_user")
    assert (call["kind"], call["name"]) == ("tool", "search")
    assert call["arguments"] == {"args": ["cats"], "kwargs": {"limit": 2}}
    session.request("answer", prompt=call["prompt"], value={"hits": [1]})
    assert session.finish(execution).result == "{'hits': [1]}"

    execution = session.start("search()")
    session.request("answer", prompt=session.wait("ask_user", execution=execution)["prompt"], decline=True)
    assert session.finish(execution).error["ename"] == "ToolError"
    assert "only JSON" in session.run("search(object())").error["evalue"]
