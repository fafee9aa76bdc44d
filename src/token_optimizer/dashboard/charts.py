"""Charts as inline SVG. Places are percentages, so they fit any width and text keeps its size."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil

from token_optimizer.dashboard.markup import Html, tag
from token_optimizer.measure.report import short_count

_MARKS = {"cut": "Cut", "summary": "Summary", "retrieval": "Retrieval"}
_MOST_TIPS = 150
_FARTHEST_THRESHOLD = 2.5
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


def context(points: Sequence[Point]) -> Html:
    """Each request's prompt tokens, with and without the optimizer."""
    peak = max(1, *(max(point.tokens, point.baseline) for point in points))
    threshold = points[-1].threshold or 0
    in_view = 0 < threshold <= _FARTHEST_THRESHOLD * peak
    step = _round_step(highest := max(peak, threshold if in_view else 0), 5)
    plot = _Plot(points, ceil(highest / step) * step)
    drawing = tag(
        "svg",
        *plot.axes(step),
        plot.lines(in_view),
        *plot.marks(),
        *plot.tips(),
        role="img",
        aria_label=f"Prompt tokens of {len(points):,} requests. {plot.describe(len(points) - 1)}",
    )
    keys = {"with": "With token-optimizer", "without": "Without"}
    if threshold:
        keys["threshold"] = f"Threshold {short_count(threshold)}{'' if in_view else ', far above'}"
    keys |= {kind: label for kind, label in _MARKS.items() if any(getattr(p, kind) for p in points)}
    legend = (tag("span", label, class_=f"key {kind}") for kind, label in keys.items())
    return tag("figure", tag("figcaption", *legend), drawing, class_="chart")


def bar(share: float, whole: float = 1) -> Html:
    """A bar that fills `share` of its cell, on a track of `whole`. What passes it is a loss."""
    parts = [("bad", share), ("track", whole), ("fill", min(share, whole))]
    shapes = (
        tag("rect", width=f"{max(0, size):.1%}", height="100%", rx=3, class_=kind)
        for kind, size in parts[share <= whole :]
    )
    return tag("svg", *shapes, class_="bar", aria_hidden="true")


def _round_step(span: int, most_steps: int) -> int:
    scale = 10 ** (len(str(max(1, span // most_steps))) - 1)
    return int(next(scale * k for k in (1, 2, 5, 10) if scale * k * most_steps >= span))


class _Plot:
    def __init__(self, points: Sequence[Point], top: int) -> None:
        self._points, self._top = points, top

    def axes(self, step: int) -> Iterator[Html]:
        for tokens in range(0, self._top + 1, step):
            y = f"{self._y(tokens)}%"
            yield tag("line", x2="100%", y1=y, y2=y, class_="grid")
            yield tag("text", short_count(tokens), y=y, dx=-8, dy=4, text_anchor="end")
        every = _round_step(len(self._points), 8)
        for number in sorted({1, *range(every, len(self._points) + 1, every)}):
            x = f"{self._x(number - 1)}%"
            yield tag("text", f"{number:,}", x=x, y="100%", dy=18, text_anchor="middle")

    def lines(self, with_threshold: bool) -> Html:
        ours = self._path([point.tokens for point in self._points])
        theirs = self._path([point.baseline for point in self._points])
        limit = self._path([min(point.threshold or 0, self._top) for point in self._points])
        return tag(
            "svg",
            tag("polygon", points=" ".join([*theirs, *reversed(ours)]), class_="gap"),
            tag("polygon", points=" ".join([*ours, "100,100", "0,100"]), class_="area"),
            tag("polyline", points=" ".join(limit), class_="threshold") if with_threshold else None,
            tag("polyline", points=" ".join(theirs), class_="without"),
            tag("polyline", points=" ".join(ours), class_="with"),
            viewBox="0 0 100 100",
            preserveAspectRatio="none",
        )

    def marks(self) -> Iterator[Html]:
        for index, point in enumerate(self._points):
            x, y = f"{self._x(index)}%", f"{self._y(point.tokens)}%"
            if point.summary:
                yield tag("line", x1=x, x2=x, y2="100%", class_="summary")
            if point.cut:
                yield tag("circle", cx=x, cy=y, r=4.5, class_="cut")
            if point.retrieval:
                yield tag("line", x1=x, x2=x, y1="96%", y2="100%", class_="retrieval")

    def tips(self) -> Iterator[Html]:
        """Strips that name a request's figures when pointed at."""
        total = len(self._points)
        stride = ceil(total / _MOST_TIPS)
        half = 50 * stride / max(1, total - 1)
        for index in range(0, total, stride):
            left, right = max(0, self._x(index) - half), min(100, self._x(index) + half)
            title = tag("title", self.describe(index))
            yield tag("rect", title, x=f"{left:.2f}%", width=f"{right - left:.2f}%", height="100%")

    def describe(self, index: int) -> str:
        point = self._points[index]
        after = "".join(f", after a {kind}" for kind in _MARKS if getattr(point, kind))
        return f"Request {index + 1:,}: {point.tokens:,} tokens, {point.baseline:,} without{after}"

    def _path(self, values: Sequence[int]) -> list[str]:
        if len(values) == 1:  # One request is drawn as a level line.
            return [f"{x},{self._y(values[0])}" for x in (0, 100)]
        return [f"{self._x(index)},{self._y(value)}" for index, value in enumerate(values)]

    def _x(self, index: int) -> float:
        return round(100 * index / (len(self._points) - 1), 2) if len(self._points) > 1 else 50

    def _y(self, tokens: int) -> float:
        return round(100 - 100 * tokens / self._top, 2)
