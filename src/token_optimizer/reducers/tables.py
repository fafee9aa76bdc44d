"""Tables: the header, some rows, and every row that failed or stands out."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from token_optimizer.reducers import outliers, signs
from token_optimizer.reducers.gaps import Rank, show, similar
from token_optimizer.reducers.output import Output
from token_optimizer.reducers.sheet import Sheet

_HEADER = re.compile(r"\s*[A-Z%#][\w%#/().:-]*(?: +[A-Z%#(][\w%#/().:-]*)+")
_TITLE = re.compile(r'(?!\d|.*\d\d|.*\.$)[^":=]{0,40}')
_RULE = re.compile(r"[\W_]*")
_PADDING = re.compile(r"  +")
_FEW_ROWS, _MOST_NAMES, _MOST_FAILED = 30, 300, 30


def reduce_table(output: Output, budget: int | None) -> str | None:
    """Takes delimited or aligned columns under a header."""
    return show_table(output.sheet, budget)


def show_table(sheet: Sheet, budget: int | None) -> str | None:
    """The reduced table, or None unless most rows of the sheet make one."""
    cells = _delimited(sheet.rows) or _aligned(sheet.rows)
    if len(cells) < max(10, 0.75 * sum(not _RULE.fullmatch(row) for row in sheet.rows)):
        return None
    header, *body = cells
    columns = list(zip(*(cells[row] for row in body), strict=True))
    if any(map(str.isdigit, cells[header])) or columns[0].count(cells[header][0] or "?") > 3:
        return None  # The first row is no header.
    ranks = [Rank.FOLDED if _RULE.fullmatch(row) else Rank.DETAIL for row in sheet.rows]
    rows, notes = list(sheet.rows), {}
    listed = len(body) <= _FEW_ROWS or (
        len(body) <= _MOST_NAMES and outliers.names_things(columns[0])
    )
    for row in body:
        ranks[row] = Rank.PLAIN if listed else Rank.FOLDED
    for i in (0, 1, 2, len(body) - 1, *outliers.kinds(columns)):
        ranks[body[i]] = Rank.PLAIN
    for i in outliers.standouts(columns):
        ranks[body[i]] = Rank.WARNING
    for failed in _failed_rows(columns):
        shown = failed[:_MOST_FAILED] if len(failed) <= len(body) / 2 else failed[:1]
        for i in shown:
            ranks[body[i]] = Rank.FAILURE
        if len(shown) < len(failed) and not listed:
            notes[body[failed[0]]] = similar(len(failed) - 1, sheet.whole)
    ranks[header] = Rank.SUMMARY
    same = {i for i, column in enumerate(columns) if len(set(column)) == 1 and column[0]}
    if listed and sheet.whole and 0 < len(same) < len(columns):
        for row, values in cells.items():
            rows[row] = "\t".join(value for i, value in enumerate(values) if i not in same)
        stated = ", ".join(f"{cells[header][i]} {columns[i][0]}" for i in sorted(same))
        notes[header] = f" [in every row: {stated}]"
    return show(replace(sheet, rows=rows), ranks, budget, notes)


def _failed_rows(columns: Sequence[Sequence[str]]) -> Iterator[list[int]]:
    """For each column that reports failures, the rows in which it does."""
    for column in columns:
        values = {value for value in set(column) if len(value) < 200}
        if signs.alarming("\n".join(values)) and (bad := set(filter(signs.failing, values))):
            yield [i for i, value in enumerate(column) if value in bad]


def _delimited(rows: list[str]) -> dict[int, list[str]]:
    sample = rows[:: max(1, len(rows) // 20)]
    for delimiter in "│|\t,;":
        if sum(delimiter in row for row in sample) < 0.7 * len(sample):
            continue
        cells = {
            i: _cells(row, delimiter)
            for i, row in enumerate(rows)
            if delimiter in row and not _RULE.fullmatch(row)
        }
        for width, _ in Counter(map(len, cells.values())).most_common(1):
            table = {i: values for i, values in cells.items() if len(values) == width}
            first = next(iter(table))
            if table.keys() & {first + 1, first + 2} and all(map(_TITLE.fullmatch, table[first])):
                return table
    return {}


def _cells(row: str, delimiter: str) -> list[str]:
    if delimiter in "│|" and row.startswith(delimiter):
        row = row[1:].removesuffix(delimiter)
    quoted = '"' in row and delimiter in ",;" and "\n" not in row and len(row) < 100_000
    values = next(csv.reader([row], delimiter=delimiter)) if quoted else row.split(delimiter)
    return [value.strip() for value in values]


def _aligned(rows: list[str]) -> dict[int, list[str]]:
    """Columns under a capitalised header, down to the first blank row."""
    first = next((i for i, r in enumerate(rows[:10]) if "  " in r and _HEADER.fullmatch(r)), None)
    if first is None:
        return {}
    stop = [*rows, ""].index("", first)
    body = {i: rows[i] for i in range(first, stop) if not _RULE.fullmatch(rows[i])}
    spaced = {i: _PADDING.split(row.strip()) for i, row in body.items()}
    worded = {i: row.split(None, len(rows[first].split()) - 1) for i, row in body.items()}
    tables = (
        {i: values for i, values in cells.items() if len(values) == len(cells[first]) > 1}
        for cells in (spaced, worded)
    )
    return max(tables, key=len)
