from playwright.sync_api import expect


def make_link(tab, **choices):
    tab.button("Share").click()
    for name, label in choices.items():
        tab.page.locator(f"select[name={name}]").select_option(label=label)
    tab.button("Make a link").click()
    return tab.page.get_by_role("textbox", name="Link").input_value()


def test_a_link_is_listed_later_and_can_be_revoked_then(tab, visit):
    tab.run("print('so far')")
    guest = visit(make_link(tab, role="All that, and run code"))
    dialog = tab.page.get_by_role("dialog")
    expect(dialog).to_contain_text("variables")
    expect(dialog.get_by_role("status")).to_have_count(0)
    tab.button("Close").click()
    make_link(tab)
    tab.page.reload()
    expect(tab.light).to_have_text("Ready")
    tab.button("Share").click()
    links = dialog.get_by_role("listitem")
    expect(links).to_have_count(2)
    assert tab.serious_accessibility_findings() == []
    expect(guest.cells.first.locator(".outputs")).to_have_text("so far")
    links.filter(has_text="run code").get_by_role("button", name="Revoke").click()
    expect(links).to_contain_text(["Guest: can watch"])
    expect(links).to_have_count(1)
    expect(guest.page.get_by_role("heading")).to_have_text(["Sign in to kernelgate"])


def test_the_page_says_when_a_link_gives_less_than_was_chosen(visit, stack, user):
    token = stack.make_token(user, ["execute", "watch", "answer"], expires_in_s=7200)["token"]
    tab = visit(f"{stack.url}/?token={token}")
    make_link(tab, role="Watch, answer and approve", lifetime="1 week")
    note = tab.page.get_by_role("dialog").get_by_role("status")
    expect(note).to_contain_text("The guest cannot approve")
    expect(note).to_contain_text("ends sooner than you chose")


def test_a_secret_answer_is_masked_for_owner_and_guest(tab, visit):
    cell = tab.start("from getpass import getpass\nkey = getpass()")
    expect(tab.prompt).to_contain_text("masked in Variables")
    tab.prompt.locator("input").fill("hunter2")
    tab.prompt.locator("input").press("Enter")
    expect(cell).to_have_attribute("data-state", "ok")
    guest = visit(make_link(tab))
    tab.button("Close").click()
    for viewer in (tab, guest):
        expect(viewer.panel("Variables")).to_contain_text("'••••••••'")
        assert "hunter2" not in viewer.page.content()
