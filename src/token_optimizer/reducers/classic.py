"""Head-and-tail trimming, by characters."""

from __future__ import annotations

import re
from itertools import groupby

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b[()][0-2A-Z]")
_OSC_OR_ESCAPE = re.compile(rf"\x1b\].*?(?:\x07|\x1b\\)|{_ESCAPES.pattern}", re.DOTALL)
_EIGHT_BIT_CSI = re.compile(r"\x9b[0-?]*[ -/]*[@-~]")


def clip(text: str, head: int, tail: int) -> str:
    if (omitted := len(text) - head - tail) <= 0:
        return text
    return f"{text[:head]}\n\n[... {omitted} chars omitted ...]\n\n{text[head + omitted :]}"


def preview(text: str, chars: int) -> str:
    if chars == 0:
        return f"[... {len(text)} chars omitted ...]"
    return clip(text, chars - chars // 2, chars // 2)


def normalise(text: str) -> str:
    """`text` without terminal escapes, trailing blanks, and runs of blank or equal lines."""
    # No OSC sequence ends after the last terminator; searching there would take quadratic time.
    end = max(text.rfind("\x07") + 1, text.rfind("\x1b\\") + 2 if "\x1b\\" in text else 0)
    text = _OSC_OR_ESCAPE.sub("", text[:end]) + _ESCAPES.sub("", text[end:])
    text = _EIGHT_BIT_CSI.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    lines: list[str] = []
    for line, run in groupby(
        each.rstrip(" \t") if each.strip() else "" for each in text.split("\n")
    ):
        count = sum(1 for _ in run) if line else 1
        lines += [line, f"[line repeated x{count}]"] if count >= 3 else [line] * count
    return "\n".join(lines)
