"""The noise in what compilers, linters and crashes print: repeated messages and stack frames."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from token_optimizer.reducers import outliers, signs
from token_optimizer.reducers.folding import Folding
from token_optimizer.reducers.outline import Alarm, Kind, Outline
from token_optimizer.reducers.templates import families

_FEW, _MOST_KINDS, _SHOWN_TRACES = 4, 12, 3
_PER_CALL = re.compile(r"^\s*+#?\d+|0x\w+|=[^,)]*")


def fold_repeated(folding: Folding, outline: Outline) -> None:
    """Fold diagnostics that repeat a message.

    Every error's location is kept, and so is every warning's unless there are errors too.
    """
    every = outline.rows[Kind.DIAGNOSTIC]
    has_errors = any(outline.alarms[row] is Alarm.FAILURE for row in every)
    # Remarks on a library only explain an error, unless the library is what was being checked.
    explains = has_errors and not all(map(outline.in_library, every))
    spans: dict[int, list[int]] = {}
    for row in every:
        span = [row, *outline.bodies[row]]
        if explains and outline.in_library(row) and outline.alarms[row] is Alarm.NONE:
            folding.hide(span)
        elif spans and outline.message(row).startswith(("note:", "help:")):
            spans[next(reversed(spans))] += span
        else:
            spans[row] = span
    for family in families((row, outline.alarms[row], outline.message(row)) for row in spans):
        rows, alarm = family.rows, outline.alarms[family.rows[0]]
        if len(rows) < _FEW:
            continue
        if has_errors and alarm is Alarm.WARNING:
            odd = outliers.standouts(family.columns) | outliers.kinds(family.columns, _MOST_KINDS)
            folding.fold(rows, keep := {rows[i] for i in (0, *odd)})
            folding.hide(each for row in rows if row not in keep for each in spans[row])
        else:
            _point_to_first(folding, outline, {row: spans[row] for row in rows})
        if alarm is not Alarm.FAILURE:  # The first shows what the quoted source looks like.
            quoted = ({*spans[row]} - {*outline.heading(row)} for row in rows[1:])
            folding.hide(each for some in quoted for each in some)
    _hide_titles(folding, outline)


def _hide_titles(folding: Folding, outline: Outline) -> None:
    """A line such as "a.c: In function 'f':" goes if all the diagnostics under it have gone."""
    text = outline.rows[Kind.TEXT]
    for row, end in zip(text, [*text[1:], len(outline.kinds)], strict=False):
        if end > row + 1 and outline.kinds[row + 1] is Kind.DIAGNOSTIC:
            file, colon, _ = outline.bare[row].partition(": ")
            below = (each for each in range(row + 1, end) if outline.kinds[each] is not Kind.FILLER)
            titles = colon and outline.bare[row + 1].startswith(f"{file}:")
            if titles and outline.alarms[row] is Alarm.NONE and folding.hidden.issuperset(below):
                folding.hide([row])


def _point_to_first(folding: Folding, outline: Outline, spans: dict[int, list[int]]) -> None:
    same: dict[object, dict[int, str]] = defaultdict(dict)
    for row, span in spans.items():
        # Under a failed test, the message is that test's reason.
        parent = outline.parents[row]
        if (parent < 0 or not outline.alarms[parent]) and (place := outline.place(row)):
            said = tuple(outline.says(each) for each in span if each in outline.bodies)
            same[said][row] = place
    for places in same.values():
        if len(places) >= _FEW - 1:
            del places[first := next(iter(places))]
            folding.point(outline.heading(first)[-1], places)
            folding.hide(each for row in places for each in spans[row])


def fold_frames(folding: Folding, outline: Outline) -> None:
    """Hide library stack frames, and repeats of the project's own.

    A project frame is shown once in a trace, and three times in an output.
    """
    shown: Counter[str] = Counter()
    for trace in _traces(outline):
        first_rows: dict[str, int] = {}
        for row in trace:
            text = "".join(outline.bare[row : outline.bodies[row].stop][:2])
            first_rows.setdefault(_PER_CALL.sub("", text), row)
        frames = list(first_rows)
        # Where it happened is worth a row even in a library. Python prints that frame last.
        innermost = frames[-1] if 'File "' in frames[0] else frames[0]
        kept = set()
        for frame in frames:
            is_library = signs.LIBRARY.search(frame) is not None
            if frame == innermost or not is_library:
                shown[frame] += 1
                if frame == innermost or shown[frame] <= _SHOWN_TRACES:
                    kept.add(first_rows[frame])
        gone = (row for row in trace if row not in kept)
        folding.hide(each for row in gone for each in (row, *outline.bodies[row]))


def _traces(outline: Outline) -> Iterator[list[int]]:
    trace: list[int] = []
    for row in outline.rows[Kind.FRAME]:
        if trace and outline.bodies[trace[-1]].stop != row:
            yield trace
            trace = []
        trace.append(row)
    if trace:
        yield trace
