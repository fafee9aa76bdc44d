"""Show the rows that matter, and say where the others were."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import IntEnum

from token_optimizer.reducers.escapes import Unescaped
from token_optimizer.reducers.sheet import Sheet


class Rank(IntEnum):
    """How much a row matters. Under a budget the lowest goes first."""

    FOLDED = 0
    CONTEXT = 1
    PLAIN = 2
    DETAIL = 3
    RARE = 4
    FAILURE = 5
    SUMMARY = 6


_START_OVER_END = 8
"""Among equals, this many rows from the start are shown for each one from the end."""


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
        is_part = (start and text[start - 1] != "\n") or (end < len(text) and text[end - 1] != "\n")
        if is_part and not isinstance(text, Unescaped):
            return f"chars {start}-{end}"
        first, last = self._line_at(start), self._line_at(end - 1)
        lines = f"line {first}" if first == last else f"lines {first}-{last}"
        return f"part of {lines}" if is_part else lines

    def gap(self, start: int, end: int) -> str:
        """The mark that stands for `text[start:end]`."""
        return f"[{self.name(start, end)} omitted]"

    def _line_at(self, offset: int) -> int:
        # Counting from the last answer keeps a pass over the text linear.
        self._line += self._text.count("\n", self._offset, offset)
        self._line -= self._text.count("\n", offset, self._offset)
        self._offset = offset
        return self._line


def join(sheet: Sheet, texts: Mapping[int, str]) -> str:
    """These rows, given in order, with a mark for each gap."""
    places, out, offset = Places(sheet.source), [], 0
    for row, text in texts.items():
        if sheet.starts[row] > offset:
            out.append(places.gap(offset, sheet.starts[row]))
        out.append(text)
        offset = sheet.ends[row]
    if offset < len(sheet.source):
        out.append(places.gap(offset, len(sheet.source)))
    return "\n".join(out)


def fit(sheet: Sheet, ranks: Sequence[Rank], budget: int, headings: Sequence[int] = ()) -> str:
    """Show the highest-ranked rows that fit the budget, each with its heading.

    `headings` gives the index of each row's heading, or -1.
    """
    places, count = Places(sheet.source), len(ranks)
    mark = len(places.gap(0, 1)) + 2 * len(str(len(sheet.source))) + 2
    order = sorted(
        (row for row in range(count) if ranks[row]),
        key=lambda row: (-ranks[row], min(row, _START_OVER_END * (count - row))),
    )
    starts, ends = {len(sheet.source)}, {0}
    chosen: dict[int, str] = {}
    left, full = budget - mark, None
    for row in order:
        if ranks[row] is full:
            continue
        wanted, width = {}, max(80, budget // (3 if ranks[row] <= Rank.PLAIN else 10))
        above = row
        while above >= 0 and above not in chosen:
            wanted[above] = _clipped(sheet, above, width, places)
            above = headings[above] if headings else -1
        opened = {sheet.starts[each] for each in wanted}
        closed = {sheet.ends[each] for each in wanted}
        joined = len(opened & closed) + len(opened & ends) + len(closed & starts)
        cost = sum(len(text) + 1 for text in wanted.values()) + mark * (len(wanted) - joined)
        if cost <= left:
            chosen |= wanted
            starts |= opened
            ends |= closed
            left -= cost
        elif ranks[row] <= Rank.PLAIN:
            full = ranks[row]  # Ordinary rows are of use only in an unbroken run.
    return join(sheet, dict(sorted(chosen.items())))


def _clipped(sheet: Sheet, row: int, width: int, places: Places) -> str:
    text, start = sheet.rows[row], sheet.starts[row]
    if len(text) <= width:
        return text
    head, tail = width * 2 // 3, width // 6
    if not sheet.source.startswith(text, start):  # Colours have shifted the offsets.
        return f"{text[:head]}[rest of {places.name(start, sheet.ends[row])} omitted]"
    return f"{text[:head]}{places.gap(start + head, start + len(text) - tail)}{text[-tail:]}"
