"""The rows of an output that are to go, and the notes that stand for them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice, pairwise

from token_optimizer.reducers import signs
from token_optimizer.reducers.outline import FILLER, Alarm, Kind, Outline

_MARK_CHARS = 40
"""Rows with less text than this cost no more than the mark for their gap."""


class Folding:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self.hidden: set[int] = set()
        failures = {
            row for row, alarm in enumerate(outline.alarms) if alarm and alarm is Alarm.FAILURE
        }
        self.before_failures = {row - 1 for row in failures} - failures
        """The rows that say what the program was doing when it failed."""
        self._groups: list[Sequence[int]] = []
        self._places: list[tuple[int, dict[int, str]]] = []

    def open(self, kind: Kind) -> list[int]:
        """The rows of a kind that are still shown."""
        return [row for row in self._outline.rows[kind] if row not in self.hidden]

    def hide(self, rows: Iterable[int]) -> None:
        self.hidden.update(rows)

    def fold(self, alike: Sequence[int], keep: Iterable[int]) -> None:
        """Hide rows that are alike. The first stays, and says how many have gone."""
        self.hide(set(alike).difference(keep, alike[:1]))
        self._groups.append(alike)

    def point(self, row: int, places: dict[int, str]) -> None:
        """Have `row` name the places of the hidden diagnostics that say the same."""
        self._places.append((row, places))

    def shown(self, rows: list[str]) -> dict[int, str]:
        """Each row that stays, with its note."""
        hidden, notes = self._settled(rows), {}
        for group in self._groups:
            if gone := len(hidden.intersection(group)):
                notes[group[0]] = f" [+{gone} similar]"
        for row, places in self._places:
            if named := [place for each, place in places.items() if each in hidden]:
                notes[row] = f" [the same message at {', '.join(named)}]"
        return {i: row + notes.get(i, "") for i, row in enumerate(rows) if i not in hidden}

    def _settled(self, rows: list[str]) -> set[int]:
        outline = self._outline
        kinds, parents = outline.kinds, outline.parents
        # A host's notice that it cut the output may stand in the middle of any line.
        notices = (row for row, text in enumerate(rows) if "runcated" in text)
        hidden = self.hidden - {row for row in notices if signs.HOST_CUT.search(rows[row])}
        # A heading goes with the last of its rows, and stays with any one of them.
        for row in sorted(set(parents) - {-1}, reverse=True):
            below = range(row + 1, outline.ends[row])
            if not all(each in hidden or kinds[each] is FILLER for each in below):
                hidden.discard(row)
            elif row not in hidden and self._is_title(row):
                hidden.add(row)
        settled: set[int] = set()
        staying = sorted(set(range(len(rows))).difference(hidden, outline.rows[FILLER]))
        for before, after in pairwise([-1, *staying, len(rows)]):
            noise = (row for row in range(before + 1, after) if row in hidden)
            first = list(islice(noise, _MARK_CHARS))
            if sum(len(rows[row].strip()) for row in first) >= _MARK_CHARS:
                settled.update(range(first[0], after))
        return settled

    def _is_title(self, row: int) -> bool:
        """Whether the row only introduces the passes or the diagnostics under it."""
        outline = self._outline
        below = outline.kinds[row + 1 : outline.ends[row]]
        return (
            outline.kinds[row] is Kind.TEXT
            and outline.alarms[row] is Alarm.NONE
            and below[0] in (Kind.PASSED, Kind.DIAGNOSTIC)
            and not signs.VALUE.search(outline.bare[row])
        )
