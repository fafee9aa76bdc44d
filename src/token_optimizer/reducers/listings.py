"""File listings as a tree: each directory once, followed by its names."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from token_optimizer.reducers import sheet, signs
from token_optimizer.reducers.gaps import Places
from token_optimizer.reducers.output import Output

_PATH = re.compile(r"(?:([\d.,]+[KMGT]?)\t)?((?:[A-Z]:)?[^\s:=\"<>]*[/\\])([^\s:=\"<>/\\]+/?)?")
_LONG = re.compile(
    r"([-dlcbps])[-rwxsStT]{9}\S?\s+\d+ \S+\s+\S+\s+(\S+) +(?:\S+ +\S+ +[\d:]+|\S+ [\d:]+) (.+)"
)
_BRANCH = re.compile(r"((?:[│| ][ \xa0]{3})*)[├└|`][─-]{2} (.+)")
_HEADING = re.compile(r"[^\s:]*[./][^\s:]*:|[\w-]+:")
_SKIPPED = re.compile(r"total [\d.]+[KMG]?|")
_ALL_NAMES, _SHARED_NAMES, _MOST_FOLDERS, _LARGEST = 200, 60, 150, 400_000


class _Entry(NamedTuple):
    folder: str
    name: str
    size: str
    start: int
    end: int


def reduce_listing(output: Output, budget: int | None) -> str | None:
    """Takes lists of paths, with or without sizes, recursive listings and drawn trees."""
    text = output.text
    if not _mostly_entries(list(_entries(text[:3000]))):
        return None
    stop = len(text) if len(text) <= _LARGEST else text.rfind("\n", 0, _LARGEST // 2) + 1
    entries = list(_entries(text[:stop]))
    if not _mostly_entries(entries):
        return None
    folders = defaultdict(list)
    for entry in entries:
        if entry.folder:
            folders[entry.folder].append(entry)
    if len(folders) == 1 and len(entries) <= 100 and entries[-1].size and budget is None:
        return text  # Modes, owners and dates may be what a short, long-format listing was for.
    share = len(entries) if len(entries) <= _ALL_NAMES else max(2, _SHARED_NAMES // len(folders))
    if len(folders) == 1:
        share = _ALL_NAMES
    other = [entry for entry in entries if not entry.folder]
    first = next(entry.start for entry in entries if entry.folder)
    for allowance, most in ((share, _MOST_FOLDERS), (2, 40), (0, 15)):
        places = Places(text)
        out = [entry.name for entry in other if entry.start < first]
        if any(_LONG.match(row) for _, row in sheet.lines(text[first : first + 300])):
            out.append(f"[{places.name(first, stop)}: modes, owners and dates omitted]")
        out += _tree(folders, allowance, most, places)
        out += [entry.name for entry in other if entry.start > first]
        reduced = "\n".join(out + [places.gap(stop, len(text))] * (stop < len(text)))
        if budget is None or len(reduced) <= budget:
            return reduced
    return None


def _mostly_entries(entries: list[_Entry]) -> bool:
    return sum(bool(entry.folder) for entry in entries) >= max(5, 0.8 * len(entries))


def _entries(text: str) -> Iterator[_Entry]:
    """The entries of a listing. Any other line comes as an entry with no folder."""
    rows = list(sheet.lines(text))
    ends = [start for start, _ in rows[1:]] + [len(text)]
    heading, branches = "", []
    for (start, row), end in zip(rows, ends, strict=False):
        if len(row) > 1000:
            yield _Entry("", row, "", start, end)
        elif found := _LONG.fullmatch(row):
            if found[3] not in {".", ".."}:
                name, size = (found[3] + "/", "") if found[1] == "d" else (found[3], found[2])
                yield _Entry(heading or "./", name, size, start, end)
        elif found := _BRANCH.fullmatch(row):
            branches[len(found[1]) // 4 :] = [found[2].rstrip("/") + "/"]
            yield _Entry("./" + "".join(branches[:-1]), found[2], "", start, end)
        elif found := _PATH.fullmatch(row):
            yield _Entry(found[2], found[3] or ".", found[1] or "", start, end)
        elif _HEADING.fullmatch(row) and row != "Output:":
            heading = row[:-1].rstrip("/") + "/"
        elif not _SKIPPED.fullmatch(row):
            yield _Entry(heading if " " not in row else "", row, "", start, end)


def _tree(folders: dict[str, list[_Entry]], allowance: int, most: int, places: Places) -> list[str]:
    """A line for each of the `most` shallowest folders. The top one keeps more of its names."""
    by_depth = sorted(folders, key=lambda folder: len(re.findall(r"[/\\]", folder)))
    root = by_depth[0]
    while root and not all(folder.startswith(root) for folder in folders):
        root = re.sub(r"[^/\\]*.\Z", "", root)
    if len(root) <= 24:
        root = ""
    out = [f"[under {root}]"] if root else []
    for folder in sorted(by_depth[:most]):
        entries = folders[folder]
        shown = _shown(
            entries, max(allowance, 20) if allowance and folder == by_depth[0] else allowance
        )
        line = " ".join([f"{folder.removeprefix(root) or './'}:", *map(_label, shown)])
        if len(shown) < len(entries):
            line += f" [+{len(entries) - len(shown)} in {places.name(entries[0].start, entries[-1].end)}]"
        out.append(line)
    if deeper := [entry for folder in by_depth[most:] for entry in folders[folder]]:
        place = places.name(min(e.start for e in deeper), max(e.end for e in deeper))
        out.append(f"[+{len(deeper)} in {len(by_depth) - most} deeper folders, in {place}]")
    return out


def _shown(entries: list[_Entry], allowance: int) -> list[_Entry]:
    """The largest entries, or the first; and of names that differ only in numbers, one."""
    forms = {signs.without_numbers(entry.name): entry for entry in reversed(entries)}
    if len(entries) > 30 and len(forms) < len(entries) / 3:
        entries = [*reversed(forms.values()), entries[-1]]
    if len(entries) <= allowance + bool(allowance):
        return entries
    return sorted(entries, key=_bytes, reverse=True)[:allowance]


def _bytes(entry: _Entry) -> float:
    size = re.fullmatch(r"(\d+(?:\.\d+)?)([KMGT]?)", entry.size)
    return float(size[1]) * float(1024 ** " KMGT".index(size[2] or " ")) if size else 0


def _label(entry: _Entry) -> str:
    name = f'"{entry.name}"' if " " in entry.name else entry.name
    return f"{name}({entry.size})" if entry.size else name
