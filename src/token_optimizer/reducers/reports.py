"""Rank what follows a convention: passing tests, diagnostics and stack frames."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from token_optimizer.reducers import outliers, signs
from token_optimizer.reducers.gaps import Rank
from token_optimizer.reducers.outline import Kind
from token_optimizer.reducers.ranking import (
    FAILURE_ROWS,
    FEW_FAILURES,
    MANY_FAILURES,
    Ranking,
    telling_failures,
)
from token_optimizer.reducers.templates import Family, families

_FEW_PASSES, _MANY_TITLES, _FEW_WARNINGS = 5, 30, 4
_TEST_COUNT = re.compile(
    r"(?i)\b(\d{1,9}) (?:test|example|spec|pass|check|succe)"
    r"|(?:tests|run|passed|total):? +(\d{1,9})"
)
_MARK = re.compile(r"[\W\d].*|[A-Z]+:?|passed|")
_PER_CALL = re.compile(r"^\s*+#?\d+|0x\w+|=[^,)]*")


def count_passes(ranking: Ranking) -> set[int]:
    """Keep one passing test of each form. Returns the rows that are counted instead of shown."""
    by_sign: dict[str | None, list[int]] = defaultdict(list)
    for row in ranking.rows[Kind.PASSED]:
        sign = signs.PASSED.search(ranking.outline.texts[row])
        by_sign[sign and signs.without_numbers(sign[0]).strip()].append(row)
    if not by_sign and ranking.outline.has_verdict and (titles := _titles(ranking)):
        by_sign[None] = titles
    for rows in by_sign.values():
        ranking.keep(rows if len(rows) <= _FEW_PASSES else rows[:1], Rank.CONTEXT)
        ranking.groups.append(rows)
    return {row for rows in by_sign.values() if len(rows) > _FEW_PASSES for row in rows}


def _titles(ranking: Ranking) -> list[int]:
    """Passes in any other form: rows that are marked alike, and as many as the tests counted."""
    outline = ranking.outline
    counts = [int(a or b) for a, b in _TEST_COUNT.findall("\n".join(outline.texts[-30:]))]
    alike, reporting = defaultdict(list), False
    for row in ranking.rows[Kind.TEXT] if max(counts, default=0) >= _MANY_TITLES else ():
        reporting |= outline.alarms[row] is Rank.FAILURE and not outline.indents[row]
        if outline.alarms[row] is Rank.PLAIN and outline.parents[row + 1 : row + 2] != [row]:
            words = signs.without_numbers(outline.texts[row]).split()
            marks = [word if _MARK.fullmatch(word) else "" for word in (words[0], words[-1])]
            if any(marks) or len(words) == 1 or (outline.indents[row] and not reporting):
                alike[*marks, len(words) == 1].append(row)
    found = max(alike.values(), key=len, default=[])
    return found if any(abs(len(found) - count) <= count / 8 for count in counts) else []


def keep_diagnostics(ranking: Ranking) -> None:
    """Errors stay whole. A repeated warning stays once. Notes follow what they annotate."""
    outline = ranking.outline
    rows: list[int] = []
    notes = {}
    every = ranking.rows[Kind.DIAGNOSTIC]
    has_errors = any(outline.alarms[row] is Rank.FAILURE for row in every)
    # Remarks on a library only explain an error, unless the library is what was being checked.
    explains = has_errors and not all(map(outline.in_library, every))
    for row in every:
        if explains and outline.in_library(row) and outline.alarms[row] is Rank.PLAIN:
            continue
        if rows and outline.message(row).startswith(("note:", "help:")):
            notes[row] = rows[-1]
        else:
            rows.append(row)
    for family in families((row, outline.alarms[row], outline.message(row)) for row in rows):
        ranking.groups.append(family.rows)
        if outline.alarms[family.rows[0]] is Rank.FAILURE:
            _keep_errors(ranking, family)
        else:
            _keep_warnings(ranking, family, has_errors)
    for note, row in notes.items():
        ranking.keep([note, *outline.bodies[note]], min(ranking.ranks[row], Rank.DETAIL))


def _keep_errors(ranking: Ranking, family: Family) -> None:
    outline = ranking.outline
    shown = telling_failures(family)
    for row in shown:
        ranking.keep(outline.heading(row), Rank.FAILURE)
        if not outline.in_library(row) and (len(family.rows) <= FEW_FAILURES or row in shown[:2]):
            ranking.keep(outline.bodies[row][:FAILURE_ROWS], Rank.DETAIL)
            ranking.keep_text(outline.record(row), Rank.CONTEXT)


def _keep_warnings(ranking: Ranking, family: Family, has_errors: bool) -> None:
    """With no stated severity, or no error beside it, a warning may be the failure itself."""
    outline, rows = ranking.outline, family.rows
    unstated = outline.alarms[rows[0]] is Rank.PLAIN
    shown = rows
    if len(rows) > (_FEW_WARNINGS if has_errors and not unstated else FEW_FAILURES):
        odd = outliers.standouts(family.columns) | outliers.kinds(family.columns, FEW_FAILURES)
        shown = [rows[i] for i in {0, *odd}]
    for row in shown:
        ranking.keep(outline.heading(row), Rank.WARNING)
        if unstated and (row == rows[0] or len(rows) <= _FEW_WARNINGS):
            ranking.keep(outline.bodies[row][:FAILURE_ROWS], Rank.PLAIN)


def keep_frames(ranking: Ranking) -> None:
    """Keep the project's own frames, once in a trace and three times in an output."""
    outline = ranking.outline
    shown: Counter[str] = Counter()
    for trace in _traces(ranking):
        first_rows: dict[str, int] = {}
        for row in trace:
            text = "".join(outline.bare[row : outline.bodies[row].stop][:2])
            first_rows.setdefault(_PER_CALL.sub("", text), row)
        frames = list(first_rows)
        own = [frame for frame in frames if not signs.LIBRARY.search(frame)]
        # Where it happened is worth a row even in a library. Python prints that frame last.
        innermost = frames[-1] if 'File "' in frames[0] else frames[0]
        for frame in {*own[:MANY_FAILURES], *own[-3:], innermost}:
            shown[frame] += 1
            if shown[frame] <= (1 if signs.LIBRARY.search(frame) else 3):
                row = first_rows[frame]
                ranking.keep([row, *outline.bodies[row]], Rank.DETAIL)


def _traces(ranking: Ranking) -> Iterator[list[int]]:
    trace: list[int] = []
    for row in ranking.rows[Kind.FRAME]:
        if trace and ranking.outline.bodies[trace[-1]].stop != row:
            yield trace
            trace = []
        trace.append(row)
    if trace:
        yield trace
