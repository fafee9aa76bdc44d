"""Version control: diffs without their generated files, and long histories as one line a commit."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from token_optimizer.reducers import sheet, signs
from token_optimizer.reducers.gaps import Places
from token_optimizer.reducers.output import Output

_COLOUR = r"(?:\x1b\[[\d;]*m)?"
_FILE = re.compile(r"diff --git .* \"?(?:b/)?([^\s\x1b\"]+)")
_AFTER_HUNKS = re.compile(rf"\n(?!{_COLOUR}(?:[-+ @\\]|\r?\n))")
_COMMIT = re.compile(rf"(?m)^{_COLOUR}commit [0-9a-f]{{40}}")
_WHOLE_COMMITS, _MOST_COMMITS = 3, 200


def reduce_diff(output: Output, budget: int | None) -> str | None:
    """Takes a diff of lock or generated files that were not asked for by name. The rest is exact."""
    text, places = output.text, Places(output.text)
    out, shown = [], 0
    for path, start, end in _hunks(text):
        asked = path.rpartition("/")[2] in output.command
        if signs.GENERATED.search(path) and not asked and end - start > 500:
            added, removed = text.count("\n+", start, end), text.count("\n-", start, end)
            counts = f": +{added} -{removed}" if added or removed else ""
            out += [text[shown:start], f"[{places.name(start, end)} omitted{counts}]\n"]
            shown = end
    return "".join([*out, text[shown:]]) if out else None


def _hunks(text: str) -> Iterator[tuple[str, int, int]]:
    """Each file of a diff, with the span of its hunks."""
    at = text.find("diff --git ")
    while at >= 0:
        following = text.find("diff --git ", at + 1)
        stop = len(text) if following < 0 else following
        header, hunk = _FILE.match(text[at : at + 1000]), text.find("@@ -", at, stop)
        if header and hunk >= 0 and (start := text.rfind("\n", at, hunk) + 1):
            after = _AFTER_HUNKS.search(text, start, stop)
            yield header[1], start, after.end() if after else stop
        at = following


def reduce_history(output: Output, budget: int | None) -> str | None:
    """Takes a log of many commits. The newest stay whole."""
    text = output.text
    if not _COMMIT.search(text, 0, 1000):
        return None
    starts = [found.start() for found in islice(_COMMIT.finditer(text), _MOST_COMMITS + 1)]
    if len(starts) <= 4 * _WHOLE_COMMITS:
        return text
    # The last commit stays too, since whatever follows the log cannot be told from it.
    last = max(starts[-1], text.rfind("\n", 0, text.rfind("\nAuthor:")) + 1)
    older = starts[_WHOLE_COMMITS:]
    rows = [_subject(text[a : min(b, a + 2000)]) for a, b in zip(older, older[1:], strict=False)]
    places = Places(text)
    head = "\n".join(row for _, row in sheet.lines(text[: older[0]]))
    note = f"[{places.name(older[0], older[-1])}: only hashes and subjects]"
    skipped = [places.gap(older[-1], last)] if last > older[-1] else []
    return "\n".join([head, note, *rows, *skipped, *(row for _, row in sheet.lines(text[last:]))])


def _subject(commit: str) -> str:
    first, *rows = (row for _, row in sheet.lines(commit))
    subject = next((row.strip() for row in rows if row.startswith("    ")), "")
    return f"{first[7:15]}{first[47:]} {subject}"
