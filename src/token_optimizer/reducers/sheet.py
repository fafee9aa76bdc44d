"""An output as rows that remember their place in the original, as a terminal would show them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

from token_optimizer.reducers import sifting, signs

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|\([A-Z0-9])")
_FIRST_WORD = re.compile(r"\s*+([^\W\d]*)")
_LONG_LINES = 300
# Where rows end when lines are too long to serve, each with the text that shows it is in use.
_OTHER_ENDS = {
    "},{": re.compile(r"(\},)(?=\{)"),
    "}, {": re.compile(r"(\}, )(?=\{)"),
    "><": re.compile(r"(>)(?=<)"),
}
_WHOLE_CHARS, _WHOLE_ROWS, _CHUNK = 600_000, 30_000, 100_000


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
    if not is_large(text, sign):
        rows, edges = _cut(text, sign, 0)
        return _cleaned(Sheet(text, rows, edges[:-1], edges[1:]))
    return of_spans(text, sifting.sift(_cut(text[a:b], sign, a) for a, b in _chunks(text, sign)))


def is_large(text: str, row_end: str = "\n") -> bool:
    """Whether `split` would sift the text."""
    return len(text) > _WHOLE_CHARS or text.count(row_end) > _WHOLE_ROWS


def of_spans(text: str, spans: list[tuple[int, int]]) -> Sheet:
    """A sheet of these parts of the text only."""
    rows = [text[start:end].removesuffix("\n") for start, end in spans]
    return _cleaned(Sheet(text, rows, [a for a, _ in spans], [b for _, b in spans], whole=False))


def lines(text: str) -> list[str]:
    """The exact lines, without their LF or CRLF."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").removesuffix("\n").split("\n")


def uncoloured(text: str) -> str:
    return _ESCAPE.sub("", text) if "\x1b" in text else text


def _row_end(text: str) -> str:
    middle = max(0, len(text) // 2 - _CHUNK // 2)
    sample = text[middle : middle + _CHUNK]
    count = sample.count("\n") + 1
    if len(sample) < _LONG_LINES * count:
        return "\n"
    sign = max(_OTHER_ENDS, key=sample.count)
    return sign if sample.count(sign) > 2 * count else "\n"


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


def _cleaned(sheet: Sheet) -> Sheet:
    """Strip colours, and keep only the last state of a redrawn line. The others become a gap."""
    rows, text = sheet.rows, sheet.source
    for i, row in enumerate(rows if "\r" in text else ()):
        skipped = _redrawn(row := row.rstrip("\r")) if "\r" in row else 0
        rows[i] = row[skipped:]
        sheet.starts[i] += skipped
    if "\x1b" in text:
        rows[:] = map(uncoloured, rows)
    if rows:
        rows[0] = rows[0].removeprefix("\ufeff")
    return sheet


def _redrawn(row: str) -> int:
    """How many leading characters are states of a progress bar. Other text with CRs is data."""
    states = row.split("\r", 100_000)
    edges = accumulate((len(state) + 1 for state in states), initial=0)
    shown = zip((uncoloured(state).strip() for state in states), edges, strict=False)
    skipped = 0
    for (state, _), (following, at) in pairwise(shown):
        goes_on = _FIRST_WORD.findall(state)[0] == _FIRST_WORD.findall(following)[0]
        is_redrawn = signs.is_bar(state) and (goes_on or not following)
        grows = following.startswith(state) and signs.is_bar(following)
        if state and not (is_redrawn or grows):
            break
        skipped = at if following else skipped
    return skipped
