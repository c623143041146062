"""Taking runs back."""

import re

from playwright.sync_api import expect


def undo_buttons(within):
    return within.get_by_role("button", name=re.compile("^Undo this run"))


def test_a_key_and_a_button_take_runs_back_and_the_variables_follow(tab):
    tab.run("rows = (n for n in range(10)); total = 1")
    second, third, fourth = (
        tab.run(code) for code in ("total = 22", "list(rows); extra = 1", "total = 4444")
    )
    variables = tab.panel("Variables")
    expect(variables).to_contain_text("4444")
    tab.press("Escape", "u", "u")
    expect(tab.notices).to_contain_text("Took back cell 4.")
    expect(fourth.locator(".cell-status")).to_contain_text("undone")
    expect(variables).to_contain_text("22")
    expect(undo_buttons(tab.cells)).to_have_count(3)

    tab.wait_until_saved()
    tab.page.reload()
    expect(undo_buttons(tab.cells)).to_have_count(3)
    undo_buttons(second).click()
    expect(tab.page.get_by_role("dialog")).to_contain_text("takes back cells 2 and 3")
    tab.button("Undo").click()
    for cell in (second, third, fourth):
        expect(cell.locator(".cell-status")).to_contain_text("undone")
    expect(tab.cells.first).not_to_contain_text("undone")
    expect(variables.locator("dt .label")).to_have_text(["rows", "total"])
    tab.expect_result("next(rows), total", "(0, 1)")
    assert tab.serious_accessibility_findings() == []

    tab.command("Restart")
    tab.page.get_by_role("dialog").get_by_role("button", name="Restart").click()
    expect(undo_buttons(tab.cells)).to_have_count(0)


def test_a_notebook_has_a_history_of_30_and_follows_another_clients_rewinds(tab, agent):
    tab.run("x = 1")
    session = agent.create(session=tab.session)
    assert session.request("points")["history"] == 30
    cell = tab.run("x = 2")
    session.request("mark", mark="two")
    session.request("rewind")
    expect(cell).to_have_attribute("data-undone", "true")
    session.request("rewind", mark="two")
    expect(cell).not_to_have_attribute("data-undone", "true")


def test_a_session_that_exists_with_no_history_is_no_conflict(tab, agent):
    agent.create(session=tab.session, history=0)
    tab.expect_result("6 * 7", "42")
    tab.command("Undo the last run")
    expect(tab.notices).to_contain_text("There is no run to undo")
    expect(undo_buttons(tab.cells)).to_have_count(0)
