"""Finding the runs of lines that a new text shares with earlier ones, and pointing to them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice, pairwise
from typing import NamedTuple

_NUMBERED = re.compile(r" *(\d{1,9})(?:→|\t|[:|] ?)")
_GRAM = 4
_LEAST_LINES, _LEAST_CHARS = 6, 200
_COPIES_TRIED = 4
_MOST_LINES = 2**32
_SIGNPOST_LINES = 50
"""Where the copy is numbered differently, a line in this many stays, to give the new numbers."""


@dataclass(frozen=True)
class Copy:
    """A text that the request shows. `label` tells the model where."""

    key: str
    label: str
    lines: Sequence[str]
    bare: Sequence[str]

    @classmethod
    def of(cls, key: str, label: str, lines: Sequence[str]) -> Copy:
        return cls(key, label, lines, without_numbers(lines))

    def grams(self, step: int = 1) -> Iterator[int]:
        return map(hash, zip(*(self.bare[at::step] for at in range(_GRAM)), strict=False))


class Run(NamedTuple):
    start: int
    end: int
    copy: Copy
    renumbered: bool


class Index:
    # Indexing one position in this many still meets every run that is long enough.
    _STEP = _LEAST_LINES - _GRAM + 1

    def __init__(self) -> None:
        # Integers only: tuples by the hundred thousand keep the garbage collector busy.
        self._copies: list[Copy] = []
        self._alike: dict[str, list[Copy]] = {}
        self._places: dict[int, int] = {}
        self._earlier: dict[int, int] = {}

    def add(self, copy: Copy) -> None:
        first = len(self._copies) * _MOST_LINES
        self._alike.setdefault(copy.label, []).append(copy)
        if len(copy.lines) < _LEAST_LINES:
            return
        self._copies.append(copy)
        for place, gram in zip(count(first, self._STEP), copy.grams(self._STEP)):
            if gram in self._places:
                self._earlier[place] = self._places[gram]
            self._places[gram] = place

    def name(self, copy: Copy) -> str:
        """Which of the texts with its label it is. No cut changes the count from the newest."""
        later = next(n for n, each in enumerate(reversed(self._alike[copy.label])) if each is copy)
        return f"the last{f'-but-{later}' if later else ''} {copy.label}"

    def _newest(self, gram: int) -> Iterator[tuple[Copy, int]]:
        place = self._places.get(gram)
        while place is not None:
            yield self._copies[place // _MOST_LINES], place % _MOST_LINES
            place = self._earlier.get(place)

    def runs(self, new: Copy) -> Iterator[Run]:
        """Long runs of `new`, in order, each the longest that one copy has at that place."""
        done = tried = 0
        for at, gram in enumerate(new.grams()):
            if at < tried or gram not in self._places:
                continue
            found = (
                _grow(new, at, done, *each) for each in islice(self._newest(gram), _COPIES_TRIED)
            )
            run = max(found, key=lambda run: (run.end - run.start, not run.renumbered))
            tried = run.end - _GRAM + 1
            hidden = new.lines[run.start + 1 : run.end - 1]
            if run.end - run.start >= _LEAST_LINES and sum(map(len, hidden)) >= _LEAST_CHARS:
                done = tried = run.end
                yield run


def point(text: str, original: str, index: Index) -> tuple[str, tuple[str, ...]]:
    """`text` with marks in place of its long repeated runs, and the keys of their copies.

    A run keeps its first and last line, by which the model finds it in the copy. The marks count
    the lines of `original`, of which `text` may already be a reduction.
    """
    new = Copy.of("", "", text.split("\n"))
    numbers = None if text is original else _line_numbers(original)
    shown: list[str] = []
    keys: list[str] = []
    done = 0
    for start, end, copy, renumbered in index.runs(new):
        posts = [*range(start, end - _LEAST_LINES, _SIGNPOST_LINES)] if renumbered else []
        posts = [*(posts or [start]), end - 1]
        if numbers is not None:
            located = [at for at in range(start, end) if numbers.get(new.lines[at])]
            posts = [located[0], located[-1]] if located else []
        for before, after in pairwise(posts):
            first, last = (numbers[new.lines[at]] if numbers else at + 1 for at in (before, after))
            if min(after - before, last - first) < _GRAM:
                continue
            where = "likewise" if keys[-1:] == [copy.key] else f"the same as in {index.name(copy)}"
            shown += [
                *new.lines[done : before + 1],
                f"[lines {first + 1}-{last - 1} omitted: {where}]",
            ]
            keys.append(copy.key)
            done = after
    return "\n".join([*shown, *new.lines[done:]]), tuple(dict.fromkeys(keys))


def without_numbers(lines: Sequence[str]) -> Sequence[str]:
    """`lines` without their line numbers. A number that does not count on is data, and stays."""
    if len(lines) < 2 or not any(found := list(map(_NUMBERED.match, lines))):
        return lines
    numbers = [-9, *(int(each[1]) if each else -9 for each in found), -9]
    return [
        line[each.end() :] if each and (before + 1 == number or number + 1 == after) else line
        for line, each, before, number, after in zip(
            lines, found, numbers, numbers[1:], numbers[2:], strict=False
        )
    ]


def _grow(new: Copy, at: int, floor: int, copy: Copy, place: int) -> Run:
    ours, theirs, shift = new.bare, copy.bare, place - at
    start = end = at
    while start > max(floor, -shift) and ours[start - 1] == theirs[start - 1 + shift]:
        start -= 1
    stop = min(len(ours), len(theirs) - shift)
    while end < stop and ours[end] == theirs[end + shift]:
        end += 1
    numbered = new.lines[at] != ours[at]
    return Run(start, end, copy, numbered and new.lines[at] != copy.lines[place])


def _line_numbers(text: str) -> dict[str, int]:
    """Each line's number, or 0 for a line that stands in several places."""
    numbers: dict[str, int] = {}
    for number, line in enumerate(text.split("\n"), 1):
        numbers[line] = 0 if line in numbers else number
    return numbers
