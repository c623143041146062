"""execute_code and the tools around it."""

import base64

from e2e.mcp.wire import MODERN, Wire, messages_of, text_of
from harness import new_id


def test_state_is_kept_for_each_session_and_user(stack, mcp, token):
    assert text_of(mcp.call("execute_code", code="x = 41")) == "No output."
    assert mcp.value("x + 1") == "42"
    assert "did not exist" in text_of(mcp.call("execute_code", code="x", session="other"))
    assert Wire(stack, MODERN, stack.make_token(new_id())["token"]).value("'x' in dir()") == "False"
    Wire(stack, MODERN, token, path="/mcp?session=other").value("x = 'chosen'")
    assert mcp.value("x", session="other") == "'chosen'"


def test_the_first_item_holds_everything_as_plain_text(mcp):
    code = """
import sys
from IPython.display import Markdown
from tqdm import tqdm
print('\\x1b[31mred\\x1b[0m')
for _ in tqdm(range(50), mininterval=0): pass
display(Markdown('**bold**'))
1 / 0
"""
    result = mcp.call("execute_code", code=code)
    lines = text_of(result).split("\n")
    assert (
        lines[0] == "red" and "50/50" in lines[1] and lines[2:4] == ["**bold**", "Error: ZeroDivisionError"]
    )
    assert "1 / 0" in text_of(result) and not {"\x1b", "\r"} & set(text_of(result))
    assert result["isError"] and result["structuredContent"]["error"]["code"] == "exception"


def test_images_and_files_follow_the_text(mcp):
    code = "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.savefig('p.png')\nplt.show()"
    text, image, link = mcp.call("execute_code", code=code)["content"]
    assert "p.png" in text["text"] and link["uri"] == "session://default/files/p.png"
    assert base64.b64decode(image["data"], validate=True).startswith(b"\x89PNG")
    assert mcp.call("read_file", path="p.png")["content"][1]["mimeType"] == "image/png"


def test_clear_output_leaves_the_last_frame(mcp):
    code = """
from IPython.display import clear_output
for frame in range(12):
    clear_output(wait=True); print(frame); display({'image/png': 'AAAA'}, raw=True)
clear_output(wait=True)
"""
    text, _ = mcp.call("execute_code", code=code)["content"]
    assert text["text"].split() == ["11", "[image]"]
    assert text_of(mcp.call("execute_code", code="print('gone'); clear_output()")) == "No output."


def test_damaged_output_cannot_spoil_the_result(mcp):
    code = r"""
for image in ['\0', '', '\t', 'not base64!', '\xe9', 7]:
    display({'image/png': image, 'text/plain': [None]}, raw=True)
print('a\0b')
raise ValueError('c\0\x1b[31md')
"""
    result = mcp.call("execute_code", code=code)
    assert [item["type"] for item in result["content"]] == ["text"] and "ab\n" in text_of(result)
    assert result["structuredContent"]["error"]["message"] == "ValueError: cd"
    result = mcp.call("execute_code", code=r"display({'image/png': 'iV\tBO R\r\nw=='}, raw=True)")
    assert result["content"][-1]["data"] == "iVBORw=="


def test_dependencies_are_checked_before_anything_runs(mcp):
    assert "would install scipy" in text_of(
        mcp.call("execute_code", code="1", dependencies=["scipy"], dry_run=True)
    )
    assert mcp.error("execute_code", code="1", dependencies=["not a package!"])["code"] == "bad_request"


def test_long_output_is_cut_and_the_rest_can_be_read(mcp):
    whole = "".join(f"é{i}\n" for i in range(9000))
    result = mcp.call("execute_code", code="print(''.join(f'é{i}\\n' for i in range(9000)), end='')")
    text = text_of(result)
    assert text.startswith("é0\n") and text.endswith("é8999\n") and len(text.encode()) < 17000
    uri = result["content"][1]["uri"]
    assert uri in text and mcp.request("resources/read", uri=uri)["contents"][0]["text"] == whole
    pages = [{"text": "", "next_offset": 0}]
    while "next_offset" in pages[-1]:
        execution = result["structuredContent"]["execution"]
        pages.append(mcp.ok("read_output", execution=execution, offset=pages[-1]["next_offset"]))
    assert "".join(page["text"] for page in pages) == whole


def test_a_dry_run_runs_nothing(mcp):
    assert "nothing was run" in text_of(mcp.call("execute_code", code="ran = True", dry_run=True))
    assert mcp.value("'ran' in dir()") == "False"
    assert "Line 2" in text_of(mcp.call("execute_code", code="1\n(", dry_run=True))


def test_a_timeout_and_a_crash_are_explained(mcp):
    mcp.value("kept = 7")
    assert mcp.error("execute_code", code="import time; time.sleep(600)", timeout_s=0.2)["code"] == "timeout"
    crashed = mcp.call("execute_code", code="kept = 8; import os; os._exit(3)")
    assert crashed["structuredContent"]["variables"] == "rolled_back"
    assert "Files were not rolled back" in text_of(crashed)
    assert crashed["structuredContent"]["output"] == "Error: KernelCrashed\nPython exited with code 3"
    assert mcp.value("kept") == "7"


