"""A notebook's user hears of losses, and of the session's expiry both before and after it."""

import pytest
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": [], "worker.heartbeat_timeout_s": 5})


def test_before_and_after(stack, tab, agent, user):
    banner = tab.page.locator(".banner")
    tab.run("lazy = (i for i in [1])")
    expect(tab.panel("Files")).to_contain_text("deleted once the session has been paused for 7 days")
    agent.request("pause", session=tab.session)
    expect(banner).to_contain_text("it expires and its variables and files are deleted")
    expect(banner).to_contain_text("1 variable could not be saved: lazy")
    expect(banner).not_to_contain_text("variables and files are kept")
    expect(tab.panel("Sessions")).to_contain_text("expires")
    expect(tab.run("pass")).to_contain_text("could not be kept: lazy")

    agent.request("pause", session=tab.session)
    tab.wait_until_saved()
    tab.page.reload()
    expect(banner).to_contain_text("Unless it is used before")
    assert stack.redis.db.zadd("kernelgate:expiry", {f"{user}:{tab.session}": 1}, xx=True, ch=True) == 1
    expect(banner).to_contain_text("not resumed in time")
    tab.page.reload()
    expect(banner).to_contain_text("it expired and its variables and files were deleted")
    expect(tab.run("pass")).to_contain_text("An earlier session of this name expired")
    expect(banner).to_have_count(0)


def test_a_listing_that_crosses_a_pause_leaves_it_paused(tab, agent):
    held = []
    tab.run("x = 1")
    tab.page.route("**/v1/sessions/*/files/*", lambda route: held.append(route))
    with tab.page.expect_request("**/v1/sessions/*/files/*") as listing:
        tab.panel("Files")
    agent.request("pause", session=tab.session)
    expect(tab.page.locator(".banner")).to_contain_text("Unless it is used before")
    held[0].continue_()
    assert listing.value.response().status == 409
    assert agent.attach(tab.session).info["state"] == "paused"
