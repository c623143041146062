"""A session's page and the inbox."""

from harness.browser import steady
from playwright.sync_api import expect


def test_a_page_finds_a_session_that_starts_or_starts_again(visit, stack, token, agent):
    tab = visit(f"{stack.url}/?session=late&token={token}")
    banner = tab.page.locator("main .banner")
    expect(banner).to_contain_text("There is no session")
    session = agent.create(session="late")
    session.run("print('first life')")
    expect(tab.cells.first.locator(".outputs")).to_have_text("first life")
    session.request("close")
    expect(banner).to_contain_text("closed")
    agent.create(session="late").run("print('second life')")
    expect(tab.cells.nth(1).locator(".outputs")).to_have_text("second life")
    expect(banner).to_have_count(0)


def test_notes_and_an_agents_own_questions_keep_their_places(visit, stack, token, agent):
    session = agent.create(session="work")
    session.run("one = 1")
    tab = visit(f"{stack.url}/?session=work&token={token}")
    expect(tab.cells).to_have_count(2)
    tab.cells.last.locator(".cm-content").click()
    tab.write("A note")
    tab.press("Escape", "m", "Shift+Enter")
    expect(tab.cells).to_have_count(3)
    session.run("two = 2")

    asked = session.request("ask_user", question="Region?", options=["north", "south"])["id"]
    tab.prompt.get_by_label("south").check()
    tab.prompt.get_by_label("Another answer").fill(" ")
    steady(tab.button("Send")).click()
    assert session.wait("answered", prompt=asked)["value"] == "south"
    session.request("ask_user", question="Rows?", kind="number", default=25, timeout_s=0.01)
    for _ in range(2):
        expect(tab.page.locator(".answered")).to_contain_text(["Region? south", "Rows? 25 (the default"])
        tab.expect_sources("one = 1", "A note", "two = 2", "")
        tab.page.reload()


def test_the_inbox_gives_enough_to_go_on(visit, stack, token, user):
    with stack.connect(stack.make_token(user, label="Deploy bot")["token"]) as bot:
        session = bot.create()
        session.start("print('Options: a, b'); input('> ')")
        prompt = session.wait("ask_user")["prompt"]
        tab = visit(f"{stack.url}/?inbox&token={token}", viewport={"width": 390, "height": 800})
        expect(tab.prompt).to_contain_text("Options: a, b")
        expect(tab.page.locator(".row-tools button")).to_have_count(1)
        assert min(button.bounding_box()["height"] for button in tab.page.get_by_role("button").all()) >= 44

        # The form stays, as it does until the inbox next hears from the server.
        tab.page.route("**/v1/prompts", lambda route: route.abort())
        tab.page.wait_for_event("requestfailed", lambda request: request.url.endswith("/v1/prompts"))
        session.request("answer", prompt=prompt, value="b")
    tab.prompt.get_by_role("textbox").fill("a")
    tab.press("Enter")
    expect(tab.notices).to_contain_text("The answer that counted: b, by Deploy bot")
    tab.button("Sign out").click()
    expect(tab.page.get_by_role("heading")).to_have_text(["Sign in to kernelgate"])


def test_a_link_pasted_into_the_form_opens_its_session(visit, stack, token, agent):
    agent.create(session="shared").run("print('here')")
    tab = visit(stack.url)
    tab.page.get_by_label("Token").fill(f"{stack.url}/?session=shared&token={token}")
    tab.press("Enter")
    expect(tab.cells.first.locator(".outputs")).to_have_text("here")
    assert token not in tab.page.url
