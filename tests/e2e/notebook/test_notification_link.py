"""A notification's link, opened on a phone."""

from harness.browser import steady
from harness.webhook import Receiver
from playwright.sync_api import expect

PHONE = {"viewport": {"width": 360, "height": 720}, "has_touch": True}


def test_the_link_opens_its_one_prompt_or_says_why_not(start_up, visit):
    with Receiver() as receiver:
        up = start_up({"notify.url": receiver.url, "notify.users": ["*"], "launcher.preload": []})
        client = up.connect()
        agent = up.connect(up.make_token("operator", approval=True)["token"])
        work, other = client.create(session="work"), client.create(session="other")
        execution = agent.request("execute", session="work", code="print('rows dropped')")["id"]
        for name in ("taken", "withdrawn"):
            other.request("ask_user", id=name, question=f"Is it {name}?", kind="confirm")
        up.connect(up.make_token("ada+lab@example.org")["token"]).create().request(
            "ask_user", question="Ada's"
        )
        approval, taken, withdrawn, adas = (
            receiver.wait(question=question)[0].body["link"]
            for question in ("Run this code?", "Is it taken?", "Is it withdrawn?", "Ada's")
        )
    assert approval.startswith(up.url) and up.token not in approval

    tab = visit(approval, **PHONE)
    page, verdict = tab.page, tab.page.locator(".verdict")
    expect(page.locator("main")).to_contain_text("Sign in as operator to see what is waiting for you.")
    page.get_by_label("Token").fill(up.token)
    tab.button("Sign in").click()
    expect(tab.prompt).to_have_count(1)
    expect(tab.prompt).to_contain_text("print('rows dropped')")
    expect(page.get_by_role("link", name="Open the inbox: 2 more waiting")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    steady(tab.button("Approve")).tap()
    expect(verdict).to_contain_text("Your answer was sent")
    assert work.finish(execution).stdout == "rows dropped\n"
    assert tab.serious_accessibility_findings() == []

    # Coming from another site, the browser sends no cookie with the page's own request.
    page.route(
        "http://chat.test/",
        lambda route: route.fulfill(content_type="text/html", body=f'<a href="{taken}">Open</a>'),
    )
    page.goto("http://chat.test/")
    page.get_by_role("link").click()
    expect(tab.prompt).to_contain_text("Is it taken?")
    other.request("answer", prompt="taken", value=False)
    expect(verdict).to_contain_text("This was already answered")
    page.reload()
    expect(verdict).to_contain_text("Is it taken? No by you")

    other.request("pause")
    page.goto(withdrawn)
    expect(verdict).to_contain_text("This was withdrawn")

    # Another session of that name comes to have the very same events.
    other.request("close")
    page.reload()
    expect(verdict).to_contain_text("The session “other” has ended")
    again = client.create(session="other")
    for name in ("taken", "withdrawn"):
        again.request("ask_user", id=name, question="Another question")
    page.reload()
    expect(verdict).to_contain_text("The session “other” has ended")

    page.goto(adas)
    expect(verdict).to_contain_text("This is for ada+lab@example.org")
