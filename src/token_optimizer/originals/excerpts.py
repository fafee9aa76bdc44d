"""Bounded parts of a long text: a window of characters, a range of lines, or a search.

Lines end at a line feed only, and count from 1. Offsets are code points, and count from 0.
"""

from __future__ import annotations

import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

from token_optimizer.reducers.escapes import Unescaped, unescape
from token_optimizer.reducers.repeats import without_numbers

_SMALL_CHARS = 3000
"""A search of a text this short shows all of it."""
_CONTEXT_LINES, _RECORD_LINES = 2, 30
_LINE_CHARS = 400
_BLOCK = 16384
_JSON_OPENING = re.compile(r'(?m)^\ufeff?[\[{]\s*+[\[{"]')


class Document:
    """A text with a sparse index of its lines, so that each excerpt costs only its own size."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def readable(self) -> Document:
        """The text whose lines gap marks refer to: this one, unescaped if it is text in JSON."""
        text = unescape(self.text)
        return self if text is self.text else Document(text)

    @cached_property
    def is_json(self) -> bool:
        return _JSON_OPENING.search(self.text, 0, 3000) is not None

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
        if self.is_json and not re.fullmatch(r"[\w .-]*", query, re.ASCII):
            yield from (found.start() for found in _any_spelling(query).finditer(self.text, start))
            return
        wanted, step = _fold(query), 16 * _BLOCK
        for at in range(start, len(self.text), step):
            piece = _fold(self.text[at : at + step + len(wanted) - 1])
            found = piece.find(wanted)
            while 0 <= found < step:
                yield at + found
                found = piece.find(wanted, found + len(wanted))


def _any_spelling(query: str) -> re.Pattern[str]:
    """A pattern for `query` in JSON, which may add spaces or write characters as escapes."""
    parts: list[str] = []
    for token in re.findall(r"\s*[,:{}\[\]]\s*|.", query, re.DOTALL):
        if (mark := token.strip()) and mark in ",:{}[]":
            parts.append(r"\s*+" * bool(parts) + re.escape(mark) + r"\s*+")
        else:
            escapes = {json.dumps(each)[1:-1] for each in (token.lower(), token.upper())}
            forms = sorted({token, token.replace("/", r"\/"), *escapes}, key=len, reverse=True)
            parts.append(f"(?>{'|'.join(map(re.escape, forms))})")
    return re.compile("".join(parts), re.IGNORECASE)


def window(text: str, offset: int, limit: int) -> str:
    """A header, then a slice with nothing after it, so that windows rebuild the text exactly."""
    content = text[offset : offset + limit]
    end = min(len(text), offset + len(content))
    return f"Retrieved chars {offset}-{end} of {len(text)}.\n{content}"


def lines(
    document: Document, first: int, last: int | None, limit: int, numbered: bool = True
) -> str:
    total = document.line_count
    if first > total:
        return f"There is no line {first}: the text has {total} lines."
    last = min(total, last or total)
    start = document.start_of(first)
    piece = document.text[start : min(document.start_of(last + 1), start + limit + 1)]
    numbered = numbered and not _has_numbers(document, start)
    shown: list[str] = []
    room = limit
    for number, line in zip(range(first, last + 1), piece.split("\n"), strict=False):
        if (room := room - len(row := f"{number}: {line}" if numbered else line) - 1) < -1:
            break
        shown.append(row)
    if not shown:
        end = min(start + limit, document.start_of(first + 1))
        advice = (
            "Search it with query" if _is_unescaped(document) else f"Continue with offset={end}"
        )
        header = f"Line {first} of {total} is long; this is its start. {advice}."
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
    header = f"Found {matches} match{'es' * (matches > 1)} ({size}).{more}"
    if not rows:
        header = f"No match ({size}). The query is plain text, not a pattern."
    if not (start or end or more) and len(document.text) <= min(limit, _SMALL_CHARS):
        whole = lines(document, 1, None, 4 * _SMALL_CHARS).partition("\n")[2]
        return f"{header} This is the whole text:\n{whole}"
    return "\n".join([header, *rows])


def _around(document: Document, at: int, length: int, shown: int) -> tuple[list[str], int, int]:
    """The rows for one match, their last line, and the offset up to which they show the match.

    Lines up to `shown` are not repeated, unless the match lies in a part that was left out.
    """
    line = document.line_at(at)
    first, last = _record(document, line)
    first = max(first, shown + 1)
    rows = ["..."] if shown and first > shown + 1 else []
    covered = at + length
    start = document.start_of(min(first, line))
    has_numbers = _has_numbers(document, start)
    for number in range(min(first, line), last + 1):
        end = document.text.find("\n", start, start + _LINE_CHARS + 1)
        end = end if end >= 0 else document.start_of(number + 1)
        if end - start > _LINE_CHARS and (number == line or number >= first):
            left = max(start, at - _LINE_CHARS // 2) if number == line else start
            right = min(end, left + _LINE_CHARS + (length if number == line else 0))
            part = document.text[left:right].removesuffix("\n")
            place = "part" if _is_unescaped(document) else f"chars {left}-{left + len(part)}"
            rows.append(f"{number} ({place}): {part}")
            covered = right if number == line else covered
        elif number >= first:
            rows.append(f"{number}: " * (not has_numbers) + document.text[start:end])
        start = document.start_of(number + 1) if end - start > _LINE_CHARS else end + 1
    return rows, max(last, shown), covered


def _record(document: Document, line: int) -> tuple[int, int]:
    """The lines to show for a match: in indented JSON its record, and otherwise its neighbours."""
    best = max(1, line - _CONTEXT_LINES), min(document.line_count, line + _CONTEXT_LINES)
    top = max(1, line - _RECORD_LINES)
    start, end = document.start_of(top), document.start_of(line + _RECORD_LINES)
    if not document.is_json or end - start > 2 * _RECORD_LINES * _LINE_CHARS:
        return best
    opened: list[int] = []
    for number, row in enumerate(document.text[start:end].split("\n"), top):
        if row.rstrip().endswith(("{", "[")):
            opened.append(number)
        elif row.lstrip().startswith(("}", "]")) and opened:
            first = opened.pop()
            if first <= line <= number < first + _RECORD_LINES:
                best = first, number
    return best


def _has_numbers(document: Document, start: int) -> bool:
    """Whether the lines here carry numbers of their own, as those of a file that was read do."""
    sample = document.text[max(0, start - 1000) : start + 2000].split("\n")
    return 2 * sum(map(str.__ne__, sample, without_numbers(sample))) > len(sample)


def _is_unescaped(document: Document) -> bool:
    return isinstance(document.text, Unescaped)


def _fold(text: str) -> str:
    """Lower case that keeps every offset: `İ` would grow, and `Σ` lowers by its position."""
    return text.replace("İ", "i").lower().replace("ς", "σ")
