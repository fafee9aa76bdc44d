"""The last resort, for a text that must be cut to a budget and that no other reducer can fit."""

from __future__ import annotations

import re

from token_optimizer.reducers import outliers, signs
from token_optimizer.reducers.calls import Asked
from token_optimizer.reducers.gaps import Places, Rank, fit
from token_optimizer.reducers.noise import find_noise
from token_optimizer.reducers.outline import Alarm, Kind, Outline
from token_optimizer.reducers.output import Output
from token_optimizer.reducers.templates import families

_TITLE = re.compile(r"#{1,6} \S|([-_=*#])\1\1* ?[^\W_]|(?:diff --git|commit) |\S+:$")
_FILE = re.compile(r"(?:[A-Z]:)?[^\s:(]*[./][^\s:(]*(?=[:(]\d)")
_REGULAR_ROWS, _DETAIL_ROWS = 30, 12
_LEAST_BUDGET = 100
"""Less would hold a gap's mark and nothing else."""


def reduce_excerpt(output: Output, budget: int | None) -> str:
    """Cut any text to the budget, so it is tried last. With no budget it changes nothing."""
    text = output.text
    if budget is None or len(text) <= budget or budget < _LEAST_BUDGET:
        return text
    if output.asked is Asked.FILE or len(output.sheet.rows) < 3:
        return start_and_end(text, budget)
    if (ranks := output.once(_ranks)) is None:
        return start_and_end(text, budget)
    return fit(output.sheet, ranks, budget, _headings(output.outline))


def _ranks(output: Output) -> list[Rank] | None:
    """Rank each row. Returns None for prose, in which a word such as "error" reports nothing."""
    outline = output.outline
    ranks = [Rank.PLAIN] * len(outline.kinds)
    noise = output.once(find_noise).hidden
    for row in noise:
        ranks[row] = Rank.FOLDED
    if not (_raise_rare(outline, ranks, noise) or noise or output.command):
        return None
    _raise_failures(outline, ranks)
    said = [row for row, kind in enumerate(outline.kinds) if kind is not Kind.FILLER]
    tallies = [row for row in said[-8:] if signs.TALLY.search(outline.texts[row])]
    for row in (*said[:1], *said[-2:], *tallies):
        ranks[row] = Rank.SUMMARY
    return ranks


def start_and_end(text: str, budget: int | None) -> str:
    """The text if it fits, or else its exact start and its last lines."""
    if budget is None or len(text) <= budget:
        return text
    room = max(0, budget - len(f"\n[part of lines {len(text)}-{len(text)} omitted]\n"))
    head, tail = room - room // 10, len(text) - room // 10
    head = text.rfind("\n", head // 2, head) + 1 or head
    tail = text.find("\n", tail - 1, -1) + 1 or tail
    return f"{text[:head]}{Places(text).gap(head, tail)}\n{text[tail:]}"


def _raise_rare(outline: Outline, ranks: list[Rank], noise: set[int]) -> bool:
    """If most rows follow a few templates, raise those that do not, or that hold a rare value."""
    rows = [row for row, kind in enumerate(outline.kinds) if kind is not Kind.FILLER]
    found = families((row, outline.indents[row], outline.texts[row]) for row in rows)
    common = [family for family in found if len(family.rows) >= _REGULAR_ROWS]
    if sum(len(family.rows) for family in common) < 0.8 * len(rows):
        return False
    for family in found:
        if len(family.rows) >= _REGULAR_ROWS:
            rare = [family.rows[i] for i in outliers.standouts(family.columns)]
            for i in (0, *outliers.kinds(family.columns)):
                ranks[family.rows[i]] = max(ranks[family.rows[i]], Rank.DETAIL)
        else:
            rare = family.rows
        for row in rare:
            ranks[row] = ranks[row] if row in noise else Rank.RARE
    return True


def _raise_failures(outline: Outline, ranks: list[Rank]) -> None:
    """Rank highest the first failure of each file or wording, then each file's first match."""
    seen: set[tuple[bool, str]] = set()
    for row, text in enumerate(outline.bare):
        failed = outline.alarms[row] is Alarm.FAILURE
        is_diagnostic = outline.kinds[row] is Kind.DIAGNOSTIC
        file = _FILE.match(outline.place(row) if is_diagnostic else text)
        if not (failed or file):
            continue
        subject = failed, file[0] if file else signs.without_numbers(text)
        rank = Rank.FAILURE if failed else Rank.DETAIL
        if subject in seen:
            rank = Rank.DETAIL if failed and ranks[row] else Rank.FOLDED
        seen.add(subject)
        for each in outline.heading(row) if is_diagnostic else [row]:
            ranks[each] = max(ranks[each], rank)
        if rank is Rank.FAILURE:
            for each in range(max(0, row - _DETAIL_ROWS // 2), min(len(ranks), row + _DETAIL_ROWS)):
                ranks[each] = ranks[each] and max(ranks[each], Rank.DETAIL)


def _headings(outline: Outline) -> list[int]:
    """The row that each row stands under: the one that indents it, or else the last title."""
    headings, title = [], -1
    for row, parent in enumerate(outline.parents):
        if parent < 0 and _TITLE.match(outline.texts[row]):
            headings.append(-1)
            title = row
        else:
            headings.append(title if parent < 0 else parent)
    return headings
