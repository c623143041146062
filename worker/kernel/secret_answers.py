"""Remembers the answers to secret prompts, to mask them in previews and keep them out of checkpoints.

This guards against accidents. Code can still print a secret, write it to a file or encode it.
"""

import contextlib
import io
import re
from collections.abc import Iterator
from typing import Any

MASK = "••••••••"
SKIP_REASON = "it holds a secret answer, which is not saved"

# A shorter text turns up by chance inside other words, so it counts only as a whole word.
_UNIQUE_LENGTH = 16
# A shorter text turns up by chance even as a word, such as a year, so a checkpoint keeps copies of it.
_PIECE_LENGTH = 6
# Previews show the two ends of a long text.
_END_LENGTH = 2000
# How Python, IPython and `outputs.shorten` mark a cut.
_CUT_BEFORE = ("...", "...>", "...> ", "...] ", "…")
_CUT_AFTER = ("...", "<...", " <...", " [...", "…")

_answers: list[str] = []
_pieces: set[str] = set()
_short_answers: set[str] = set()


def remember(answer: str) -> None:
    text = answer.strip()
    if not text:
        return
    _answers.append(answer)
    if len(text) < _UNIQUE_LENGTH:
        _short_answers.update(_spellings(text))
    for spelling in _spellings(text[:_END_LENGTH]) | _spellings(text[-_END_LENGTH:]):
        _pieces.update(spelling[at : at + _PIECE_LENGTH] for at in range(len(spelling) - _PIECE_LENGTH + 1))


def are_known() -> bool:
    return bool(_pieces or _short_answers)


def forget() -> list[str]:
    """Gives the answers. The pieces stay, and go on being masked."""
    answers, _answers[:] = list(_answers), []
    return answers


def _spellings(text: str) -> set[str]:
    return {text, repr(text)[1:-1], repr(_encode(text))[2:-1]}


def _encode(text: str, encoding: str = "utf-8") -> bytes:
    return text.encode(encoding, "surrogatepass")


def _as_word(text: str) -> str:
    """A pattern. In a repr, the letter of an escape such as \\n is no part of the next word."""
    return rf"(?:(?<![^\W_])|(?<=\\[nrt])|(?<=\\x..)){re.escape(text)}(?![^\W_])"


def _shared_spans(text: str) -> list[list[int]]:
    """The start and end of each stretch of the text that is made of pieces of secrets."""
    spans: list[list[int]] = []
    for at in range(len(text) - _PIECE_LENGTH + 1 if _pieces else 0):
        if text[at : at + _PIECE_LENGTH] in _pieces:
            if not spans or at > spans[-1][1]:
                spans.append([at, at])
            spans[-1][1] = at + _PIECE_LENGTH
    return spans


def mask(text: str) -> str:
    """Hides a part of a secret too, if it is long or if whatever made the text cut it short there."""
    parts, shown_from = [], 0
    for start, end in _shared_spans(text):
        is_cut = text.endswith(_CUT_BEFORE, 0, start) or text.startswith(_CUT_AFTER, end)
        if is_cut or end - start >= _UNIQUE_LENGTH:
            parts += [text[shown_from:start], MASK]
            shown_from = end
    text = "".join(parts) + text[shown_from:]
    for answer in sorted(_short_answers, key=len, reverse=True):
        text = re.sub(_as_word(answer), MASK, text)
    return text


@contextlib.contextmanager
def masking_prints() -> Iterator[None]:
    printed = io.StringIO()
    try:
        with contextlib.redirect_stdout(printed):
            yield
    finally:
        print(mask(printed.getvalue()), end="")


def _holds(text: str, secret: str) -> bool:
    if secret not in text:
        return False
    return len(secret) >= _UNIQUE_LENGTH or re.search(_as_word(secret), text) is not None


def _searchable() -> list[str]:
    return [answer.strip() for answer in _answers if len(answer.strip()) >= _PIECE_LENGTH]


def is_answer(text: str) -> bool:
    """Whether this very object was an answer. Python has one object for all uses of a single character."""
    return len(text) > 1 and any(text is answer for answer in _answers)


def is_in_text(text: str) -> bool:
    return any(_holds(text, secret) for secret in _searchable())


def is_in_setting(value: str) -> bool:
    """The environment holds copies, so a short answer counts there if it is the whole value."""
    return is_in_text(value) or any(
        len(answer) > 1 and answer.strip() == value.strip() for answer in _answers
    )


def _occurs(secrets: list[str], buffers: list[Any]) -> bool:
    # numpy keeps text as UTF-32.
    encoded = [_encode(secret, encoding) for secret in secrets for encoding in ("utf-8", "utf-32-le")]
    return any(re.search(re.escape(secret), buffer) for secret in encoded for buffer in buffers)


def is_in_bytes(buffer: Any) -> bool:
    """An array packs its texts with nothing between them, so a part of a word counts too."""
    return _occurs(_searchable(), [buffer])


def may_be_in_pickle(pieces: list[Any]) -> bool:
    """A quick first look, which cannot tell a value from a name."""
    return _occurs([answer.strip() for answer in _answers if len(answer) > 1], pieces)
