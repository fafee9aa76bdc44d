"""File listings as a tree: each directory once, followed by its names."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import replace
from typing import NamedTuple

from token_optimizer.reducers import sheet, signs
from token_optimizer.reducers.gaps import Places, Rank, show
from token_optimizer.reducers.output import Output

_PATH = re.compile(
    r"(?: *+([\d.,]+[KMGT]?)\s+)?"
    r"((?:[A-Z]:)?[^\s:=\"<>]*[/\\])([^\s:=\"<>/\\]+/?)"
)
_LONG = re.compile(
    r"(?:[\d ]+ )?([-dlcbps])[-rwxsStT]{9}\S?\s+\d+ \S+\s+\S+\s+(\S+) +"
    r"(?:\S+ +\S+ +[\d:]+|\S+ [\d:]+) (.+)"
)
_BRANCH = re.compile(r"(?:\[INFO\] )?([│| \xa0]*+)(?:[├└]─+┬?|[|`]--|[+\\]-+) ")
_HEADING = re.compile(r"[^\s:]*[./][^\s:]*:|[\w-]+:")
_SKIPPED = re.compile(r"total [\d.]+[KMG]?|")
_ALL_NAMES, _SHARED_NAMES, _MOST_FOLDERS, _LARGEST = 200, 60, 150, 400_000
_FEW_NAMES, _BARE_CHARS, _TREE_ROWS = 120, 12_000, 100


class _Entry(NamedTuple):
    folder: str
    name: str
    size: str
    start: int
    end: int


def reduce_listing(output: Output, budget: int | None) -> str | None:
    """Takes lists of paths, with or without sizes, and long or recursive listings."""
    text = output.text
    if not _mostly_entries(list(_entries(text[:2000]))):
        return None
    stop = len(text) if len(text) <= _LARGEST else text.rfind("\n", 0, _LARGEST // 2) + 1
    entries = list(_entries(text[:stop]))
    if not _mostly_entries(entries):
        return None
    folders = defaultdict(list)
    for entry in entries:
        if entry.folder:
            folders[entry.folder].append(entry)
    if len(entries) <= _FEW_NAMES and budget is None:
        return text  # The agent will copy these paths, or wanted their modes, owners and dates.
    names = sum(len(entry.name) + 1 for entry in entries)
    share = _ALL_NAMES if len(folders) <= 3 else max(2, _SHARED_NAMES // len(folders))
    # A listing of bare names has nothing to lose but the names, so it keeps many more.
    if len(entries) <= _ALL_NAMES or 0.6 * len(text) < names < _BARE_CHARS:
        share = len(entries)
    other = [entry for entry in entries if not entry.folder]
    first = next(entry.start for entry in entries if entry.folder)
    for allowance, most in ((share, _MOST_FOLDERS), (2, 40), (0, 15)):
        places = Places(text)
        out = [entry.name for entry in other if entry.start < first]
        if _LONG.match(text, first, first + 1000):
            out.append(f"[{places.name(first, stop)}: modes, owners and dates omitted]")
        out += _tree(folders, allowance, most, places)
        out += [entry.name for entry in other if entry.start > first]
        reduced = "\n".join(out + places.rest(stop))
        if budget is None or len(reduced) <= budget:
            return reduced
    return None


def reduce_tree(output: Output, budget: int | None) -> str | None:
    """Takes a drawn tree of files or dependencies, and keeps its upper levels and its failures."""
    rows = output.sheet.rows
    depths = {i: len(found[1]) for i, found in enumerate(map(_BRANCH.match, rows)) if found}
    if len(depths) < max(10, 0.7 * len(rows)):
        return None
    # At each depth, what has children matters more than what has none.
    levels = {i: (depth, depths.get(i + 1, 0) <= depth) for i, depth in depths.items()}
    ordered = sorted(levels.values())
    beyond = ordered[_TREE_ROWS] if len(ordered) > _TREE_ROWS else (ordered[-1][0] + 1, False)
    ranks, plain = [Rank.DETAIL] * len(rows), list(rows)
    for i, depth in depths.items():
        plain[i] = " " * (depth // 2 + 1) + _BRANCH.sub("", rows[i], count=1)
        if signs.failing(rows[i]):
            ranks[i] = Rank.FAILURE
        elif depth > ordered[0][0]:
            ranks[i] = Rank.PLAIN if levels[i] < beyond else Rank.FOLDED
    return show(replace(output.sheet, rows=plain), ranks, budget)


def _mostly_entries(entries: list[_Entry]) -> bool:
    return sum(bool(entry.folder) for entry in entries) >= max(5, 0.8 * len(entries))


def _entries(text: str) -> Iterator[_Entry]:
    """The entries of a listing. Any other line comes as an entry with no folder."""
    heading = ""
    for row, start, end in sheet.lines(text):
        if len(row) > 1000:
            yield _Entry("", row, "", start, end)
        elif found := _LONG.fullmatch(row):
            if found[3] not in {".", ".."}:
                name, size = (
                    (found[3].rstrip("/") + "/", "") if found[1] == "d" else (found[3], found[2])
                )
                folder = name[: name.partition(" -> ")[0].rstrip("/").rfind("/") + 1]
                yield _Entry(folder or heading or "./", name[len(folder) :], size, start, end)
        elif found := _PATH.fullmatch(row):
            yield _Entry(found[2], found[3], found[1] or "", start, end)
        elif _HEADING.fullmatch(row) and row != "Output:":
            heading = row[:-1].rstrip("/") + "/"
        elif not _SKIPPED.fullmatch(row):
            yield _Entry(heading if " " not in row else "", row, "", start, end)


def shared_folder(paths: list[str]) -> str:
    """The folder that holds all the paths, if stating it once saves enough."""
    root = min(paths, default="", key=len)
    while root and not (root[-1] in "/\\" and all(path.startswith(root) for path in paths)):
        root = re.sub(r"[^/\\]*.\Z", "", root)
    shortest = 12 if root.startswith("/") else 24
    return root if len(root) > shortest and len(root) * len(paths) > 200 else ""


def _tree(folders: dict[str, list[_Entry]], allowance: int, most: int, places: Places) -> list[str]:
    """A line for each of the `most` shallowest folders. The top one keeps more of its names."""
    by_depth = sorted(folders, key=lambda folder: len(re.findall(r"[/\\]", folder)))
    root = shared_folder(by_depth)
    out = [f"[under {root}]"] if root else []
    for folder in sorted(by_depth[:most]):
        entries = folders[folder]
        room = max(allowance, 20) if allowance and folder == by_depth[0] else allowance
        shown = _shown(entries, room, folders)
        line = " ".join([f"{folder.removeprefix(root) or './'}:", *map(_label, shown)])
        if hidden := len(entries) - len(shown):
            line += f" [+{hidden} in {places.name(entries[0].start, entries[-1].end)}]"
        out.append(line)
    if deeper := [entry for folder in by_depth[most:] for entry in folders[folder]]:
        place = places.name(min(e.start for e in deeper), max(e.end for e in deeper))
        out.append(f"[+{len(deeper)} in {len(by_depth) - most} deeper folders, in {place}]")
    return out


def _shown(entries: list[_Entry], allowance: int, listed: Container[str]) -> list[_Entry]:
    """Unlisted folders, then the largest entries; of names that differ only in numbers, one."""
    forms = {signs.without_numbers(entry.name): entry for entry in reversed(entries)}
    if len(entries) > 30 and len(forms) < len(entries) / 3:
        entries = [*reversed(forms.values()), entries[-1]]
    if len(entries) <= allowance + bool(allowance):
        return entries
    closed = {e for e in entries if e.name.endswith("/") and e.folder + e.name not in listed}
    return sorted(entries, key=lambda entry: (entry not in closed, -_bytes(entry)))[:allowance]


def _bytes(entry: _Entry) -> float:
    size = re.fullmatch(r"(\d+(?:\.\d+)?)([KMGT]?)", entry.size)
    return float(size[1]) * float(1024 ** " KMGT".index(size[2] or " ")) if size else 0


def _label(entry: _Entry) -> str:
    name = f'"{entry.name}"' if " " in entry.name else entry.name
    return f"{name}({entry.size})" if entry.size else name
