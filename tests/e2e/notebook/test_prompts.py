"""Questions in the page, and watching what an agent does."""

import re

import pytest
from harness.browser import steady
from kernelgate import Client
from playwright.sync_api import expect

PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}


def test_each_kind_of_prompt_is_answered_by_keyboard_alone(tab):
    cell = tab.start(
        "from getpass import getpass\n"
        "[input('Name?'), len(getpass('Key?')), ask_user('Colour?', ['red', 'blue']),\n"
        " ask_user('Shade?', ['dark']), ask_user('Toppings?', ['a', 'b', 'c'], kind='multi'),\n"
        " ask_user('Sure?', kind='confirm'), ask_user('How many?', kind='number', default=3)]"
    )
    steps = [
        ("Name?", ["A", "d", "a"]),
        ("Key?", list("hunter2")),
        ("Colour?", ["ArrowDown"]),
        ("Shade?", ["Tab", "p", "a", "l", "e"]),
        ("Toppings?", ["Space", "Tab", "Tab", "Space"]),
        ("Sure?", ["Tab"]),
        ("How many?", []),
    ]
    for question, keys in steps:
        expect(cell.get_by_role("form", name=question).locator(":focus")).to_have_count(1)
        expect(cell.locator(".state")).to_have_text("Waiting")
        tab.press(*keys, "Enter")
    expect(cell.locator(".outputs > .text")).to_have_text("['Ada', 7, 'blue', 'pale', ['a', 'c'], False, 3]")
    expect(tab.cells.last.locator(".cm-content")).to_be_focused()
    assert "hunter2" not in tab.exported()


def test_a_prompt_shows_its_time_left_and_can_be_declined(tab):
    cell = tab.start("ask_user('Go on?', timeout=3600)")
    expect(tab.prompt.get_by_role("timer")).to_contain_text(re.compile(r"59 min \d+ s left"))
    expect(tab.page).to_have_title(re.compile(r"^\(1\) Waiting for you"))
    steady(tab.button("Decline")).click()
    expect(cell).to_contain_text("EOFError")
    expect(tab.page).to_have_title("Untitled · kernelgate")
    expect(tab.run("ask_user('Quick?', default='x', timeout=0.1)")).to_contain_text("no answer in time")


def test_a_prompt_answered_elsewhere_closes_and_says_by_whom(tab, stack, user):
    cell = tab.start("input('Which?')")
    expect(tab.prompt).to_be_visible()
    other = stack.make_token(user)
    session = stack.connect(other["token"]).attach(tab.session)
    session.request("answer", prompt=session.info["prompts"][0]["prompt"], value="this one")
    expect(tab.prompt).to_have_count(0)
    expect(cell.locator(".answered")).to_have_text(
        f"Which? this one answered by {user} (token {other['id'][:8]})"
    )


def test_an_agents_work_appears_as_cells_and_one_can_join_in(tab, agent):
    session = agent.create(session="research")
    session.run("rows = 12\nprint('loaded')")
    tab.panel("Sessions").get_by_role("link", name="research").click()
    expect(tab.cells.first.locator(".outputs")).to_have_text("loaded")
    expect(tab.cells.first).to_contain_text("run by")

    asking = session.start("limit = ask_user('Limit?', kind='number')")
    tab.prompt.get_by_role("spinbutton", name="Limit?").fill("5")
    tab.press("Enter")
    assert session.finish(asking).status == "ok"
    stuck = session.start("import time\nprint('stuck')\ntime.sleep(3600)")
    expect(tab.cells.nth(2).locator(".outputs")).to_have_text("stuck")
    tab.button("Interrupt").click()
    assert session.finish(stuck).status == "interrupted"
    tab.expect_result("rows += limit; rows", "17")
    assert session.value("rows") == "17"

    tab.write("not run yet")
    tab.page.reload()
    expect(tab.cells).to_have_count(6)
    expect(tab.cells.last).to_have_text("not run yet")


def test_an_approval_shows_the_code(tab, stack, user):
    supervised = stack.connect(stack.make_token(user, ["execute", "watch"], approval=True)["token"])
    session = supervised.create()
    tab.page.goto(f"{stack.url}/?session={session.name}")
    for button, status in [("Deny", "denied"), ("Approve", "ok")]:
        execution = session.start(f"print('<{status}>')")
        expect(tab.prompt.locator(".listing")).to_have_text(f"print('<{status}>')")
        steady(tab.button(button)).click()
        assert session.finish(execution).status == status
    expect(tab.cells.first).to_contain_text("was not approved")


