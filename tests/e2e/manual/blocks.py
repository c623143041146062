"""The manual's pages, and their fenced blocks with the marks that say how each is tested."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT

PAGES = [ROOT / "README.md", ROOT / "client/README.md", *sorted((ROOT / "docs").rglob("*.md"))]

HOW_TO_MARK = """Each block says how it is tested, with one of these on the line above its fence:
    <!-- run -->                 sh or python that works as it stands, against a default `kernelgate up`
    <!-- run as a cell -->       python for a session
    <!-- run as a server -->     sh that starts the server which the rest of the page uses
    <!-- from PATH -->           an excerpt, word for word, of a file that a test runs
    <!-- tested by PATH::TEST -->
    <!-- not run: REASON -->     it is only parsed, and its flags and settings are looked up
Add `, typing TEXT` to a `run` that asks a question. To show what it prints, follow it with an `output` block, in which
… matches anything. Settings in `toml`, and `json`, need no mark."""

_FENCED = re.compile(r"^(?: *<!-- ([^\n]*) -->\n+)?( *)```(\w*)[^\n]*\n(.*?)^\2```$", re.M | re.S)
_MARK = re.compile(
    r"(?P<run>run(?: as a cell| as a server)?)(?:, typing (?P<typed>.+))?"
    r"|from (?P<source>\S+)|tested by (?P<test>\S+::\w+)|not run: .+"
)


@dataclass
class Block:
    page: Path
    line: int
    language: str
    text: str
    mark: str | None
    output: str | None = None

    def __str__(self):
        return f"{os.path.relpath(self.page, ROOT)}:{self.line}"

    @property
    def is_marked(self):
        return bool(_MARK.fullmatch(self.mark or ""))

    def marked(self, part):
        """The `run`, `typed`, `source` or `test` of its mark, or None."""
        match = _MARK.fullmatch(self.mark or "")
        return match and match[part]


def blocks_of(page):
    """An `output` block is no block of its own if it follows one that is run."""
    markdown, blocks = page.read_text(), []
    for match in _FENCED.finditer(markdown):
        mark, indent, language, text = match.groups()
        text = re.sub(rf"(?m)^{indent}", "", text)
        if (
            language == "output"
            and not mark
            and blocks
            and blocks[-1].marked("run")
            and not blocks[-1].output
        ):
            blocks[-1].output = text
        else:
            blocks.append(Block(page, markdown.count("\n", 0, match.start(3)) + 1, language, text, mark))
    return blocks


def prose_of(page):
    """The page with its fenced blocks blanked, so that lines keep their numbers."""
    return _FENCED.sub(lambda match: "\n" * match[0].count("\n"), page.read_text())
