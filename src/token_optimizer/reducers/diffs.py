"""A diff without the hunks of its generated files."""

from __future__ import annotations

import re
from collections.abc import Iterator

from token_optimizer.reducers import signs
from token_optimizer.reducers.calls import Asked
from token_optimizer.reducers.gaps import Places
from token_optimizer.reducers.output import Output

_COLOUR = r"(?:\x1b\[[\d;]*m)?"
_FILE = re.compile(r"diff --git .* \"?(?:b/)?([^\s\x1b\"]+)")
_HUNK = re.compile(r"@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@")
_AFTER_HUNKS = re.compile(rf"\n(?!{_COLOUR}(?:[-+ @\\]|\r?\n))")
_SMALL_HUNKS, _MARK_CHARS = 500, 50


def reduce_diff(output: Output, budget: int | None) -> str | None:
    """Reduce a diff: leave out lock and generated files, unless the call names or narrows them.

    Under a budget the largest other files are left out next. Every file keeps its header.
    """
    text = output.text
    if not _HUNK.search(text):
        return None
    files = [(end - start, start, end, path) for path, start, end in _hunks(text)]
    if not files and output.asked is Asked.RUN and output.outline.has_tally:
        return None  # A failed test may print a diff too.
    is_picked = budget is None and output.asked in (Asked.FILE, Asked.SELECTION)
    named = str(output.arguments)
    generated = {path for *_, path in files if not is_picked and _is_generated(path, named)}
    folded, size = [], len(text)
    for length, start, end, path in sorted(files, key=lambda f: (f[3] not in generated, -f[0])):
        if length > _SMALL_HUNKS and (path in generated or size > (budget or size)):
            folded.append((start, end))
            size -= length - _MARK_CHARS
    if budget and size < budget / 4 and not generated:
        return None  # The start of one large file says more than its header alone.
    out, shown, places = [], 0, Places(text)
    for start, end in sorted(folded):
        added, removed = text.count("\n+", start, end), text.count("\n-", start, end)
        counts = f": +{added} -{removed}" if added or removed else ""
        out += [text[shown:start], f"[{places.name(start, end)} omitted{counts}]\n"]
        shown = end
    return "".join([*out, text[shown:]])


def _is_generated(path: str, named: str) -> bool:
    return bool(signs.GENERATED.search(path)) and path.rpartition("/")[2] not in named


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
