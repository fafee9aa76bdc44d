"""Output of tests, builds, linters and servers: fold what repeats, keep what is rare or failed."""

from __future__ import annotations

import re
from bisect import bisect
from collections import Counter
from itertools import pairwise

from token_optimizer.reducers import outliers, reports, signs
from token_optimizer.reducers.gaps import Rank, show, similar
from token_optimizer.reducers.outline import Kind
from token_optimizer.reducers.output import Output
from token_optimizer.reducers.ranking import FAILURE_ROWS, MANY_FAILURES, Ranking, telling_failures
from token_optimizer.reducers.templates import Family, families

_FEW_LINES, _MOST_NAMES, _MOST_ENTRIES, _TITLE_WORDS = 5, 80, 300, 3
# A changed file, a commit or a directory entry: one cannot stand for another.
_LISTED = re.compile(
    r"\s*+(?:(?:modified|deleted|renamed|new file|both \w+): |[MADRU?]{1,2}\d*\s+\S+$"
    r"|\S+ +\| +\d+ [+-]|[*| ]*[0-9a-f]{7,12} |[-dl][-rwxst]{9})"
)
_COMPARISON = re.compile(r"(?i)\s*+(?:[-+>E] |expected|received|actual|got\b|want)")
_BANNER = re.compile(r"([-_=*#])\1\1++ \S.* \1\1\1+$")
_VALUE = re.compile(r"=|: \S|\b\d|\{")
_PROGRESS = re.compile(r"^\W*(?:\S+ )?[A-Za-z]{3,}ing\b|\d\d:\d\d:\d\d|\d%|://|already")


def reduce_run(output: Output, budget: int | None) -> str:
    """Takes any text, so it comes last."""
    ranking = Ranking(output.sheet.rows)
    passes = reports.count_passes(ranking)
    _keep_texts(ranking, _without_headings(ranking, passes))
    reports.keep_diagnostics(ranking)
    reports.keep_frames(ranking)
    _keep_ends(ranking)
    _keep_sections(ranking)
    _keep_banners(ranking)
    _keep_parents(ranking)
    counts = {
        rows[0]: len(rows) - 1
        for rows in ranking.groups
        if sum(not ranking.ranks[row] for row in rows) > 2
    }
    # The first row of a recurring block speaks for the others.
    notes = {
        row: similar(more, output.sheet.whole)
        for row, more in counts.items()
        if counts.get(row - 1) != more
    }
    return show(output.sheet, ranking.ranks, budget, notes)


def _without_headings(ranking: Ranking, passes: set[int]) -> list[int]:
    """Ordinary rows, less those that only introduce passes or diagnostics."""
    outline = ranking.outline
    aside = {*passes, *ranking.rows[Kind.DIAGNOSTIC]}
    for row in reversed(ranking.rows[Kind.TEXT]):
        if row + 1 in aside and outline.alarms[row] is Rank.PLAIN:
            place, colon, _ = outline.bare[row].partition(": ")
            same_file = colon and outline.bare[row + 1].startswith(f"{place}:")
            # What a test printed also stands left of the next pass, but it holds a value.
            printed = row + 1 in passes and _VALUE.search(outline.bare[row])
            if same_file or (outline.parents[row + 1] == row and not printed):
                aside.add(row)
    return [row for row in ranking.rows[Kind.TEXT] if row not in aside]


def _keep_texts(ranking: Ranking, rows: list[int]) -> None:
    outline = ranking.outline
    found = families(
        (row, (outline.alarms[row], bool(outline.indents[row])), outline.texts[row]) for row in rows
    )
    ranking.families = {row: family for family in found for row in family.rows}
    failures = []
    for family in found:
        first = family.rows[0]
        ranking.groups.append(family.rows)
        if outline.alarms[first] is Rank.FAILURE:
            failures += telling_failures(family)
        elif len(family.rows) <= _FEW_LINES:
            for row in family.rows:
                _keep_rare(ranking, row, outline.alarms[first])
        elif _LISTED.match(outline.texts[first]) or (
            _is_list(family) and not (outline.has_verdict and _is_scattered(family.rows))
        ):
            _keep_list(ranking, family.rows)
        elif not outline.has_verdict and _is_answer(family, outline.texts[first]):
            ranking.keep(family.rows, Rank.PLAIN)
        else:
            _keep_examples(ranking, family)
    _keep_failures(ranking, failures)


def _is_scattered(rows: list[int]) -> bool:
    return sum(b == a + 1 for a, b in pairwise(rows)) < len(rows) / 4


def _is_list(family: Family) -> bool:
    """Whether the rows are bare names, rather than messages or records."""
    if any(family.template) or any(len(set(column)) == 1 for column in family.columns):
        return False
    tokens = family.tokens[family.rows[0]]
    return len(tokens) <= 2 or all(re.search(r"[^\W\d]{2}", token) for token in tokens)


def _is_answer(family: Family, first: str) -> bool:
    """Whether the rows say something about each of a few things, rather than show progress."""
    span = family.rows[-1] - family.rows[0]
    if span >= min(3 * len(family.rows), _MOST_ENTRIES):
        return False
    # A long inventory begins each row with its name, or ends it so after nothing but figures.
    wordless = all(len(word) < 3 for word in family.template)
    if wordless and span < 2 * _MOST_NAMES and outliers.names_things(family.columns[-1]):
        return True
    named = family.columns[: None if span < _MOST_NAMES else 1]
    return not _PROGRESS.search(first) and any(map(outliers.names_things, named))


