"""Finding the runs of lines that a new text shares with earlier ones, and pointing to them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count, groupby, islice, pairwise
from typing import NamedTuple

_NUMBERED = re.compile(r" *(\d{1,9})(?:→|\t|[:|] ?)")
_GAP = re.compile(r"\[lines? (?:\d+-)?(\d{1,9}) omitted[^\]]*\]")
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

    @classmethod
    def of_text(cls, key: str, label: str, text: str) -> Copy:
        return cls(key, label, *split_lines(text))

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

    def __len__(self) -> int:
        return len(self._copies)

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

    def remove_last(self, copy: Copy) -> None:
        self._alike[copy.label].pop()
        if len(copy.lines) < _LEAST_LINES:
            return
        self._copies.pop()
        places = zip(count(len(self._copies) * _MOST_LINES, self._STEP), copy.grams(self._STEP))
        for place, gram in reversed(list(places)):
            if place in self._earlier:
                self._places[gram] = self._earlier.pop(place)
            else:
                del self._places[gram]

    def name(self, copy: Copy) -> str:
        """Name a copy for the model, counting back from the newest, which no cut changes."""
        later = next(n for n, each in enumerate(reversed(self._alike[copy.label])) if each is copy)
        if later:
            return f"an earlier {copy.label}, {later + 1} such back from here"
        return f"the previous {copy.label}"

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

    A run keeps its first and last line, by which the model finds it in the copy. `text` may be a
    reduction of `original`. A mark then stands only for lines that the original has just so.
    """
    new = Copy.of_text("", "", text)
    numbers = _line_numbers(new.lines, original.split("\n"))
    shown: list[str] = []
    keys: list[str] = []
    done = 0
    for run in index.runs(new):
        where = f"the same{' but for line numbers' * run.renumbered} as in {index.name(run.copy)}"
        for start, end in _unbroken(numbers, run.start, run.end):
            posts = [*range(start, end - _LEAST_LINES, _SIGNPOST_LINES)] if run.renumbered else []
            for before, after in pairwise([*(posts or [start]), end - 1]):
                if after - before >= _GRAM:
                    mark = f"[lines {numbers[before] + 1}-{numbers[after] - 1} omitted: {where}]"
                    shown += [*new.lines[done : before + 1], mark]
                    keys.append(run.copy.key)
                    done = after
    return "\n".join([*shown, *new.lines[done:]]), tuple(dict.fromkeys(keys))


def _line_numbers(lines: Sequence[str], original: Sequence[str]) -> Sequence[int]:
    """Each line's number in the original, going by the gap marks. 0 if it is not there just so."""
    if lines == original:
        return range(1, len(lines) + 1)
    numbers, at = [], 0
    for line in lines:
        is_there = at < len(original) and line == original[at]
        numbers.append(at + 1 if is_there else 0)
        gap = None if is_there else _GAP.fullmatch(line)
        at = int(gap[1]) if gap else at + 1
    return numbers


def _unbroken(numbers: Sequence[int], start: int, end: int) -> Iterator[tuple[int, int]]:
    """The parts of a run whose lines follow one another in the original too."""
    for shift, group in groupby(
        range(start, end), key=lambda at: numbers[at] and (numbers[at] - at,)
    ):
        if shift:
            part = list(group)
            yield part[0], part[-1] + 1


@lru_cache(maxsize=8)
def split_lines(text: str) -> tuple[Sequence[str], Sequence[str]]:
    """A text's lines, and the same without line numbers. Cached, as several steps ask."""
    return (lines := text.split("\n")), without_numbers(lines)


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


def numbered_range(text: str) -> tuple[int, int] | None:
    """The first and last line number, if `text` shows one run of a file's lines with numbers."""
    numbers = [int(found[1]) for found in map(_NUMBERED.match, text.split("\n")) if found]
    is_run = len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1
    return (numbers[0], numbers[-1]) if is_run else None


def _grow(new: Copy, at: int, floor: int, copy: Copy, place: int) -> Run:
    ours, theirs, shift = new.bare, copy.bare, place - at
    start = end = at
    while start > max(floor, -shift) and ours[start - 1] == theirs[start - 1 + shift]:
        start -= 1
    stop = min(len(ours), len(theirs) - shift)
    while end < stop and ours[end] == theirs[end + shift]:
        end += 1
    renumbered = new.lines[start:end] != copy.lines[start + shift : end + shift]
    return Run(start, end, copy, renumbered)
