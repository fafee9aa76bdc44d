"""Searches and listings, with what neighbouring lines share said once. The order never changes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from token_optimizer.reducers import sheet
from token_optimizer.reducers.calls import Asked
from token_optimizer.reducers.output import Output, Restated

_MATCH = re.compile(r"((?:[A-Z]:)?[^\s:]{0,300}?\.\w{1,10}|[^\s:]{0,300}/[\w.-]+?)(?=:\d+:|-\d+-)")
_PATH = re.compile(r"(\s*+(?:[A-Z]:)?[\w.@+~/\\-]{3,300}[/\\])(?=.*[^\W\d])([\w.@+~-]+/?)")
_LONG = re.compile(
    r"([-dlcbps][-rwxsStT]{9}\S?\s+\d+ \S+\s+\S+)\s+(\d\S*) +(\S+ +\S+ +[\d:]+) (.+)"
)
_INSTALLED = re.compile(r"(?:^|[/\\])(node_modules|\.git|__pycache__|site-packages)[/\\]")
_LEAST_RUN, _LEAST_INSTALLED = 3, 20


def reduce_paths(output: Output, budget: int | None) -> str | None:
    """Reduce `path:line:text` from a search, lists of paths, and `ls -l`."""
    if output.is_file or sheet.is_large(output.text):
        return None
    lines = sheet.lines(output.text)
    sample = [line for line in lines[:: len(lines) // 24 + 1] if len(line) > 2]

    def mostly(pattern: re.Pattern[str]) -> bool:
        return 2 * sum(pattern.match(line) is not None for line in sample) > len(sample)

    # A compiler's lines look like matches, so the call must have been a search.
    if output.asked is Asked.SELECTION and mostly(_MATCH):
        return Restated("\n".join(_by_file(lines)).rstrip("\n"))
    if mostly(_LONG):
        return Restated("\n".join(_long_listing(lines)) or output.text)
    if 2 * sum(_PATH.fullmatch(line) is not None for line in sample) > len(sample):
        return _listing(output, lines)
    return None


def _by_file(lines: list[str]) -> Iterator[str]:
    """Group matches as ripgrep does on a terminal: the file's name, its lines, a blank line."""
    files = [found[1] if (found := _MATCH.match(line)) else "" for line in lines]
    for at in range(1, len(lines) - 1):
        if lines[at] == "--" and files[at - 1] == files[at + 1]:
            files[at] = files[at - 1]
    for file, group in groupby(zip(files, lines, strict=True), key=lambda pair: pair[0]):
        run = [line for _, line in group]
        if file and len(run) >= _LEAST_RUN:
            yield from (
                file,
                *(line if line == "--" else line[len(file) + 1 :] for line in run),
                "",
            )
        else:
            yield from run


def _listing(output: Output, lines: list[str]) -> str:
    """Group paths by folder. Installed and generated folders go, unless the call names them."""

    def installed(line: str) -> str:
        found = _INSTALLED.search(line) if output.asked is Asked.RUN else None
        return line[: found.end()] if found and found[1] not in output.command else ""

    out: list[str] = []
    first, is_complete = 1, True
    for folder, group in groupby(lines, key=installed):
        run = list(group)
        if folder and len(run) >= _LEAST_INSTALLED:
            out.append(f"[lines {first}-{first + len(run) - 1} omitted: paths under {folder}]")
            is_complete = False
        else:
            out += _by_folder(run)
        first += len(run)
    return Restated("\n".join(out)) if is_complete else "\n".join(out)


def _by_folder(lines: list[str]) -> Iterator[str]:
    """Group paths in the shell's own notation: `src/{a.py,b.py}`."""
    parts = ((line, _PATH.fullmatch(line)) for line in lines)
    for folder, group in groupby(parts, key=lambda pair: pair[1] and pair[1][1]):
        run = [line for line, _ in group]
        if folder and len(run) >= _LEAST_RUN:
            yield f"{folder}{{{','.join(line[len(folder) :] for line in run)}}}"
        else:
            yield from run


def _long_listing(lines: list[str]) -> Iterator[str]:
    """Restate `ls -l`, giving the usual mode and owner once, and the date if most share it."""
    entries = list(map(_LONG.fullmatch, lines))
    found = [entry for entry in entries if entry]
    owner = _usual([" ".join(entry[1].split()) for entry in found])
    date = _usual([entry[3] for entry in found])
    if not owner:
        return
    yield f"[A line that starts with a size has: {owner}{f', and the date {date}' * bool(date)}]"
    for line, entry in zip(lines, entries, strict=True):
        if entry and " ".join(entry[1].split()) == owner and date in ("", entry[3]):
            yield " ".join([entry[2], *([] if date else [entry[3]]), entry[4]])
        else:
            yield line


def _usual(values: list[str]) -> str:
    commonest = Counter(values).most_common(1)
    return next((value for value, count in commonest if count > 0.7 * len(values)), "")
