"""Search results, grouped by file. Every file is named, and definitions always stay."""

from __future__ import annotations

import re
from itertools import groupby
from typing import NamedTuple

from token_optimizer.reducers import commands, sheet
from token_optimizer.reducers.gaps import Places
from token_optimizer.reducers.listings import shared_folder
from token_optimizer.reducers.output import Output

_MATCH = re.compile(r"((?:[A-Z]:)?[^\s:]*[./][^\s:]+):(\d+:)?")
_CONTEXT = re.compile(r"([^\s:]*?\.\w{1,10})-(\d+-)")
_DEFINITION = re.compile(
    r"[\d:]*+\s*+(?:(?:export|pub|public|async|static|default) )*"
    r"(?:class|def|fn|func|function|interface|struct|enum|trait|type|module)\s"
)
_IMPORT = re.compile(r"[\d:]*+\s*+(?:import|from|use|using|#include) ")
_ALL_MATCHES, _SHARED_MATCHES, _FEW_FILES, _MANY_FILES = 100, 40, 30, 100
_WIDEST, _LARGEST = 300, 500_000


class _Line(NamedTuple):
    path: str
    text: str
    matched: bool
    start: int
    end: int


def reduce_search(output: Output, budget: int | None) -> str | None:
    """Takes `path:line:text`. A compiler's lines look the same, so the call must be a search."""
    if not commands.searches(output):
        return None
    text = output.text
    stop = len(text) if len(text) <= _LARGEST else text.rfind("\n", 0, _LARGEST) + 1
    lines = _parse(text[:stop])
    wide = any(len(line.text) > 2 * _WIDEST for line in lines)
    matches = sum(line.matched for line in lines)
    grouped = sum(bool(line.path) for line in lines) >= max(1, len(lines) / 2)
    if not (grouped or wide):
        return None
    if wide:
        places, words = Places(text), commands.search_words(output)
        lines = [line._replace(text=_clipped(line, words, places)) for line in lines]
    files = [list(group) for _, group in groupby(lines, key=lambda line: line.path)]
    # An agent copies the paths of a few files, so these stay whole.
    paths = [group[0].path for group in files if group[0].path]
    root = shared_folder(paths) if len(paths) > _FEW_FILES else ""
    share = max(2 if len(files) <= _MANY_FILES else 0, _SHARED_MATCHES // len(files))
    for allowance in (matches if matches <= _ALL_MATCHES else share, 1, 0):
        places = Places(text)
        out = [f"[under {root}]"] if root else []
        out += (row for group in files for row in _file(group, root, allowance, places))
        reduced = "\n".join(out + places.rest(stop))
        if budget is None or len(reduced) <= budget:
            return reduced
    return None


def _parse(text: str) -> list[_Line]:
    lines: list[_Line] = []
    for row, start, end in sheet.lines(text):
        if found := _CONTEXT.match(row[:300]) or _MATCH.match(row[:300]):
            lines.append(_Line(found[1], row[found.end(1) + 1 :], found.re is _MATCH, start, end))
        else:
            path = lines[-1].path if row == "--" and lines else ""
            lines.append(_Line(path, row, False, start, end))
    return lines


def _file(lines: list[_Line], root: str, allowance: int, places: Places) -> list[str]:
    if not lines[0].path:
        return [line.text for line in lines]
    path = lines[0].path.removeprefix(root)
    if len(lines) == 1 and allowance:
        return [f"{path}:{lines[0].text}"]
    matches = [i for i, line in enumerate(lines) if line.matched]
    if len(matches) <= allowance + bool(allowance):
        return [f"{path}:", *(line.text for line in lines)]
    defining = [i for i in matches if _DEFINITION.match(lines[i].text)]
    uses = sorted(matches, key=lambda i: _IMPORT.match(lines[i].text) is not None)
    kept = {*uses[:allowance], *defining[: 20 * allowance]}
    out = [f"{path}: [{len(matches)} matches]"]
    for shown, group in groupby(range(len(lines)), key=kept.__contains__):
        run = [lines[i] for i in group]
        out += [x.text for x in run] if shown else [places.gap(run[0].start, run[-1].end)]
    return out


def _clipped(line: _Line, words: list[str], places: Places) -> str:
    """Of a very long line, its start and what surrounds the first match."""
    text = line.text
    if len(text) <= 2 * _WIDEST:
        return text
    gap = f"[part of {places.name(line.start, line.end)} omitted]"
    at = min((at for word in words if (at := text.find(word, _WIDEST // 2)) >= 0), default=0)
    start, end = at - _WIDEST // 2, at + _WIDEST // 2
    if start <= _WIDEST // 2:
        return text[: max(end, _WIDEST)] + gap
    return text[: _WIDEST // 2] + gap + text[start:end] + (gap if end < len(text) else "")
