"""Comm messages and typed answers of very many values."""

import pytest
from harness.jupyter import Channels

STATE = {"x": [n / 10 for n in range(30_000)], "rows": [{"name": "é\n"}] * 10_000}
ECHO = (
    "import comm; comm.get_comm_manager().register_target('echo', lambda c, m: c.send(m['content']['data']))"
)


@pytest.mark.parametrize("v1", [False, True])
def test_a_widget_s_large_state_goes_both_ways(stack, kernel, v1):
    with Channels(stack, kernel, v1=v1) as channels:
        channels.run("%pip install ipywidgets")
        assert channels.run(ECHO)["execute_reply"]["status"] == "ok"
        channels.send("comm_open", comm_id="c", target_name="echo", data={"state": STATE})
        assert channels.wait("comm_msg")["content"]["data"] == {"state": STATE}


def test_too_many_buffers_fail_the_cell_and_not_the_kernel(channels):
    channels.run("%pip install ipywidgets")
    error = channels.run("import comm; comm.create_comm(target_name='t').send(buffers=[b''] * 10_001)")[
        "error"
    ]
    assert error["evalue"] == "a comm message may hold at most 10,000 buffers"


@pytest.mark.parametrize(
    ("arguments", "huge", "answer", "result"),
    [
        ("kind='number'", "[" + "{}," * 100_000 + "{}]", "4", "4"),
        ("['a'], kind='multi'", "a," * 100_000, "a", "['a']"),
    ],
    ids=["number", "multi"],
)
def test_a_typed_answer_of_very_many_values_is_asked_for_again(channels, arguments, huge, answer, result):
    request = channels.start(f"ask_user('?', {arguments})", allow_stdin=True)
    for value in (huge, answer):
        while channels.receive()["type"] != "input_request":
            pass
        channels.send("input_reply", "stdin", value=value)
    assert channels.wait("execute_result", request)["content"]["data"]["text/plain"] == result
