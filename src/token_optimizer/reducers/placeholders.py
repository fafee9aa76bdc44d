"""What stands in for an old result."""

from __future__ import annotations

from collections.abc import Sequence


def short(spill: str) -> str:
    """The shortest id that `retrieve_spill` takes."""
    return spill[: len("sha256:") + 12]


def for_result(spill: str, names: Sequence[str]) -> str:
    mentions = f" It mentions: {' '.join(names)}" if names else ""
    return f"[Old result archived as {short(spill)}.{mentions}]"
