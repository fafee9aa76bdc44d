"""The line that ends every reduced result and names its archived original."""

from __future__ import annotations

import re

_MARKER = (
    "[SPILL_ID: {id}; mode={mode}; original={original}; saved={saved}] Content was trimmed, "
    'not lost. Retrieve the complete original with retrieve_spill(spillId="{id}").'
)
_ENDING = re.compile(
    r"\n\n\[SPILL_ID: (sha256:[0-9a-f]{64}); mode=(?:medium|large); original=(\d{1,16}); "
    r'saved=(\d{1,16})\] Content was trimmed, not lost\. .{30,60}\(spillId="\1"\)\.\Z'
)
_LONGEST = 400


def mark(body: str, spill: str, mode: str, original: int) -> str | None:
    """`body` and its marker, or None if they are not shorter than the `original` characters.

    `saved` counts its own digits. Beside a power of ten no number does that, so there the
    marker follows one more line feed, which makes the lower number true.
    """
    frame = len(_MARKER.format(id=spill, mode=mode, original=original, saved=""))
    for gap in ("\n\n", "\n\n\n"):
        room = original - len(body) - len(gap) - frame
        for digits in range(1, len(str(room)) + 1):
            if (saved := room - digits) > 0 and len(str(saved)) == digits:
                return (
                    body + gap + _MARKER.format(id=spill, mode=mode, original=original, saved=saved)
                )
    return None


def is_marked(text: str) -> bool:
    """Whether `text` is a reduced result: it ends in a marker whose figures are true of it."""
    found = _ENDING.search(text[-_LONGEST:])
    return found is not None and int(found[2]) - int(found[3]) == len(text)
