"""Remembers the answers to secret prompts, to mask them in previews and keep them out of checkpoints.

This guards against accidents. Code can still print a secret, write it to a file or encode it.
"""

import contextlib
import io
import re
from collections.abc import Callable, Container, Iterator
from typing import Any

MASK = "••••••••"
SKIP_REASON = "it holds a secret answer, which is not saved"

# A shorter text turns up by chance in too many places, so it counts only where it stands alone.
_PIECE_LENGTH = 6
# Previews show the two ends of a long text.
_END_LENGTH = 2000

_answers: list[str] = []
_pieces: set[str] = set()
_short_answers: set[str] = set()


def remember(answer: str) -> None:
    text = answer.strip()
    if not text:
        return
    _answers.append(answer)
    if len(text) < _PIECE_LENGTH:
        _short_answers.update(_spellings(text))
        return
    for spelling in _spellings(text[:_END_LENGTH]) | _spellings(text[-_END_LENGTH:]):
        _pieces.update(spelling[at : at + _PIECE_LENGTH] for at in range(len(spelling) - _PIECE_LENGTH + 1))


def _spellings(text: str) -> set[str]:
    return {text, repr(text)[1:-1], repr(_encode(text))[2:-1]}


def _encode(text: str, encoding: str = "utf-8") -> bytes:
    return text.encode(encoding, "surrogatepass")


def mask(text: str) -> str:
    """Hides pieces of secrets too, since whatever made the text may have cut one short."""
    if _pieces:
        parts, hidden_until = [], -1
        for at in range(len(text) - _PIECE_LENGTH + 1):
            if text[at : at + _PIECE_LENGTH] in _pieces:
                if at > hidden_until:
                    parts += [text[max(hidden_until, 0) : at], MASK]
                hidden_until = at + _PIECE_LENGTH
        text = "".join(parts) + text[max(hidden_until, 0) :]
    for answer in _short_answers:
        text = re.sub(rf"(?<![^\W_]){re.escape(answer)}(?![^\W_])", MASK, text)
    return text


@contextlib.contextmanager
def masking_prints() -> Iterator[None]:
    printed = io.StringIO()
    try:
        with contextlib.redirect_stdout(printed):
            yield
    finally:
        print(mask(printed.getvalue()), end="")


def is_in_text(text: str) -> bool:
    secrets = (answer.strip() for answer in _answers)
    return any(
        secret in text if len(secret) >= _PIECE_LENGTH else secret == text.strip() for secret in secrets
    )


def is_in_pickle(pieces: list[Any], pickled_ids: Callable[[], Container[int]]) -> bool:
    """`pieces` are buffers. A short answer counts only if that very object was pickled."""
    for answer in _answers:
        secret = answer.strip()
        # numpy keeps text as UTF-32.
        patterns = [re.compile(re.escape(_encode(secret, name))) for name in ("utf-8", "utf-32-le")]
        found = any(pattern.search(piece) for piece in pieces for pattern in patterns)
        if found and (len(secret) >= _PIECE_LENGTH or id(answer) in pickled_ids()):
            return True
    return False