def _keep_list(ranking: Ranking, rows: list[int]) -> None:
    """Names are the content of a list, so only those that differ in numbers alone fold."""
    texts = ranking.outline.texts
    forms = {signs.without_numbers(texts[row]): row for row in reversed(rows)}
    if len(rows) > 30 and len(forms) < len(rows) / 3:
        odd = outliers.standouts(ranking.families[rows[0]].columns)
        rows = [*forms.values(), *(rows[i] for i in odd), rows[-1]]
    ranking.keep(rows, Rank.PLAIN)


def _keep_examples(ranking: Ranking, family: Family) -> None:
    rows = family.rows
    ranking.keep(rows[:1], ranking.outline.alarms[rows[0]])
    if len(rows) > len(ranking.ranks) // 4:
        ranking.keep([rows[i] for i in (-1, *outliers.kinds(family.columns))], Rank.CONTEXT)
    for i in outliers.standouts(family.columns):
        _keep_rare(ranking, rows[i], Rank.WARNING)


def _keep_rare(ranking: Ranking, row: int, rank: Rank) -> None:
    """The row, and its record's other fields: rows whose template is not repeated there."""
    ranking.keep([row], rank)
    record = ranking.outline.record(row)
    if len(record) > 1:
        repeats = Counter(map(ranking.families.get, record))
        fields = [other for other in record if repeats[ranking.families.get(other)] <= 2]
        ranking.keep_text(fields, Rank.CONTEXT)


def _keep_failures(ranking: Ranking, rows: list[int]) -> None:
    """Each failure with its record, what it indents and what it compares."""
    outline, after, below = ranking.outline, set[int](), set[int]()
    for row in rows:
        ranking.keep([row], Rank.FAILURE)
        ranking.keep_text(outline.record(row), Rank.DETAIL)
        after.update(range(row + 1, row + FAILURE_ROWS))
        below.update(range(row + 1, min(outline.ends[row], row + FAILURE_ROWS)))
    for row in after & ranking.families.keys():
        is_detail = row in below and len(ranking.families[row].rows) <= MANY_FAILURES
        if is_detail or _COMPARISON.match(outline.texts[row]):
            ranking.keep([row], Rank.DETAIL)


def _keep_ends(ranking: Ranking) -> None:
    """A program opens with what it is doing, and closes with its summary and exit status."""
    kinds, texts = ranking.outline.kinds, ranking.outline.texts
    said = [row for row, kind in enumerate(kinds) if kind is not Kind.FILLER]
    tallies = [r for r in said[-8:] if kinds[r] is not Kind.PASSED and signs.TALLY.search(texts[r])]
    ranking.keep(said[:1], Rank.PLAIN)
    statuses = [row for row in (*said[:5], *said[-1:]) if signs.STATUS.match(texts[row])]
    last = [row for row in said[-3:] if row not in statuses][-2:]
    ranking.keep([*statuses, *tallies, *last], Rank.SUMMARY)


def _keep_sections(ranking: Ranking) -> None:
    """Keep the title of a failure's section: the last before it of a series of distinct rows.

    Short titles, such as files' names, stay for any finding, or it would seem to be the last one's.
    """
    outline = ranking.outline
    findings = [row for row, rank in enumerate(ranking.ranks) if rank > Rank.CONTEXT]
    failures = [row for row in findings if ranking.ranks[row] is Rank.FAILURE]
    for row in failures:
        above = [r for r in (row - 1, row - 2) if r >= 0 and outline.kinds[r] is not Kind.FILLER]
        ranking.keep([r for r in above[:1] if outline.kinds[r] is Kind.TEXT], Rank.CONTEXT)
    for family in dict.fromkeys(ranking.families.values()):
        rows = family.rows
        if len(rows) <= _FEW_LINES or outline.indents[rows[0]] or not _is_scattered(rows):
            continue
        below = findings if len(family.template) <= _TITLE_WORDS else failures
        if below and outliers.names_things([outline.texts[row] for row in rows]):
            longest = max(b - a for a, b in pairwise(rows))
            for row in below:
                if (i := bisect(rows, row)) and row - rows[i - 1] < longest:
                    ranking.keep([rows[i - 1]], Rank.CONTEXT)


def _keep_banners(ranking: Ranking) -> None:
    """A ruled title stays if the row below does, or that would seem to be the last section's."""
    outline, below = ranking.outline, Rank.FOLDED
    for row in reversed(range(len(ranking.ranks))):
        if outline.kinds[row] is not Kind.FILLER:
            if below and outline.kinds[row] is Kind.TEXT and _BANNER.match(outline.texts[row]):
                ranking.keep([row], min(below, Rank.DETAIL))
                below = Rank.FOLDED
            else:
                below = ranking.ranks[row]


def _keep_parents(ranking: Ranking) -> None:
    """A row under a heading, such as a file's name, means little without it."""
    outline, ranks = ranking.outline, ranking.ranks
    for row in reversed(range(len(ranks))):
        parent = outline.parents[row]
        if ranks[row] and parent >= 0 and outline.kinds[parent] is Kind.TEXT:
            ranking.keep([parent], min(ranks[row], Rank.FAILURE))
