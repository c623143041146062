import pytest
from harness import offer_packages, wait_until
from harness.jupyter import Channels
from websockets.exceptions import ConnectionClosed

ECHO = """
%pip install -q comm
import comm
def opened(channel, message):
    channel.on_msg(lambda m: channel.send(m['content']['data'], buffers=[bytes(b)[::-1] for b in m['buffers']]))
comm.get_comm_manager().register_target('echo', opened)
"""


def types(messages):
    return [message["content"].get("execution_state", message["type"]) for message in messages]


def answer_elsewhere(gateway, kernel, value):
    [prompt] = [
        each for each in gateway.http.get("/v1/prompts").json()["prompts"] if each["session"] == kernel
    ]
    answer = {"prompt": prompt["prompt"], "value": value}
    gateway.http.post(f"/v1/sessions/{kernel}/answer", json=answer).raise_for_status()


@pytest.mark.parametrize("v1", [False, True])
def test_a_cell_in_order(stack, kernel, v1):
    with Channels(stack, kernel, v1=v1) as channels:
        assert channels.ask("kernel_info")["language_info"]["version"].startswith("3.")
        code = "print('a'); display(1, display_id='d').update(2); get_ipython().display_pub.clear_output(); 3"
        messages = channels.finish(channels.start(code, user_expressions={"good": "1 + 1", "bad": "1 / 0"}))
    assert [type for type in types(messages) if type != "stream"] == [
        *("busy", "execute_input", "display_data", "update_display_data", "clear_output"),
        *("execute_result", "execute_reply", "idle"),
    ]
    assert channels.wait("update_display_data")["content"]["transient"] == {"display_id": "d"}
    assert channels.wait("execute_result")["content"] == {
        "data": {"text/plain": "3"},
        "metadata": {},
        "execution_count": 1,
    }
    expressions = messages[-2]["content"]["user_expressions"]
    assert (expressions["good"]["data"]["text/plain"], expressions["bad"]["ename"]) == (
        "2",
        "ZeroDivisionError",
    )
    assert len({message["header"]["session"] for message in channels.messages}) == 1


@pytest.mark.parametrize("v1", [False, True])
def test_comms_with_buffers(stack, kernel, v1):
    with Channels(stack, kernel, v1=v1) as channels:
        unknown = channels.send("comm_open", comm_id="u", target_name="none", data={})
        assert types(channels.finish(unknown)) == ["busy", "comm_close", "idle"]
        channels.run(ECHO)
        channels.send("comm_open", comm_id="c", target_name="echo", data={})
        busy, echo, idle = channels.finish(
            channels.send("comm_msg", comm_id="c", data={"n": 1}, buffers=[b"\0\xff", b""])
        )
        assert (echo["content"], echo["buffers"]) == ({"comm_id": "c", "data": {"n": 1}}, [b"\xff\0", b""])
        assert channels.ask("comm_info")["comms"] == {"c": {"target_name": "echo"}}
        channels.send("comm_close", comm_id="c", data={})
        assert channels.ask("comm_info")["comms"] == {}
        assert channels.run("1")["execute_reply"]["execution_count"] == 2


def test_queries(channels):
    channels.run("alpha = 1")
    channels.run("alpha + 1")
    assert set(channels.run("print(1); 2", silent=True)) == {"status", "stream", "execute_reply"}
    assert channels.run("7;", store_history=False)["execute_reply"]["execution_count"] == 2
    completed = channels.ask("complete", code="'🙂', alp", cursor_pos=8)
    assert (completed["matches"], completed["cursor_start"], completed["cursor_end"]) == (["alpha"], 5, 8)
    assert "int" in channels.ask("inspect", code="alpha", cursor_pos=2, detail_level=1)["data"]["text/plain"]
    assert channels.ask("is_complete", code="if x:") == {"status": "incomplete", "indent": "    "}
    assert channels.ask("history", hist_access_type="tail", n=1, output=True)["history"] == [
        [1, 2, ["alpha + 1", "2"]]
    ]
    assert channels.ask("history", hist_access_type="search", pattern="*=*")["history"] == [
        [1, 1, "alpha = 1"]
    ]
    assert channels.ask("history", hist_access_type="range", session=0, start=2)["history"] == [
        [1, 2, "alpha + 1"]
    ]


