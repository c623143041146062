"""Shell commands on a session's page."""

from playwright.sync_api import expect


def test_commands_show_in_order_among_the_cells_and_can_be_killed(visit, stack, token, agent):
    session = agent.create()
    session.run("'before'")
    failed = session.request("exec", command="echo '<b>'old; exit 3")["job"]
    session.wait("job_done", job=failed)
    session.run("'after'")
    page = visit(f"{stack.url}/?token={token}&session={session.name}").page
    running = session.request("exec", command="echo li''ve; sleep 600", background=True)["job"]
    for _ in ("live", "replayed"):
        expect(page.locator(".cell, .job")).to_contain_text(["before", "<b>old", "after", "live"])
        expect(page.locator(".job .state")).to_have_text(["Exit code 3", "Running"])
        page.reload()
    page.get_by_role("button", name="Kill", exact=True).click()
    session.wait("job_done", job=running, status="killed")
    expect(page.locator(".job .state")).to_have_text(["Exit code 3", "Killed"])


OPEN_TERMINAL = """async ([session, proof]) => {
  const socket = new WebSocket(`ws://${location.host}/v1/sessions/${session}/terminal?proof=${proof}`);
  socket.onopen = () => socket.send(new TextEncoder().encode("exit $((6 * 7))\\n"));
  return new Promise((resolve) => { socket.onclose = (event) => resolve([event.code, event.reason]); });
}"""


def test_the_page_can_open_a_terminal_with_its_cookie_and_proof(tab, agent):
    with tab.page.expect_websocket() as opened:
        tab.page.reload()
    proof = opened.value.url.partition("proof=")[2]
    session = agent.create().name
    assert tab.page.evaluate(OPEN_TERMINAL, [session, proof]) == [1000, "exit 42"]
    assert tab.page.evaluate(OPEN_TERMINAL, [session, "wrong"]) == [1006, ""]
