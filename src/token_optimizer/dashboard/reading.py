"""A long text in pages, and the places in it that a search finds."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass

from token_optimizer.originals.excerpts import Document

PAGE_CHARS = 100_000
PAGE_LINES = 2000
_AROUND_CHARS = 120
_SPILL = re.compile(r"sha256:[0-9a-f]{12,64}")


@dataclass(frozen=True, slots=True)
class Line:
    number: int
    offset: int
    text: str
    is_rest: bool = False
    """Whether the line began before `offset`."""

    def pieces(self, query: str = "") -> list[tuple[str, str, int]]:
        """Its text in pieces, each with its offset and its kind: `match`, `id` or none."""
        spans = [(*found.span(), "match") for found in _pattern(query).finditer(self.text)]
        ids = [(*found.span(), "id") for found in _SPILL.finditer(self.text)]
        spans += [id for id in ids if not any(a < id[1] and id[0] < b for a, b, _ in spans)]
        pieces, done = [], 0
        for start, end, kind in [*sorted(spans), (len(self.text), len(self.text), "")]:
            pieces += [(self.text[done:start], "", done), (self.text[start:end], kind, start)]
            done = end
        return [(text, kind, self.offset + at) for text, kind, at in pieces if text]


class Page:
    """The page that holds an offset. Pages are counted from the start, so each link agrees."""

    def __init__(self, document: Document, offset: int) -> None:
        self.document, self.starts = document, [0]
        while (end := self._end(self.starts[-1])) < len(document.text):
            self.starts.append(end)
        self.index = bisect_right(self.starts, offset) - 1
        start = self.starts[self.index]
        rows = document.text[start : self._end(start)].removesuffix("\n").split("\n")
        self.lines: list[Line] = []
        for number, row in enumerate(rows, document.line_at(start)):
            is_rest = start > 0 and document.text[start - 1] != "\n"
            self.lines.append(Line(number, start, row.removesuffix("\r"), is_rest))
            start += len(row) + 1

    def _end(self, start: int) -> int:
        """A page ends inside a line only if that line is longer than a page."""
        document = self.document
        end = min(start + PAGE_CHARS, document.start_of(document.line_at(start) + PAGE_LINES))
        if end == len(document.text):
            return end
        return document.text.rfind("\n", start, end) + 1 or end


def find(document: Document, query: str) -> list[int]:
    """The offset of every match of this plain text, in any letter case."""
    return [found.start() for found in _pattern(query).finditer(document.text)]


def around(document: Document, offset: int, length: int) -> Line:
    """The line of a match or, of a long line, the part around it."""
    number = document.line_at(offset)
    first = document.start_of(number)
    start = max(first, offset - _AROUND_CHARS)
    text = document.text[start : offset + length + _AROUND_CHARS].partition("\n")[0]
    return Line(number, start, text.removesuffix("\r"), start > first)


def _pattern(query: str) -> re.Pattern[str]:
    return re.compile(re.escape(query) or "(?!)", re.IGNORECASE)