def test_shell_requests_wait_their_turn_and_control_does_not(channels):
    first = channels.start("input()", allow_stdin=True)
    channels.wait("input_request")
    aborted, info, also_aborted = (
        channels.start("1"),
        channels.send("kernel_info_request"),
        channels.start("2"),
    )
    assert channels.ask("kernel_info", "control")["status"] == "ok"
    assert channels.ask("interrupt", "control")["status"] == "ok"
    channels.finish(also_aborted)
    replies = [(m["parent"], m["content"]["status"]) for m in channels.messages if m["channel"] == "shell"]
    assert replies == [(first, "error"), (aborted, "aborted"), (info, "ok"), (also_aborted, "aborted")]
    assert types(channels.finish(aborted)) == ["busy", "execute_reply", "idle"]
    assert channels.value("3") == "3"


def test_an_interrupt_leaves_the_queue_when_asked_not_to_stop(channels):
    channels.start("input()", allow_stdin=True, stop_on_error=False)
    second = channels.start("1")
    channels.wait("input_request")
    channels.ask("interrupt", "control")
    assert channels.wait("execute_reply", second)["content"]["status"] == "ok"


def test_input(channels):
    assert channels.run("input()")["execute_reply"]["ename"] == "StdinNotImplementedError"
    channels.send("input_reply", "stdin", value="nobody asked")
    code = "import getpass; getpass.getpass('pw'), ask_user('n', kind='number'), ask_user('m', ['a', 'b'], kind='multi')"
    request = channels.start(code + ", ask_user('c', kind='confirm')", allow_stdin=True)
    for answer in ("secret", "not a number", "4", "a , b", "Y"):
        while channels.receive()["type"] != "input_request":
            pass
        channels.send("input_reply", "stdin", value=answer)
    assert (
        channels.wait("execute_result", request)["content"]["data"]["text/plain"]
        == "('secret', 4, ['a', 'b'], True)"
    )
    assert channels.wait("input_request")["content"] == {"prompt": "pw", "password": True}
    request = channels.start("input()", allow_stdin=True)
    channels.wait("input_request", request)
    channels.send("input_reply", "stdin", value="\x04")
    assert channels.wait("execute_reply", request)["content"]["ename"] == "EOFError"


def test_others_see_output_but_not_replies_or_prompts(stack, kernel, channels):
    with Channels(stack, kernel, v1=True) as other:
        request = channels.start("input()", allow_stdin=True)
        channels.wait("input_request")
        query = other.send("is_complete_request", code="1")
        channels.send("input_reply", "stdin", value="x")
        assert types(other.finish(request)) == ["busy", "execute_input", "execute_result", "idle"]
        assert types(other.finish(query)) == ["busy", "is_complete_reply", "idle"]


def test_bad_messages_leave_the_socket_usable(channels):
    for frame in ("{", "[]", '{"header": 1}', b"", b"\xff" * 40):
        channels.socket.send(frame)
    assert types(channels.finish(channels.send("no_such_request"))) == ["busy", "idle"]
    refused = channels.finish(channels.start("#" * 1_000_001))
    assert types(refused) == ["busy", "error", "execute_reply", "idle"]
    assert refused[2]["content"]["ename"] == "too_large"
    assert channels.ask("complete", code=5)["status"] == "error"
    assert channels.value("1") == "1"


def test_a_rollback_is_no_restart_but_a_loss_is(channels):
    lost = channels.run("import os; os.abort()")["execute_reply"]
    assert lost["ename"] == "KernelCrashed" and "SIGABRT" in lost["evalue"]
    channels.wait("status", None, execution_state="starting")
    assert types(channels.messages)[-3:] == ["idle", "restarting", "starting"]
    channels.messages.clear()
    channels.run("import os; kept = 1")
    assert "variables" in channels.run("os.abort()")["stream"]["text"]
    assert channels.value("kept") == "1"
    assert "restarting" not in types(channels.messages)


def test_restart_and_shutdown(stack, kernel, channels):
    channels.run("x = 1")
    assert stack.http.post(f"/api/kernels/{kernel}/restart").json()["id"] == kernel
    before = channels.wait("shutdown_reply", restart=True)["header"]["session"]
    assert channels.wait("status", execution_state="starting")["header"]["session"] != before
    reply = channels.run("x")["execute_reply"]
    assert (reply["ename"], reply["execution_count"]) == ("NameError", 1)
    stack.http.delete(f"/api/kernels/{kernel}")
    channels.wait("status", execution_state="dead")
    with pytest.raises(ConnectionClosed) as closed:
        channels.receive()
    assert closed.value.rcvd.code == 1000


