"""Version control: diffs without their generated files, and long histories as one line a commit."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice, pairwise

from token_optimizer.reducers import sheet, signs
from token_optimizer.reducers.gaps import Places
from token_optimizer.reducers.output import Output

_COLOUR = r"(?:\x1b\[[\d;]*m)?"
_FILE = re.compile(r"diff --git .* \"?(?:b/)?([^\s\x1b\"]+)")
_AFTER_HUNKS = re.compile(rf"\n(?!{_COLOUR}(?:[-+ @\\]|\r?\n))")
_COMMIT = re.compile(rf"(?m)^{_COLOUR}commit [0-9a-f]{{40}}")
_SMALL_HUNKS, _MARK_CHARS = 500, 50
_WHOLE_COMMITS, _MOST_COMMITS = 3, 200


def reduce_diff(output: Output, budget: int | None) -> str | None:
    """Folds a diff's lock and generated files, unless the command names them.

    Under a budget the largest other files follow. Every file keeps its header.
    """
    text = output.text
    files = [(end - start, start, end, path) for path, start, end in _hunks(text)]
    folded, size = [], len(text)
    generated = {path for *_, path in files if _is_generated(path, output.command)}
    for length, start, end, path in sorted(files, key=lambda f: (f[3] not in generated, -f[0])):
        if length > _SMALL_HUNKS and (path in generated or size > (budget or size)):
            folded.append((start, end))
            size -= length - _MARK_CHARS
    if not folded or (budget and size < budget / 4 and not generated):
        return None  # The start of one large file says more than its header alone.
    out, shown, places = [], 0, Places(text)
    for start, end in sorted(folded):
        added, removed = text.count("\n+", start, end), text.count("\n-", start, end)
        counts = f": +{added} -{removed}" if added or removed else ""
        out += [text[shown:start], f"[{places.name(start, end)} omitted{counts}]\n"]
        shown = end
    return "".join([*out, text[shown:]])


def _is_generated(path: str, command: str) -> bool:
    return bool(signs.GENERATED.search(path)) and path.rpartition("/")[2] not in command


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
    older = starts[_WHOLE_COMMITS:]
    rows = [_subject(text[a : min(b, a + 2000)]) for a, b in pairwise(older)]
    places = Places(text)
    head = [row for row, _, _ in sheet.lines(text[: older[0]])]
    note = f"[{places.name(older[0], older[-1])}: only hashes and subjects]"
    reduced = "\n".join([*head, note, *rows, *places.rest(older[-1])])
    return reduced if budget is None or len(reduced) <= budget else None


def _subject(commit: str) -> str:
    first, *rows = (row for row, _, _ in sheet.lines(commit))
    subject = next((row.strip() for row in rows if row.startswith("    ")), "")
    return f"{first[7:15]}{first[47:]} {subject}"
