"""SandboxFusion's /run_jupyter."""

import base64
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from harness import wait_until

FOREVER = "print('before', flush=True)\nwhile True: pass"


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": [], "quota.live_sessions": 2, "limits.output_mb": 1})


def sessions(http):
    return http.get("/v1/sessions").json()["sessions"]


@pytest.mark.timeout(600)
def test_the_real_client(call, http):
    cells = [
        "import sys\ndata = open('in/data', 'rb').read()\nprint('out'); print('err', file=sys.stderr)",
        "display('shown'); len(data)",
        "1 / 0",
        "open('copy', 'wb').write(data);",
    ]
    content = base64.b64encode(bytes(range(256))).decode()
    request = {"cells": cells, "files": {"in/data": content}, "fetch_files": ["missing", "in", "copy"]}
    (reply,) = call(("run_jupyter", request))
    assert (reply["status"], reply["driver"]["status"], reply["driver"]["return_code"]) == (
        "Success",
        "Finished",
        0,
    )
    assert reply["cells"][0] == {"stdout": "out\n", "stderr": "err\n", "display": [], "error": []}
    assert reply["cells"][1]["display"] == [{"text/plain": "'shown'"}, {"text/plain": "256"}]
    assert [error["ename"] for error in reply["cells"][2]["error"]] == ["ZeroDivisionError"]
    assert reply["files"] == {"copy": content}
    wait_until(lambda: sessions(http) == [], "the session to close")


@pytest.mark.parametrize(
    ("code", "options", "driver", "said"),
    [
        (FOREVER, {"cell_timeout": 1}, "TimeLimitExceeded", "timeout"),
        (FOREVER, {"total_timeout": 1}, "TimeLimitExceeded", "timeout"),
        ("print('before', flush=True)\nimport os; os._exit(1)", {}, "Finished", "crashed"),
        ("print('before', 'x' * 2_000_000)", {}, "Finished", "limits.output_mb"),
    ],
)
def test_a_cell_that_is_stopped_ends_the_call(http, code, options, driver, said):
    reply = http.post("/run_jupyter", json={"cells": [code, "print('after')"], **options}).json()
    assert (reply["status"], reply["driver"]["status"]) == ("Failed", driver) and said in reply["message"]
    assert [cell["stdout"][:6] for cell in reply["cells"]] == ["before"]


def test_calls_wait_for_room(http):
    with ThreadPoolExecutor(6) as threads:
        replies = list(threads.map(lambda n: http.post("/run_jupyter", json={"cells": [f"{n}"]}), range(6)))
    assert [reply.json()["cells"][0]["display"] for reply in replies] == [
        [{"text/plain": f"{n}"}] for n in range(6)
    ]


def test_a_caller_that_leaves_takes_its_session_along(stack, token, http):
    body = json.dumps({"cells": ["while True: pass"], "total_timeout": 1000})
    address = urlsplit(stack.url)
    with socket.create_connection((address.hostname, address.port)) as caller:
        head = f"Host: localhost\r\nAuthorization: Bearer {token}\r\nContent-Length: {len(body)}"
        caller.sendall(f"POST /run_jupyter HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        wait_until(lambda: any(session.get("running") for session in sessions(http)), "the cell to run")
    wait_until(lambda: sessions(http) == [], "the session to close")


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({}, "cells"),
        ({"cells": [1]}, "cells"),
        ({"cells": [], "kernel": "julia"}, "kernel"),
        ({"cells": [], "files": {"data": "!"}}, "base64"),
    ],
)
def test_a_request_of_the_wrong_shape(http, body, named):
    reply = http.post("/run_jupyter", json=body)
    assert reply.status_code == 422 and named in reply.json()["detail"]