def test_a_shutdown_request_ends_the_cell_and_the_kernel_comes_back(channels):
    running = channels.start("x = 1; input()", allow_stdin=True)
    channels.wait("input_request")
    request = channels.send("shutdown_request", "control", restart=False)
    reply = channels.wait("shutdown_reply", request)
    assert (reply["channel"], reply["content"]) == ("control", {"status": "ok", "restart": False})
    assert channels.wait("execute_reply", running)["content"]["status"] == "error"
    assert channels.run("x")["execute_reply"]["ename"] == "NameError"


def test_a_cell_says_that_it_waits_for_approval(stack, kernel):
    token = stack.make_token("operator", ["execute", "watch", "answer"], approval=True)["token"]
    with Channels(stack, kernel, token=token) as channels:
        for value, status in [(False, "error"), (True, "ok")]:
            request = channels.start("1", allow_stdin=True)
            assert "waits for approval" in channels.wait("stream", request)["content"]["text"]
            answer_elsewhere(stack, kernel, value)
            assert types(channels.finish(request))[-2:] == ["execute_reply", "idle"]
            assert channels.wait("execute_reply", request)["content"]["status"] == status
    assert "input_request" not in types(channels.messages)


def test_a_client_that_missed_more_than_the_log_keeps_is_not_left_waiting(start_stack):
    stack = start_stack({"launcher.preload": [], "bus.session_log_mb": 0.1, "limits.output_mb": 0.05})
    kernel = stack.http.post("/api/kernels").json()["id"]
    with Channels(stack, kernel, session_id="mine") as first:
        missed = [first.start("input(); input('first')", allow_stdin=True)]
        missed += [first.start("print('x' * 40_000)") for _ in range(40)]
        last = first.start("input('last')", allow_stdin=True)
        first.wait("input_request")
        wait_until(lambda: stack.http.get(f"/v1/sessions/{kernel}").json()["running"] == 42, "the queue")
        first.send("input_reply", "stdin", value="")
        first.wait("input_request", prompt="first")
    answer_elsewhere(stack, kernel, "")
    wait_until(lambda: '"last"' in stack.http.get("/v1/prompts").text, "the last cell's prompt")
    with Channels(stack, kernel, session_id="mine") as second:
        assert {second.wait("execute_reply", request)["content"]["status"] for request in missed} == {"ok"}
        assert "no longer kept" in second.wait("stream", missed[0])["content"]["text"]
        assert second.wait("input_request")["parent"] == last
        second.send("input_reply", "stdin", value="x")
        assert second.wait("execute_result", last)["content"]["data"] == {"text/plain": "'x'"}


def test_a_second_socket_with_the_same_id_replaces_the_first(stack, kernel):
    with Channels(stack, kernel, session_id="same") as first:
        request = first.start("input()", allow_stdin=True)
        first.wait("input_request")
        with Channels(stack, kernel, session_id="same") as second:
            second.send("input_reply", "stdin", value="x")
            assert types(second.finish(request)) == ["execute_result", "execute_reply", "idle"]
        with pytest.raises(ConnectionClosed):
            first.receive()


def test_a_client_carries_on_at_another_gateway_and_another_worker(start_stack):
    settings = {"worker.heartbeat_timeout_s": 5, "jupyter.drop_buffers": True, "launcher.preload": []}
    stack = start_stack(settings | offer_packages("ipywidgets"), gateways=2)
    kernel = stack.http.post("/api/kernels").json()["id"]
    with Channels(stack, kernel, session_id="mine") as first:
        request = first.start("print('before'); input(); print('after')", allow_stdin=True)
        first.wait("input_request")
        stack.gateway.kill()
    gateway = stack.gateways[1]
    answer_elsewhere(gateway, kernel, "")
    with Channels(gateway, kernel, session_id="mine") as second:
        messages = second.finish(request)
        assert "".join(m["content"].get("text", "") for m in messages).endswith("after\n")
        assert types(messages)[-2:] == ["execute_reply", "idle"]
        second.run("%pip install comm")
        assert second.value("import comm; 1") == "1"
        assert "comm_open" not in second.run("comm.create_comm('t', buffers=[b'x'])")

        request = second.start("input()", allow_stdin=True)
        second.wait("input_request", request)
        stack.worker.kill()
        stack.add_worker()
        assert second.wait("execute_reply", request)["content"]["ename"] == "KernelCrashed"
        second.wait("status", execution_state="restarting")
        wait_until(lambda: gateway.http.get("/readyz").status_code == 200)
        assert second.value("1 + 1") == "2"