def test_a_share_link_gives_a_read_only_page_until_it_is_revoked(tab, visit):
    tab.run("print('so far')")
    tab.button("Share").click()
    tab.button("Make a link").click()
    guest = visit(tab.page.get_by_role("textbox", name="Link").input_value())
    expect(guest.cells.locator(".outputs")).to_have_text("so far")
    expect(guest.page.get_by_text("Read-only")).to_be_visible()
    expect(guest.button("Run all")).to_have_count(0)
    guest.cells.first.locator(".cm-content").click()
    guest.press("x", "Shift+Enter", "Escape", "d", "d")

    owner = tab.another()
    owner.start("input('Yours?')")
    expect(guest.prompt).to_contain_text("You can watch this, but not answer it")
    guest.expect_sources("print('so far')", "input('Yours?')")
    tab.button("Revoke").click()
    expect(guest.page.get_by_role("heading")).to_have_text(["Sign in to kernelgate"])


def test_the_inbox_has_every_sessions_prompts_and_fits_a_phone(visit, stack, token, agent):
    first, second = agent.create(), agent.create()
    deploy = first.start("ask_user('Deploy to production?', kind='confirm')")
    first.wait("ask_user")
    phone = visit(f"{stack.url}/?inbox&token={token}", **PHONE)
    expect(phone.prompt).to_have_count(1)
    region = second.request("ask_user", question="Region? " + "x" * 200, options=["north", "south"])["id"]
    expect(phone.prompt).to_have_count(2)
    assert phone.page.evaluate("document.documentElement.scrollWidth") == 375
    assert phone.serious_accessibility_findings() == []

    steady(phone.button("Yes")).tap()
    assert first.finish(deploy).result == "True"
    phone.page.get_by_text("south").tap()
    steady(phone.button("Send")).tap()
    assert second.wait("answered", prompt=region)["value"] == "south"
    expect(phone.page.get_by_text("Nothing is waiting")).to_be_visible()


def test_a_tab_in_the_background_raises_a_notification(tab, agent):
    tab.page.add_init_script(
        """document.hasFocus = () => false;
        window.Notification = class {
            static permission = "granted";
            constructor(title, {body}) { document.documentElement.dataset.notified = body; }
        };"""
    )
    tab.page.reload()
    agent.create().request("ask_user", question="Still there?")
    expect(tab.page.locator("html")).to_have_attribute("data-notified", "Still there?")


def test_no_serious_accessibility_findings_in_either_theme(tab):
    tab.run("import pandas, sys\nprint('\\x1b[33mwarm', file=sys.stderr)\npandas.DataFrame({'a': [1]})")
    tab.run("def f(): return 'text' / 0  # A comment.\nf()", "error")
    tab.panel("Variables")
    tab.start("ask_user('Pick one', ['a', 'b'], timeout=3600)")
    expect(tab.prompt).to_be_visible()
    for scheme, panel in [("light", "Notebooks"), ("dark", "Sessions")]:
        tab.page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
        expect(tab.page.locator("html")).to_have_attribute("data-theme", scheme)
        assert tab.serious_accessibility_findings() == []
        expect(tab.panel(panel).get_by_role("link")).to_have_count(1)
        tab.press("Control+k")
        assert tab.serious_accessibility_findings() == []
        tab.press("Escape")


def test_the_inbox_and_the_client_tell_of_prompts_that_are_too_large_to_list(visit, stack, token, agent):
    sessions = [agent.create(tools=["tool"]) for _ in range(3)]
    for session in sessions:
        session.wait("ask_user", execution=session.start("tool('x' * 9_000_000)"))
    with Client(stack.url, token) as client, pytest.warns(UserWarning, match="1 more prompts are not listed"):
        assert len(client.prompts()) == 2

    # The server's own reply, less the bulk, which would take the browser long to draw.
    listing = stack.http_as(token).get("/v1/prompts").json()
    for prompt in listing["prompts"]:
        prompt["arguments"] = {}
    for session in sessions:
        session.request("close")
    tab = visit(f"{stack.url}/?token={token}")
    tab.page.route("**/v1/prompts", lambda route: route.fulfill(json=listing))
    expect(tab.panel("Inbox")).to_contain_text("Too large to list here: 1 more question.")
