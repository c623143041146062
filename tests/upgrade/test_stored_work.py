"""What users stored with a release opens whole with today's build."""

import pytest
from e2e.mcp.wire import MODERN, Wire, text_of
from harness import BINARY, wait_until

pytestmark = pytest.mark.full

NOTEBOOK = '{"cells": [], "metadata": {"n": 1234567890123456789, "é": 1.0}, "nbformat": 4}\r\n'.encode()
WORK = """
import os, numpy as np, pandas as pd
class Shop:
    def total(self): return int(frame.n.sum())
frame, shop, view = pd.DataFrame({'n': range(1000)}), Shop(), np.arange(10**6)
os.mkdir('d'); open('d/made', 'w').write('by a cell'); os.symlink('d/made', 'link')
print('remember the marmot')
"""
CHECK = "shop.total(), int(view[-1]), open('link').read(), open('uploaded').read(), os.environ['GREETING']"


def tools_for(up, token):
    up.gateways = [up]
    return Wire(up, MODERN, token)


def test_all_that_up_keeps(release, start_up):
    up = start_up(binary=release.binary)
    token = up.make_token("ada", label="laptop")["token"]
    revoked = up.make_token("ada")
    up.http.delete(f"/v1/tokens/{revoked['id']}").raise_for_status()
    http, client, tools = up.http_as(token), up.connect(token), tools_for(up, token)
    shared = http.post("/v1/tokens", json={"scopes": ["watch"], "session": "live"}).json()["token"]
    for name in "paused", "live":
        session = client.create(session=name, env={"GREETING": "hello"}, labels={"topic": name})
        assert session.run(WORK, id="work").status == "ok"
        http.put(f"/v1/sessions/{name}/files/uploaded", content="by hand").raise_for_status()
    client.request("pause", session="paused")
    notebook = http.put("/v1/notebooks/n", params={"name": "Größe"}, content=NOTEBOOK).json()
    tools.ok("create_tool", name="double", description="Doubles.", code="def run(args): return args['n'] * 2")
    tools.ok("create_skill", name="brew", description="Tea.", instructions="Boil water first.")
    tools.ok("save_memory", content="The kettle is blue.")
    tools.ok("task_create", title="Buy leaves")
    assert up.stop() == 0

    up.command[0] = str(BINARY)
    up.start().wait_until_ready()
    assert up.http_as(revoked["token"]).get("/v1/me").status_code == 401
    assert up.connect(shared).attach("live", after=0).finish("work").stdout == "remember the marmot\n"
    client = up.connect(token)
    for name in "paused", "live":
        session = client.attach(name)
        assert session.value(CHECK) == "(499500, 999999, 'by a cell', 'by hand', 'hello')"
        assert session.request("execute", id="work", code=WORK)["done"]["status"] == "ok"
        assert http.get(f"/v1/sessions/{name}").json()["labels"] == {"topic": name}
    assert http.get("/v1/notebooks/n").content == NOTEBOOK
    assert notebook.items() <= http.get("/v1/notebooks").json()["notebooks"][0].items()
    assert http.put("/v1/notebooks/n", params={"version": notebook["version"]}, content=NOTEBOOK).is_success
    assert text_of(tools.call("double", n=21)) == "42"
    assert "Boil water first." in text_of(tools.call("read_skill", name="brew"))
    assert "The kettle is blue." in text_of(tools.call("recall_memory", keyword="kettle"))
    assert "Buy leaves" in text_of(tools.call("task_list"))
    assert "marmot" in text_of(tools.call("conversation_search", query="marmot"))
    records = wait_until(lambda: up.http.get("/v1/audit", params={"order": "oldest"}).json()["records"])
    assert {"paused", "live"} == {
        record["session"] for record in records if record.get("execution") == "work"
    }
