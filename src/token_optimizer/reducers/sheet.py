"""An output as rows that remember their place in the original, without terminal noise."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from token_optimizer.reducers import sifting, signs

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|\([A-Z0-9])")
_LONG_LINES = 300
# Where rows end when lines are too long to serve, each with the text that shows it is in use.
_OTHER_ENDS = {
    "\\n": re.compile(r"(\\n)"),
    "},{": re.compile(r"(\},)(?=\{)"),
    "}, {": re.compile(r"(\}, )(?=\{)"),
    "><": re.compile(r"(>)(?=<)"),
    "\r": re.compile(r"(\r)"),
}
_WHOLE_CHARS, _WHOLE_ROWS, _CHUNK = 400_000, 4000, 100_000
_ROW_CHARS = 100_000


@dataclass(frozen=True)
class Sheet:
    """Row `i` reads `rows[i]` and stands for `source[starts[i]:ends[i]]`.

    A very large source is sifted: only some of its rows are here, and `whole` is false.
    """

    source: str
    rows: list[str]
    starts: list[int]
    ends: list[int]
    whole: bool = True


def split(text: str) -> Sheet:
    """Cut a text into lines, or into records or elements if it hardly has lines."""
    sign = _row_end(text)
    if len(text) <= _WHOLE_CHARS and text.count(sign) <= _WHOLE_ROWS:
        raw, edges = _cut(text, sign, 0)
        return Sheet(text, _clean(raw, text), edges[:-1], edges[1:])
    spans = sifting.sift((_cut(text[a:b], sign, a) for a, b in _chunks(text, sign)))
    rows = _clean([text[a:b] if b - a < _ROW_CHARS else "" for a, b in spans], text)
    # Of an enormous row only the start will be shown, so the rest is not worth copying.
    rows = [
        text[a : a + 3000] if b - a >= _ROW_CHARS else row
        for row, (a, b) in zip(rows, spans, strict=True)
    ]
    return Sheet(text, rows, [start for start, _ in spans], [end for _, end in spans], whole=False)


def lines(text: str) -> Iterator[tuple[str, int, int]]:
    """Each line as a terminal would leave it, with its start and end."""
    raw, edges = _cut(text, "\n", 0)
    return zip(_clean(raw, text), edges, edges[1:], strict=False)


def _row_end(text: str) -> str:
    middle = max(0, len(text) // 2 - _CHUNK // 2)
    sample = text[middle : middle + _CHUNK]
    count = sample.count("\n") + 1
    if len(sample) < _LONG_LINES * count:
        return "\n"
    sign = max(_OTHER_ENDS, key=sample.count)
    is_data = text[:100].lstrip("\ufeff \r\n").startswith(("{", "[", "<"))
    return sign if (is_data or count < 20) and sample.count(sign) > 2 * count else "\n"


def _chunks(text: str, sign: str) -> Iterator[tuple[int, int]]:
    start, tail = 0, len(sign.rstrip("{<"))
    while start < len(text):
        found = text.find(sign, start + _CHUNK)
        end = len(text) if found < 0 else found + tail
        yield start, end
        start = end


def _cut(text: str, sign: str, start: int) -> tuple[list[str], list[int]]:
    """The rows of a text, and the offsets of their edges."""
    if sign == "\n":
        rows = text.split("\n")
        sizes = map((1).__add__, map(len, rows))
    else:
        parts = _OTHER_ENDS[sign].split(text)
        rows = list(map(str.__add__, parts[::2], [*parts[1::2], ""]))
        sizes = map(len, rows)
    edges = list(accumulate(sizes, initial=start))
    edges[-1] = start + len(text)
    return (rows, edges) if rows[-1] else (rows[:-1], edges[:-1])


def _clean(rows: list[str], text: str) -> list[str]:
    if "\x1b" in text:
        rows = [_ESCAPE.sub("", row) for row in rows]
    if "\r" in text:
        rows = [_overwritten(row) if "\r" in row else row for row in rows]
    if rows:
        rows[0] = rows[0].removeprefix("\ufeff")
    return [row.rstrip(" \n") for row in rows]


def _overwritten(row: str) -> str:
    """The last state of a line that was redrawn, after any failure that it showed on the way."""
    if "\n" in row.rstrip("\n"):
        return row.replace("\r\n", "\n")
    *earlier, last = row.rstrip("\r\n ").split("\r")
    return " ".join([*filter(signs.failing, dict.fromkeys(earlier)), last])
