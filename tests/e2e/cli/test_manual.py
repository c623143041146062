"""The manual names only files and settings that exist."""

import re

import tomllib
from harness import ROOT

PAGES = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]


def test_every_link_leads_somewhere():
    links = [
        (page, target)
        for page in PAGES
        for target in re.findall(r"\]\((?!http|#)([^)#\s]+)", page.read_text())
    ]
    assert len(links) > 20
    assert [(page.name, target) for page, target in links if not (page.parent / target).exists()] == []


def test_every_setting_that_is_named_exists(kernelgate):
    sections = tomllib.loads(kernelgate("settings").stdout)
    pattern = rf"(?:`|--set )({'|'.join(sections)})\.([a-z0-9]+_[a-z0-9_]+)[`= ]"
    named = {found for page in PAGES for found in re.findall(pattern, page.read_text())}
    assert len(named) > 20
    assert [f"{section}.{key}" for section, key in named if key not in sections[section]] == []
