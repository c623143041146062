"""Every example in the manual is taken from its page and run, or else checked as far as it can be."""

import pytest
from e2e.manual.blocks import HOW_TO_MARK, PAGES, blocks_of
from e2e.manual.checker import faults_of
from e2e.manual.reader import Reader
from harness import ROOT, Up, offer_packages

pytestmark = pytest.mark.timeout(600)  # The first to use an SDK installs it.


@pytest.fixture(scope="module")
def up():
    up = Up(offer_packages("emoji", "dill"))
    try:
        yield up.start()
    finally:
        up.close()


def follow(page, up):
    blocks = [block for block in blocks_of(page) if block.marked("run")]
    starts_its_own = any(block.marked("run") == "run as a server" for block in blocks)
    with Reader(None if starts_its_own else up) as reader:
        for block in blocks:
            reader.follow(block)


def test_every_block_is_sound_and_says_how_it_is_tested():
    faults = [fault for page in PAGES for fault in faults_of(page)]
    assert not faults, "\n".join([*faults, HOW_TO_MARK])


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(block.marked("run") for block in blocks_of(page))],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_a_page_does_what_it_shows(page, up):
    follow(page, up)


def page_with(folder, mark, language, text, output=None):
    page = folder / "page.md"
    page.write_text(
        "# A page\n\n"
        + (f"<!-- {mark} -->\n" if mark else "")
        + f"```{language}\n{text}\n```\n"
        + (f"\nIt prints:\n\n```output\n{output}\n```\n" if output else "")
    )
    return page


@pytest.mark.parametrize(
    ("mark", "language", "text", "told"),
    [
        (None, "sh", "kernelgate status", "page.md:3: nothing tests this block"),
        ("runs", "python", "1", "nothing tests this block"),
        (None, "output", "42", "nothing tests this block"),
        ("run", "nginx", "listen 80;", "`run` is for python or sh"),
        ("not run: a test", "sh", "if true", "syntax error"),
        ("not run: a test", "sh", "sudo -u x kernelgate up --port 1 # it's wrong", "has no --port"),
        ("not run: a test", "sh", "claude mcp add k -- kernelgate serve", "serve"),
        ("not run: a test", "sh", "true && kernelgate up \\\n  --set worker.sessions=1", "worker.sessions"),
        ("not run: a test", "sh", "export KERNELGATE_TOKENS=1", "KERNELGATE_TOKENS"),
        ("not run: a test", "sh", "make debs", "no target debs"),
        ("not run: a test", "sh", "python examples/none.py", "no examples/none.py"),
        ("not run: a test", "python", "from kernelgate import Clients", "no Clients"),
        (None, "toml", "[worker]\nmax_sessions = 'many'", "max_sessions"),
        (None, "json", '{"k": {"command": "kernelgate", "args": ["mcp", "--all"]}}', "has no --all"),
        (None, "json", "{,}", "Expecting"),
        ("from examples/stocks.py", "python", "import numpy", "does not have these lines"),
        ("tested by tests/conftest.py::test_none", "sh", "true", "has no test test_none"),
    ],
)
def test_a_wrong_block_is_found(tmp_path, mark, language, text, told):
    [fault] = faults_of(page_with(tmp_path, mark, language, text))
    assert told in fault


def test_an_indented_block_is_found(tmp_path):
    (tmp_path / "page.md").write_text("Run:\n\n    kernelgate up\n")
    [fault] = faults_of(tmp_path / "page.md")
    assert fault.startswith("page.md:3: put this block between")


@pytest.mark.parametrize(
    ("mark", "language", "text", "output", "told"),
    [
        ("run", "sh", "echo 6; echo 42", "6 …\n43", "but it printed"),
        ("run", "sh", "curl localhost:8787/v1/sessions\ntrue", None, "401"),
        ("run as a cell", "python", "1 / 0", None, "ZeroDivisionError"),
    ],
)
def test_an_example_that_fails_or_prints_something_else_is_found(
    tmp_path, up, mark, language, text, output, told
):
    with pytest.raises(AssertionError, match=told):
        follow(page_with(tmp_path, mark, language, text, output), up)
