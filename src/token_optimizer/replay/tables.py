"""The report's tables as rows of text, for the terminal and the page alike."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from token_optimizer.replay.report import Figures, change, is_idle, saving
from token_optimizer.replay.summary import Summary


class Table(NamedTuple):
    columns: tuple[str, ...]
    """A name, the bill, the saving, the change, and one more figure."""
    rows: list[tuple[list[str], float]]
    """The cells, and the share of the bill that was saved: negative for a loss."""


def profiles(summary: Summary) -> Table:
    """A row for each profile, cheapest first, except those that never had a tokenizer."""
    tried = [(name, each) for name, each in summary.report["profiles"].items() if not is_idle(each)]
    rows = [
        _row(
            summary,
            name,
            each,
            each["bill"],
            f"{each['dearer_sessions']:,} of {each['sessions']:,}",
        )
        for name, each in sorted(tried, key=lambda pair: pair[1]["bill_ratio"] or 0)
    ]
    return Table(("Profile", "New bill", "Saved", "Change", "Sessions that cost more"), rows)


def sessions(summary: Summary) -> Table:
    """A row for each session: the largest saving first, and the largest loss last."""
    named = zip(short_names(summary.report["sessions"]), summary.report["sessions"], strict=True)
    rows = [
        _row(summary, name, each, each["baseline_bill"], f"{each['calls']:,}")
        for name, each in sorted(named, key=lambda pair: -(saving(pair[1]) or 0))
    ]
    return Table(("Session", "Bill", "Saved", "Change", "Calls"), rows)


def short_names(sessions: Sequence[Figures]) -> list[str]:
    """The sessions' paths, without the folder that they all lie in."""
    names = [each["name"] for each in sessions]
    first, last = min(names), max(names)
    shared = next((at for at, char in enumerate(first) if char != last[at]), len(first))
    folder = first.rfind(os.sep, 0, shared) + 1
    return [name[folder:] for name in names]


def _row(
    summary: Summary, name: str, figures: Figures, bill: float | None, last: str
) -> tuple[list[str], float]:
    ratio, saved = figures["bill_ratio"], saving(figures)
    estimate = "≈ " * (saved is not None) + summary.money(saved)
    cells = [name, summary.money(bill), estimate, change(ratio), last]
    return cells, 0 if ratio is None else 1 - ratio
