"""The Files panel on a session that has a folder of its own."""

from playwright.sync_api import expect


def test_a_paused_sessions_files_stay_on_show_and_can_be_woken_for(tab, agent):
    panel = tab.panel("Files")
    cell = tab.start("open('.env', 'w').close(); input()")
    expect(panel.get_by_role("link")).to_contain_text(".env")
    tab.prompt.get_by_role("textbox").press("Enter")
    expect(cell).to_have_attribute("data-state", "ok")
    agent.request("pause", session=tab.session)
    expect(panel).to_contain_text("as last seen")
    expect(panel.get_by_role("link")).to_contain_text(".env")
    tab.wait_until_saved()
    tab.page.reload()
    tab.button("Wake it").click()
    expect(panel.get_by_role("link")).to_contain_text(".env")
