"""Find the rows that stand out among rows of the same columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress, count

from token_optimizer.reducers.signs import without_numbers

_MEASURE = re.compile(r"(?m)^(?:[^\d\n-]|(?<=\w)-)*+(-?\d{1,15}(?:\.\d{1,20})?)[^\d\n]*+$")
_NAME = re.compile(r"[^\W\d]{2}")
_HASH = re.compile(r"\d[a-z]+\d|\d{4}")
_MOST_RARE_ROWS, _MOST_KINDS, _MOST_COLUMNS, _LEADERS = 24, 6, 60, 15


def standouts(columns: Iterable[Sequence[str]]) -> set[int]:
    """Rows with a rare value in a column of common ones, or with a number far from the rest."""
    found: set[int] = set()
    for column, _ in zip(columns, range(_MOST_COLUMNS), strict=False):
        counts = Counter(column)
        if len(counts) == 1:
            continue
        values = "\n".join(counts)
        forms = without_numbers(values).split("\n")
        numeric = len(set(forms)) * 2 <= len(forms)
        if not numeric or len(counts) <= _MOST_KINDS:
            found.update(_rare(column, counts))
        if numeric and len(set(forms)) > 1 and len(forms) == len(counts):
            by_form = list(map(dict(zip(counts, forms, strict=True)).__getitem__, column))
            found.update(_rare(by_form, Counter(by_form)))
        found.update(_extreme(column, values))
    return found


def kinds(columns: Iterable[Sequence[str]], most: int = _MOST_KINDS) -> set[int]:
    """The first row with each value, in columns that take only a few."""
    found: set[int] = set()
    for column in columns:
        values = set(column)
        if 1 < len(values) <= min(most, len(column) // 4):
            found.update(map(column.index, values))
    return found


def names_things(column: Sequence[str]) -> bool:
    """Whether the values are distinct names. No row of such a column can stand for another."""
    named = {without_numbers(v) for v in column if _NAME.search(v) and not _HASH.search(v)}
    return len(named) >= 0.75 * len(column)


def _rare(column: Sequence[str], counts: Counter[str]) -> list[int]:
    """Rows whose values lie beyond a steep drop in frequency, a few for each value."""
    ranked = counts.most_common()
    left = len(column)
    for place, (_, frequency) in enumerate(ranked[:-1][:40]):
        left -= frequency
        if left <= len(column) / 4 and frequency >= 3 * ranked[place + 1][1] + 1:
            rare = ranked[place + 1 :]
            if len(rare) > _MOST_RARE_ROWS:
                continue
            each = min(8, _MOST_RARE_ROWS // len(rare))
            return [row for v, n in rare for row in _rows(column, v)[: each if n <= 8 else 2]]
    return []


def _extreme(column: Sequence[str], values: str) -> list[int]:
    """Rows far above or below the rest; or the first, where the column ranks the rows."""
    if not (_MEASURE.match(column[0]) or _MEASURE.match(column[len(column) // 2])):
        return []
    sizes = {match[0]: float(match[1]) for match in _MEASURE.finditer(values)}
    ordered = sorted(map(sizes.__getitem__, filter(sizes.__contains__, column)))
    if len(ordered) < max(8, len(column) * 0.8):
        return []
    given = list(filter(None, map(sizes.get, column)))
    if len(set(ordered)) > 8 and given == list(filter(None, reversed(ordered))):
        return list(range(min(_LEADERS, len(column))))
    low, high = ordered[len(ordered) // 10], ordered[-1 - len(ordered) // 10]
    reach = 3 * (high - low)
    top = max(high + reach, 2 * high)
    bottom = max(min(low - reach, low / 2), 0) if low > 0 else low - reach
    above = sorted((v for v in sizes if sizes[v] > top), key=sizes.__getitem__)[-4:]
    below = sorted((v for v in sizes if sizes[v] < bottom), key=sizes.__getitem__)[:2]
    return [column.index(value) for value in above + below]


def _rows(column: Sequence[str], value: str) -> list[int]:
    return list(compress(count(), map(value.__eq__, column)))
