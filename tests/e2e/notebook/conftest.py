import os
import shutil
import uuid

import pytest
from harness import public_folder
from harness.browser import Tab, chromium, firefox
from playwright.sync_api import expect

BROWSER = os.environ.get("KG_BROWSER", "chromium")


# While Playwright is open, its event loop keeps other tests from starting theirs. Firefox's run has no others.
@pytest.fixture(scope="session" if BROWSER == "firefox" else "module")
def browser():
    with {"chromium": chromium, "firefox": firefox}[BROWSER]() as browser:
        yield browser


@pytest.fixture
def user():
    return f"user-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def token(stack, user):
    return stack.make_token(user)["token"]


@pytest.fixture
def agent(stack, user):
    """Another client of the same user, with a token of its own."""
    with stack.connect(stack.make_token(user)["token"]) as client:
        yield client


@pytest.fixture
def visit(browser):
    """Opens an address in a new browser profile. The test fails if the page throws."""
    tabs = []

    def visit(url, **options):
        tabs.append(Tab(browser.new_context(**options), url))
        return tabs[-1]

    yield visit
    for tab in tabs:
        tab.page.context.close()
    assert [error for tab in tabs for error in tab.errors] == []


@pytest.fixture
def tab(visit, stack, token):
    tab = visit(f"{stack.url}/?token={token}")
    expect(tab.light).to_have_text("Connected")
    return tab


@pytest.fixture(scope="module")
def workspaces_dir():
    folder = public_folder()
    if os.geteuid() == 0:
        shutil.chown(folder, "nobody", "nogroup")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def files_stack(workspaces_dir, start_module_stack):
    """One that keeps notebooks as files."""
    return start_module_stack({"launcher.preload": [], "workspaces.dir": str(workspaces_dir)})


@pytest.fixture
def home(workspaces_dir, user):
    """Where `files_stack` has the user's workspace `default`."""
    return workspaces_dir / user / "default"
