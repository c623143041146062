"""The settings with which an operator makes this door stricter."""

import e2b
import pytest
from e2b_code_interpreter import Sandbox
from e2e.idle.idling import LIGHT
from harness import wait_until
from harness.ports import Visitor

POLICY = LIGHT | {"policy.forbidden_commands": ["rm"]}
WARNING = "set policy.check_e2b_commands"


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(POLICY | {"policy.check_e2b_commands": True, "e2b.public_ports": False})


def test_the_policy_checks_commands(stack, sandbox):
    assert sandbox.commands.run("touch f; echo rm").stdout == "rm\n"
    with pytest.raises(e2b.SandboxException, match="line 2: the shell command rm is forbidden"):
        sandbox.commands.run("true\nls && rm f")
    assert sandbox.files.exists("f")

    def refusals():
        records = stack.http.get("/v1/audit").json()["records"]
        return [(record["action"], record["refusal"]) for record in records if "refusal" in record]

    assert wait_until(refusals, "the audit") == [("command", "policy")]
    assert WARNING not in stack.worker.log


def test_a_policy_from_the_release_lets_them_pass_and_says_so(start_stack):
    stack = start_stack(POLICY)
    with Sandbox.create(api_url=stack.url, sandbox_url=stack.url, api_key=f"e2b_{stack.token}") as sandbox:
        assert sandbox.commands.run("touch f; rm f").exit_code == 0
    wait_until(lambda: WARNING in stack.worker.log, "the warning")


def test_the_id_alone_opens_no_port(stack, sandbox):
    with Visitor(stack.gateway, f"http://{sandbox.get_host(8000)}") as visitor:
        assert visitor.get("/").status_code == 403
        reply = visitor.get("/", headers={"E2B-Traffic-Access-Token": sandbox.traffic_access_token})
        assert "Nothing is listening on port 8000" in reply.text
