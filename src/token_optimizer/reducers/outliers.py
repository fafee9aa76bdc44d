"""Find the rows that stand out among rows of the same columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import compress, count

from token_optimizer.reducers import signs
from token_optimizer.reducers.signs import without_numbers

_MEASURE = re.compile(r"(?m)^(?:[^\d\n-]|(?<=\w)-)*+(-?\d{1,15}(?:\.\d{1,20})?)[^\d\n]*+$")
_MOST_RARE_ROWS, _MOST_KINDS, _MOST_COLUMNS = 24, 6, 200


def standouts(columns: Iterable[Sequence[str]]) -> set[int]:
    """Rows with a rare value in a column of common ones, or with a number far from the rest."""
    found: set[int] = set()
    for column, _ in zip(columns, range(_MOST_COLUMNS), strict=False):
        counts = Counter(column)
        if len(counts) == 1:
            continue
        if len(counts) <= _MOST_KINDS:
            found.update(_rare(column, counts), _extreme(column, counts))
            continue
        forms = signs.shapes(list(counts))
        plain = {form: without_numbers(form) for form in set(forms)}
        if len(wordings := set(plain.values())) * 2 > len(counts):
            found.update(_rare(column, counts))
        elif len(wordings) > 1:  # Numbers, among which another form is rare, such as "nan".
            form_of = dict(zip(counts, map(plain.__getitem__, forms), strict=True))
            by_form = list(map(form_of.__getitem__, column))
            found.update(_rare(by_form, Counter(by_form)))
        found.update(_extreme(column, counts))
    return found


def kinds(columns: Iterable[Sequence[str]], most: int = _MOST_KINDS) -> set[int]:
    """The first row with each value, in columns that take only a few."""
    found: set[int] = set()
    for column in columns:
        values = set(column)
        if 1 < len(values) <= min(most, len(column) // 4):
            found.update(map(column.index, values))
    return found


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


def _extreme(column: Sequence[str], values: Collection[str]) -> list[int]:
    """Rows far above or below the rest."""
    if not (_MEASURE.match(column[0]) or _MEASURE.match(column[len(column) // 2])):
        return []
    try:
        sizes = dict(zip(values, map(float, values), strict=True))
    except ValueError:
        sizes = {found[0]: float(found[1]) for found in _MEASURE.finditer("\n".join(values))}
    sizes = {value: size for value, size in sizes.items() if size == size}  # NaN has no order.
    ordered = sorted(map(sizes.__getitem__, filter(sizes.__contains__, column)))
    if len(ordered) < max(8, len(column) * 0.8):
        return []
    low, high = ordered[len(ordered) // 10], ordered[-1 - len(ordered) // 10]
    reach = 3 * (high - low)
    top = max(high + reach, 2 * high)
    bottom = max(min(low - reach, low / 2), 0) if low > 0 else low - reach
    above = sorted((v for v in sizes if sizes[v] > top), key=sizes.__getitem__)[-4:]
    below = sorted((v for v in sizes if sizes[v] < bottom), key=sizes.__getitem__)[:2]
    return [column.index(value) for value in above + below]


def _rows(column: Sequence[str], value: str) -> list[int]:
    return list(compress(count(), map(value.__eq__, column)))
