"""Pick the rows of a very large output that deserve a closer look.

Everything that touches each row runs inside the interpreter's C code, one chunk at a time, so
time is linear, memory is bounded, and the reducers after it see a bounded number of rows.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

Span = tuple[int, int]

_EDGE_ROWS, _PICKS, _AROUND = 400, 100, 4
_MOST_ALARMS = 2000
_ALARMS = tuple(
    word.encode()
    for word in ("error", "fail", "fatal", "panic", "exception", '" 50', "错误", "失败")
)
_VARYING = b"0123456789abcdef"


def sift(chunks: Iterable[tuple[list[str], list[int]]]) -> list[Span]:
    """The spans of the first and last rows, and of alarming and rare ones with their neighbours."""
    edge: list[Span] = []
    last: list[Span] = []
    alarming: dict[bytes, list[Span]] = {}
    alarm_rows: dict[tuple[bytes, str], list[Span]] = {}
    rare: dict[bytes, list[Span]] = {}
    for rows, edges in chunks:
        if not edges[0]:
            edge = _spans(edges, 0, _EDGE_ROWS)
        last = [*last, *_spans(edges, len(rows) - _EDGE_ROWS, len(rows))][-_EDGE_ROWS:]
        if edges[-1] - edges[0] > 2000 * len(rows):
            rows = [row[:2000] for row in rows]
        text = "\0".join(rows).encode(errors="replace")
        if text.count(0) >= len(rows):
            text = "\0".join(row.replace("\0", " ") for row in rows).encode(errors="replace")
        shapes = text.translate(None, _VARYING).split(b"\0")
        alarms = list(_alarms(text.lower()))
        for picks, found in ((alarming, alarms), (rare, _rare(shapes))):
            for row in found:
                if shapes[row] not in picks:
                    picks[shapes[row]] = _spans(edges, row - _AROUND, row + _AROUND + 1)
        for row in alarms:
            alarm_rows.setdefault(
                (shapes[row], rows[row].partition(":")[0][:80]), _spans(edges, row, row + 1)
            )
    picked = [*_both_ends(alarming), *_both_ends(rare)]
    # Each further alarm may name another file, so it stays, without its neighbours.
    picked += islice(alarm_rows.values(), _MOST_ALARMS)
    return sorted({*edge, *last, *(span for spans in picked for span in spans)})


def _spans(edges: list[int], first: int, stop: int) -> list[Span]:
    return [(edges[i], edges[i + 1]) for i in range(max(first, 0), min(stop, len(edges) - 1))]


def _alarms(text: bytes) -> Iterator[int]:
    for word in _ALARMS:
        row = at = 0
        for _ in range(_MOST_ALARMS):
            if (found := text.find(word, at)) < 0:
                break
            row += text.count(0, at, found)
            at = found + 1
            yield row


def _rare(shapes: list[bytes]) -> Iterator[int]:
    """The first row of the rarest shapes. Where most rows differ, only punctuation counts."""
    counts = Counter(shapes)
    if len(counts) > len(shapes) // 4:
        shapes = b"\0".join(shapes).translate(None, bytes(range(97, 123))).split(b"\0")
        counts = Counter(shapes)
    return map(shapes.index, sorted(counts, key=counts.__getitem__)[:10])


def _both_ends(picks: dict[bytes, list[Span]]) -> list[list[Span]]:
    found = list(picks.values())
    return found if len(found) <= _PICKS else found[: _PICKS // 2] + found[-_PICKS // 2 :]
