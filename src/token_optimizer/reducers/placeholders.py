"""What stands in for old text: its size and its id."""

from __future__ import annotations

import re

_CONTINUES = "[This transcript continues "


def short(spill: str) -> str:
    """The shortest id that `retrieve_spill` takes."""
    return spill[: len("sha256:") + 12]


def continuing(spill: str) -> str:
    """The first line of a transcript that follows on from another."""
    return f"{_CONTINUES}{spill}]"


def continued(text: str) -> str | None:
    """The id of the transcript that `text` follows on from."""
    found = re.match(rf"{re.escape(_CONTINUES)}(sha256:[0-9a-f]{{64}})\]", text)
    return found[1] if found else None


def result(spill: str, tokens: int) -> str:
    size = f"{tokens / 1000:.1f}k" if tokens >= 1000 else tokens
    return f"result {short(spill)} ({size} tokens)"


def for_result(*facts: str) -> str:
    return f"[Archived: {', '.join(facts)}]"


def facts_in(placeholder: str) -> str:
    """What `for_result` was given."""
    return placeholder.partition("]")[0].partition(" ")[2]
