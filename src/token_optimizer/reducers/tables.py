"""Tables: every row stays. Padding goes, and a column with one value is said once."""

from __future__ import annotations

import csv
import re
from bisect import bisect
from collections import Counter
from itertools import accumulate, islice, pairwise

from token_optimizer.reducers import outliers, sheet
from token_optimizer.reducers.gaps import Rank, fit
from token_optimizer.reducers.output import Output, Restated

Cells = dict[int, list[str]]
"""By line, from 0. The first entry is the header."""

_HEADER = re.compile(r"\s*[A-Z%#][\w%#/().:-]*(?: +[A-Z%#(][\w%#/().:-]*)+\s*")
_TITLE = re.compile(r'(?!\d|.*\d\d:\d\d|.*\.$)[^":=]{0,60}')
_RULING = "-+=|: ─━│┼┬┴├┤┌┐└┘╞╪╡═"
_LEAST_ROWS, _LARGEST = 8, 16_000_000


def reduce_table(output: Output, budget: int | None) -> str | None:
    """Reduce a table: delimited or aligned columns under a header."""
    text = output.text
    titled = budget is None  # Rows with no header are cut like a table's, but never restated.
    if len(text) > _LARGEST or not _cells(sheet.lines(text[:20_000])[:60], titled)[0]:
        return None
    if budget is None and (output.is_file or sheet.is_large(text)):
        return text
    if not sheet.is_large(text):
        lines = sheet.lines(text)
        cells, padded = _cells(lines, titled=True)
        restated = _restated(lines, cells) if padded and not output.is_file else text
        if cells and (budget is None or len(restated) <= budget):
            return restated
    ranks = None if budget is None else output.once(_telling_rows)
    return _cut(text, ranks, budget) if ranks and budget else None


def _restated(lines: list[str], cells: Cells) -> Restated:
    header, *body = cells
    columns = list(zip(*(cells[row] for row in body), strict=True))
    # A row that did not split like the others would belie a claim about every row.
    regular = all(row in cells or not lines[row].strip(_RULING) for row in range(header, body[-1]))
    same = [
        i for i, column in enumerate(columns) if regular and column[0] and len(set(column)) == 1
    ]
    same = same if len(same) < len(columns) else []
    stated = ", ".join(f"{cells[header][i]} is {columns[i][0]}" for i in same)
    out = []
    for row, line in enumerate(lines):
        if row == header and same:
            out.append(f"[In each of these {len(body)} rows {stated}]")
        if row in cells:
            out.append("\t".join(cell for i, cell in enumerate(cells[row]) if i not in same))
        elif line.strip(_RULING) or not re.search("[-=─━═]{3}", line):
            out.append(line)
    return Restated("\n".join(out))


def _telling_rows(output: Output) -> dict[int, Rank]:
    """The header, and the rows with a rare value or the first of a kind."""
    if not (cells := _cells(sheet.lines(output.text), titled=False)[0]):
        return {}
    header, *body = cells
    columns = list(zip(*map(cells.__getitem__, body), strict=True))
    ranks = {body[i]: Rank.DETAIL for i in outliers.kinds(columns)}
    return (
        ranks | {body[i]: Rank.RARE for i in outliers.standouts(columns)} | {header: Rank.SUMMARY}
    )


def _cut(text: str, telling: dict[int, Rank], budget: int) -> str:
    """Keep the `telling` rows, and as many others as fit from the start and the end."""
    edges = list(accumulate(map((1).__add__, map(len, text.split("\n"))), initial=0))
    count = len(edges) - 1 - text.endswith("\n")
    reach = min(count, bisect(edges, budget))
    ranks = dict.fromkeys([*range(reach), *range(count - reach, count)], Rank.PLAIN)
    ranks |= telling | {count - 1: Rank.SUMMARY}
    rows = sorted(ranks)
    part = sheet.of_spans(text, [(edges[row], min(len(text), edges[row + 1])) for row in rows])
    return fit(part, [ranks[row] for row in rows], budget)


def _cells(lines: list[str], titled: bool) -> tuple[Cells, bool]:
    """The table that most of the lines make, if any, and whether padding can be taken out of it."""
    ruled = sum(not line.strip(_RULING) for line in lines)
    for delimiter in "│|\t,; ":
        cells = _aligned(lines) if delimiter == " " else _delimited(lines, delimiter, titled)
        if len(cells) >= max(_LEAST_ROWS, 0.75 * (len(lines) - ruled)):
            return cells, titled and delimiter in "│| " and _is_flat([lines[row] for row in cells])
    return {}, False


def _is_flat(lines: list[str]) -> bool:
    """Whether nothing is lost with the padding: no row is indented under another, or has a tab."""
    named = [line for line in lines[1:] if not line.lstrip(" │|")[:1].isdigit()]
    indents = {len(line) - len(line.lstrip(" │|")) for line in named}
    return len(indents) <= 1 and "\t" not in "".join(lines)


def _delimited(lines: list[str], delimiter: str, titled: bool) -> Cells:
    sample = lines[:: max(1, len(lines) // 20)]
    if sum(delimiter in line for line in sample) < 0.4 * len(sample):
        return {}
    cells = {
        row: _split(line, delimiter)
        for row, line in enumerate(lines)
        if delimiter in line and line.strip(_RULING)
    }
    for width, _ in Counter(map(len, cells.values())).most_common(1):
        table = {row: values for row, values in cells.items() if len(values) == width}
        header = table[first := next(iter(table))]
        # A log or a text has commas too, but few, and with a space after them.
        if (
            not titled
            and width > 3
            and f"{delimiter} " not in lines[first]
            and '":' not in lines[first]
        ):
            return table
        named = all(map(_TITLE.fullmatch, header)) and len(set(header)) == width > 1
        repeats = sum(values[0] == header[0] for values in table.values())
        if table.keys() & {first + 1, first + 2} and named and repeats == 1:
            return table
    return {}


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter in "│|":
        bare = line[1:].removesuffix(delimiter) if line.startswith(delimiter) else line
        return [value.strip(" ") for value in bare.split(delimiter)]
    quoted = '"' in line and "\r" not in line and len(line) < 100_000
    return next(csv.reader([line], delimiter=delimiter)) if quoted else line.split(delimiter)


def _aligned(lines: list[str]) -> Cells:
    """Columns under a capitalised header, parted where every row has a space."""
    first = next((i for i, r in enumerate(lines[:10]) if "  " in r and _HEADER.fullmatch(r)), None)
    if first is None:
        return {}
    stop = [*lines, ""].index("", first)
    body = {row: lines[row] for row in range(first, stop) if lines[row].strip(_RULING)}
    if body and next(reversed(body.values())).startswith("["):  # The host's exit status.
        body.popitem()
    cuts: list[int] = []
    for gap in re.finditer(r"(?<=\S) +(?=\S)", lines[first]):
        places = reversed(range(*gap.span()))
        blank = (at for at in places if all(line[at : at + 1] in " " for line in body.values()))
        cuts += islice(blank, 1)
    spans = list(pairwise([0, *cuts, None]))
    return {row: [line[a:b].strip(" ") for a, b in spans] for row, line in body.items() if cuts}
