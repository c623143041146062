"""The manual names only files, commands and settings that exist. tests/e2e/manual runs its examples."""

import re

import tomllib
from e2e.manual.blocks import PAGES, prose_of
from harness import ROOT


def links(page):
    """The files and anchors that a page links to, outside its code."""
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", prose_of(page)):
        yield (page.parent / target).resolve() if target else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    found = [(page.name, *link) for page in PAGES for link in links(page)]
    assert len(found) > 20
    assert [
        (name, target, anchor)
        for name, target, anchor in found
        if not target.exists() or (anchor and anchor not in anchors(target))
    ] == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    unlisted = set(index.parent.rglob("*.md")) - {index} - {target for target, _ in links(index)}
    assert not unlisted, "give each of these a row in docs/README.md"


def test_both_manuals_of_the_command_line_name_every_command(kernelgate):
    commands = set(re.findall(r"^  (\w+) ", kernelgate("--help").stdout, re.M))
    man_page = re.findall(r"^\.TP\n(.*)", (ROOT / "deploy/kernelgate.1").read_text(), re.M)
    assert len(commands) > 10
    assert commands - set(re.findall(r"\w+", " ".join(man_page))) == set()
    assert commands - set(re.findall(r"`(\w+)", (ROOT / "docs/cli.md").read_text())) == set()


def test_every_setting_that_is_named_exists(kernelgate):
    sections = tomllib.loads(kernelgate("settings").stdout)
    pattern = rf"(?:`|--set )({'|'.join(sections)})\.([a-z0-9]+_[a-z0-9_]+)[`= ]"
    named = {found for page in PAGES for found in re.findall(pattern, page.read_text())}
    assert len(named) > 20
    assert [f"{section}.{key}" for section, key in named if key not in sections[section]] == []
