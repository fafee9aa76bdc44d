"""Show the rows that matter, and say where the others were."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from enum import IntEnum

from token_optimizer.reducers.sheet import Sheet


class Rank(IntEnum):
    """How much a row matters. Under a budget the lowest goes first."""

    FOLDED = 0
    CONTEXT = 1
    PLAIN = 2
    WARNING = 3
    DETAIL = 4
    FAILURE = 5
    SUMMARY = 6


_PLACE = re.compile(r"(?:lines|chars) \d+-\d|omitted\]")
_WIDEST_ROW = 2000
_NOT_WORTH_A_MARK = 40


class Places:
    """Names parts of a text as `retrieve_spill` takes them.

    Whole lines are "lines 3-9", from 1 and inclusive. Anything else is "chars 40-90": the
    offset of the first code point and of the one after the last.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self._offset, self._line = 0, 1

    def name(self, start: int, end: int) -> str:
        """The name of `text[start:end]`."""
        text = self._text
        if (start and text[start - 1] != "\n") or (end < len(text) and text[end - 1] != "\n"):
            return f"chars {start}-{end}"
        first, last = self._line_at(start), self._line_at(end - 1)
        return f"line {first}" if first == last else f"lines {first}-{last}"

    def gap(self, start: int, end: int) -> str:
        """The mark that stands for `text[start:end]`."""
        return f"[{self.name(start, end)} omitted]"

    def rest(self, start: int) -> list[str]:
        """Rows that stand for the text from `start`: a mark, and the end, which may be a status."""
        text = self._text
        if len(text) - start < 1000:
            return [text[start:]] if start < len(text) else []
        end = text.find("\n", len(text) - 300) + 1 or len(text)
        return [self.gap(start, end), text[end:]]

    def _line_at(self, offset: int) -> int:
        # Counting from the last answer keeps a pass over the text linear.
        self._line += self._text.count("\n", self._offset, offset)
        self._line -= self._text.count("\n", offset, self._offset)
        self._offset = offset
        return self._line


def similar(count: int, exact: bool = True) -> str:
    """The note on a row that stands for `count` others."""
    return f" [{'+' if exact else 'at least '}{count} similar]"


def has_gaps(text: str) -> bool:
    """Whether a reduced text names a part of its original, which it does only to leave it out."""
    return _PLACE.search(text) is not None


def show(
    sheet: Sheet,
    ranks: Sequence[Rank],
    budget: int | None,
    notes: Mapping[int, str] | None = None,
    width: int = _WIDEST_ROW,
) -> str:
    """Every row that is not folded, each followed by its note, or as many as fit the budget."""
    kept = [i for i, rank in enumerate(ranks) if rank]
    if budget is not None:
        width = max(80, min(width, budget // 3))
    texts = {i: _clip(sheet, i, width) + (notes or {}).get(i, "") for i in kept}
    text = _join(sheet, texts, _NOT_WORTH_A_MARK)
    if budget is None or len(text) <= budget:
        return text
    # Among equals, the two ends of an output say more than its middle.
    kept.sort(key=lambda i: (-ranks[i], min(i, len(ranks) - i - 1.5)))
    return _join(sheet, _fitting(sheet, texts, kept, budget), 0)


def _clip(sheet: Sheet, row: int, width: int) -> str:
    text, start, end = sheet.rows[row], sheet.starts[row], sheet.ends[row]
    if len(text) <= width:
        return text
    head, tail = width * 2 // 3, width // 6
    if not sheet.source.startswith(text, start):
        return f"{text[:head]}[rest of chars {start}-{end} omitted]"
    ending = sheet.source[end - tail : end].rstrip("\r\n")
    return f"{text[:head]}[chars {start + head}-{end - tail} omitted]{ending}"


def _fitting(sheet: Sheet, texts: dict[int, str], order: list[int], budget: int) -> dict[int, str]:
    mark = len(f"[lines {len(sheet.source)}-{len(sheet.source)} omitted]\n")
    starts, ends = {len(sheet.source)}, {0}
    chosen, left = {}, budget - mark
    for row in order:
        start, end = sheet.starts[row], sheet.ends[row]
        cost = len(texts[row]) + 1 + mark * (1 - (start in ends) - (end in starts))
        if cost <= left:
            chosen[row], left = texts[row], left - cost
            starts.add(start)
            ends.add(end)
    return dict(sorted(chosen.items()))


def _join(sheet: Sheet, texts: dict[int, str], trifle: int) -> str:
    """The given rows, with each gap marked, or filled if that takes under `trifle` characters."""
    places, out = Places(sheet.source), []
    row = offset = 0
    for following in (*texts, len(sheet.rows)):
        start = sheet.starts[following] if following in texts else len(sheet.source)
        if start > offset:
            skipped = sheet.rows[row:following]
            present = sum(sheet.ends[row:following]) - sum(sheet.starts[row:following])
            if present == start - offset and len(skipped) < 6 and _weight(skipped) < trifle:
                out += skipped
            else:
                out.append(places.gap(offset, start))
        if following in texts:
            out.append(texts[following])
            row, offset = following + 1, sheet.ends[following]
    return "\n".join(out)


def _weight(rows: list[str]) -> int:
    """Characters, not counting indentation, rules and underlines, which take few tokens."""
    return sum(len(row.strip(" \t-=_~^|")) + len(row) // 20 for row in rows)
