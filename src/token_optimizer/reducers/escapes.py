"""Text that arrives inside a JSON string, such as a command's output or a file that was written.

Gap marks and `retrieve_spill` both count the lines of the unescaped text. Marks are stored, so what
`unescape` returns for a given text must never change.
"""

from __future__ import annotations

import json
import re

_OPENS_JSON = re.compile(r'\ufeff?\s*+(?:[\[{]\s*+)++"|\s*+"[^"\n]{1,80}":')
_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_SURROGATE = re.compile("[\ud800-\udfff]")
_BROKEN_ESCAPE = re.compile(r'(\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4}))|\\')
_MOST_LINES, _MOST_TEXTS, _MOST_STRINGS = 60, 12, 400


class Unescaped(str):
    """Text that `unescape` changed. Its offsets differ from the original's, so gaps name lines."""


def unescape(text: str) -> str:
    """`text` with its multi-line JSON strings written out, if those are most of it."""
    if "\\n" not in text or text.count("\n") > _MOST_LINES:
        return text
    parts, texts, strings, size = [], 0, 0, 0
    for line in text.split("\n"):
        done = 0
        at = line.find('"') if _OPENS_JSON.match(line) else -1
        while at >= 0 and (found := _STRING.match(line, at)):
            if (strings := strings + 1) > _MOST_STRINGS:
                return text
            if "\\n" in found[0] and "\n" in (decoded := _decoded(found[0])):
                parts += [line[done : found.start()], f"<<EOT\n{decoded}\nEOT"]
                done, texts, size = found.end(), texts + 1, size + len(found[0])
            at = line.find('"', found.end())
        parts += [line[done:], "\n"]
    is_wrapper = texts <= _MOST_TEXTS and 2 * size > len(text)
    return Unescaped("".join(parts[:-1])) if is_wrapper else text


def sendable(text: str) -> str:
    """`text` with each lone surrogate as an escape, since providers refuse the character."""
    return text if text.isascii() else _SURROGATE.sub(lambda m: f"\\u{ord(m[0]):04x}", text)


def _decoded(literal: str) -> str:
    try:
        return sendable(json.loads(literal, strict=False))
    except ValueError:  # A host has cut the string in the middle of an escape.
        mended = _BROKEN_ESCAPE.sub(lambda found: found[1] or "\\\\", literal)
        return sendable(json.loads(mended, strict=False))
