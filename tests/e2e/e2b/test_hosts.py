"""The names that get_host gives."""

from concurrent.futures import ThreadPoolExecutor

from e2b_code_interpreter import Sandbox
from harness.ports import Visitor
from harness.process import wait_until


def serve(sandbox, text):
    sandbox.files.write("page", text)
    server = sandbox.commands.run("python -u -m http.server 8000", background=True)
    next(iter(server))
    server.disconnect()


def visitor(stack, sandbox, port=8000):
    return Visitor(stack.gateway, f"http://{sandbox.get_host(port)}")


def test_a_server_is_reached_by_its_name(stack, sandbox):
    assert sandbox.get_host(8000) == f"8000-{sandbox.sandbox_id}.localhost:{stack.gateway.port}"
    serve(sandbox, "original")
    [copy] = sandbox.fork()
    with copy, visitor(stack, sandbox) as first, visitor(stack, copy) as second:
        serve(copy, "copy")
        assert (first.get("/page").text, second.get("/page").text) == ("original", "copy")
        assert "File not found" in first.get("/v1/sessions", headers=stack.http.headers).text
        origin = {"Origin": f"http://{first.host}"}
        assert stack.http.get("/v1/sessions", headers=origin).status_code == 403
        with visitor(stack, sandbox, 8001) as closed:
            assert closed.get("/").status_code == 502
        for end, words in (sandbox.pause, "paused"), (sandbox.kill, "killed"):
            end()
            refused = first.get("/page")
            assert refused.status_code == 502 and words in refused.text


def test_without_public_traffic_it_takes_the_token(stack, sandbox):
    with Sandbox.create(network={"allow_public_traffic": False}) as private:
        [copy] = private.fork()
        with copy, visitor(stack, copy) as client:
            serve(copy, "secret")
            tokens = [{"E2B-Traffic-Access-Token": each.traffic_access_token} for each in (sandbox, copy)]
            replies = [client.get("/page", headers=headers) for headers in ({}, *tokens)]
            assert [reply.status_code for reply in replies] == [403, 403, 200]


def test_a_session_whose_name_can_be_guessed_has_no_such_names(stack, client):
    sandbox = Sandbox.connect(client.create(session="i" + "0" * 20).name)
    serve(sandbox, "secret")
    with visitor(stack, sandbox) as anyone:
        assert anyone.get("/page").status_code == 502


def test_each_port_is_approved_and_audited_once(stack):
    key = stack.make_token("guarded", ["execute", "watch"], approval=True)
    approver = stack.http_as(stack.make_token("guarded")["token"])
    with (
        Sandbox.create(api_key=f"e2b_{key['token']}") as sandbox,
        visitor(stack, sandbox) as anyone,
        ThreadPoolExecutor() as pool,
    ):
        for value, status in (False, 403), (True, 502):
            reply = pool.submit(anyone.get, "/")
            [prompt] = wait_until(lambda: approver.get("/v1/prompts").json()["prompts"], "the prompt")
            assert "8000" in prompt["question"]
            answer = {"prompt": prompt["prompt"], "value": value}
            approver.post(f"/v1/sessions/{sandbox.sandbox_id}/answer", json=answer).raise_for_status()
            assert reply.result().status_code == status
        assert anyone.get("/").status_code == 502

    def audited():
        records = stack.http.get("/v1/audit").json()["records"]
        return [r for r in records if r.get("session") == sandbox.sandbox_id and r["action"] == "port_open"]

    assert [record["token_id"] for record in wait_until(audited, "the audit record")] == [key["id"]]
