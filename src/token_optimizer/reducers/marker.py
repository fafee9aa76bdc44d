"""The line that ends every reduced result and names its archived original."""

from __future__ import annotations

import re

_CUT = "retrieve_spill has this result as the tool returned it"
_RESTATED = "restated, with nothing left out"
_CLASSIC = (
    "[SPILL_ID: {id}; mode={mode}; original={original}; saved={saved}] Content was trimmed, "
    'not lost. Retrieve the complete original with retrieve_spill(spillId="{id}").'
)
_ENDING = re.compile(rf"\n\n\[SPILL_ID: sha256:[0-9a-f]{{64}}; (?:{_CUT}|{_RESTATED})\]\Z")
_CLASSIC_ENDING = re.compile(
    r"\n\n\[SPILL_ID: (sha256:[0-9a-f]{64}); mode=(?:medium|large); original=(\d{1,16}); "
    r'saved=(\d{1,16})\] Content was trimmed, not lost\. .{30,60}\(spillId="\1"\)\.\Z'
)
_LONGEST_MARKER, _LONGEST_REDUCED = 400, 200_000


def mark(body: str, spill: str, complete: bool = False) -> str:
    """Append the marker to `body`. `complete` says that the body only restates the original.

    The marker promises only what the tool returned, which a host may already have cut.
    """
    return f"{body}\n\n[SPILL_ID: {spill}; {_RESTATED if complete else _CUT}]"


def mark_classic(body: str, spill: str, mode: str, original: int) -> str | None:
    """`body` and the `classic` marker, or None if they are not below the `original` characters.

    `saved` counts its own digits. Beside a power of ten no number does that, so there the
    marker follows one more line feed, which makes the lower number true.
    """
    facts = {"id": spill, "mode": mode, "original": original}
    frame = len(_CLASSIC.format(**facts, saved=""))
    for gap in ("\n\n", "\n\n\n"):
        room = original - len(body) - len(gap) - frame
        for digits in range(1, len(str(room)) + 1):
            if (saved := room - digits) > 0 and len(str(saved)) == digits:
                return body + gap + _CLASSIC.format(**facts, saved=saved)
    return None


def is_marked(text: str) -> bool:
    """Whether `text` is a reduced result, and not a long output that happens to end in a marker."""
    ending = text[-_LONGEST_MARKER:]
    if found := _CLASSIC_ENDING.search(ending):
        return int(found[2]) - int(found[3]) == len(text)
    return len(text) <= _LONGEST_REDUCED and _ENDING.search(ending) is not None
