"""Has matplotlib draw Chinese, Japanese and Korean text, whichever font was asked for.

A font in rcParams would be lost to the next style or seaborn theme, and would be opened for every figure.
"""

import functools
import os
import re
import sys
from typing import Any

from .imports import when_imported

_CJK = re.compile("[\u1100-\u11ff\u2e80-\ud7ff\uf900-\ufaff\ufe30-\ufe4f\uff00-\uffef]")
_FONTS = (
    "/usr/share/fonts/opentype/noto/NotoSansCJK-Regular.ttc",
    "/usr/share/fonts/google-noto-cjk/NotoSansCJK-Regular.ttc",
    "/usr/share/fonts/truetype/wqy/wqy-microhei.ttc",
)
_fallbacks: list[str] = []  # Empty until some text needs one.


def _adapt(text: Any) -> None:
    manager = sys.modules["matplotlib.font_manager"].FontManager
    if not hasattr(manager, "_find_fonts_by_props"):
        return
    get_text, find_fonts = text.Text.get_text, manager._find_fonts_by_props

    @functools.wraps(get_text)
    def get_and_look(self: Any) -> Any:
        words = get_text(self)
        if not _fallbacks and isinstance(words, str) and not words.isascii() and _CJK.search(words):
            _fallbacks.extend([path for path in _FONTS if os.path.exists(path)][:1])
        return words

    @functools.wraps(find_fonts)
    def find_with_fallback(self: Any, prop: Any, fontext: str = "ttf", *args: Any, **kwargs: Any) -> Any:
        found = find_fonts(self, prop, fontext, *args, **kwargs)
        if fontext != "ttf" or not _fallbacks:
            return found
        # Newer versions name a face as well as a file.
        face = getattr(sys.modules["matplotlib.font_manager"], "FontPath", lambda path, index: path)
        return [*found, *(face(path, 0) for path in _fallbacks)]

    text.Text.get_text, manager._find_fonts_by_props = get_and_look, find_with_fallback


def install() -> None:
    when_imported("matplotlib.text", _adapt)
