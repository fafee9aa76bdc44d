"""The geometry of the chart of prompt sizes. Places are percentages, so that it fits any width."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil

from token_optimizer.dashboard.misses import CAUSES, Miss

_MARKS = ("cut", "summary", "retrieval")
_MOST_STRIPS = 150
_FARTHEST_THRESHOLD = 1.5
"""Above this many times the largest prompt, drawing the threshold would flatten the lines."""


@dataclass(frozen=True, slots=True)
class Point:
    """One request, and what happened just before it."""

    tokens: int
    baseline: int
    threshold: int | None = None
    cut: bool = False
    summary: bool = False
    retrieval: bool = False
    miss: Miss | None = None


class Chart:
    def __init__(self, points: Sequence[Point]) -> None:
        self.points, self.threshold = points, points[-1].threshold or 0
        peak = max(1, *(max(point.tokens, point.baseline) for point in points))
        self.shows_threshold = 0 < self.threshold <= _FARTHEST_THRESHOLD * peak
        highest = max(peak, self.threshold * self.shows_threshold)
        step, every = _round_step(highest, 5), _round_step(len(points), 6)
        self._top = ceil(highest / step) * step
        self.token_ticks = range(0, self._top + 1, step)
        self.request_ticks = sorted({1, *range(every, len(points) + 1, every)})

    def x(self, index: float) -> float:
        return round(100 * index / (len(self.points) - 1), 2) if len(self.points) > 1 else 50

    def y(self, tokens: int) -> float:
        return round(100 - 100 * min(tokens, self._top) / self._top, 2)

    def line(self, field: str) -> list[str]:
        """The corners of the line of one of a point's numbers. One request gives a level line."""
        heights = [self.y(getattr(point, field) or 0) for point in self.points]
        if len(heights) == 1:
            return [f"0,{heights[0]}", f"100,{heights[0]}"]
        return [f"{self.x(index)},{y}" for index, y in enumerate(heights)]

    def strips(self) -> Iterator[tuple[int, float, float]]:
        """Areas that name a request when pointed at: its index, their left edge and their width."""
        stride = ceil(len(self.points) / _MOST_STRIPS)
        half = 50 * stride / max(1, len(self.points) - 1)
        for index in range(0, len(self.points), stride):
            left, right = max(0, self.x(index) - half), min(100, self.x(index) + half)
            yield index, round(left, 2), round(right - left, 2)

    def marks(self) -> dict[str, int]:
        """How many marks of each kind are drawn."""
        return Counter(kind for kind in _MARKS for point in self.points if getattr(point, kind))

    def misses(self) -> list[tuple[str, str, int]]:
        """Each cause that occurs, with its words and its count."""
        counts = Counter(point.miss.cause for point in self.points if point.miss)
        return [(cause, words, counts[cause]) for cause, words in CAUSES.items() if counts[cause]]

    def describe(self, index: int) -> str:
        point = self.points[index]
        words = f"Request {index + 1:,}: {point.tokens:,} tokens, {point.baseline:,} without"
        words += "".join(f", after a {kind}" for kind in _MARKS if getattr(point, kind))
        return f"{words}. Cache miss: {point.miss.why}" if point.miss else words


def _round_step(span: int, most_steps: int) -> int:
    scale = 10 ** (len(str(max(1, span // most_steps))) - 1)
    return int(next(scale * k for k in (1, 2, 5, 10) if scale * k * most_steps >= span))