def test_progress_carries_the_output(stack, version, token):
    mcp = Wire(stack, version, token)
    params = {"name": "execute_code", "arguments": {"code": "print('step one')"}}
    assert mcp.exchange(mcp.message("tools/call", params, progressToken=0))["result"]["isError"] is False
    assert mcp.notifications[0]["params"] == {"progressToken": 0, "progress": 1, "message": "step one"}


def test_cancelling_interrupts_the_cell(stack, version, token):
    mcp = Wire(stack, version, token)
    code = "import time\ntry:\n print('in'); time.sleep(600)\nexcept KeyboardInterrupt:\n stopped = True"
    call = mcp.message("tools/call", {"name": "execute_code", "arguments": {"code": code}}, progressToken="p")
    with mcp.stream(call) as incoming:
        assert next(incoming)["method"] == "notifications/progress"
        if version != MODERN:
            mcp.post(
                {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": call["id"]}}
            )
            assert all("method" in message for message in incoming)
    assert mcp.value("stopped") == "True"


def test_a_long_list_of_skipped_variables_ends_with_a_count(mcp):
    mcp.value("globals().update({f'lazy{n}': (m for m in ()) for n in range(1200)}); 1")
    assert mcp.ok("pause_session")["skipped"][-1]["reason"] == "201 more are not listed"


def test_sessions_pause_fork_restart_and_close(mcp):
    mcp.value("x = [1]; unsavable = (i for i in x)")
    assert [entry["name"] for entry in mcp.ok("pause_session")["skipped"]] == ["unsavable"]
    assert mcp.ok("list_sessions")["sessions"][0]["state"] == "paused"
    mcp.ok("resume_session")
    assert mcp.ok("fork_session", into="copy")["session"] == "copy"
    assert mcp.value("x.append(2); x", session="copy") == "[1, 2]" and mcp.value("x") == "[1]"
    mcp.ok("restart_session")
    assert mcp.value("'x' in dir()") == "False"
    mcp.ok("close_session", session="copy")
    assert mcp.error("restart_session", session="copy")["code"] == "not_found"


def test_files_are_written_listed_and_read(stack, mcp, token):
    written = mcp.ok("write_file", path="in/da ta.txt", content="héllo")
    assert stack.http_as(token).get(written["url"]).text == "héllo"
    mcp.ok("write_file", path="raw", content="AP8=", encoding="base64")
    assert mcp.value("open('raw', 'rb').read()") == "b'\\x00\\xff'"
    assert mcp.ok("list_files", path="in")["entries"] == [{"path": "in/da ta.txt", "type": "file", "size": 6}]
    assert {"in", "raw"} <= {entry["path"] for entry in mcp.ok("list_files")["entries"]}
    assert text_of(mcp.call("read_file", path="in/da ta.txt")) == "héllo"
    assert mcp.call("read_file", path="raw")["content"][1]["resource"]["blob"] == "AP8="
    assert mcp.error("read_file", path="missing")["code"] == "not_found"
    assert (
        mcp.error("write_file", path="x", content="not base64!", encoding="base64")["code"] == "bad_request"
    )


def test_a_slow_cell_is_left_to_wait(start_stack):
    stack = start_stack({"mcp.wait_s": 0.3, "launcher.preload": []}, gateways=2)
    mcp = Wire(stack, MODERN, stack.token)
    code = "import os, time\nprint('once')\nwhile not os.path.exists('go'): time.sleep(0.02)"
    running = mcp.ok("execute_code", code=code)
    assert running["status"] in ("queued", "running") and running["execution"] in running["note"]
    mcp.ok("write_file", path="go", content="")
    finished = mcp.ok("wait", execution=running["execution"], wait_s=60)
    assert (finished["status"], finished["stdout"]) == ("ok", "once\n")

    endless = mcp.ok("execute_code", code="time.sleep(600)")["execution"]
    mcp.ok("interrupt")
    assert mcp.error("wait", execution=endless, wait_s=60)["code"] in ("interrupted", "cancelled")


def test_a_stopping_gateway_ends_its_calls_and_leaves_their_cells(stack, version, token):
    gateway = stack.add_gateway()
    stack.gateways.remove(gateway)
    mcp = Wire(stack, version, token)
    code = "import os, time\nprint('in')\nwhile not os.path.exists('go'): time.sleep(0.02)\nfinished = True"
    call = mcp.message("tools/call", {"name": "execute_code", "arguments": {"code": code}}, progressToken=1)
    try:
        with gateway.http_as(token).stream("POST", "/mcp", json=call, headers=mcp.headers(call)) as reply:
            incoming = messages_of(reply)
            next(incoming)
            gateway.stop()
        gateway.check_sound()
    finally:
        gateway.discard()
    mcp.ok("write_file", path="go", content="")
    assert mcp.value("finished") == "True"
