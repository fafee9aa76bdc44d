"""Bounded parts of a long text: a window of characters, a range of lines, or a search.

Lines end at a line feed only, and count from 1. Offsets are code points, and count from 0.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

DEFAULT_CHARS = 4000
MAX_CHARS = 8192
MAX_QUERY_CHARS = 256
CONTEXT_LINES = 2
_LINE_CHARS = 400
_BLOCK = 16384


class Document:
    """A text with a sparse index of its lines, so that each excerpt costs only its own size."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def _breaks_before_block(self) -> list[int]:
        starts = range(0, len(self.text), _BLOCK)
        return [0, *accumulate(self.text.count("\n", at, at + _BLOCK) for at in starts)]

    @property
    def line_count(self) -> int:
        return self._breaks_before_block[-1] + (not self.text.endswith("\n"))

    def line_at(self, offset: int) -> int:
        block = offset // _BLOCK
        return 1 + self._breaks_before_block[block] + self.text.count("\n", block * _BLOCK, offset)

    def start_of(self, line: int) -> int:
        """The offset of a line, or the text's length if there is no such line."""
        if line <= 1:
            return 0
        if line - 1 > self._breaks_before_block[-1]:
            return len(self.text)
        block = bisect_left(self._breaks_before_block, line - 1) - 1
        at = block * _BLOCK
        piece = self.text[at : at + _BLOCK]
        return (
            at
            + len(piece)
            - len(piece.split("\n", line - 1 - self._breaks_before_block[block])[-1])
        )

    def find(self, query: str, start: int = 0) -> Iterator[int]:
        """Where `query` occurs, in any letter case. It is plain text, never a pattern."""
        wanted, step = _fold(query), 16 * _BLOCK
        for at in range(start, len(self.text), step):
            piece = _fold(self.text[at : at + step + len(wanted) - 1])
            found = piece.find(wanted)
            while 0 <= found < step:
                yield at + found
                found = piece.find(wanted, found + len(wanted))


class BadSelection(ValueError):
    """The message says what to send instead."""


@dataclass(frozen=True)
class Selection:
    """Which part to show. Zero and empty mean "not given", since models fill in every field."""

    query: str = ""
    start_line: int = 0
    end_line: int = 0
    offset: int = 0
    limit: int = 0

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Selection:
        """From the arguments of `retrieve_spill`."""
        query = arguments.get("query")
        if not isinstance(query, str | None) or len(query or "") > MAX_QUERY_CHARS:
            raise BadSelection(f"query must be a string of at most {MAX_QUERY_CHARS} characters")
        names = ("startLine", "endLine", "offset", "limit")
        selection = cls(query or "", *(whole_number(arguments, name) for name in names))
        if 0 < selection.end_line < selection.start_line:
            raise BadSelection("endLine must not be before startLine")
        return selection

    def excerpt(self, document: Document) -> str:
        limit = min(self.limit or MAX_CHARS, MAX_CHARS)
        if self.query:
            start = max(self.offset, document.start_of(self.start_line))
            end = document.start_of(self.end_line + 1) if self.end_line else None
            return search(document, self.query, start, limit if self.limit else DEFAULT_CHARS, end)
        if (self.start_line or self.end_line) and self.offset <= document.start_of(self.start_line):
            return lines(document, self.start_line or 1, self.end_line or None, limit)
        return window(document.text, self.offset, limit if self.limit else DEFAULT_CHARS)


def whole_number(arguments: Mapping[str, Any], name: str) -> int:
    """An integer argument; 0 where it is absent or negative."""
    value = arguments.get(name)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | None):
        raise BadSelection(f"{name} must be an integer, such as 100, or be left out")
    return min(max(0, value or 0), 2**53)


def window(text: str, offset: int, limit: int) -> str:
    """Nothing follows the content, so consecutive windows rebuild the text exactly."""
    content = text[offset : offset + limit]
    end = min(len(text), offset + len(content))
    return f"Retrieved chars {offset}-{end} of {len(text)}.\n{content}"


def lines(document: Document, first: int, last: int | None, limit: int) -> str:
    total = document.line_count
    if first > total:
        return f"There is no line {first}: the text has {total} lines."
    last = min(total, last or total)
    start = document.start_of(first)
    piece = document.text[start : min(document.start_of(last + 1), start + limit + 1)]
    shown: list[str] = []
    room = limit
    for number, line in zip(range(first, last + 1), piece.split("\n"), strict=False):
        if (room := room - len(row := f"{number}: {line}") - 1) < -1:
            break
        shown.append(row)
    if not shown:
        end = min(start + limit, document.start_of(first + 1))
        header = f"Line {first} of {total} is long; this is its start. Continue with offset={end}."
        return f"{header}\n{document.text[start:end]}"
    end = first + len(shown) - 1
    more = f" Continue with startLine={end + 1}." if end < last else ""
    return "\n".join([f"Retrieved lines {first}-{end} of {total}.{more}", *shown])


def search(document: Document, query: str, start: int, limit: int, end: int | None = None) -> str:
    """Matches between two offsets, with numbered lines around them."""
    rows: list[str] = []
    room, matches, last_line, covered, more = limit, 0, 0, 0, ""
    for at in document.find(query, start):
        if end is not None and at >= end:
            break
        if at + len(query) > covered:
            found, reached, covered = _around(document, at, len(query), last_line)
            room -= sum(len(row) + 1 for row in found)
            if rows and room < 0:
                more = f" There are more: repeat the query with offset={at}."
                break
            rows, last_line = rows + found, reached
        matches += 1
    size = f"{document.line_count} lines, {len(document.text)} chars"
    if not rows:
        return f"No match ({size}). The query is plain text, not a pattern; try a shorter one."
    return "\n".join([f"Found {matches} match{'es' * (matches > 1)} ({size}).{more}", *rows])


def _around(document: Document, at: int, length: int, shown: int) -> tuple[list[str], int, int]:
    """The rows for one match, their last line, and the offset up to which they show the match.

    Lines up to `shown` are not repeated, unless the match lies in a part that was left out.
    """
    line = document.line_at(at)
    last = min(document.line_count, line + CONTEXT_LINES)
    first = max(line - CONTEXT_LINES, shown + 1)
    rows = ["..."] if shown and first > shown + 1 else []
    covered = at + length
    start = document.start_of(min(first, line))
    for number in range(min(first, line), last + 1):
        end = document.text.find("\n", start, start + _LINE_CHARS + 1)
        end = end if end >= 0 else document.start_of(number + 1)
        if end - start > _LINE_CHARS and (number == line or number >= first):
            left = max(start, at - _LINE_CHARS // 2) if number == line else start
            right = min(end, left + _LINE_CHARS + (length if number == line else 0))
            part = document.text[left:right].removesuffix("\n")
            rows.append(f"{number} (chars {left}-{left + len(part)}): {part}")
            covered = right if number == line else covered
        elif number >= first:
            rows.append(f"{number}: {document.text[start:end]}")
        start = document.start_of(number + 1) if end - start > _LINE_CHARS else end + 1
    return rows, max(last, shown), covered


def _fold(text: str) -> str:
    """Lower case with every offset kept: one capital lowers to two characters, one by position."""
    return text.replace("İ", "i").lower().replace("ς", "σ")
