"""Nothing is approved, answered, run or stopped that the person did not mean."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.browser import steady
from playwright.sync_api import expect

PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}


@pytest.fixture
def bot_token(stack, user):
    return stack.make_token(user, ["execute", "watch"], approval=True, label="Report bot")["token"]


@pytest.fixture
def bot(stack, bot_token):
    with stack.connect(bot_token) as client:
        yield client


def test_a_double_tap_approves_one_request(visit, stack, token, bot):
    sessions = [bot.create(), bot.create()]
    executions = []
    for session in sessions:
        executions.append(session.start("1"))
        session.wait("ask_user")
    phone = visit(f"{stack.url}/?inbox&token={token}", **PHONE)
    expect(phone.prompt).to_have_count(2)
    approve = steady(phone.button("Approve").first)
    # The second tap comes as soon as the next request has moved up, however slow this machine is.
    phone.page.evaluate(
        """({x, y}) => new MutationObserver((_, observer) => {
            observer.disconnect();
            document.elementFromPoint(x + 9, y + 9).click();
        }).observe(document.querySelector(".inbox"), {childList: true})""",
        approve.bounding_box(),
    )
    approve.tap()
    assert sessions[0].finish(executions[0]).status == "ok"
    expect(phone.prompt).to_have_count(1)
    steady(phone.button("Deny")).tap()
    assert sessions[1].finish(executions[1]).status == "denied"


def test_a_question_leaves_the_keyboard_with_the_editor(tab, agent):
    tab.page.clock.install()
    tab.page.reload()
    tab.run("1")
    session = agent.attach(tab.session)
    tab.write("total")
    tab.page.clock.fast_forward(5000)
    session.request("ask_user", question="Delete it all?", kind="confirm")
    expect(tab.prompt).to_be_visible()
    tab.page.keyboard.type(" = 3")
    tab.expect_sources("1", "total = 3")
    expect(tab.prompt).to_be_visible()


def test_typing_on_as_ones_own_cell_asks_does_not_answer(tab):
    cell = tab.start("ask_user('Delete it all?', kind='confirm')")
    expect(tab.button("Yes")).to_be_focused()
    tab.page.keyboard.type("import os\n")
    steady(tab.button("No")).click(timeout=10_000)
    expect(cell.locator(".outputs > .text")).to_have_text("False")


def test_code_that_was_not_approved_is_passed_over(tab, stack, bot):
    session = bot.create()
    tab.page.goto(f"{stack.url}/?session={session.name}")
    session.start("denied = 1")
    steady(tab.button("Deny")).click()
    expect(tab.cells.first).to_have_attribute("data-state", "denied")
    waiting = [session.start("asking = 1"), session.start("behind = 1")]
    expect(tab.cells).to_have_count(4)

    tab.cells.last.locator(".cm-content").click()
    tab.write("[name for name in ('denied', 'asking', 'behind') if name in globals()]")
    tab.button("Run all").click()
    expect(tab.notices).to_contain_text("3 cells were passed over", timeout=10_000)
    for execution in waiting:
        expect(tab.prompt).to_contain_text("asking" if execution == waiting[0] else "behind")
        steady(tab.button("Deny")).click()
        assert session.finish(execution).status == "denied"
    expect(tab.cells.last.locator(".outputs")).to_have_text("[]")
    expect(tab.cells.first.locator(".state")).to_have_text("Denied")

    tab.command("Clear all outputs")
    tab.cells.first.locator(".cm-content").click()
    tab.press("End", "Control+Shift+Minus")
    expect(tab.cells).to_have_count(5)
    tab.button("Run all").click()
    expect(tab.cells.last.locator(".outputs")).to_have_text("[]")
    steady(tab.button("Run it myself").first).click()
    expect(tab.cells.first).to_have_attribute("data-state", "ok")
    tab.button("Run all").click()
    expect(tab.cells.last.locator(".outputs")).to_have_text("['denied']")


def test_long_numbers_reach_python_as_typed(tab):
    typed = ["9007199254740993", "-12345678901234567890123", "1e23", "007", ".5"]
    cell = tab.start(
        f"print([ask_user(f'N{{i}}', kind='number') for i in range({len(typed)})],\n"
        "  ask_user('Default', kind='number', default=2**64 + 1))"
    )
    for index, text in enumerate(typed):
        tab.prompt.get_by_role("spinbutton", name=f"N{index}").fill(text, timeout=10_000)
        tab.press("Enter")
    expect(tab.prompt.get_by_role("spinbutton", name="Default")).to_have_value(str(2**64 + 1))
    tab.press("Enter")
    numbers = [9007199254740993, -12345678901234567890123, 10**23, 7, 0.5]
    expect(cell.locator(".stream")).to_have_text(f"{numbers} {2**64 + 1}")
    expect(cell.locator(".answered strong").first).to_have_text(typed[0])


def test_an_approval_shows_who_asks_what_and_its_code_once(tab, stack, bot, bot_token):
    session = bot.create(env={"PLACE": "Lima"})
    tab.page.goto(f"{stack.url}/?session={session.name}")
    execution = session.start("marker = 1  # \u202e")
    expect(tab.prompt).to_contain_text("Report bot", timeout=10_000)
    expect(tab.prompt).to_contain_text("Lima")
    expect(tab.prompt).to_contain_text("U+202E")
    assert tab.page.locator("main").inner_text().count("marker") == 1
    steady(tab.button("Approve")).click()
    assert session.finish(execution).status == "ok"
    expect(tab.cells.first).to_have_attribute("data-state", "ok")
    assert tab.page.locator("main").inner_text().count("marker") == 1

    with ThreadPoolExecutor() as pool:
        url = f"/v1/sessions/{session.name}/files/notes.html"
        upload = pool.submit(stack.http_as(bot_token).put, url, content="<b>two\nlines</b>")
        expect(tab.prompt.locator(".listing")).to_have_text("<b>two\nlines</b>")
        assert tab.serious_accessibility_findings() == []
        steady(tab.button("Deny")).click()
        assert upload.result().status_code == 403


def test_a_failing_cell_cancels_only_this_page_s_cells(tab, stack, token):
    failing = tab.start("input(); 1 / 0")
    expect(tab.prompt).to_be_visible()
    mine = tab.start("'mine'")
    expect(mine).to_have_attribute("data-state", "queued")
    session = stack.connect(token).attach(tab.session)  # Even an agent that has the person's own token.
    theirs = session.start("'theirs'")
    steady(tab.prompt.get_by_role("button", name="Send")).click()
    expect(failing).to_have_attribute("data-state", "error")
    assert session.finish(theirs).status == "ok"
    expect(mine).to_have_attribute("data-state", "cancelled")


def test_a_cell_s_stop_button_stops_that_cell_alone(tab, stack, agent):
    session = agent.create()
    tab.page.goto(f"{stack.url}/?session={session.name}")
    asking = session.start("input()")
    expect(tab.prompt).to_be_visible()
    mine = tab.start("'mine'")
    session.wait("queued", code="'mine'")
    mine.hover()
    mine.locator(".gutter button").click()
    expect(mine).to_have_attribute("data-state", "cancelled")
    assert session.finish(asking, ["on"]).result == "'on'"
