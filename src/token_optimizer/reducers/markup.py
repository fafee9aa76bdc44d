"""HTML as the text that a browser would show."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator

from token_optimizer.reducers.gaps import Rank, show
from token_optimizer.reducers.output import Output
from token_optimizer.reducers.sheet import Sheet
from token_optimizer.reducers.tables import show_table

_PAGE = re.compile(r"(?im)^\ufeff?\s{0,20}<(?:!doctype html|html|head|body|table|tr|div)\b")
_BOUNDARY = re.compile(
    r"(?i)<(?:(script|style|svg|template|pre)\b|(!--)"
    r"|(?:p|div|br|hr|li|tr|d[td]|h[1-6]|title|section|article|nav|footer|option)\b)"
)
_TAG = re.compile(r"<[a-zA-Z/!?][^<>]*+>")
_CELL = re.compile(r"(?i)</t[dh]>\s*+(?=<t[dh]\b)")
_NOTE = "[HTML shown as text; tags, links, scripts and styles omitted]\n"
_MOST_BLOCKS, _BLOCK_CHARS = 6000, 100_000


def is_page(text: str) -> bool:
    """Whether the text is HTML, perhaps after a status line or response headers."""
    return _PAGE.search(text, 0, 1500) is not None and text.count("<", 0, 50_000) > 10


def reduce_html(output: Output, budget: int | None) -> str | None:
    """Takes a web page."""
    text = output.text
    if not is_page(text):
        return None
    rows, edges = [], [0]
    for (row, end), _ in zip(_blocks(text), range(_MOST_BLOCKS), strict=False):
        if row:
            rows.append(row)
            edges.append(end)
        elif rows:
            edges[-1] = end
    sheet = Sheet(text, rows, edges[:-1], edges[1:])
    room = budget and budget - len(_NOTE)
    return _NOTE + (
        show_table(sheet, room) or show(sheet, [Rank.PLAIN] * len(rows), room, width=_BLOCK_CHARS)
    )


def _blocks(text: str) -> Iterator[tuple[str, int]]:
    """The text of each block, and where the block ends."""
    start = at = 0
    while found := _BOUNDARY.search(text, at):
        yield _words(text[start : found.start()]), found.start()
        start, at = found.start(), found.end()
        if found[1] or found[2]:
            closing = re.compile(f"(?i)</{found[1]}" if found[1] else "--(?=>)").search(text, at)
            start = at = (text.find(">", closing.end()) + 1 if closing else 0) or len(text)
            shown = (found[1] or "").lower() == "pre"
            yield (_untagged(text[found.start() : at]).strip("\r\n") if shown else ""), at
    yield _words(text[start:]), len(text)


def _words(markup: str) -> str:
    return " ".join(_untagged(_CELL.sub(" | ", markup[: _BLOCK_CHARS * 4])).split()).lstrip("| ")


def _untagged(markup: str) -> str:
    # An entity of thousands of digits is no character, and would overflow the conversion.
    return html.unescape(re.sub(r"&(?=#\d{9})", "&amp;", _TAG.sub("", markup)))
